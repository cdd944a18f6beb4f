package rules

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/state"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/plain"
)

var (
	stuckRepeats = &Threshold{"repeats", 3, "how often a sync must be at the same step"}
	stuckFor     = &Threshold{"seconds", 10, "how long the member must be seen recovering, unless it reports failed attempts itself"}
)

var nodeStuckRecovering = &Rule{
	Name: "node-stuck-recovering", Unit: "members",
	Title: "A member cannot finish its initial sync",
	Doc: "A member stays in STARTUP2 or RECOVERING while it asks its sync source for the same step again and again, or while " +
		"its own status counts failed attempts. The set can look healthy meanwhile, with one copy of the data fewer. States " +
		"are read from hello, replSetGetStatus, the members' heartbeats and the member's own log.",
	Silent:     "A normal initial sync, however long, and one that succeeds at its second attempt.",
	Fix:        "Read the member's log for why the step fails; an index or a document that it refuses is the usual cause. Mend that on the sync source, or seed the member from a copy of a healthy one's files.",
	Thresholds: []*Threshold{stuckRepeats, stuckFor},
	needs:      needs{logs: true},
	causes:     []cause{{"index-option-type", anywhere}},
	start: func(e *env) checker {
		return &stuckChecker{env: e, members: newTable[string, *member](e, state.MaxServers), groups: newGroups[stuckFigures](e)}
	},
}

// The states of a member, as replSetGetStatus numbers them.
const (
	statePrimary    = 1
	stateSecondary  = 2
	stateRecovering = 3
	stateStartup2   = 5
)

// maxSyncSteps of one sync are remembered. A sync that fails starts again from its first.
const maxSyncSteps = 256

type stuckChecker struct {
	quiet
	*env
	// members are those last seen recovering.
	members *bounded.Table[string, *member]
	groups  groups[stuckFigures]
}

type member struct {
	name        string
	host        netip.Addr
	first, last state.Sighting
	steps       map[uint64]int64
	// step is the one that was repeated most.
	step    string
	stepAt  wire.Position
	repeats int64
	// latest is the step taken last, and fatal the one after which a sync last began anew.
	latest, fatal wire.Position
	failures      int64
	failure       captured.Value
	// loggedFailures, unlike the member's own count, goes on through its restarts.
	loggedFailures int64
}

type stuckFigures struct {
	member    *member
	recovered bool
}

func (c *stuckChecker) Exchange(op *state.Op) {
	switch {
	case op.Conn.Logged():
	case op.Kind == state.Hello:
		if role := op.Conn.Peer.Role; op.OK && role == state.Recovering {
			c.observe(op.Conn.Peer.Name, stateRecovering, op.Replied())
		} else if op.OK && (role == state.Primary || role == state.Secondary) {
			c.observe(op.Conn.Peer.Name, stateSecondary, op.Replied())
		}
	case op.Kind == state.ListIndexes || op.Kind == state.Other && op.Conn.Internal && op.Request.Command == "listDatabases":
		c.step(op)
	case op.Kind != state.Other || !op.OK:
	case op.Request.Command == "replSetHeartbeat":
		number, _ := bsonx.Int(bsonx.Get(op.Reply.Body, "state"))
		c.observe(op.Conn.Peer.Name, number, op.Replied())
	case op.Request.Command == "replSetGetStatus":
		c.status(op)
	}
}

func (c *stuckChecker) Noticed(n state.Notice) {
	switch name := n.At.Conn.Peer.Name; {
	case n.Kind == wire.SyncFailed:
		m := c.observe(name, stateStartup2, n.At)
		m.loggedFailures++
		m.failures, m.failure = max(m.failures, m.loggedFailures), captured.Text(n.Error)
	case n.Role() == state.Recovering:
		c.observe(name, stateRecovering, n.At)
	case n.Role() == state.Primary || n.Role() == state.Secondary:
		c.observe(name, stateSecondary, n.At)
	}
}

func (c *stuckChecker) status(op *state.Op) {
	reply := op.Reply.Body
	for _, item := range bsonx.Fields(bsonx.Nested(bsonx.Get(reply, "members"))) {
		doc := bsonx.Nested(item)
		if !bsonx.Truthy(bsonx.Get(doc, "self")) {
			number, _ := bsonx.Int(bsonx.Get(doc, "state"))
			c.observe(strings.Replace(bsonx.Text(bsonx.Get(doc, "name")), "localhost:", "127.0.0.1:", 1), number, op.Replied())
		}
	}
	own, _ := bsonx.Int(bsonx.Get(reply, "myState"))
	if m := c.observe(op.Conn.Peer.Name, own, op.Replied()); m != nil {
		sync := bsonx.Nested(bsonx.Get(reply, "initialSyncStatus"))
		failures, _ := bsonx.Int(bsonx.Get(sync, "failedInitialSyncAttempts"))
		m.failures = max(m.failures, failures)
		for _, attempt := range bsonx.Fields(bsonx.Nested(bsonx.Get(sync, "initialSyncAttempts"))) {
			m.failure = keep(bsonx.Get(bsonx.Nested(attempt), "status"))
		}
	}
}

// observe takes in a member's state, and returns the member if it is recovering.
func (c *stuckChecker) observe(name string, number int64, at state.Sighting) *member {
	m := c.members.Peek(name)
	switch {
	case number == stateRecovering || number == stateStartup2:
		if m == nil {
			m = &member{name: state.Clip(name), first: at, steps: map[uint64]int64{}}
			if address, err := netip.ParseAddrPort(name); err == nil {
				m.host = address.Addr()
			}
			c.members.Put(m.name, m)
		}
		m.last = at
		return m
	case m != nil && (number == statePrimary || number == stateSecondary):
		c.count(c.groups, m, true)
		c.members.Delete(name)
	}
	return nil
}

// couldBeMember reports whether a connection can come from the member on a host, and not from an application there.
func couldBeMember(conn *state.Conn, host netip.Addr) bool {
	client := conn.Owner
	unnamed := client.Driver != "" && client.Application != "" && strings.HasPrefix(client.Driver, client.Application)
	return (conn.Internal || unnamed) && (client.Address == host || client.Address.IsLoopback() && host.IsLoopback())
}

func (c *stuckChecker) step(op *state.Op) {
	var candidates []*member
	for _, m := range c.members.All() {
		if m.name != op.Conn.Peer.Name && couldBeMember(op.Conn, m.host) {
			candidates = append(candidates, m)
		}
	}
	_, subject := bsonx.First(op.Request.Body)
	key := state.Mix(state.Mix(state.HashText(op.Request.Command), op.NS.Hash), state.Hash(subject))
	for _, m := range candidates {
		if op.Request.Command == "listDatabases" && m.steps[key] > 0 {
			m.fatal = m.latest
		}
		m.latest = op.Request.At
		if _, known := m.steps[key]; !known && len(m.steps) == maxSyncSteps {
			continue
		}
		m.steps[key]++
		// Members that share a host cannot be told apart, and each takes every step once.
		if repeats := m.steps[key] / int64(len(candidates)); repeats >= m.repeats {
			m.repeats, m.step, m.stepAt = repeats, op.Request.Command+" on "+op.NS.Name, op.Request.At
		}
	}
}

func (m *member) recovering() time.Duration { return m.last.Time.Sub(m.first.Time) }

func (c *stuckChecker) count(into groups[stuckFigures], m *member, recovered bool) {
	// Its own count of failures leaves out the attempt under way.
	if !c.reached(m.failures+1, stuckRepeats) && (!c.reached(m.repeats, stuckRepeats) || m.recovering() < c.duration(stuckFor)) {
		return
	}
	w := where{server: m.name}
	if into.again(w, m.last.Time) == nil {
		into.add(w, m.first, nil, func() note {
			return note{
				text: fmt.Sprintf("shows the member recovering, as %s still does%s%s", m.last.Conn.Place(m.last.Position),
					when(m.repeats > 1, "; frame %d repeats %s", m.stepAt.Frame, m.step),
					when(m.fatal.Frame != 0, "; frame %d is the last listing before the sync starts over", m.fatal.Frame)),
				values: named("error", m.failure), related: []wire.Position{m.stepAt, m.fatal, m.last.Position},
			}
		})
	}
	if f := into.again(w, m.last.Time); f != nil {
		*f = stuckFigures{m, recovered}
	}
}

func (c *stuckChecker) report(s *sheet) {
	draft := c.groups.draft()
	for _, m := range c.members.All() {
		c.count(draft, m, false)
	}
	for g := range draft.all {
		m, recovered := g.figures.member, g.figures.recovered
		v := verdict{severity: finding.Error, lasting: !recovered, metrics: metrics{
			"seconds": m.recovering().Seconds(), "attempts": float64(max(m.repeats, m.failures+1)),
		}}
		if recovered {
			v.severity = finding.Warning
		}
		v.summary = sentences(
			fmt.Sprintf("The member stays in STARTUP2 or RECOVERING%s.", when(m.recovering() >= time.Second, " for at least %s", plain.Duration(m.recovering()))),
			when(m.repeats > 1, "Its sync starts over: it sends %s %d times.", m.step, m.repeats),
			when(m.failures > 0, "It reports %s.", counted(m.failures, "failed initial sync")),
			when(recovered, "It did catch up in the end."))
		s.add(g.where, &g.tally, v)
	}
}

func (c *stuckChecker) gap() Gap {
	for _, m := range c.members.All() {
		if len(m.steps) == 0 && m.failures == 0 && m.first.Conn.Source != wire.FromLog {
			return Gap{false, fmt.Sprintf("%s is recovering, and the capture does not show its sync.", m.name),
				"Record on that member, or run replSetGetStatus on it while recording."}
		}
	}
	return Gap{}
}
