package compare

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Options say what counts as a regression.
type Options struct {
	// FailOn is the least severity at which a new or worse finding is one.
	FailOn finding.Severity
	// FailOnLatency makes a slower shape one.
	FailOnLatency bool
	// A shape is slower when its median grew by at least LatencyRatio times and
	// by at least LatencyFloor, beyond the noise of its samples.
	LatencyRatio float64
	LatencyFloor time.Duration
	// Config gives the thresholds for work, and the accepted changes and findings.
	Config analyze.Config
}

// Defaults returns the options that the command line starts from.
func Defaults() Options {
	return Options{FailOn: finding.Warning, LatencyRatio: 2, LatencyFloor: 500 * time.Microsecond}
}

// Change is what became of something between the two runs.
type Change string

// The changes.
const (
	New    Change = "new"
	Worse  Change = "worse"
	Same   Change = "same"
	Better Change = "better"
	Fixed  Change = "fixed"
	// Inconclusive is a difference that the inputs cannot settle.
	Inconclusive Change = "inconclusive"
	// Appeared, Vanished and Changed are neither good nor bad in themselves.
	Appeared Change = "appeared"
	Vanished Change = "vanished"
	Changed  Change = "changed"
)

// byAlarm has the most alarming change first.
var byAlarm = []Change{New, Worse, Changed, Vanished, Appeared, Fixed, Better, Inconclusive, Same}

// Verdict is the part that all rows of a [Result] share.
type Verdict struct {
	Change Change `json:"change"`
	// Regression is set on the rows that fail the comparison.
	Regression bool `json:"regression"`
	// Accepted is set instead on those that the configuration lets pass.
	Accepted        bool   `json:"accepted,omitempty"`
	AcceptedBecause string `json:"accepted_because,omitempty"`
}

// Result is a comparison. Its lists are never nil.
type Result struct {
	Version int `json:"version"`
	Before  Run `json:"before"`
	After   Run `json:"after"`
	// Regressions has one sentence for each row that fails the comparison.
	Regressions []string `json:"regressions"`
	// Accepted has one for each that the configuration lets pass, with the reason given there.
	Accepted []string `json:"accepted"`
	// Unjudged says why a comparison without regressions is still no pass.
	Unjudged string `json:"unjudged,omitempty"`
	// Unchecked has one sentence for each thing that the inputs are too old or too poor to show.
	Unchecked  []string       `json:"unchecked"`
	Warnings   []wire.Warning `json:"warnings"`
	Work       []Work         `json:"work"`
	Findings   []Finding      `json:"findings"`
	Errors     []Error        `json:"errors"`
	Replies    []Reply        `json:"replies"`
	Shapes     []Shape        `json:"shapes"`
	Indexes    []Index        `json:"indexes"`
	Validators []Validator    `json:"validators"`
	Clients    []Client       `json:"clients"`
	// Reports are those of both sides, and Maps is as in a report. Redaction needs both to know which field names are data.
	Reports []*analyze.Report `json:"-"`
	Maps    captured.Maps     `json:"-"`
}

// Run describes one side.
type Run struct {
	// Name is the side as the user named it.
	Name       string    `json:"name"`
	Start      time.Time `json:"start"`
	Seconds    float64   `json:"seconds"`
	Operations int64     `json:"operations"`
}

// Side is one run: its report, or the reports of all its shards.
type Side struct {
	Name    string
	Reports []*analyze.Report
}

// Runs compares two runs. It fails if either leaves nothing to judge.
func Runs(beforeSide, afterSide Side, options Options) (*Result, error) {
	if options.LatencyRatio <= 1 || options.LatencyFloor < 0 {
		return nil, errors.New("the latency ratio must be more than 1, and the latency floor not negative")
	}
	limits, err := options.Config.WorkThresholds()
	if err != nil {
		return nil, err
	}
	reports := slices.Concat(beforeSide.Reports, afterSide.Reports)
	maps := mapsOf(reports)
	names := namespacesOf(beforeSide.Reports, afterSide.Reports)
	before, errBefore := digestOf(beforeSide, maps, names)
	after, errAfter := digestOf(afterSide, maps, names)
	if err := errors.Join(errBefore, errAfter); err != nil {
		return nil, err
	}
	r := &Result{
		Version: analyze.ReportVersion, Before: before.Run, After: after.Run, Regressions: []string{}, Accepted: []string{}, Unchecked: []string{},
		Warnings: append(append([]wire.Warning{}, before.warnings...), after.warnings...),
		Findings: compareFindings(before, after, &options),
		Errors:   compareErrors(before, after),
		Clients:  compareClients(before, after),
		Reports:  reports, Maps: captured.MapsOf(maps),
	}
	r.compareReplies(before, after)
	r.compareWork(before, after, limits)
	r.compareSchemas(before, after)
	noteNewRules(before, after)
	for _, d := range []*digest{after, before} {
		if d.tooOld != nil {
			r.Unchecked = slices.Insert(r.Unchecked, 0, fmt.Sprintf("%s is too old to judge: %s. Make it again.", d.Name, words.Join(", ", d.tooOld...)))
		}
	}

	noteRegressions(r, r.Replies, &options.Config)
	noteRegressions(r, r.Indexes, &options.Config)
	noteRegressions(r, r.Validators, &options.Config)
	noteRegressions(r, r.Work, &options.Config)
	r.compareShapes(before, after, options) // It asks which work is still a regression.
	noteRegressions(r, r.Findings, &options.Config)
	noteRegressions(r, r.Errors, &options.Config)
	noteRegressions(r, r.Shapes, &options.Config)
	if len(r.Regressions) > 0 && r.Unjudged != "" {
		r.Unchecked, r.Unjudged = append(r.Unchecked, "Beyond these regressions, "+r.Unjudged+"."), ""
	}
	return r, nil
}

// topic is what the configuration accepts a row by. Its name is that of a shape, an index or an error code.
type topic struct {
	kind            analyze.ChangeKind
	namespace, name string
	// shown is what its sentence calls it, where that is not the name.
	shown string
}

// row is a pointer to a row of a [Result].
type row[R any] interface {
	*R
	// String is one plain sentence with before and after. It holds no captured value.
	fmt.Stringer
	topic() topic
	verdict() *Verdict
}

func (v *Verdict) verdict() *Verdict { return v }

// accept lets a regression pass, if an entry of the configuration says so.
func (v *Verdict) accept(entry *analyze.Acceptance) {
	if v.Regression && entry != nil {
		v.Regression, v.Accepted, v.AcceptedBecause = false, true, entry.Reason
	}
}

func noteRegressions[R any, P row[R]](result *Result, rows []R, config *analyze.Config) {
	for i := range rows {
		r := P(&rows[i])
		v, t := r.verdict(), r.topic()
		if t.kind != "" {
			v.accept(config.AcceptedChange(t.kind, t.namespace, t.name, t.shown))
		}
		switch {
		case v.Regression:
			result.Regressions = append(result.Regressions, r.String())
		case v.Accepted:
			result.Accepted = append(result.Accepted, words.Sentences(r.String(), v.AcceptedBecause))
		}
	}
}
