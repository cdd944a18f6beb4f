package reconnectchurn

import (
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
)

// One connection's life does not tell a client that was closed from a pool that let it go. The others do:
// a pool keeps its monitors for as long as its client lives, and a client that is closed takes all with it.

// together is how far apart the closes of one client's connections may be.
const together = time.Second

// clientEnded notes a sign that a client was closed, which accounts for the closes around it.
func (p *pool) clientEnded(at time.Time) {
	p.ended = at
	for i := len(p.vacancies) - 1; i >= 0; i-- {
		v := &p.vacancies[i]
		if v.withClient || at.Sub(v.closed.Time) >= together {
			return
		}
		v.withClient = true
	}
}

// endsClient reports whether a connection that its client closes is a monitor, or looks like one that never got going.
func (p *pool) endsClient(conn *history.Conn, s *slot) bool {
	unused := !unread(conn) && s.lastWork.IsZero() && conn.Close().At.Time.Sub(conn.Start().Time) < together
	return conn.Monitor() || unused && p.monitors == 0
}

// outlived reports whether the messages show that a client goes on without a connection that it has closed.
func (c *checker) outlived(p *pool, conn *history.Conn) bool {
	if unread(conn) {
		return false
	}
	older := c.pools.Peek(addressOf(conn))
	return p.monitors > 0 || older != nil && older != p && older.open > 0
}

// addressOf is the pool of the connections from the same address to the same server that give no name.
func addressOf(conn *history.Conn) rule.Where {
	return rule.Where{Client: conn.Client().Address()}.To(conn)
}

// judgeEmptied takes a pool whose messages are not seen, when it opens a connection after having none. It was a
// whole client if it stayed away, or lived too briefly for an idle sweep. A log does not show the monitors that
// are older than itself, so there a large pool may merely have been idle.
func (p *pool) judgeEmptied(conn *history.Conn) {
	const fewest, mostInLog, briefLife = 2, 6, 3 * time.Second
	if len(p.vacancies) == 0 || p.filled < fewest || conn.Logged() && p.filled > mostInLog {
		return
	}
	last := p.vacancies[len(p.vacancies)-1].closed.Time
	if conn.Start().Time.Sub(last) >= together || last.Sub(p.began) < briefLife {
		p.clientEnded(last)
	}
}

// settledReason is the reason for a close, given what happened around it.
func (v *vacancy) settledReason() closeReason {
	if v.withClient && v.reason < abandoned {
		return newClient
	}
	return v.reason
}

// troubled notes a connection that never came to work.
func (c *checker) troubled(e history.Event) {
	if e.Trouble.Kind <= wire.ClosedEarly {
		c.turnedAway.Put(addressOf(e.Conn), e.At.Time)
	}
}

// rejected reports whether a vacancy is of an attempt that failed, or was closed because one had. That is no fault of the pool.
func (c *checker) rejected(p *pool, v *vacancy, conn *history.Conn) bool {
	if v.closed.Time.Sub(p.refused) < together {
		return true
	}
	failed, _ := c.turnedAway.Get(addressOf(conn))
	return v.closed.Time.Sub(v.opened) < together && v.closed.Time.Sub(failed) < together
}
