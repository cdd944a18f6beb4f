package poolsaturation

import (
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// pool is a client's working connections to one server.
type pool struct {
	route
	// named is a connection that shows the client's name, if any does.
	named   *history.Conn
	members []*member
	served  *served
	watched bool
	episode *episode

	// total is its work so far. older and newer are the totals at two earlier times, and calm at the last tick outside an episode.
	total, older, newer, calm totals
	// kinds counts the prompt operations by [kindOf].
	kinds [2][kindsEach]uint32
}

const kindsEach = 32

type totals struct {
	at time.Time
	// prompt counts the operations that were not slow, and slow is the time that the others took.
	prompt int64
	slow   time.Duration
}

// rate is the prompt operations a second since earlier. It is 0 over too short a time to tell.
func (t totals) rate(earlier totals) float64 {
	if t.at.Sub(earlier.at) < time.Second {
		return 0
	}
	return float64(t.prompt-earlier.prompt) / t.at.Sub(earlier.at).Seconds()
}

// served has the times of the latest read and write that a server has answered promptly, as indexed by [kind].
type served [2]time.Time

// kind is a command on a collection, as a hash.
type kind struct{ write, hash uint8 }

func kindOf(call *history.Call) kind {
	k := kind{hash: uint8(bsonx.Mix(call.NamespaceHash(), bsonx.HashText(call.Command().Name)) >> 32 % kindsEach)}
	if call.Command().Has(mongo.HasStatements) || call.Command().Class == mongo.ClassTransaction {
		k.write = 1
	}
	return k
}

type member struct {
	conn            *history.Conn
	pool            *pool
	joined, replied time.Time
	wasSlow         bool
	busy            busy
}

// busy is the time for which a connection has had requests in flight.
type busy struct {
	since              time.Time
	any, slow, awaited time.Duration
}

// since returns the busy time of the requests that have ended since a tick.
func (m *member) since(tick time.Time) *busy {
	if !m.busy.since.Equal(tick) {
		m.busy = busy{since: tick}
	}
	return &m.busy
}

func (p *pool) prompt(op *history.Op) {
	k := kindOf(op.Call)
	p.total.prompt++
	p.kinds[k.write][k.hash]++
	// A write in a transaction waits for neither the disk nor other members.
	if !op.InTransaction() {
		p.served[k.write] = op.Asked().Time
	}
}

func (p *pool) totalAt(now time.Time) totals {
	t := p.total
	t.at = now
	return t
}

// mark keeps older between half a minute and a minute of calm behind.
func (p *pool) mark(now time.Time) {
	p.calm = p.totalAt(now)
	if now.Sub(p.newer.at) > 30*time.Second {
		p.older, p.newer = p.newer, p.calm
	}
}

// full reports whether every connection was busy for most of the time since a tick, and with slow operations.
// A connection that awaits a change stream is not free, but at least two must do other work.
func (p *pool) full(tick, now time.Time, slow time.Duration) bool {
	const leastBusy, leastSlow = 0.6, 0.7
	var working int
	var slowTime, allTime time.Duration
	for _, m := range p.members {
		b, from := *m.since(tick), rule.Later(tick, m.joined)
		if call := m.conn.InFlight(); call != nil {
			pending := now.Sub(rule.Later(call.Asked().Time, tick))
			b.any += pending
			if call.Awaited() {
				b.awaited += pending
			} else if m.wasSlow || now.Sub(call.Asked().Time) >= slow {
				b.slow += pending
			}
		}
		if float64(b.any) < leastBusy*float64(now.Sub(from)) {
			return false
		}
		if b.awaited <= b.any/2 {
			working, slowTime, allTime = working+1, slowTime+b.slow, allTime+now.Sub(from)
		}
	}
	return working >= 2 && allTime > 0 && float64(slowTime) >= leastSlow*float64(allTime)
}

func (p *pool) begin(tick time.Time) *episode {
	e := &episode{size: len(p.members), before: p.older, start: p.calm}
	if p.episode != nil {
		e.start = p.episode.end
	}
	if e.start.at.IsZero() {
		e.start = p.older
	}
	e.from, p.episode = tick, e
	for _, m := range p.members {
		e.from = rule.Later(e.from, m.joined)
	}
	return e
}

// ordinary reports whether the kinds make up a fair part of what the pool has done promptly.
func (p *pool) ordinary(kinds [2]uint32) bool {
	var theirs, all uint32
	for write, counts := range p.kinds {
		for hash, n := range counts {
			if kinds[write] != 0 {
				all += n
			}
			if kinds[write]&(1<<hash) != 0 {
				theirs += n
			}
		}
	}
	return theirs > all/4
}
