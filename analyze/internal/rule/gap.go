package rule

import (
	"cmp"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bounded"
)

// Gap is what a rule could not check. The zero Gap means that it checked everything.
type Gap struct {
	// Total is set if it could check nothing.
	Total          bool
	Reason, Remedy string
}

// Partial is the gap of a rule that could check some of the input.
func Partial(reason, remedy string) Gap { return Gap{false, reason, remedy} }

// Unchecked is the gap of a rule that could check nothing.
func Unchecked(reason, remedy string) Gap { return Gap{true, reason, remedy} }

// Overflow is the gap of a rule that had to forget something for lack of room.
func Overflow() Gap {
	return Partial("There was more to follow than its tables hold, so the oldest was forgotten.", "Analyze a shorter capture, or one of fewer clients.")
}

// NewTable returns a table whose overflow is reported as a gap of the rule.
func NewTable[K comparable, V any](p *Pass, limit int) *bounded.Table[K, V] {
	table := bounded.New[K, V](limit)
	p.RelyOn(table)
	return table
}

type overflower interface{ Overflowed() bool }

// RelyOn makes the overflow of a table, or of a fact, a gap of the rule.
func (p *Pass) RelyOn(table overflower) { p.tables = append(p.tables, table) }

// gap gives the gravest reason why the rule's silence would not mean health.
func (c *check) gap(input Gap) Gap {
	var own Gap
	if checker, ok := c.checker.(interface{ Gap() Gap }); ok {
		own = checker.Gap()
	}
	if own.Total && !input.Total {
		return own
	}
	if slices.ContainsFunc(c.pass.tables, overflower.Overflowed) {
		own = cmp.Or(own, Overflow())
	}
	return cmp.Or(input, own)
}
