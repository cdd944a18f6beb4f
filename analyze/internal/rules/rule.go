// Package rules holds the rules, one to a file, and what they share. To add
// one, write its file and name it in [All].
package rules

import (
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/state"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// All is every rule, in the order in which reports list them.
var All = []*Rule{
	reconnectChurn,
	redundantScram,
	orphanedAnswer,
	duplicateKeyOnRetry,
	indexLost,
	ttlNotExpiring,
	lostReply,
	changeStreamRestart,
	changeStreamStalled,
	changeEventInvalid,
	orphanedReply,
	cursorLeak,
	indexOptionType,
	collectionScan,
	nodeStuckRecovering,
	retryStorm,
	latencySpike,
	errorBurst,
}

// Rule is one kind of fault, and how to find it.
type Rule struct {
	Name string
	// Unit is what a finding counts, in the plural.
	Unit string
	// Title is one line. Doc says what the rule fires on, Silent what it
	// leaves alone, and Fix what usually mends the fault.
	Title, Doc, Silent, Fix string
	Thresholds              []*Threshold

	needs needs
	// causes are the rules whose findings can explain this one's.
	causes []cause
	start  func(*env) checker
}

// Threshold is a number that the user may change. A time is in seconds.
type Threshold struct {
	Name    string
	Default float64
	Doc     string
}

// Settings is what the user has chosen for a run.
type Settings struct {
	// Thresholds holds those that differ from their defaults.
	Thresholds map[*Threshold]float64
	// AnswerField and ConsumedField are the field names of the message bus.
	AnswerField, ConsumedField string
	// Evidence is how many cases a finding lists.
	Evidence int
	// DecodeArgs are the arguments with which the decode command reads the input.
	DecodeArgs []string
}

// checker is a rule at work. Embedding quiet supplies the methods that it has no use for.
type checker interface {
	state.Observer
	outcome(*outcome.Outcome)
	// dumped is given documents of the dump that a TTL index may cover, before any event.
	dumped(*state.Collection, bsonx.Doc)
	// report adds the findings so far, and must change nothing.
	report(*sheet)
	// gap says what, beyond the rule's needs, it could not check.
	gap() Gap
}

type quiet struct{}

func (quiet) Opened(*state.Conn)                  {}
func (quiet) Exchange(*state.Op)                  {}
func (quiet) Closing(*state.Conn)                 {}
func (quiet) Closed(*state.Conn)                  {}
func (quiet) Abandoned(*state.Cursor)             {}
func (quiet) Noticed(state.Notice)                {}
func (quiet) Tick()                               {}
func (quiet) outcome(*outcome.Outcome)            {}
func (quiet) dumped(*state.Collection, bsonx.Doc) {}
func (quiet) gap() Gap                            { return Gap{} }

// env is what a checker works with.
type env struct {
	*state.State
	// Span is the time that the rule can see: that of logs too, if it reads them.
	*state.Span
	*Settings
	// tables are the checker's own, whose overflow makes its check partial.
	tables []interface{ Overflowed() bool }
}

func (e *env) number(t *Threshold) float64 {
	if len(e.Thresholds) > 0 {
		if value, ok := e.Thresholds[t]; ok {
			return value
		}
	}
	return t.Default
}

func (e *env) reached(n int64, t *Threshold) bool { return float64(n) >= e.number(t) }

func (e *env) duration(t *Threshold) time.Duration {
	return fromSeconds(e.number(t))
}

func (e *env) since(t time.Time) time.Duration { return e.Now.Sub(t) }

// Run is a set of rules at work on one input.
type Run struct{ checks []check }

type check struct {
	rule *Rule
	env  *env
	checker
}

// Start sets rules to observe a state.
func Start(rules []*Rule, s *state.State, settings *Settings) *Run {
	run := new(Run)
	for _, rule := range rules {
		e := &env{State: s, Span: &s.Traffic, Settings: settings}
		c := check{rule, e, rule.start(e)}
		if rule.needs.logs {
			e.Span = &s.Span
			s.ObserveWithLogs(c.checker)
		} else {
			s.Observe(c.checker)
		}
		run.checks = append(run.checks, c)
	}
	return run
}

// Outcome gives the rules the result of replaying an exchange that they have seen.
func (r *Run) Outcome(o *outcome.Outcome) {
	for _, c := range r.checks {
		c.outcome(o)
	}
}

// MaxDumped is how many documents are worth giving to [Run.Dumped].
const MaxDumped = maxDates

// Dumped gives the rules a document of the dump, from a collection with a TTL index.
func (r *Run) Dumped(collection *state.Collection, doc bsonx.Doc) {
	for _, c := range r.checks {
		c.dumped(collection, doc)
	}
}

// Result is a finding, and whether it describes a state that lasts rather than events that recur.
type Result struct {
	finding.Finding
	Lasting bool
}

// Findings returns the findings so far, linked and sorted. With settled set,
// it leaves out cases that the next few seconds of traffic may still excuse.
func (r *Run) Findings(settled bool) []Result {
	var results []Result
	for _, c := range r.checks {
		s := sheet{rule: c.rule, env: c.env, settled: settled}
		c.report(&s)
		results = append(results, s.sorted()...)
	}
	rank(results)
	r.link(results)
	return results
}

// Gap says what a rule could not check. It reports false for a rule that is not running.
func (r *Run) Gap(rule *Rule) (Gap, bool) {
	for _, c := range r.checks {
		if c.rule == rule {
			return c.coverage(), true
		}
	}
	return Gap{}, false
}
