// Package rule is the framework in which rules and facts run. It follows the design of go/analysis.
//
// A [Rule] finds one kind of fault. A [Fact] is knowledge that several rules
// share, worked out once. Both are declared values that name the facts which they
// require. Each is started with a [Pass] of its own, through which it reads those
// facts and subscribes to events with [On]. A fact sees each event before whatever requires it.
//
// A rule counts its cases in [Groups], and words them as findings on a [Sheet].
//
// State for each open connection goes in a [PerConn], and any other in a table from [NewTable], which is bounded. What
// a second rule needs too becomes a fact. What replay needs too belongs in history, and what MongoDB itself defines in
// internal/mongo.
//
// A rule that can miss cases for reasons of its own says so in a Gap method. So must one that orders or adds values,
// where wire.Conn.Redacted is set. A rule that explains errors or stalls belongs in accountsFor of errorburst or
// latencyspike.
package rule

import (
	"fmt"
	"slices"
)

// Rule is one kind of fault, and how to find it.
type Rule struct {
	Name string
	// Unit is what a finding counts, in the plural.
	Unit string
	// Title is one line. Doc says what the rule fires on, Silent what it
	// leaves alone, and Fix what usually mends the fault.
	Title, Doc, Silent, Fix string
	Thresholds              []*Threshold
	// Causes are the rules whose findings can explain this one's.
	Causes []Cause
	// CatchAll is set on a rule that reports what the others leave unexplained. It is shown their findings.
	CatchAll bool
	// Outage is set on a rule whose findings any application suffers while a member is down. A rehearsal accepts those that it
	// stages, and judges by its own account what became of the writes.
	Outage   bool
	Input    Input
	Requires Facts
	// Start subscribes to events, and returns the state of the rule for one analysis.
	Start func(*Pass) Checker
}

// Checker is a rule at work. If it can miss cases for reasons of its own, even where its [Input] is complete,
// it also has the method Gap() [Gap].
type Checker interface {
	// Report adds the findings so far. It may be called at any time, and must change nothing.
	Report(*Sheet)
}

// Input says what a rule can judge. The zero Input is readable traffic in both directions.
type Input struct {
	// ConnectionsOnly is set if opens and closes are enough, without the messages.
	ConnectionsOnly bool
	// Turns is set if the timing of encrypted connections will do in place of their messages.
	Turns bool
	// Closes is set if the rule must see connections end and, unless ConnectionsOnly is set, what that does to their requests.
	Closes bool
	// Timing is set if it must know when requests were sent, and Logins if it must see logins.
	Timing, Logins bool
	// Logs is set if the rule reads server logs too. If a log shows only some of its cases, LogsShow says which.
	Logs     bool
	LogsShow string
}

// Threshold is a number that the user may change. A time is in seconds.
type Threshold struct {
	Name    string
	Default float64
	Doc     string
}

// NewThreshold declares a threshold, for a rule to list in [Rule.Thresholds].
func NewThreshold(name string, value float64, doc string) *Threshold {
	return &Threshold{name, value, doc}
}

// Fact is knowledge that rules share. The methods of T must change nothing.
// A fact is given the events of traffic and of server logs.
type Fact[T any] struct {
	Name     string
	Requires Facts
	// Start subscribes to events, and returns the state of the fact for one analysis.
	Start func(*Pass) T
}

// Facts lists facts of any type.
type Facts []anyFact

type anyFact interface{ start(*Run) any }

func (f *Fact[T]) start(r *Run) any { return f.Start(r.newPass(f.Name, f.Requires, true)) }

// Of returns the state of a fact. It panics unless the pass requires that fact.
func (f *Fact[T]) Of(p *Pass) T {
	if !slices.Contains(p.requires, anyFact(f)) {
		panic(fmt.Sprintf("%s reads the fact %s, but does not require it", p.name, f.Name))
	}
	return p.run.facts[f].(T)
}
