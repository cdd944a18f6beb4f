// Package stuckrecovering is the rule node-stuck-recovering: a member cannot finish its initial sync.
package stuckrecovering

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/topology"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

var (
	stuckRepeats = rule.NewThreshold("repeats", 3, "how often a sync must be at the same step")
	stuckFor     = rule.NewThreshold("seconds", 10, "how long the member must be seen recovering, unless it reports failed attempts itself")
)

// Rule is node-stuck-recovering.
var Rule = &rule.Rule{
	Name: "node-stuck-recovering", Unit: "members",
	Title: "A member cannot finish its initial sync",
	Doc: "A member stays in STARTUP2 or RECOVERING while it asks its sync source for the same step again and again, or while " +
		"its own status counts failed attempts. The set can look healthy meanwhile, with one copy of the data fewer. States " +
		"are read from hello, replSetGetStatus, the members' heartbeats and the member's own log.",
	Silent:     "A normal initial sync, however long, and one that succeeds at its second attempt.",
	Fix:        "Read the member's log for why the step fails; an index or a document that it refuses is the usual cause. Mend that on the sync source, or seed the member from a copy of a healthy one's files.",
	Thresholds: []*rule.Threshold{stuckRepeats, stuckFor},
	Input:      rule.Input{Logs: true},
	Causes:     []rule.Cause{{Rule: "index-option-type", Key: rule.Anywhere}},
	Outage:     true,
	Start:      start,
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{Pass: p, members: rule.NewTable[string, *member](p, history.MaxServers), groups: rule.NewGroups[figures](p)}
	rule.On(p, rule.Ended, c.ended)
	rule.On(p, rule.Noticed, c.noticed)
	return c
}

// maxSyncSteps bounds the steps that are remembered of one sync. A sync that fails starts again from its first step.
const maxSyncSteps = 256

type checker struct {
	*rule.Pass
	// members are those last seen recovering.
	members *bounded.Table[string, *member]
	groups  rule.Groups[figures]
}

type member struct {
	name        string
	host        netip.Addr
	first, last history.Sighting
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

type figures struct {
	member    *member
	recovered bool
}

func (c *checker) ended(op *history.Op) {
	_, greets := op.Greeting()
	switch name, server := op.Command().Name, op.Conn().Server(); {
	case op.Conn().Logged():
	case name == "listIndexes" || name == "listDatabases" && op.Conn().Internal():
		c.step(op)
	case greets:
		c.observe(server.Name(), server.Role(), op.Replied())
	case !op.Ran():
	case name == "replSetHeartbeat":
		c.observe(server.Name(), mongo.RoleOfNumber(bsonx.Get(op.Answer(), "state")), op.Replied())
	case name == "replSetGetStatus":
		c.status(op)
	}
}

func (c *checker) noticed(e history.Event) {
	name, at := e.Conn.Server().Name(), e.Conn.Seen(e.At)
	if e.Notice.Kind != wire.SyncFailed {
		c.observe(name, mongo.RoleOfState(e.Notice.State), at)
		return
	}
	m := c.observe(name, mongo.Recovering, at)
	m.loggedFailures++
	m.failures, m.failure = max(m.failures, m.loggedFailures), captured.Text(e.Notice.Error)
}

func (c *checker) status(op *history.Op) {
	reply := op.Reply().Body
	for _, item := range bsonx.Fields(bsonx.Nested(bsonx.Get(reply, "members"))) {
		doc := bsonx.Nested(item)
		if !bsonx.Truthy(bsonx.Get(doc, "self")) {
			role := mongo.RoleOfNumber(bsonx.Get(doc, "state"))
			c.observe(strings.Replace(bsonx.Text(bsonx.Get(doc, "name")), "localhost:", "127.0.0.1:", 1), role, op.Replied())
		}
	}
	own := mongo.RoleOfNumber(bsonx.Get(reply, "myState"))
	if m := c.observe(op.Conn().Server().Name(), own, op.Replied()); m != nil {
		sync := bsonx.Nested(bsonx.Get(reply, "initialSyncStatus"))
		failures, _ := bsonx.Int(bsonx.Get(sync, "failedInitialSyncAttempts"))
		m.failures = max(m.failures, failures)
		for _, attempt := range bsonx.Fields(bsonx.Nested(bsonx.Get(sync, "initialSyncAttempts"))) {
			m.failure = captured.Of(bsonx.Get(bsonx.Nested(attempt), "status"))
		}
	}
}

// observe takes in a member's role, and returns the member if it is recovering.
func (c *checker) observe(name string, role mongo.Role, at history.Sighting) *member {
	m := c.members.Peek(name)
	switch {
	case role == mongo.Recovering:
		if m == nil {
			m = &member{name: bounded.Clip(name), first: at, steps: map[uint64]int64{}}
			if address, err := netip.ParseAddrPort(name); err == nil {
				m.host = address.Addr()
			}
			c.members.Put(m.name, m)
		}
		m.last = at
		return m
	case m != nil && (role == mongo.Primary || role == mongo.Secondary):
		c.count(c.groups, m, true)
		c.members.Delete(name)
	}
	return nil
}

func (c *checker) step(op *history.Op) {
	var candidates []*member
	for _, m := range c.members.All() {
		if m.name != op.Conn().Server().Name() && topology.CouldBeMember(op.Conn(), m.host) {
			candidates = append(candidates, m)
		}
	}
	_, subject := bsonx.First(op.Request().Body)
	key := bsonx.Mix(bsonx.Mix(bsonx.HashText(op.Command().Name), op.NamespaceHash()), bsonx.Hash(subject))
	for _, m := range candidates {
		if op.Command().Name == "listDatabases" && m.steps[key] > 0 {
			m.fatal = m.latest
		}
		m.latest = op.Request().At
		if _, known := m.steps[key]; !known && len(m.steps) == maxSyncSteps {
			continue
		}
		m.steps[key]++
		// Members that share a host cannot be told apart, and each takes every step once.
		if repeats := m.steps[key] / int64(len(candidates)); repeats >= m.repeats {
			m.repeats, m.step, m.stepAt = repeats, op.Command().Name+" on "+op.Namespace().String(), op.Request().At
		}
	}
}

func (m *member) recovering() time.Duration { return m.last.Time.Sub(m.first.Time) }

func (c *checker) count(into rule.Groups[figures], m *member, recovered bool) {
	// The member's own count of failures leaves out the attempt under way.
	if !c.Reached(m.failures+1, stuckRepeats) && (!c.Reached(m.repeats, stuckRepeats) || m.recovering() < c.Duration(stuckFor)) {
		return
	}
	w := rule.Where{Server: m.name}
	if into.Again(w, m.last.Time) == nil {
		into.Add(w, m.first, func() rule.Note {
			return rule.Note{
				Text: fmt.Sprintf("shows the member recovering, as %s still does%s%s", m.last,
					words.When(m.repeats > 1, "; frame %d repeats %s", m.stepAt.Frame, m.step),
					words.When(m.fatal.Frame != 0, "; frame %d is the last listing before the sync starts over", m.fatal.Frame)),
				Values: rule.Named("error", m.failure), Related: []wire.Position{m.stepAt, m.fatal, m.last.Position},
			}
		})
	}
	if f := into.Again(w, m.last.Time); f != nil {
		*f = figures{m, recovered}
	}
}

func (c *checker) Report(s *rule.Sheet) {
	draft := c.groups.Draft()
	for _, m := range c.members.All() {
		c.count(draft, m, false)
	}
	for g := range draft.All {
		m, recovered := g.Figures.member, g.Figures.recovered
		v := rule.Verdict{Severity: finding.Error, Lasting: !recovered, Metrics: rule.Metrics{
			"seconds": m.recovering().Seconds(), "attempts": float64(max(m.repeats, m.failures+1)),
		}}
		if recovered {
			v.Severity = finding.Warning
		}
		v.Summary = words.Sentences(
			fmt.Sprintf("The member stays in STARTUP2 or RECOVERING%s.", words.When(m.recovering() >= time.Second, " for at least %s", words.Duration(m.recovering()))),
			words.When(m.repeats > 1, "Its sync starts over: it sends %s %d times.", m.step, m.repeats),
			words.When(m.failures > 0, "It reports %s.", words.Counted(m.failures, "failed initial sync")),
			words.When(recovered, "It did catch up in the end."))
		s.Add(g.Where, &g.Tally, v)
	}
}

func (c *checker) Gap() rule.Gap {
	for _, m := range c.members.All() {
		if len(m.steps) == 0 && m.failures == 0 && !m.first.Conn.Logged() {
			return rule.Partial(fmt.Sprintf("%s is recovering, and the capture does not show its sync.", m.name),
				"Record on that member, or run replSetGetStatus on it while recording.")
		}
	}
	return rule.Gap{}
}
