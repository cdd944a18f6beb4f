// Package deadconnection is the rule dead-connection: what is sent on a connection is never acknowledged.
package deadconnection

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/transport"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Rule is dead-connection.
var Rule = &rule.Rule{
	Name: "dead-connection", Unit: "requests",
	Title: "A connection is dead, and neither end was told",
	Doc: "A request or its reply is sent again and again, and never acknowledged. The cause is idle if the connection had " +
		"been unused and new ones work, mtu if only full-size packets vanish, and otherwise path. It needs no TLS keys.",
	Silent: "Data that is in flight when the capture ends, or that gets through in the end. It is info if only the " +
		"heartbeats of a client are hit, and that client does not come back.",
	Fix: "Find what drops the packets: a host that is down, a route, or a firewall or NAT that forgets connections. " +
		"Set timeoutMS, so that clients give up early.",
	Input:    rule.Input{ConnectionsOnly: true},
	Requires: rule.Facts{transport.Fact},
	Start:    start,
}

const (
	// longIdle is more than a connection in use rests.
	longIdle = 2 * time.Second
	// fullSize is a little under the payload of the smallest packet that every IPv6 path must carry.
	fullSize = 1200
	// together is how far apart one fault may hit a client's heartbeats and its requests, which can be rare.
	together = 5 * time.Minute
)

type checker struct {
	*transport.Transport
	// working is set for a connection that has carried more than heartbeats.
	working *rule.PerConn[bool]
	// groups has the requests of applications, and heartbeats those of drivers.
	groups, heartbeats rule.Groups[figures]
}

type figures struct {
	path  transport.Path
	first history.Sighting
	// lost counts the messages by their sender.
	lost      [wire.Server + 1]int64
	repeats   int
	longest   time.Duration
	leastIdle time.Duration
	// forgotten is the least idle time whose beginning the capture shows, or 0.
	forgotten time.Duration
	smallest  int
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{transport.Fact.Of(p), rule.NewPerConn[bool](p), rule.NewGroups[figures](p), rule.NewGroups[figures](p)}
	rule.On(p, rule.Began, func(call *history.Call) {
		if !call.Command().Has(mongo.Greets) {
			*c.working.Of(call.Conn()) = true
		}
	})
	rule.On(p, rule.Turned, func(e history.Event) {
		if e.Turn.RequestSize > transport.HeartbeatSize {
			*c.working.Of(e.Conn) = true
		}
	})
	rule.On(p, rule.Troubled, c.troubled)
	return c
}

func (c *checker) troubled(e history.Event) {
	t, conn := e.Trouble, e.Conn
	if t.Kind != wire.Unacknowledged || c.Internal(conn) {
		return
	}
	groups, where, at := c.groups, transport.Where(conn), conn.Seen(t.Began)
	if c.onlyHeartbeats(conn, t) {
		groups = c.heartbeats
	}
	f := groups.Add(where, at, func() rule.Note { return note(e) })
	if f.first.Conn == nil {
		*f = figures{path: transport.PathOf(conn), first: at, leastIdle: t.Idle, smallest: t.Size}
	} else if at.Time.Before(f.first.Time) {
		f.first = at
	}
	f.lost[t.Side]++
	f.repeats, f.longest = max(f.repeats, t.Count), max(f.longest, t.Lasted)
	f.leastIdle, f.smallest = min(f.leastIdle, t.Idle), min(f.smallest, t.Size)
	seenBefore := conn.Slot() >= 0 && conn.Start().Time.Before(t.Began.Time)
	if seenBefore && (f.forgotten == 0 || t.Idle < f.forgotten) {
		f.forgotten = t.Idle
	}
	groups.Again(where, t.Began.Time.Add(t.Lasted))
}

// onlyHeartbeats goes by the size of the requests where it cannot read them.
func (c *checker) onlyHeartbeats(conn *history.Conn, t *wire.Trouble) bool {
	if conn.Slot() < 0 {
		return t.Side == wire.Client && t.Size <= transport.HeartbeatSize
	}
	large := conn.Wire().Encrypted && t.Side == wire.Client && t.Size > transport.HeartbeatSize
	return !large && !*c.working.Of(conn)
}

func note(e history.Event) rule.Note {
	t, what := e.Trouble, "a request"
	if call := e.Conn.InFlight(); t.Side == wire.Server {
		what = "a reply"
	} else if call != nil {
		what = words.Join(" on ", call.Command().Name, call.Namespace().String())
	}
	if t.Count == 0 {
		return rule.Note{Text: fmt.Sprintf("%s lacks %s that never arrive", what, words.Counted(t.Size, "byte"))}
	}
	return rule.Note{Text: fmt.Sprintf("%s is sent %d times in %s%s", what, t.Count+1, words.Duration(t.Lasted),
		words.When(t.Idle >= longIdle, ", after %s of silence", words.Duration(t.Idle)))}
}

func (c *checker) Report(s *rule.Sheet) {
	// What cuts off a client's requests cuts off its heartbeats too, to every member of a set.
	hit := map[netip.Addr][]*rule.Group[figures]{}
	for g := range c.groups.All {
		hit[g.Client] = append(hit[g.Client], g)
		s.Add(c.Named(g.Where), &g.Tally, c.verdict(g, false))
	}
	for g := range c.heartbeats.All {
		explains := func(requests *rule.Group[figures]) bool {
			return requests.Server == g.Server || g.Figures.first.Time.Sub(requests.Figures.first.Time).Abs() < together
		}
		if !slices.ContainsFunc(hit[g.Client], explains) && !c.RunsServer(g.Client) {
			s.Add(c.Named(g.Where), &g.Tally, c.verdict(g, true))
		}
	}
}

func (c *checker) verdict(g *rule.Group[figures], heartbeats bool) rule.Verdict {
	f, client := g.Figures, words.Client(g.Client, c.Named(g.Where).Application)
	reachable := c.Reached(f.path).After(f.first.Time)
	v := rule.Verdict{
		Severity: finding.Warning, Cause: "path",
		Metrics: rule.Metrics{"idle_seconds": f.leastIdle.Seconds(), "longest_seconds": f.longest.Seconds()},
		Story:   []rule.Moment{{At: f.first, Text: fmt.Sprintf("packets between %s and %s begin to go unacknowledged", client, g.Server)}},
	}
	var why string
	large := f.smallest >= fullSize
	switch {
	// A heartbeat always follows a silence, which so explains nothing.
	case reachable && f.leastIdle >= longIdle && !heartbeats:
		v.Cause = "idle"
		why = fmt.Sprintf("Each connection had been idle for %s or more, and new ones worked: a NAT, firewall or load balancer had forgotten %s.%s",
			words.Duration(f.leastIdle), words.Verb(g.Count, "it", "them"), words.When(large, " Only full-size packets were lost, so check the path's MTU too."))
		v.Advice = fmt.Sprintf("Set maxIdleTimeMS or the TCP keep-alive time below that device's idle timeout, %sor raise the timeout.",
			words.When(f.forgotten > 0, "which is at most %s, ", words.Duration(f.forgotten)))
	case large && !heartbeats && (reachable || f.repeats == 0):
		v.Cause, why = "mtu", "Only full-size packets vanish, and small ones pass: the path's MTU is smaller than the hosts think."
		v.Advice = "Let ICMP \"fragmentation needed\" through, clamp the MSS on the tunnel or router, or lower the hosts' MTU."
	case reachable:
		why = "The network dropped the packets, and new connections got through afterwards."
		v.Advice = "Find the route, firewall or NAT between the two that dropped packets then."
	case f.lost[wire.Client] > 0:
		why = "No new connection is seen to get through afterwards: the server's host or the network to it is down, or a NAT has forgotten the flow."
	default:
		why = "The client did not connect again: its host is gone, or the network to it is."
		if heartbeats {
			v.Severity = finding.Info
		}
	}
	v.Summary = words.Sentences(f.what(client, g.Server, heartbeats), why,
		words.When(heartbeats && reachable && f.lost[wire.Client] == 0, "Only a capture at the client shows whether its requests were lost too."))
	return v
}

func (f *figures) what(client, server string, heartbeats bool) string {
	requests, replies := f.lost[wire.Client], f.lost[wire.Server]
	kind := words.When(heartbeats, "heartbeat ")
	subject := fmt.Sprintf("%s from %s to %s", words.Counted(requests, kind+"request"), client, server)
	if requests == 0 {
		subject = fmt.Sprintf("%s from %s to %s", words.Counted(replies, kind+"reply"), server, client)
	} else if replies > 0 {
		subject += fmt.Sprintf(", and %s,", words.Counted(replies, "reply"))
	}
	if f.repeats == 0 {
		return subject + " never arrived in full."
	}
	return fmt.Sprintf("%s %s retransmitted for up to %s and never acknowledged.", subject, words.Verb(requests+replies, "was", "were"), words.Duration(f.longest))
}
