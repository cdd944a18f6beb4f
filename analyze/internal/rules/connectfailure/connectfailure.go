// Package connectfailure is the rule connect-failure: connections never come to work.
package connectfailure

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/transport"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

var attempts = rule.NewThreshold("connections", 3, "how many connections must fail in one outage")

// Rule is connect-failure.
var Rule = &rule.Rule{
	Name: "connect-failure", Unit: "connections",
	Title: "Clients cannot connect",
	Doc: "Connections to a server never come to work. They are refused, get no answer (timeout), fail in the TLS handshake (tls), " +
		"are turned away while the open ones work (limit), or are closed before any reply (closed). It needs no TLS keys.",
	Silent: "Port probes, health checks and other protocols. It is info for an outage of under two seconds, and for one member " +
		"of a set that is down for under five minutes while work goes on.",
	Fix:        "Check that the server runs and listens on that address, and read its log for why it turns clients away.",
	Thresholds: []*rule.Threshold{attempts},
	Causes:     []rule.Cause{{Rule: "network-loss", Key: rule.SameClient}, {Rule: "dead-connection", Key: rule.SameClient}},
	Input:      rule.Input{ConnectionsOnly: true, Logs: true},
	Requires:   rule.Facts{transport.Fact},
	Outage:     true,
	Start:      start,
}

type cause uint8

const (
	refused cause = iota
	timeout
	tls
	limit
	closed
	causes
)

var (
	causeNames = [causes]string{"refused", "timeout", "tls", "limit", "closed"}
	causeOf    = map[wire.TroubleKind]cause{
		wire.Refused: refused, wire.Unanswered: timeout, wire.TLSFailed: tls, wire.OverLimit: limit, wire.ClosedEarly: closed,
	}
)

type checker struct {
	transport *transport.Transport
	pass      *rule.Pass
	servers   *bounded.Table[netip.AddrPort, *server]
	conns     *rule.PerConn[connection]
	groups    rule.Groups[failures]
	// worker is the server that last did an operation for a client, and down the latest to refuse or ignore one.
	worker, down *server
	logged       bool
}

// server is what a server has been seen to do.
type server struct {
	*history.Server
	// answered is when it last answered without TLS and with it, and worked when that was more than a heartbeat.
	answered [2]time.Time
	worked   time.Time
	// stopping is when it last said that it was shutting down.
	stopping time.Time
	// accepted is the latest new connection that came to work.
	accepted history.Sighting
	failures [causes]*failures
}

type connection struct {
	server *server
	works  bool
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{
		transport: transport.Fact.Of(p), pass: p, servers: rule.NewTable[netip.AddrPort, *server](p, history.MaxServers),
		conns: rule.NewPerConn[connection](p), groups: rule.NewGroups[failures](p),
	}
	rule.On(p, rule.Troubled, c.troubled)
	rule.On(p, rule.Ended, c.ended)
	rule.On(p, rule.Turned, func(e history.Event) {
		if e.Turn.Ending == wire.Answered {
			c.answered(e.Conn, e.Turn.Replied.Time, e.Turn.RequestSize > transport.HeartbeatSize)
		}
	})
	rule.On(p, rule.Identified, func(conn *history.Conn) {
		if conn.Logged() && conn.Client().Driver() != "" {
			c.answered(conn, conn.Start().Time, false)
		}
	})
	rule.On(p, rule.Opened, func(conn *history.Conn) { c.logged = c.logged || conn.Logged() })
	rule.On(p, rule.Noticed, func(e history.Event) {
		c.logged = true
		if e.Notice.Kind == wire.Stopped {
			c.server(e.Conn).stopping = e.At.Time
		}
	})
	return c
}

func (c *checker) server(conn *history.Conn) *server {
	return c.servers.Ensure(conn.Server().Address(), func() *server { return &server{Server: conn.Server()} })
}

func (c *checker) ended(op *history.Op) {
	if op.Ending() != wire.Answered {
		return
	}
	reply := op.Reply()
	s := c.answered(op.Conn(), reply.At.Time, reply.OK && !op.Command().Has(mongo.Greets) && !op.Conn().Internal())
	if reply.Code == mongo.ShutdownInProgress || reply.Code == mongo.InterruptedAtShutdown {
		s.stopping = reply.At.Time
	}
}

func (c *checker) answered(conn *history.Conn, at time.Time, work bool) *server {
	state := c.conns.Of(conn)
	if state.server == nil {
		state.server = c.server(conn)
	}
	s, raw := state.server, conn.Wire()
	if !conn.Logged() {
		s.answered[index(raw.Encrypted || raw.Decrypted)] = at
	}
	if work {
		s.worked, c.worker = at, s
	}
	if !state.works && !raw.MidStream {
		s.accepted = conn.Seen(conn.Start())
		for _, f := range s.failures {
			f.accept(s.accepted)
		}
	}
	state.works = true
	return s
}

func index(usesTLS bool) int {
	if usesTLS {
		return 1
	}
	return 0
}

func (c *checker) troubled(e history.Event) {
	t := e.Trouble
	why, fails := causeOf[t.Kind]
	c.logged = c.logged || t.Logged
	if !fails || t.Synthetic || c.transport.Internal(e.Conn) {
		return
	}
	s, at := c.server(e.Conn), e.Conn.Seen(t.Began)
	where := rule.Where{Detail: causeNames[why]}.To(e.Conn)
	f := c.groups.Add(where, at, func() rule.Note { return note(e) })
	if f.server == nil {
		f.server, f.cause = s, why
	}
	s.failures[why] = f
	if f.outage.over(t.Began.Time, f.back) {
		f.severity, f.outage = max(f.severity, c.judge(f)), outage{first: at, role: s.Role(), worked: at.Time}
		f.outages++
	}
	f.add(e)
	c.groups.Again(where, f.until)
	c.compare(f)
	f.accept(s.accepted)
}

// compare notes what the other servers do while one fails.
func (c *checker) compare(f *failures) {
	s, o := f.server, &f.outage
	if w := c.worker; w != nil && w != s && standsIn(w, s) && w.worked.After(o.worked) {
		o.worked, o.elsewhere = w.worked, true
	}
	o.stalled = o.stalled || o.last.Sub(o.worked) >= longStall
	if f.cause != refused && f.cause != timeout {
		return
	}
	if other := c.down; other != nil && other != s && standsIn(other, s) {
		theirs := cmp.Or(other.failures[f.cause], new(failures))
		if theirs.back.Conn == nil && o.last.Sub(theirs.outage.last) < brief && theirs.outage.last.After(o.first.Time) {
			o.together, theirs.outage.together = true, true
		}
	}
	c.down = s
}

// standsIn reports whether one server can be taken to serve the same data as another.
func standsIn(a, b *server) bool {
	if a.ReplicaSet() != "" && b.ReplicaSet() != "" {
		return a.Deployment() == b.Deployment()
	}
	return a.Role() != mongo.Standalone && b.Role() != mongo.Standalone
}

func (c *checker) Gap() rule.Gap {
	gap := c.transport.Gap()
	if gap.Total && c.logged {
		return rule.Partial("A server log shows only the TLS handshakes that the server broke off, and connections over the limit.", gap.Remedy)
	}
	return gap
}
