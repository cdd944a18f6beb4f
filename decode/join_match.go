package decode

import (
	"cmp"
	"hash/maphash"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/internal/align"
	"github.com/mongosleuth/mongosleuth/decode/internal/clock"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/secrets"
)

const (
	// nearTime is how far apart aligned views may show one thing, where little else says that it is one.
	nearTime = time.Second
	// maxCandidates bounds the messages with one header that are looked at, and maxCompared those after each.
	maxCandidates = 1024
	maxCompared   = 8
)

var seed = maphash.MakeSeed()

type messageKey struct {
	side           wire.Side
	id, responseTo int32
}

// identity is what stays the same of a message from one observer to the next.
type identity struct {
	key messageKey
	// sum is of the body, less what a proxy rewrites or blanks. It is 0 if the message is cut short.
	sum uint64
	// unique is set if no other message can have been the same.
	unique bool
}

func (a identity) same(b identity) bool {
	return a.key == b.key && (a.sum == b.sum || a.sum == 0 || b.sum == 0)
}

// copies are the sightings of one message. best is the one that is told.
type copies struct {
	all  []*held
	best *held
}

func (j *joiner) identify(s *held) identity {
	if s.kind == sawRecord {
		sum := maphash.Bytes(seed, s.raw)
		return identity{messageKey{id: int32(sum), responseTo: int32(sum >> 32)}, sum, true}
	}
	header := wire.ParseHeader(s.raw)
	id, body := identity{key: messageKey{s.side, header.ID, header.ResponseTo}}, s.raw
	var request wire.Request
	var reply wire.Reply
	switch sum, number, isHello := align.GreetingOf(s.raw); {
	case !isWhole(s.raw):
		return id
	case s.side == wire.Client:
		if j.d.parser.Request(s.raw, &request) == nil {
			body = secrets.Mask(request.Body)
		}
	case isHello:
		id.sum, id.unique, s.account.serverNumber = sum, true, number
		return id
	case j.d.parser.Reply(s.raw, nil, &reply) == nil:
		body = secrets.Mask(reply.Body)
	}
	id.sum = maphash.Bytes(seed, body)
	id.unique = s.side == wire.Client && align.InSession(body) || s.side == wire.Server && clock.ClusterTime(body) != 0
	return id
}

func (j *joiner) candidates(h *held) []*held {
	listed := j.index[h.key]
	return listed[:min(len(listed), maxCandidates)]
}

func (j *joiner) unindex(h *held) {
	listed := j.index[h.key]
	for len(listed) > 0 && listed[0].gone {
		listed[0], listed = nil, listed[1:]
	}
	if j.index[h.key] = listed; len(listed) == 0 {
		delete(j.index, h.key)
	}
}

// related reports whether the survey found two views to show some of the same traffic.
func (j *joiner) related(a, b *account) bool {
	return a.view != b.view && j.d.views[a.view].Family == j.d.views[b.view].Family
}

// seek merges the account of a message with those that show it too.
func (j *joiner) seek(h *held) {
	for twin := j.twinOf(h); twin != nil; twin = j.twinOf(h) {
		j.merge(h.account.group, twin.account.group, h.at)
	}
}

// twinOf returns the same message in another group. Where it could be another client's, the views
// must be known to share traffic, and each of the two must be the likeliest for the other.
func (j *joiner) twinOf(h *held) *held {
	s := h.account
	var best *held
	for _, c := range j.candidates(h) {
		if c.gone || c.account.group == s.group || !c.same(h.identity) || !mayMerge(s.group, c.account.group) {
			continue
		}
		certain, possible := compare(h, c)
		if !possible || !certain && (!j.related(s, c.account) || apart(h, c) > nearTime || s.group.sharesView(c.account.group)) {
			continue
		}
		if best == nil || likelier(h, c, best) {
			best = c
		}
	}
	if best == nil {
		return nil
	}
	if certain, _ := compare(h, best); !certain && slices.ContainsFunc(j.candidates(h), func(rival *held) bool {
		if rival.gone || rival.account.view != s.view || rival.account == s || rival.account.group.sharesView(best.account.group) || !likelier(best, rival, h) {
			return false
		}
		_, possible := compare(rival, best)
		return possible && rival.same(best.identity)
	}) {
		return nil
	}
	return best
}

func apart(a, b *held) time.Duration { return a.at.Time.Sub(b.at.Time).Abs() }

// likelier reports whether a is more likely than b to be the twin of h.
func likelier(h, a, b *held) bool {
	port := h.account.conn.Client.Port()
	if kept := a.account.conn.Client.Port() == port; kept != (b.account.conn.Client.Port() == port) && apart(a, b) < nearTime {
		return kept
	}
	return apart(h, a) < apart(h, b)
}

// compare follows two accounts from a message that they share. They are certainly one if they share a
// reply and something unique. They cannot be if they part: clients that ask alike get different replies.
func compare(a, b *held) (certain, possible bool) {
	var answered, unique bool
	for n := 0; n < maxCompared && a != nil && b != nil; n++ {
		if !a.same(b.identity) {
			if a.key.side == wire.Server && b.key.side == wire.Server && a.key.responseTo == b.key.responseTo {
				return false, false
			}
			break
		}
		if a.sum == b.sum && a.sum != 0 {
			answered, unique = answered || a.key.side != wire.Client, unique || a.unique
		}
		a, b = a.following(), b.following()
	}
	return answered && unique, true
}

// following is the next sighting of the same kind, or nil if bytes are missing before it.
func (h *held) following() *held {
	for next, n := h.next, 0; next != nil && next.kind != sawLoss && n < maxCandidates; next, n = next.next, n+1 {
		if next.kind == h.kind {
			return next
		}
	}
	return nil
}

// mayMerge reports false for groups that are known to be different connections.
func mayMerge(a, b *group) bool {
	if a.over || b.over {
		return false
	}
	for _, s := range a.accounts {
		for _, t := range b.accounts {
			if s.serverNumber != t.serverNumber && s.serverNumber != 0 && t.serverNumber != 0 ||
				s.view == t.view && s.conn.Client == t.conn.Client && s.conn.Server == t.conn.Server {
				return false
			}
		}
	}
	return true
}

// merge makes one group of two. If both have been told as connections, the later ends here.
func (j *joiner) merge(a, b *group, at wire.Position) {
	if a.talk == nil || b.talk != nil && b.talk.conn.ID < a.talk.conn.ID {
		a, b = b, a
	}
	if b.talk != nil {
		if !b.talk.conn.Encrypted {
			j.d.tally.Connections--
		}
		b.talk.close(wire.Unknown, at)
	}
	for _, s := range b.accounts {
		s.group = a
	}
	a.accounts = append(a.accounts, b.accounts...)
	slices.SortFunc(a.accounts, func(x, y *account) int { return cmp.Or(cmp.Compare(x.view, y.view), x.number-y.number) })
	*b = group{over: true}
	if a.talk != nil {
		j.learnNames(a)
	}
}

// gather finds the copies of a message in the other accounts of its group.
func (j *joiner) gather(h *held) {
	found := &copies{all: []*held{h}, best: h}
	for _, s := range h.account.group.accounts {
		if c := j.copyIn(s, h); c != nil {
			found.all = append(found.all, c)
		}
	}
	for _, c := range found.all {
		c.copies = found
		if whole := c.sum != 0; whole && found.best.sum == 0 || whole == (found.best.sum != 0) && c.account.outranks(found.best.account) {
			found.best = c
		}
	}
}

// copyIn returns an account's first unclaimed copy of a message, or nil.
func (j *joiner) copyIn(s *account, h *held) *held {
	if s == h.account || s.first == nil {
		return nil
	}
	for _, c := range j.candidates(h) {
		if c.account == s && !c.gone && c.copies == nil && c.same(h.identity) {
			return c
		}
	}
	return nil
}
