package decode

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

const (
	// maxOwed bounds the messages that an account may be late with by more than joinTime.
	maxOwed = 256
	// maxTold bounds the replies by which a copy is noticed that came too late to be merged.
	maxTold = 1 << 16
)

// group is the accounts of one connection, the best first.
type group struct {
	accounts []*account
	// talk is nil until there is something to tell, and again once over is set.
	talk *conversation
	// namer is the view whose address for the client, and for the server, the conversation has.
	namer [wire.Server + 1]int32
	over  bool
	// gapped is set once an account has missed some of the server's bytes.
	gapped bool
	// dead has the sides whose data has been told as never acknowledged.
	dead [wire.Server + 1]bool
	// parked is set while no view shows the connection, and left is the end of the last that did.
	parked bool
	left   sighting
}

func (r *group) has(view int32) bool {
	return slices.ContainsFunc(r.accounts, func(s *account) bool { return s.view == view })
}

func (r *group) sharesView(other *group) bool {
	return slices.ContainsFunc(other.accounts, func(s *account) bool { return r.has(s.view) })
}

// any reports whether a live account other than s passes a test.
func (r *group) any(s *account, test func(*account) bool) bool {
	return slices.ContainsFunc(r.accounts, func(t *account) bool { return t != s && t.live && test(t) })
}

// takeTurn deals with the first sighting that waits in an account.
func (j *joiner) takeTurn(s *account) {
	h := s.first
	if s.first, h.gone = h.next, true; s.first == nil {
		s.last = nil
	}
	switch h.kind {
	case sawOpen:
		j.opened(h)
	case sawRecord:
		j.seek(h)
		j.unindex(h)
	case sawMessage:
		j.message(h)
		j.unindex(h)
	case sawClosing:
		j.closing(h)
	case sawEnd:
		j.ended(h)
	default:
		j.damage(h)
	}
	h.next = nil
}

// tell passes a sighting on, after whatever its account left to better ones.
func (j *joiner) tell(h *held) {
	j.catchUp(h.account.behind)
	h.account.behind = nil
	r := h.account.group
	if r.over && (h.kind != sawMessage || h.side != wire.Client) {
		return
	}
	if r.talk == nil || r.talk.conn.Encrypted && h.kind == sawMessage {
		j.announce(r, h)
	}
	// Each account may have left the same lost reply to the other. A client that goes on has had it.
	if r.gapped && h.kind == sawMessage && h.side == wire.Client && len(r.talk.pending) > 0 {
		r.talk.doubt(wire.Server)
	}
	r.talk.see(h.sighting)
}

func (j *joiner) opened(h *held) {
	s := h.account
	for next, n := s.first, 0; next != nil && n < maxCompared; next, n = next.next, n+1 {
		if next.kind == sawMessage || next.kind == sawRecord {
			j.seek(next)
		}
	}
	j.seekAddress(h)
	r, readable := s.group, !s.conn.Encrypted
	s.live, s.intact = true, [...]bool{wire.Client: readable, wire.Server: readable}
	if r.parked && j.d.views[s.view].Start.After(r.left.at.Time) {
		r.goBlind(h.at)
	}
	r.parked = false
	if r.talk == nil && !r.over && r.opening(h)[0] == s {
		j.announce(r, h)
	}
}

// opening returns the accounts that show the connection by the time of a sighting, or just after.
func (r *group) opening(h *held) []*account {
	return slices.DeleteFunc(slices.Clone(r.accounts), func(s *account) bool {
		return s != h.account && !s.live && (s.ended || s.first.turn.Sub(h.turn) > nearTime)
	})
}

// announce starts the conversation, with the best that the accounts know of the
// connection. It takes the place of one that has ended, or that could not be read.
func (j *joiner) announce(r *group, h *held) {
	accounts := r.opening(h)
	conn := *accounts[0].conn
	for _, s := range accounts[1:] {
		if conn.MidStream && !s.conn.MidStream {
			conn.MidStream, conn.Start = false, s.conn.Start
		}
		conn.Encrypted = conn.Encrypted && s.conn.Encrypted
		if s.conn.Source == wire.FromPackets && !s.conn.Synthetic {
			conn.Synthetic = false
		}
	}
	if r.talk != nil {
		r.talk.close(wire.Unknown, h.at)
	}
	if r.talk != nil || r.over {
		conn.Continued, conn.MidStream, conn.Start = true, true, h.at
	}
	j.name(r, accounts, &conn)
	r.talk, r.over = j.d.newConversation(&conn, h.at), false
	j.learnNames(r)
}

func (r *group) goBlind(at wire.Position) {
	if r.talk != nil && !r.talk.conn.Encrypted {
		r.talk.lose(wire.Client, at)
		r.talk.lose(wire.Server, at)
	}
}

func (j *joiner) message(h *held) {
	s := h.account
	if h.copies == nil {
		if at := slices.IndexFunc(s.owed, h.same); at >= 0 {
			s.owed = slices.Delete(s.owed, at, at+1)
			return
		}
		j.seek(h)
		j.gather(h)
	}
	if h.losses = s.losses; h.copies.best != h {
		h.after, s.behind = s.behind, h.copies.best
		return
	}
	all := h.copies.all
	j.catchUp(s.behind)
	if h.side == wire.Server && !s.intact[wire.Client] {
		j.supplyRequest(h)
	}
	for _, c := range all {
		j.catchUp(c)
		j.catchUp(c.after)
		c.after = nil
	}
	lacking := slices.DeleteFunc(slices.Clone(s.group.accounts), func(t *account) bool {
		return !t.live || slices.ContainsFunc(all, func(c *held) bool { return c.account == t })
	})
	for _, t := range lacking {
		for t.first != nil && t.first.isDamage() {
			j.takeTurn(t)
		}
	}
	if h.side == wire.Server && slices.ContainsFunc(lacking, func(t *account) bool { return t.outranks(s) && t.deniesReply() }) {
		s.overruled = true
		return
	}
	j.tell(h)
	j.noticeLateCopy(h)
	for _, t := range lacking {
		if t.abreast = t.abreast && h.side != wire.Client; t.intact[h.side] {
			t.owed = append(t.owed[max(0, len(t.owed)+1-maxOwed):], h.identity)
		}
	}
	other := wire.Client + wire.Server - h.side
	whole := slices.ContainsFunc(all, func(c *held) bool { return c.account.intact[other] })
	for _, c := range all {
		t := c.account
		// A message that waited behind a gap of its own can have its turn after a later loss.
		if c.losses == t.losses && !t.lastLoss.After(c.at.Time) {
			t.intact[h.side], t.intact[other] = true, whole
		}
		t.abreast, t.replied = t.abreast || h.side == wire.Client, t.replied || h.side == wire.Server
		t.owed = slices.DeleteFunc(t.owed, func(owed identity) bool { return owed.key.side == h.side })
	}
}

// noticeLateCopy warns if a message that has just been told was told before.
func (j *joiner) noticeLateCopy(h *held) {
	if !j.d.options.Follow || !h.unique || h.side != wire.Server {
		return
	}
	if j.told.Get(h.identity) {
		j.d.tally.note(overflow, incident{at: h.at, detail: tooLateCopy})
	}
	j.told.Put(h.identity, true)
}

// supplyRequest tells the request of a reply whose account may have missed it, if another has it waiting.
func (j *joiner) supplyRequest(reply *held) {
	s := reply.account
	for _, c := range j.index[messageKey{side: wire.Client, id: reply.key.responseTo}] {
		if !c.gone && c.account != s && c.account.group == s.group && apart(c, reply) < joinTime {
			j.catchUp(c)
			return
		}
	}
	if s.group.talk != nil {
		s.group.talk.doubt(wire.Client)
	}
}

// deniesReply reports whether an account would show a reply if that had come so far. It
// stands nearer the client than the one that has the reply, so the client never got it.
func (s *account) deniesReply() bool {
	// A client that goes on has had its reply.
	stops := s.first == nil || s.first.kind != sawMessage && (s.first.kind != sawEnd || !s.first.cut)
	return s.intact[wire.Server] && s.abreast && s.replied && stops
}

func (h *held) isDamage() bool {
	return h.kind == sawDamage || h.kind == sawLoss || h.kind == sawDoubt || h.kind == sawIncident
}

// damage tells of what an account lacks, unless another has it.
func (j *joiner) damage(h *held) {
	s, r := h.account, h.account.group
	if h.kind == sawIncident && (h.damage.kind == midStream || h.damage.kind == encrypted) {
		// These are of the connection, as the group shows it.
		if r.talk != nil && r.talk.conn.Start == s.conn.Start && (h.damage.kind == midStream || r.talk.conn.Encrypted) {
			j.tell(h)
		}
		return
	}
	sides := []wire.Side{h.side}
	if h.side == wire.Neither {
		sides = []wire.Side{wire.Client, wire.Server}
	}
	if h.kind == sawDamage || h.kind == sawLoss || h.kind == sawIncident && h.side != wire.Neither {
		s.intact[h.side], s.losses, s.lastLoss = false, s.losses+1, h.at.Time
		r.gapped = r.gapped || h.side == wire.Server
	}
	// An account that is about to open began no later, as far as the clocks can tell.
	for _, t := range slices.Clone(r.accounts) {
		if !t.live && !t.ended && !t.conn.Encrypted && !t.conn.MidStream {
			j.takeTurn(t)
		}
	}
	covers := func(t *account) bool {
		if t == s || s.intact[sides[0]] && s.outranks(t) {
			return false
		}
		return t.live && !slices.ContainsFunc(sides, func(side wire.Side) bool { return !t.intact[side] })
	}
	if slices.ContainsFunc(s.group.accounts, covers) {
		return
	}
	if j.catchUp(s.behind); !slices.ContainsFunc(s.group.accounts, covers) {
		j.tell(h)
	}
}

// closing tells of a FIN or RST, unless a better account has it too, or goes on.
func (j *joiner) closing(h *held) {
	s := h.account
	for _, t := range s.group.accounts {
		for next, n := t.first, 0; t.outranks(s) && next != nil && n < maxCandidates; next, n = next.next, n+1 {
			if next.kind == sawClosing && (next.side == h.side || h.side == wire.Neither) {
				s.behind = next
				return
			}
			if next.kind == sawMessage && next.turn.Sub(h.turn) > nearTime {
				return
			}
		}
	}
	// What the others show at this moment may be what this account missed before its close.
	for _, t := range slices.Clone(s.group.accounts) {
		for t != s && (t.outranks(s) || !s.intact[wire.Client] || !s.intact[wire.Server]) && t.first != nil &&
			t.first.kind != sawClosing && t.first.kind != sawEnd && t.first.turn.Sub(h.turn) < nearTime {
			j.takeTurn(t)
		}
	}
	// An account that shows neither the reply nor the close may have missed both.
	if r := s.group; s.overruled && r.talk != nil && r.any(s, func(t *account) bool { return t.outranks(s) && t.first == nil }) {
		r.talk.doubt(wire.Server)
	}
	j.tell(h)
}

func (j *joiner) ended(h *held) {
	s := h.account
	j.catchUp(s.behind)
	r := s.group
	s.live, s.ended, s.behind, s.owed = false, true, nil, nil
	j.over[s.view] = j.over[s.view] || h.cut
	closing := r.talk != nil && r.talk.isClosing()
	remain := r.any(s, func(*account) bool { return true })
	switch {
	case r.over:
	case closing && !h.cut && !r.any(s, func(t *account) bool { return t.outranks(s) && t.first != nil }), !remain && (closing || !h.cut):
		if r.talk != nil || len(r.accounts) == 1 {
			j.tell(h)
			r.talk, r.over = nil, true
		}
	case !remain && r.talk != nil:
		j.park(r, h)
		return
	case !r.any(s, func(t *account) bool { return t.intact[wire.Server] }) && s.intact[wire.Server]:
		r.goBlind(h.at)
	}
	j.drop(s)
}

// park keeps a conversation open for a view that may yet take it up.
func (j *joiner) park(r *group, h *held) {
	r.parked, r.left = true, h.sighting
	if j.parked = append(j.parked, r); len(j.parked) > capture.MaxConnections {
		j.d.tally.note(overflow, incident{at: h.at, detail: tooManyConnections})
		j.unpark(h.at)
	}
}

// unpark ends the conversation that was parked first, unless it has been taken up.
func (j *joiner) unpark(at wire.Position) {
	r := j.parked[0]
	if j.parked[0], j.parked = nil, j.parked[1:]; !r.parked {
		return
	}
	r.left.at.Time = at.Time
	r.talk.see(r.left)
	r.talk, r.over, r.parked = nil, true, false
	for _, s := range slices.Clone(r.accounts) {
		if s.ended {
			j.drop(s)
		}
	}
}
