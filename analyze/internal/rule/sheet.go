package rule

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/plain"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Sheet collects one rule's findings.
type Sheet struct {
	// Settled asks the rule to leave out the cases that the next few seconds of traffic may excuse.
	Settled bool
	// Named has the warnings and errors of the other rules, for a rule that is a CatchAll.
	Named []*finding.Finding

	rule     *Rule
	pass     *Pass
	findings []finding.Finding
	// named holds, for each finding, its Where with the name that its client is so far taken to have.
	named []Where
}

// Verdict is what a rule has to say about a group of cases. Without Advice, the finding gives the rule's Fix.
type Verdict struct {
	Severity               finding.Severity
	Cause, Summary, Advice string
	Metrics                Metrics
	// Lasting is set for a state, such as a missing index, rather than events that recur. A state has no rate.
	Lasting bool
	// Story has the finding's few turning points. Without it, the report's story only says when the finding begins.
	Story []Moment
}

// Moment is a line of the report's story: a clause in the present tense, without any captured value.
type Moment struct {
	At   history.Sighting
	Text string
	// Namespace and Index are set if the text has field paths of that namespace, or the name of an index, for redaction to find.
	Namespace, Index string
}

// Metrics are a finding's figures, by name.
type Metrics map[string]float64

// Add makes a finding, unless the tally is empty or the fault was over before the window.
func (s *Sheet) Add(w Where, t *Tally, v Verdict) {
	if t.Count == 0 || t.Past() && !v.Lasting || s.pass.run.all.now.Before(s.pass.since()) {
		return
	}
	f := finding.Finding{
		Rule: s.rule.Name, Severity: v.Severity,
		Count: t.Count, Unit: s.rule.Unit,
		Summary: v.Summary, Advice: cmp.Or(v.Advice, s.rule.Fix), Cause: v.Cause, Metrics: Metrics{},
		First: t.Times.First.UTC(), Last: t.Times.Last.UTC(),
		Timeline: t.Times.Steps(), Period: t.Times.Period(),
		Evidence: slices.Clone(t.Evidence), EvidenceOmitted: t.Count - int64(len(t.Evidence)),
		Causes: []finding.Link{}, Effects: []finding.Link{},
	}
	locate(&f, w)
	if !v.Lasting {
		f.Metrics["per_second"] = words.Round(s.pass.PerSecond(t.Count))
	}
	for name, value := range v.Metrics {
		f.Metrics[name] = words.Round(value)
	}
	for _, m := range v.Story {
		f.Story = append(f.Story, finding.Moment{Time: m.At.Time.UTC(), File: m.At.File, Frame: m.At.Frame, Text: m.Text, Namespace: m.Namespace, Index: m.Index})
	}
	slices.SortStableFunc(f.Evidence, func(a, b finding.Evidence) int { return a.Time.Compare(b.Time) })
	if !t.unlisted {
		f.Decode = s.decodeCommand(f.Evidence)
	}
	s.findings, s.named = append(s.findings, f), append(s.named, t.nameless.name(w))
}

func locate(f *finding.Finding, w Where) {
	f.Subject, f.Where = w.subject(), w.fields()
	f.ID = strings.Join([]string{f.Rule, f.Client, f.Application, f.Driver, f.Server, f.Namespace, f.Detail}, "|")
}

// nameClients gives each finding on nameless connections its client's name, unless another finding has that place.
func (s *Sheet) nameClients() {
	taken := make(map[finding.Where]bool, len(s.findings))
	for i := range s.findings {
		taken[s.findings[i].Where] = true
	}
	for i, w := range s.named {
		if fields := w.fields(); !taken[fields] {
			taken[fields] = true
			locate(&s.findings[i], w)
		}
	}
}

// decodeCommand lists the first few cases. It names no captured value, so it survives redaction.
func (s *Sheet) decodeCommand(evidence []finding.Evidence) string {
	const cases = 3
	if len(s.pass.Settings().DecodeArgs) == 0 {
		return ""
	}
	flag := "--frame"
	var numbers []int64
	for _, e := range evidence[:min(len(evidence), cases)] {
		if s.rule.Input.ConnectionsOnly {
			flag, numbers = "--connection", append(numbers, int64(e.Connection))
			continue
		}
		numbers = append(numbers, e.Frame)
		for _, place := range e.Related {
			numbers = append(numbers, place.Frame)
		}
	}
	// An attempt that never became a connection has no number, and no operations to list.
	numbers = slices.DeleteFunc(numbers, func(n int64) bool { return n == 0 })
	if len(numbers) == 0 {
		return ""
	}
	slices.Sort(numbers)
	var list []string
	for _, n := range slices.Compact(numbers) {
		list = append(list, strconv.FormatInt(n, 10))
	}
	command := []string{"mongosleuth", "decode"}
	for _, arg := range s.pass.Settings().DecodeArgs {
		command = append(command, plain.Shell(arg))
	}
	return strings.Join(append(command, flag, strings.Join(list, ",")), " ")
}
