package analyze

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/internal/generated"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/shape"
)

// Baseline returns what a comparison needs of a report, without what changes from one run of the same
// tests to the next: times, addresses, evidence, made-up names, and what drivers send by themselves.
// It holds no captured value, and its sizes are rounded.
func (r *Report) Baseline() *Report {
	b := newReport(Capture{}, r.Warnings)
	b.Maps, b.Replay, b.Shapes = r.Maps, new(workload).describeReplay([]ReplayShape{}), baselineShapes(r.Shapes)
	for command, n := range r.Commands {
		if steady(command) {
			b.Commands[command] = n
			b.Capture.Messages += n
		}
	}
	for _, s := range r.Rules {
		// Whether a rule was checked in full can depend on timing, and changes no verdict.
		if s.Status == Partial {
			s.Status = Checked
		}
		b.Rules = append(b.Rules, RuleStatus{Rule: s.Rule, Status: s.Status})
	}
	b.Findings = baselineFindings(r.Findings)
	for _, c := range r.Clients {
		b.Clients = append(b.Clients, Client{Application: c.Application, Driver: c.Driver})
	}
	for _, c := range r.Collections {
		b.Collections = append(b.Collections, Collection{Namespace: generated.Namespace(c.Namespace), Schema: c.Schema})
	}
	errors := map[ErrorCount]int64{}
	for _, e := range r.Errors {
		errors[ErrorCount{Code: e.Code, Name: e.Name, Command: e.Command, Namespace: generated.Namespace(e.Namespace)}] += e.Count
	}
	for e, n := range errors {
		e.Count = n
		b.Errors = append(b.Errors, e)
	}
	b.Errors, b.Clients, b.Collections = inFixedOrder(b.Errors), inFixedOrder(b.Clients), inFixedOrder(b.Collections)
	return b
}

// steady reports whether the same tests send a command equally often on any machine.
func steady(command string) bool {
	c := mongo.Lookup(command)
	return !c.Has(mongo.Housekeeping) && c.Class != mongo.ClassCursor && c.Class != mongo.ClassLogin && c.Class != mongo.ClassHandshake
}

// baselineFindings sums the findings that a comparison takes for one.
func baselineFindings(findings []finding.Finding) []finding.Finding {
	merged := map[[3]string]finding.Finding{}
	for _, f := range findings {
		where := finding.Where{Application: f.Application, Namespace: generated.Namespace(f.Namespace)}
		key := [3]string{f.Rule, where.Application, where.Namespace}
		sum := merged[key]
		merged[key] = finding.Finding{
			// The most severe comes first.
			Rule: f.Rule, Severity: cmp.Or(sum.Severity, f.Severity), Where: where, Subject: cmp.Or(where.Namespace, where.Application),
			Count: sum.Count + f.Count, Unit: f.Unit,
		}
	}
	return inFixedOrder(slices.AppendSeq([]finding.Finding{}, maps.Values(merged)))
}

func baselineShapes(shapes []Shape) []Shape {
	merged := map[shapeKey]Shape{}
	for _, s := range shapes {
		if !steady(s.Command) {
			continue
		}
		key := shapeKey{generated.Namespace(s.Namespace), shape.Rename(s.Shape, generated.Name)}
		sum := merged[key]
		sum.Namespace, sum.Shape, sum.Command, sum.Count = key.namespace, key.shape, s.Command, sum.Count+s.Count
		sum.Work.Add(&s.Work)
		merged[key] = sum
	}
	for key, s := range merged {
		w := &s.Work
		w.Documents, w.Bytes, w.Paced = w.Documents.rounded(), w.Bytes.rounded(), 0
		w.Logged.Examined, w.Simulated.Examined = rounded(w.Logged.Examined), rounded(w.Simulated.Examined)
		// Which calls meet is partly chance. Only a loop matters, and only its rough length.
		inARow := int64(1)
		for 2*inARow*max(1, s.Count-w.Repeats) <= s.Count {
			inARow *= 2
		}
		if inARow < 4 {
			inARow = 1
		}
		w.Repeats = s.Count - s.Count/inARow
		merged[key] = s
	}
	return inFixedOrder(slices.AppendSeq([]Shape{}, maps.Values(merged)))
}

func (t Tally) rounded() Tally { return Tally{rounded(t.Total), rounded(t.Most)} }

// rounded keeps two figures.
func rounded(n int64) int64 {
	x, _ := strconv.ParseFloat(strconv.FormatFloat(float64(n), 'g', 2, 64), 64)
	return int64(x)
}
