// Package noprimary is the rule no-primary: a replica set takes no writes.
package noprimary

import (
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/topology"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

var shortest = rule.NewThreshold("seconds", 2, "how long a set must be without a primary")

// Rule is no-primary.
var Rule = &rule.Rule{
	Name: "no-primary", Unit: "outages",
	Title: "A replica set has no primary",
	Doc: "From the loss of one primary until the next takes writes, as hellos, heartbeats, replies and the members' logs show it. " +
		"The cause says how the primary was lost: `crash`, `unreachable`, `cut-off`, `step-down` or `shutdown`, or else `unknown`. " +
		"The metric `seconds` counts only the time for which a member is seen without a primary, or a client to search for one.",
	Silent:     "A quick handover, as in a rolling restart, a new set's first election, and a step-down that no application waits for.",
	Fix:        "Find out from its log why the primary was lost. Let applications wait longer than an election takes.",
	Thresholds: []*rule.Threshold{shortest},
	Input:      rule.Input{Logs: true},
	Requires:   rule.Facts{topology.Fact},
	Outage:     true,
	Start:      start,
}

const (
	// rush is the time after an outage in which those that have waited come to the new primary.
	rush = 2 * time.Second
	// lull is the longest pause in the requests of an application that counts as being at work.
	lull = 5 * time.Second
	// maxClients bounds the clients that are named for one outage.
	maxClients = 20
)

type checker struct {
	*rule.Pass
	topology *topology.Topology
	rushes   *bounded.Table[*topology.Outage, *arrivals]
}

// arrivals is what the applications do as soon as an outage is over.
type arrivals struct {
	connections int64
	// clients has a connection of each client that came.
	clients []*history.Conn
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{p, topology.Fact.Of(p), bounded.New[*topology.Outage, *arrivals](2 * topology.MaxOutages)}
	rule.On(p, rule.Identified, func(conn *history.Conn) {
		if a := c.arrivals(conn); a != nil && !conn.Wire().MidStream {
			a.connections++
			a.add(conn)
		}
	})
	rule.On(p, rule.Began, c.began)
	return c
}

// arrivals returns nil unless a connection is an application's, to a primary that has only just ended an outage.
func (c *checker) arrivals(conn *history.Conn) *arrivals {
	o := c.topology.LastOutage(conn.Server())
	if o == nil || o.Ended.Conn == nil || c.Since(o.Ended.Time) > rush || conn.Internal() || conn.Server().Member() != o.Next.Server() {
		return nil
	}
	return c.rushes.Ensure(o, func() *arrivals { return new(arrivals) })
}

func (c *checker) began(call *history.Call) {
	if call.Command().Has(mongo.Housekeeping) {
		return
	}
	if a := c.arrivals(call.Conn()); a != nil {
		a.add(call.Conn())
	}
}

func (a *arrivals) add(conn *history.Conn) {
	if len(a.clients) < maxClients && !slices.ContainsFunc(a.clients, func(known *history.Conn) bool { return known.Client() == conn.Client() }) {
		a.clients = append(a.clients, conn)
	}
}

func (c *checker) Gap() rule.Gap {
	if c.topology.ForgotOutage() {
		return rule.Overflow()
	}
	return c.topology.Gap()
}
