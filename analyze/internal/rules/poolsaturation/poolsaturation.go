// Package poolsaturation is the rule pool-saturation: every connection of a pool is busy for seconds, and it does not grow.
package poolsaturation

import (
	"net/netip"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/changes"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/transactions"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

var (
	fullSeconds = rule.NewThreshold("seconds", 3, "how long every connection must be busy")
	slowSeconds = rule.NewThreshold("slow_seconds", 0.2, "how long the operations that hold the connections must take")
)

// Rule is pool-saturation.
var Rule = &rule.Rule{
	Name: "pool-saturation", Unit: "episodes",
	Title: "Every connection of a pool is busy for seconds, and it does not grow",
	Doc: "Slow operations hold all of a client's connections to a server. Its other calls wait in the driver or time out there, " +
		"and never reach the wire. The cause is slow-shape, with the shape that holds the connections; blocked, if they wait for a " +
		"transaction; or stalled, which is info, if the server or the network holds up everything. It is also info if the input " +
		"shows no other work of that client that could have waited.",
	Silent: "A full pool of fast operations, a pool that grows, change streams, a client with one connection, and " +
		"a full pool whose address and application name it shares with another process that has a free connection.",
	Fix:        "Make the operations that hold the connections faster, or give them a client of their own. Raise maxPoolSize only if the server has room for more of them.",
	Thresholds: []*rule.Threshold{fullSeconds, slowSeconds},
	Causes: []rule.Cause{
		{Rule: "blocking-transaction", Key: func(w *finding.Where) string { return w.Server + " " + w.Namespace }},
		{Rule: "collection-scan", Key: rule.SameNamespace},
		{Rule: "wasteful-query", Key: rule.SameNamespace},
	},
	Requires: rule.Facts{transactions.Fact, changes.Fact},
	Input:    rule.Input{Timing: true},
	Outage:   true,
	Start:    start,
}

type checker struct {
	*rule.Pass
	transactions *transactions.Transactions
	changes      *changes.Changes
	groups       rule.Groups[figures]
	slow         time.Duration
	members      *rule.PerConn[*member]
	// pools needs no bound of its own, since a pool leaves it soon after its last connection.
	pools   map[route][]*pool
	servers *bounded.Table[*history.Server, *served]
	// watched has the pools that have requests in flight, have just had a slow one, or are in an episode.
	watched []*pool
	// sampled is the time of the last tick. The connections' busy times count from there.
	sampled time.Time
}

type route struct {
	client netip.Addr
	server *history.Server
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{
		Pass: p, transactions: transactions.Fact.Of(p), changes: changes.Fact.Of(p), groups: rule.NewGroups[figures](p),
		slow: p.Duration(slowSeconds), members: rule.NewPerConn[*member](p),
		pools: map[route][]*pool{}, servers: bounded.New[*history.Server, *served](history.MaxServers),
	}
	rule.On(p, rule.Began, c.began)
	rule.On(p, rule.Ended, c.ended)
	rule.On(p, rule.Troubled, c.troubled)
	rule.On(p, rule.Closing, c.leave)
	rule.On(p, rule.Closed, c.leave)
	rule.On(p, rule.Tick, c.tick)
	return c
}

// began takes a connection for one of a pool once it logs in or works, which a monitor never does.
func (c *checker) began(call *history.Call) {
	conn := call.Conn()
	m := c.members.Of(conn)
	if *m == nil {
		if call.Command().Class == mongo.ClassHandshake || conn.Internal() || conn.Closing() {
			return
		}
		*m = &member{conn: conn, pool: c.poolOf(conn), joined: c.Now()}
		(*m).pool.members = append((*m).pool.members, *m)
	}
	c.watch((*m).pool)
}

func (c *checker) watch(p *pool) {
	if !p.watched {
		p.watched, c.watched = true, append(c.watched, p)
	}
}

// poolOf puts a connection that is older than the input, and so has no name, with the named ones at its address.
func (c *checker) poolOf(conn *history.Conn) *pool {
	key := route{conn.Client().Address(), conn.Server()}
	for _, p := range c.pools[key] {
		if p.named.Client().Same(conn.Client()) {
			if p.named.Client().Driver() == "" {
				p.named = conn
			}
			return p
		}
	}
	p := &pool{route: key, named: conn, served: c.servers.Ensure(conn.Server(), func() *served { return new(served) })}
	p.older.at, p.newer.at = c.Now(), c.Now()
	c.pools[key] = append(c.pools[key], p)
	return p
}

func (c *checker) ended(op *history.Op) {
	m := *c.members.Of(op.Conn())
	if m == nil || !op.Requested() || op.Ending() != wire.Answered {
		return
	}
	p, asked, replied := m.pool, op.Asked().Time, op.Replied().Time
	took, timed := op.Latency()
	busy := m.since(c.sampled)
	within := max(0, replied.Sub(rule.Later(asked, c.sampled)))
	if op.Continuation() {
		within = max(0, replied.Sub(rule.Later(m.replied, c.sampled)))
	}
	busy.any += within
	m.replied, m.wasSlow = replied, timed && took >= c.slow
	switch {
	case !timed:
		busy.awaited += within
	case m.wasSlow:
		busy.slow += within
		p.total.slow += took
		if p.episode != nil {
			p.episode.answered(op)
		}
	case op.Ran() && op.Command().Has(mongo.HasStatements|mongo.Queries):
		p.prompt(op)
	}
}

func (c *checker) troubled(e history.Event) {
	if e.Conn.Slot() < 0 || !e.Trouble.Is(wire.Unacknowledged) {
		return
	}
	if m := *c.members.Of(e.Conn); m != nil && m.pool.episode != nil {
		m.pool.episode.unacknowledged = true
	}
}

func (c *checker) leave(conn *history.Conn) {
	m := c.members.Of(conn)
	if *m == nil {
		return
	}
	p := (*m).pool
	p.members = slices.DeleteFunc(p.members, func(other *member) bool { return other == *m })
	*m = nil
	c.watch(p)
}

func (c *checker) tick(history.Event) {
	c.watched = slices.DeleteFunc(c.watched, func(p *pool) bool {
		c.sample(p)
		p.watched = p.episode != nil || slices.ContainsFunc(p.members, func(m *member) bool { return m.conn.InFlight() != nil })
		if !p.watched && len(p.members) == 0 {
			c.pools[p.route] = slices.DeleteFunc(c.pools[p.route], func(other *pool) bool { return other == p })
			if len(c.pools[p.route]) == 0 {
				delete(c.pools, p.route)
			}
		}
		return !p.watched
	})
	c.sampled = c.Now()
}

// sample judges the time since the last tick.
func (c *checker) sample(p *pool) {
	// An episode bridges a pause of up to maxPause. After it, the pool's work is watched for aftermath.
	const maxPause, aftermath = 2 * time.Second, 5 * time.Second
	e, now := p.episode, c.Now()
	if !p.full(c.sampled, now, c.slow) {
		if e != nil && c.Since(e.end.at) > aftermath {
			c.settle(c.groups, p)
			p.episode = nil
		}
		if p.episode == nil {
			p.mark(now)
		}
		return
	}
	if e != nil && (len(p.members) > e.size || c.sampled.Sub(e.end.at) > maxPause) {
		c.settle(c.groups, p)
		e = nil
	}
	if e == nil {
		e = p.begin(c.sampled)
	}
	e.end = p.totalAt(now)
	e.observe(c, p)
}

func (c *checker) Report(s *rule.Sheet) {
	draft := c.groups.Draft()
	for _, p := range c.watched {
		if p.episode != nil {
			c.settle(draft, p)
		}
	}
	for g := range draft.All {
		s.Add(g.Where, &g.Tally, c.verdict(g))
	}
}
