package rule

import (
	"cmp"
	"time"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Pass is what one rule or fact sees of an analysis: the clock, the settings, the selection and its required facts.
type Pass struct {
	run      *Run
	name     string
	requires Facts
	logs     bool
	ofRule   bool
	clock    *clock
	tables   []overflower
}

// clock holds the times of the first and the latest event.
type clock struct{ start, now time.Time }

func (c *clock) advance(to time.Time) {
	if c.start.IsZero() {
		c.start = to
	}
	if to.After(c.now) {
		c.now = to
	}
}

// Start is the time of the first event. Server logs count only for a pass that reads them.
func (p *Pass) Start() time.Time { return p.clock.start }

// Now is the time of the latest event. Server logs count only for a pass that reads them.
func (p *Pass) Now() time.Time { return p.clock.now }

// Since is the time from t to [Pass.Now].
func (p *Pass) Since(t time.Time) time.Duration { return p.clock.now.Sub(t) }

// Settings are the user's choices for the analysis.
func (p *Pass) Settings() Settings { return p.run.settings }

// Fail makes [Start] return an error. It has no effect once the analysis has begun.
func (p *Pass) Fail(err error) { p.run.err = cmp.Or(p.run.err, err) }

// Number is the value of a threshold.
func (p *Pass) Number(t *Threshold) float64 {
	if value, ok := p.run.settings.Thresholds[t]; ok {
		return value
	}
	return t.Default
}

// Reached reports whether n is at least the value of a threshold.
func (p *Pass) Reached(n int64, t *Threshold) bool { return float64(n) >= p.Number(t) }

// Duration is the value of a threshold that is in seconds.
func (p *Pass) Duration(t *Threshold) time.Duration { return words.Seconds(p.Number(t)) }

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// SelectsAll reports whether the user has left nothing out.
func (p *Pass) SelectsAll() bool { return p.run.selectsAll }

// Selected reports whether the user asked to see an operation. Rules and facts are given the others too.
func (p *Pass) Selected(op *history.Op) bool {
	switch {
	case p.run.selectsAll:
		return true
	case op.Requested():
		return p.SelectedAt(op.Asked(), op.Namespace())
	}
	return p.SelectedAt(op.Replied(), mongo.Namespace{})
}

// SelectedAt is [Pass.Selected] for a sighting in a namespace. The zero namespace stands for none:
// --ns leaves that out of the report's figures, but out of a rule's cases only for a client that works elsewhere.
func (p *Pass) SelectedAt(at history.Sighting, ns mongo.Namespace) bool {
	if p.run.selectsAll {
		return true
	}
	conn := at.Conn.Wire()
	return p.SelectedTime(at.Time) && (p.SelectedNamespace(ns) || p.ofRule && ns == mongo.Namespace{} && !p.run.elsewhere.has(at.Conn)) &&
		p.run.settings.Selection.Conn(conn.Client, conn.Server, at.Conn.Owner().Application())
}

// SelectedTime reports whether a time is within --since and --until.
func (p *Pass) SelectedTime(t time.Time) bool { return p.run.settings.Selection.Time(t) }

// SelectedNamespace reports whether --ns includes a namespace.
func (p *Pass) SelectedNamespace(ns mongo.Namespace) bool {
	return p.run.settings.Selection.Namespace(ns.DB, ns.Collection)
}

// PerSecond is a count's rate over all the selected time, so that the rates of findings add up.
func (p *Pass) PerSecond(count int64) float64 {
	start, end, selected := p.Start(), p.Now(), p.run.settings.Selection
	if since, ok := selected.Since.Time(); ok {
		start = Later(start, since)
	}
	if until, ok := selected.Until.Time(); ok && until.Before(end) {
		end = until
	}
	return float64(count) / max(1, end.Sub(start).Seconds())
}
