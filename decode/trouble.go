package decode

import (
	"net/netip"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
)

const (
	// maxAttempts bounds the failed attempts that are remembered: those told, and those to addresses not known as MongoDB's.
	maxAttempts = 4096
	// atOnce is how soon after its start the close of a connection turns it away, and how long a client waits before it can be said to give up.
	atOnce = time.Second
	// maxFinished is the most that the record takes which ends a TLS 1.3 handshake, and less than any hello.
	maxFinished = 100
)

// attempts has what is known of connections that failed before they were recognised.
type attempts struct {
	told *bounded.Recent[attemptKey, struct{}]
	// unclaimed are to addresses that may yet prove to be MongoDB's.
	unclaimed []capture.Attempt
}

// attemptKey is the same in every view that shows an attempt, and on both sides of most NATs.
type attemptKey struct {
	sequence uint32
	port     uint16
}

// failed takes an attempt to connect to any address.
func (d *decoder) failed(a capture.Attempt) {
	if _, supposed := d.servers[a.Server]; !supposed && !d.isServer(a.Server) {
		if len(d.attempts.unclaimed) == maxAttempts {
			d.attempts.unclaimed = d.attempts.unclaimed[1:]
		}
		d.attempts.unclaimed, d.tally.refusedPort = append(d.attempts.unclaimed, a), a.Server.Port()
		return
	}
	if d.surveyed == nil {
		d.attempts.once(attemptKey{a.Sequence, a.Client.Port()}, func() { d.troubleAlone(a.Trouble, a.At) })
	}
}

// once calls tell, unless another view has told of the attempt.
func (a *attempts) once(key attemptKey, tell func()) {
	if _, told := a.told.Get(key); !told {
		a.told.Put(key, struct{}{})
		tell()
	}
}

// claimAttempts tells of the attempts that failed before a server came up.
func (d *decoder) claimAttempts(server netip.AddrPort) {
	d.attempts.unclaimed = slices.DeleteFunc(d.attempts.unclaimed, func(a capture.Attempt) bool {
		if a.Server == server {
			d.failed(a)
		}
		return a.Server == server
	})
}

// troubleAlone tells of a connection that was never opened.
func (d *decoder) troubleAlone(t wire.Trouble, at wire.Position) {
	e := wire.Event{Kind: wire.Troubled, At: at, Trouble: &t}
	if d.joiner != nil {
		d.emit(e)
		return
	}
	d.releaseUntil(at.Time)
	d.push(&e)
}

// Trouble implements [capture.Stream].
func (s *tcpStream) Trouble(by capture.Direction, t wire.Trouble, at wire.Position) {
	t.Side = s.lanes[by].side()
	switch {
	case t.Kind == wire.Delayed && t.Side == wire.Client: // It is in the exchange's Split.
	case s.talk != nil:
		told := t
		s.talk.see(sighting{kind: sawTrouble, trouble: &told, at: at})
	case t.Kind == wire.Unacknowledged && s.tls != nil && s.expected():
		t.Client, t.Server = s.info.Ends[s.client], s.info.Ends[s.client.Reverse()]
		s.d.troubleAlone(t, at)
	}
}

// judgeStart tells of a connection that has ended without ever coming to work.
func (s *tcpStream) judgeStart(seen [2]bool) {
	if s.info.MidStream || len(s.finishes) == 0 || !seen[0] || !seen[1] || s.client != 0 {
		return
	}
	first := s.finishes[0]
	t := wire.Trouble{Side: s.lanes[first.dir].side(), Began: s.info.Start, Lasted: max(0, first.at.Time.Sub(s.info.Start.Time))}
	foreign := s.talk == nil && s.turns == nil && s.spoke[0]
	switch {
	case foreign || s.opaque && s.talk == nil:
	case s.turns != nil && s.info.Meter.Redaction() != wire.NotRedacted: // Its handshake is left out, and its marks tell how that went.
	case s.spoke[1] && s.turns != nil:
		s.turns.judge(&t)
	case s.spoke[1]:
	case t.Side == wire.Server && (s.spoke[0] || t.Lasted < atOnce):
		t.Kind = wire.ClosedEarly
	case t.Side == wire.Client && s.spoke[0] && t.Lasted >= atOnce && s.waited.Server >= s.waited.Network:
		t.Kind = wire.Unanswered
	}
	t.TLS, t.Synthetic = s.turns != nil, s.info.Meter.Redaction() != wire.NotRedacted
	switch {
	case t.Kind == 0:
	case s.talk != nil:
		told := t
		s.talk.see(sighting{kind: sawTrouble, trouble: &told, attempt: attemptKey{s.info.Sequence, s.info.Ends[0].Port()}, at: s.at})
	default:
		t.Client, t.Server = s.info.Ends[0], s.info.Ends[1]
		s.d.failed(capture.Attempt{Trouble: t, Sequence: s.info.Sequence, At: s.at})
	}
}

// judge completes the trouble of a connection whose TLS handshake failed. Its Side comes in as the one that closed first.
func (t *turns) judge(trouble *wire.Trouble) {
	switch {
	case t.works:
	case t.alert != "":
		trouble.Kind, trouble.Side, trouble.Reason = wire.TLSFailed, t.alerter, t.alert
	case t.signalled:
		trouble.Kind, trouble.Side, trouble.Reason = wire.TLSFailed, wire.Client, "an encrypted alert"
	case trouble.Lasted >= atOnce:
	case trouble.Side == wire.Server, t.largest <= maxFinished:
		trouble.Kind = wire.TLSFailed
	}
}

// aside tells of a turn or a trouble. Each view has its own measure of these, so only the best that can see them speaks.
func (j *joiner) aside(h *held) {
	s, r := h.account, h.account.group
	outranked := slices.ContainsFunc(r.accounts, func(t *account) bool {
		return t.outranks(s) && (t.live || t.ended && !j.over[t.view]) && t.conn.Source == wire.FromPackets && !t.conn.Synthetic
	})
	switch {
	case r.talk == nil:
	case h.attempt != attemptKey{}: // Accounts that share no reply may not be known as one.
		j.d.attempts.once(h.attempt, func() { r.talk.see(h.sighting) })
	case h.kind == sawTrouble && h.trouble.Kind == wire.Unacknowledged: // Each view tells of it as late as its own end.
		if !r.dead[h.trouble.Side] {
			r.dead[h.trouble.Side] = true
			r.talk.see(h.sighting)
		}
	case !outranked && (h.kind == sawTrouble || r.talk.conn.Encrypted):
		r.talk.see(h.sighting)
	}
}

// passTransport sends on the turns and troubles of an account that yields to its twin, which cannot show them.
func (o *overlap) passTransport(a *overlapConn, e wire.Event) {
	switch {
	case e.Trouble != nil:
		e.Conn, e.Trouble.Client, e.Trouble.Server = nil, a.conn.Client, o.address(a.conn.Server)
		o.send(e)
	case e.Turn != nil && a.twin != nil && a.twin.shown != nil:
		e.Conn = a.twin.shown
		o.send(e)
	}
}
