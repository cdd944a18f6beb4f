package analyze_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/feed"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/selection"
)

var shop = wiretest.Client{Application: "shop"}

func newPipeline(t *testing.T, options mongosleuth.AnalysisOptions) *feed.Analysis {
	t.Helper()
	pipeline, err := feed.NewAnalysis(nil, options)
	if err != nil {
		t.Fatal(err)
	}
	return pipeline
}

// played analyzes a conversation, with replay.
func played(t *testing.T, options mongosleuth.AnalysisOptions, play func(*wiretest.Script)) *analyze.Report {
	t.Helper()
	s, pipeline := wiretest.New(t), newPipeline(t, options)
	play(s)
	events := s.Finish()
	pipeline.Feed(events)
	pipeline.Close()
	return pipeline.Report(nil, decode.Summary{Messages: int64(len(events))})
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// loseAndRetry stores documents whose replies are lost, and then collides with each.
func loseAndRetry(who wiretest.Client, documents int) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		for id := range documents {
			const request = `{"insert": "orders", "documents": [{"_id": "%s-%d"}]}`
			s.Connect(who).Send(request, who.Application, id).Close(wire.Server)
			s.Connect(who).Send(request, who.Application, id).Reply(`{"n": 0, "writeErrors": [{"index": 0, "code": 11000}]}`)
			s.Wait(time.Second)
		}
	}
}

func findingOf(t *testing.T, report *analyze.Report, rule string) finding.Finding {
	t.Helper()
	i := slices.IndexFunc(report.Findings, func(f finding.Finding) bool { return f.Rule == rule })
	if i < 0 {
		t.Fatalf("no %s among %+v", rule, report.Findings)
	}
	return report.Findings[i]
}

func sum(counts []int64) (total int64) {
	for _, n := range counts {
		total += n
	}
	return total
}

func TestShapesGroupOperationsByAllButTheirLiterals(t *testing.T) {
	report := played(t, mongosleuth.AnalysisOptions{}, func(s *wiretest.Script) {
		c := s.Connect(shop)
		for i := range 3 {
			c.Send(`{"find": "orders", "filter": {"ref": %d}}`, i)
			s.Wait(100 * time.Millisecond)
			c.Batch(0, `{"_id": 1}, {"_id": 2}`)
		}
		c.Send(`{"find": "orders", "filter": {"ref": {"$gt": 1}}}`).Fail(50, "timed out")
	})
	var rows []string
	for _, s := range report.Shapes {
		rows = append(rows, fmt.Sprintf("%s %s: %d, %d failed, %d documents, %.0f ms", s.Namespace, s.Shape, s.Count, s.Errors, s.Documents, s.Latency.Total))
	}
	equal(t, "shapes", rows, []string{
		"shop.orders find {ref: ?}: 3, 0 failed, 6 documents, 300 ms",
		"shop.orders find {ref: {$gt: ?}}: 1, 1 failed, 0 documents, 0 ms",
	})
	equal(t, "commands", report.Commands, map[string]int64{"hello": 1, "find": 4})
	equal(t, "errors", report.Errors, []analyze.ErrorCount{{Code: 50, Command: "find", Namespace: "shop.orders", Count: 1}})
}

func TestSeriesKeepsItsTotalsAsItsStepsWiden(t *testing.T) {
	report := played(t, mongosleuth.AnalysisOptions{}, func(s *wiretest.Script) {
		s.Connect(shop)
		for range 500 {
			s.Connect(shop).Send(`{"saslStart": 1}`).Fail(18, "no").Close(wire.Client)
			s.Wait(time.Minute)
		}
	})
	series := report.Series
	if n := len(series.Operations); n > 200 || float64(n)*series.StepSeconds < 500*60 {
		t.Errorf("%d steps of %v s", n, series.StepSeconds)
	}
	equal(t, "operations, errors, logins and new connections",
		[]int64{sum(series.Operations), sum(series.Errors), sum(series.Logins), sum(series.NewConnections)}, []int64{1001, 500, 500, 501})
	own := series.Servers[0]
	equal(t, "the server's steps", [][]int64{own.Operations, own.Errors}, [][]int64{series.Operations, series.Errors})
	equal(t, "most open", slices.Max(series.OpenConnections), 2)
}

func TestCollectionsShowObservedBesideExpected(t *testing.T) {
	report := played(t, mongosleuth.AnalysisOptions{}, func(s *wiretest.Script) {
		c := s.Connect(shop).Send(`{"drop": "orders"}`).Reply(`{}`)
		c.Send(`{"createIndexes": "orders", "indexes": [{"name": "at_1", "key": {"at": 1}, "expireAfterSeconds": 60}]}`).Reply(`{}`)
		c.Send(`{"insert": "orders", "documents": [{"_id": 1, "at": %s}, {"_id": 2}]}`, s.Now()).Reply(`{"n": 2}`)
		c.Send(`{"listIndexes": "orders"}`).Batch(0, `{"name": "_id_", "key": {"_id": 1}}`)
		s.Wait(10 * time.Minute)
		c.Send(`{"find": "orders"}`).Batch(0, `{"_id": 1, "at": %s}, {"_id": 2}`, wiretest.Epoch)
		c.Send(`{"insert": "orders", "documents": [{"_id": 3}]}`).Reply(`{"n": 1}`)
		c.Send(`{"insert": "older", "documents": [{"_id": 1}]}`).Reply(`{"n": 1}`)
	})
	describe := func(s analyze.CollectionState) string {
		text := fmt.Sprint(len(s.Indexes), " indexes")
		for _, c := range []*analyze.Count{s.Documents, s.Overdue} {
			if c != nil {
				text += fmt.Sprintf(", %d %s (partial %t)", c.Value, c.Basis, c.Partial)
			}
		}
		return text
	}
	var rows []string
	for _, c := range report.Collections {
		rows = append(rows, c.Namespace, describe(c.Observed), describe(c.Expected))
	}
	equal(t, "indexes, documents and overdue documents", rows, []string{
		"shop.older", "0 indexes", "0 indexes, 1 simulated (partial true), 0 simulated (partial true)",
		"shop.orders", "0 indexes, 3 observed (partial false), 1 observed (partial false)", "1 indexes, 2 simulated (partial false), 0 simulated (partial false)",
	})
}

func TestEvidenceIsAFewCasesOrAll(t *testing.T) {
	for all, want := range map[bool][2]int64{false: {5, 3}, true: {8, 0}} {
		f := findingOf(t, played(t, mongosleuth.AnalysisOptions{AllEvidence: all}, loseAndRetry(shop, 8)), "duplicate-key-on-retry")
		equal(t, "listed and omitted", [2]int64{int64(len(f.Evidence)), f.EvidenceOmitted}, want)
		equal(t, "first _id", f.Evidence[0].Values[0].Value.String(), `"shop-0"`)
		equal(t, "timeline", sum(f.Timeline.Counts), 8)
	}
}

func TestCausesAndEffectsPointToEachOther(t *testing.T) {
	report := played(t, mongosleuth.AnalysisOptions{}, func(s *wiretest.Script) {
		loseAndRetry(shop, 2)(s)
		s.Connect(wiretest.Client{Application: "other"}).Send(`{"insert": "log", "documents": [{}]}`).Close(wire.Server)
	})
	cause, effect := findingOf(t, report, "lost-reply"), findingOf(t, report, "duplicate-key-on-retry")
	equal(t, "causes", effect.Causes, []finding.Link{{ID: cause.ID, Rule: cause.Rule, Subject: cause.Subject}})
	equal(t, "effects", cause.Effects, []finding.Link{{ID: effect.ID, Rule: effect.Rule, Subject: effect.Subject}})
}

func TestHourlyFindingsSaySo(t *testing.T) {
	report := played(t, mongosleuth.AnalysisOptions{}, func(s *wiretest.Script) {
		for range 6 {
			s.Connect(shop).Send(`{"insert": "log", "documents": [{}]}`).Close(wire.Server)
			s.Wait(time.Hour)
		}
	})
	equal(t, "period", findingOf(t, report, "lost-reply").Period, &finding.Period{Seconds: 3600, Share: 1, Text: "100% fall in minute :00 of the hour."})
}

func TestTimelinePutsFindingsAmongIncidents(t *testing.T) {
	node := func(role string, started time.Time) wiretest.Client {
		return wiretest.Client{Hello: fmt.Sprintf(`{"setName": "rs0", %q: true, "topologyVersion": {"processId": {"$oid": "%08x0000000000000000"}}}`, role, started.Unix())}
	}
	report := played(t, mongosleuth.AnalysisOptions{}, func(s *wiretest.Script) {
		s.Connect(node("secondary", wiretest.Epoch.Add(-time.Hour)))
		loseAndRetry(shop, 1)(s)
		loseAndRetry(wiretest.Client{Application: "other"}, 1)(s)
		s.Wait(time.Minute)
		restarted := s.Now()
		s.Connect(node("secondary", restarted))
		s.Connect(node("isWritablePrimary", restarted))
		s.Connect(wiretest.Client{Application: "mongorestore"}).Send(`{"create": "orders"}`).Reply(`{}`)
	})
	var lines []string
	for _, incident := range report.Incidents {
		lines = append(lines, incident.Text)
	}
	equal(t, "timeline", lines, []string{
		"a write of 10.0.0.5 (shop) to shop.orders is stored, and its client does not learn that",
		"lost-reply begins: 10.0.0.5 (shop) → 10.0.0.1:27017, then 1 more",
		"the write is sent again, and fails with a duplicate key",
		"a write of 10.0.0.5 (other) to shop.orders is stored, and its client does not learn that",
		"the write is sent again, and fails with a duplicate key",
		"10.0.0.1:27017 has restarted",
		"10.0.0.1:27017 is elected primary",
		"mongorestore at 10.0.0.5 begins to write to 10.0.0.1:27017",
	})
}

func TestSelectionLimitsTheReportButNotTheRules(t *testing.T) {
	report := played(t, mongosleuth.AnalysisOptions{Input: mongosleuth.Input{Selection: &selection.Selection{Namespaces: []string{"shop.orders"}}}}, func(s *wiretest.Script) {
		loseAndRetry(shop, 2)(s)
		s.Connect(shop).Send(`{"insert": "log", "documents": [{}]}`).Close(wire.Server)
	})
	equal(t, "lost replies", findingOf(t, report, "lost-reply").Count, 2)
	equal(t, "commands", report.Commands, map[string]int64{"insert": 4})
	equal(t, "collections", len(report.Collections), 1)
}

func TestOverflowsAreReported(t *testing.T) {
	for _, c := range []struct {
		name    string
		job     func(*flood, int)
		size    int
		warning string
		partial string
	}{
		{"shapes", distinctShapes, 10_001, "too-many-shapes", ""},
		{"namespaces", distinctNamespaces, 20_001, "too-many-namespaces", "ttl-not-expiring"},
		{"clients", func(f *flood, n int) {
			for host := range n {
				f.close(f.connect(host))
			}
		}, 10_001, "too-many-clients", "reconnect-churn"},
		{"writes in doubt", shortConnections, 5_001, "", "duplicate-key-on-retry"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFlood(t)
			c.job(f, c.size)
			report := f.report()
			if c.warning != "" && !slices.ContainsFunc(report.Warnings, func(w wire.Warning) bool { return w.Code == c.warning }) {
				t.Errorf("no %s among %v", c.warning, report.Warnings)
			}
			for _, status := range report.Rules {
				if status.Rule == c.partial && (status.Status != analyze.Partial || !strings.Contains(status.Reason, "more to follow than its tables hold")) {
					t.Errorf("status is %+v", status)
				}
			}
		})
	}
}

func TestEveryWriteOfTheLargestBatchIsFollowed(t *testing.T) {
	f := newFlood(t)
	collidingBatch(f, 0, 100_000)
	equal(t, "documents", findingOf(t, f.report(), "duplicate-key-on-retry").Count, 100_000)
}

func TestWatchTellsWhenAFindingArisesAndEnds(t *testing.T) {
	var changes []string
	played(t, mongosleuth.AnalysisOptions{
		Config:   analyze.Config{Rules: []string{"duplicate-key-on-retry"}},
		OnChange: func(c analyze.Change) { changes = append(changes, fmt.Sprint(c.Finding.Count, " ", c.Ended)) },
	}, func(s *wiretest.Script) {
		loseAndRetry(shop, 1)(s)
		for range 10 {
			s.Wait(time.Minute)
		}
	})
	equal(t, "counts, and whether it ended", changes, []string{"1 false", "1 true"})
}

func TestWatchDoesNotEndAFindingThatSpreads(t *testing.T) {
	var changes []string
	played(t, mongosleuth.AnalysisOptions{
		Config:   analyze.Config{Rules: []string{"error-burst"}},
		OnChange: func(c analyze.Change) { changes = append(changes, fmt.Sprint(c.Finding.Client, " ", c.Ended)) },
	}, func(s *wiretest.Script) {
		for _, c := range []*wiretest.Conn{s.Connect(shop), s.Connect(wiretest.Client{Address: "10.0.0.6"})} {
			for i := range 100 {
				c.Send(`{"find": "orders", "filter": {"_id": %d}}`, i).Fail(13, "not authorized")
				s.Wait(100 * time.Millisecond)
			}
		}
	})
	equal(t, "clients, and whether it ended", slices.Compact(changes), []string{"10.0.0.5 false", " false"})
}
