// Package connectionleak is the rule connection-leak: a client's open connections climb until its process or the input ends.
package connectionleak

import (
	"net/netip"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

var (
	leastConnections = rule.NewThreshold("connections", 30, "by how many a client's open connections must climb")
	leastSeconds     = rule.NewThreshold("seconds", 20, "how long they must climb, and three times as long in a log")
)

// Rule is connection-leak.
var Rule = &rule.Rule{
	Name: "connection-leak", Unit: "connections",
	Title: "A client's open connections climb until its process or the input ends",
	Doc: "A client steadily opens connections, and neither closes the older ones nor uses them again. The cause is new-client if " +
		"they come with monitor connections of their own, as those of a new MongoClient do. A log does not show which connections " +
		"are in use, so there the climb must be longer, and larger than one pool unless logins show the monitors.",
	Silent:     "A pool that fills to its size, a fleet that starts up, and connections that are closed as fast as they are opened.",
	Fix:        "Create one MongoClient for the process and share it, or close each one after use. A restart frees the connections until then.",
	Thresholds: []*rule.Threshold{leastConnections, leastSeconds},
	Input:      rule.Input{ConnectionsOnly: true, Closes: true, Logs: true},
	Start:      start,
}

const (
	// together is how far apart the connections of a process that ends may close.
	together = 2 * time.Second
	// heartbeat is well below the time between a monitor's requests.
	heartbeat = 5 * time.Second
)

type checker struct {
	*rule.Pass
	groups  rule.Groups[climb]
	members *rule.PerConn[*member]
	clients *bounded.Table[*history.Client, *client]
	hosts   *bounded.Table[netip.Addr, *host]
	// closing has the clients with members that have closed.
	closing []*client
}

type client struct {
	*host
	// members has its open connections and those that have just closed, in order of opening.
	members                 []*member
	closed                  int
	firstClosed, lastClosed time.Time
}

// host is what cannot be told apart by client, since no handshake names it.
type host struct {
	// olderClosed counts the connections from before the input that have closed.
	olderClosed int
	turnedAway  time.Time
}

type member struct {
	conn   *history.Conn
	client *client
	// level is the client's open connections once this one was open, less the host's olderClosed.
	level int
	// used is its latest work, and turned its latest turn under TLS.
	used, turned, closed time.Time
	loggedIn             bool
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{
		Pass: p, groups: rule.NewGroups[climb](p), members: rule.NewPerConn[*member](p),
		clients: rule.NewTable[*history.Client, *client](p, history.MaxClients), hosts: bounded.New[netip.Addr, *host](history.MaxClients),
	}
	rule.On(p, rule.Identified, c.identified)
	rule.On(p, rule.Began, c.began)
	rule.On(p, rule.Turned, c.turned)
	rule.On(p, rule.Troubled, c.troubled)
	rule.On(p, rule.Closing, c.closes)
	rule.On(p, rule.Closed, c.leave)
	rule.On(p, rule.Tick, c.tick)
	return c
}

func (c *checker) host(conn *history.Conn) *host {
	return c.hosts.Ensure(conn.Wire().Client.Addr(), func() *host { return new(host) })
}

func (c *checker) identified(conn *history.Conn) {
	if conn.Internal() || conn.Closing() || conn.Wire().MidStream || conn.Wire().Continued || !conn.Wire().ShowsClose() || *c.members.Of(conn) != nil {
		return
	}
	cl := c.clients.Ensure(conn.Client(), func() *client { return &client{host: c.host(conn)} })
	m := &member{conn: conn, client: cl, level: len(cl.members) + 1 - cl.closed - cl.olderClosed}
	cl.members, *c.members.Of(conn) = append(cl.members, m), m
}

func (c *checker) began(call *history.Call) {
	switch m, command := *c.members.Of(call.Conn()), call.Command(); {
	case m == nil:
	case command.Class == mongo.ClassLogin:
		m.loggedIn = true
	case !command.Has(mongo.Housekeeping):
		m.used = c.Now()
	}
}

// turned takes for work what comes faster than heartbeats, once the handshake and the login are over.
func (c *checker) turned(e history.Event) {
	m := *c.members.Of(e.Conn)
	if m == nil {
		return
	}
	at := e.Turn.Asked.Time
	if at.Sub(m.turned) < heartbeat && at.Sub(e.Conn.Start().Time) > together {
		m.used = at
	}
	m.turned = at
}

func (c *checker) troubled(e history.Event) {
	if kind := e.Trouble.Kind; kind == wire.OverLimit || kind == wire.ClosedEarly {
		c.host(e.Conn).turnedAway = c.Now()
	}
}

func (c *checker) closes(conn *history.Conn) {
	if conn.Wire().MidStream {
		c.host(conn).olderClosed++
	}
	c.leave(conn)
}

// leave is also how the end of the input shows: all of a client's connections leave together.
func (c *checker) leave(conn *history.Conn) {
	m := *c.members.Of(conn)
	if m == nil || !m.closed.IsZero() {
		return
	}
	cl := m.client
	if cl.closed == 0 {
		cl.firstClosed, c.closing = c.Now(), append(c.closing, cl)
	}
	m.closed, cl.lastClosed = c.Now(), c.Now()
	cl.closed++
}

func (c *checker) tick(history.Event) {
	c.closing = slices.DeleteFunc(c.closing, func(cl *client) bool {
		if c.Since(cl.lastClosed) < together && c.Since(cl.firstClosed) < 5*together {
			return false
		}
		if cl.ending() {
			c.judge(c.groups, cl)
		}
		cl.members, cl.closed = slices.DeleteFunc(cl.members, func(m *member) bool { return !m.closed.IsZero() }), 0
		return true
	})
}

// ending reports whether most of the client's older connections have just closed.
func (cl *client) ending() bool {
	older := cl.members[:len(cl.members)/2]
	return count(older, func(m *member) bool { return !m.closed.IsZero() }) > len(older)/2
}

func (c *checker) Report(s *rule.Sheet) {
	draft := c.groups.Draft()
	for _, cl := range c.clients.All() {
		c.judge(draft, cl)
	}
	for g := range draft.All {
		s.Add(g.Where, &g.Tally, verdict(g))
	}
}
