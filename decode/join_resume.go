package decode

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// Two accounts of one connection share no message if one is TLS that cannot be read, or if the
// connection was idle while both views ran. They are matched by their addresses or TCP numbers.

// maxPortUsers bounds the accounts that are remembered for one client port.
const maxPortUsers = 64

// leftOff is one side of an account.
type leftOff struct {
	account *account
	side    wire.Side
}

// either returns the two keys under which a side is found if one of its numbers is unchanged.
func either(p capture.Progress) [2]capture.Progress {
	return [...]capture.Progress{{Seq: p.Seq}, {Timestamp: p.Timestamp}}
}

// leave notes how far the client and the server had come, if the account ends only because its view does.
func (s *account) leave(client, server capture.Progress) {
	for side, progress := range [...]capture.Progress{wire.Client: client, wire.Server: server} {
		for _, key := range either(progress) {
			if j := s.j; j.cutting[s.view] && key != (capture.Progress{}) && len(j.left) < 4*capture.MaxConnections {
				j.left[key] = leftOff{s, wire.Side(side)}
			}
		}
	}
}

// resumed returns the side of an ended view's account that the first packet of a connection went to.
func (j *joiner) resumed(conn capture.Conn) (leftOff, bool) {
	for _, key := range either(conn.Entry) {
		if before, ok := j.left[key]; ok && !before.account.group.over && !before.account.group.has(conn.View) &&
			j.d.views[before.account.view].Family == j.d.views[conn.View].Family {
			return before, true
		}
	}
	return leftOff{}, false
}

func (s *account) resume(conn capture.Conn) {
	if before, ok := s.j.resumed(conn); ok {
		s.j.merge(before.account.group, s.group, s.conn.Start)
	}
}

func (j *joiner) list(s *account) {
	if port := s.conn.Client.Port(); port != 0 {
		users := j.clients[port]
		j.clients[port] = append(users[max(0, len(users)+1-maxPortUsers):], s)
	}
}

// drop takes an account out of its group, and off the list of its port.
func (j *joiner) drop(s *account) {
	isIt, port := func(t *account) bool { return t == s }, s.conn.Client.Port()
	s.group.accounts = slices.DeleteFunc(s.group.accounts, isIt)
	j.clients[port] = slices.DeleteFunc(j.clients[port], isIt)
	if len(j.clients[port]) == 0 {
		delete(j.clients, port)
	}
}

// seekAddress merges a new account with one between the same hosts and ports.
func (j *joiner) seekAddress(open *held) {
	s := open.account
	for _, t := range slices.Backward(j.clients[s.conn.Client.Port()]) {
		if t.group == s.group || !j.related(s, t) || !mayMerge(s.group, t.group) || s.group.sharesView(t.group) {
			continue
		}
		soon := !t.live && !t.ended && apart(open, t.first) < nearTime
		sealed := s.conn.Encrypted != t.conn.Encrypted && s.conn.Client == t.conn.Client &&
			(soon || t.live && (s.conn.MidStream || open.at.Time.Sub(t.conn.Start.Time) < nearTime))
		resumed := t.ended && t.group.parked && s.conn.MidStream && j.callsAlike(s, t.group.talk.conn)
		if sealed || resumed {
			j.merge(s.group, t.group, open.at)
		}
	}
}
