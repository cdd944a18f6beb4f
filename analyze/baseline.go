package analyze

import (
	"cmp"
	"encoding/json"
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
		b.Rules = append(b.Rules, RuleStatus{Rule: s.Rule, Status: s.Status})
	}
	for _, f := range r.Findings {
		where := finding.Where{Application: f.Application, Namespace: generated.Namespace(f.Namespace)}
		b.Findings = append(b.Findings, finding.Finding{
			Rule: f.Rule, Severity: f.Severity, Where: where, Subject: cmp.Or(where.Namespace, where.Application), Count: f.Count, Unit: f.Unit,
		})
	}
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
	b.Findings, b.Errors = sortedAsSaved(b.Findings, false), sortedAsSaved(b.Errors, false)
	b.Clients, b.Collections = sortedAsSaved(b.Clients, true), sortedAsSaved(b.Collections, true)
	return b
}

// steady reports whether the same tests send a command equally often on any machine.
func steady(command string) bool {
	c := mongo.Lookup(command)
	return !c.Has(mongo.Housekeeping) && c.Class != mongo.ClassCursor && c.Class != mongo.ClassLogin && c.Class != mongo.ClassHandshake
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
		w.Documents, w.Bytes, w.Paced = Tally{Total: rounded(w.Documents.Total)}, Tally{Total: rounded(w.Bytes.Total)}, 0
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
	return sortedAsSaved(slices.AppendSeq([]Shape{}, maps.Values(merged)), false)
}

// rounded keeps two figures.
func rounded(n int64) int64 {
	x, _ := strconv.ParseFloat(strconv.FormatFloat(float64(n), 'g', 2, 64), 64)
	return int64(x)
}

// sortedAsSaved orders rows by their JSON, and may keep only one of those that are equal.
func sortedAsSaved[T any](rows []T, distinct bool) []T {
	byText := map[string][]T{}
	for _, row := range rows {
		text, _ := json.Marshal(row)
		if len(byText[string(text)]) == 0 || !distinct {
			byText[string(text)] = append(byText[string(text)], row)
		}
	}
	rows = rows[:0]
	for _, text := range slices.Sorted(maps.Keys(byText)) {
		rows = append(rows, byText[text]...)
	}
	return rows
}
