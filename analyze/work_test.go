package analyze_test

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/compare"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func workOf(t *testing.T, r *analyze.Report, shape string) analyze.Work {
	t.Helper()
	i := slices.IndexFunc(r.Shapes, func(s analyze.Shape) bool { return s.Shape == shape })
	if i < 0 {
		t.Fatalf("no shape %s", shape)
	}
	return r.Shapes[i].Work
}

func TestAGetMoreCountsForItsQuery(t *testing.T) {
	r := played(t, mongosleuth.AnalysisOptions{}, func(s *wiretest.Script) {
		c := s.Connect(shop)
		c.Send(`{"insert": "c", "documents": [{"_id": 1, "a": 1}, {"_id": 2}, {"_id": 3, "a": 1}, {"_id": 4, "a": 1}]}`).Reply(`{"n": 4}`)
		c.Send(`{"find": "c", "filter": {"a": 1}, "batchSize": 1}`).Batch(7, `{"_id": 1, "a": 1}`)
		c.Send(`{"getMore": {"$numberLong": "7"}, "collection": "c"}`).Batch(0, `{"_id": 3, "a": 1}, {"_id": 4, "a": 1}`)
		c.Send(`{"find": "c", "filter": {"a": 2}}`).Batch(0, ``)
	})
	find, insert := workOf(t, r, "find {a: ?}"), workOf(t, r, "insert")
	equal(t, "documents", find.Documents, analyze.Tally{Total: 3, Most: 3})
	equal(t, "searches", find.Simulated, analyze.Searches{Statements: 2, Scans: 2, Examined: 8})
	equal(t, "getMore", workOf(t, r, "getMore"), analyze.Work{})
	equal(t, "written", [2]int64{insert.Statements, insert.Documents.Total}, [2]int64{4, 4})
}

func TestLoopsAndTimersAreToldApart(t *testing.T) {
	r := played(t, mongosleuth.AnalysisOptions{NoReplay: true}, func(s *wiretest.Script) {
		c := s.Connect(shop)
		for range 5 {
			c.Send(`{"find": "c", "filter": {"due": 1}}`).Batch(0, ``)
			c.Send(`{"count": "c"}`).Reply(`{"n": 0}`)
			for id := range 4 {
				c.Send(`{"find": "c", "filter": {"_id": %d}}`, id).Batch(0, ``)
				c.Send(`{"find": "c", "filter": {"parent": %d}}`, id).Batch(0, ``)
			}
			s.Wait(time.Second)
		}
	})
	loop, timer := workOf(t, r, "find {_id: ?}"), workOf(t, r, "find {due: ?}")
	equal(t, "loop", [2]int64{loop.Repeats, loop.Paced}, [2]int64{15, 0})
	equal(t, "timer", [2]int64{timer.Repeats, timer.Paced}, [2]int64{0, 3})
}

// testSuite is tests in a database of the given name, on a machine that needs pause for each.
func testSuite(db, secret string, pause time.Duration, oneByOne bool) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		c := s.Connect(shop)
		c.Send(`{"dropDatabase": 1, "$db": %q}`, db).Reply(`{}`)
		c.Send(`{"createIndexes": "users", "indexes": [{"key": {"mail": 1}, "name": "mail_1"}], "$db": %q}`, db).
			Reply(`{"numIndexesBefore": 1, "numIndexesAfter": 2}`)
		for range 10 {
			s.Wait(pause)
			for range pause / time.Second {
				c.Send(`{"ping": 1, "$db": "admin"}`).Reply(`{}`)
			}
			c.Send(`{"find": "users", "filter": {"mail": %q}, "$db": %q}`, secret, db).Batch(0, ``)
			if !oneByOne {
				c.Send(`{"find": "users", "filter": {"_id": {"$in": [1, 2, 3]}}, "$db": %q}`, db).Batch(0, `{"_id": 1}, {"_id": 2}, {"_id": 3}`)
				continue
			}
			for id := range 3 {
				c.Send(`{"find": "users", "filter": {"_id": %d}, "$db": %q}`, id, db).Batch(0, `{"_id": %d}`, id)
			}
		}
	}
}

func TestABaselineIsTheSameForTheSameTests(t *testing.T) {
	run := func(db, secret string, pause time.Duration, oneByOne bool) *analyze.Report {
		return played(t, mongosleuth.AnalysisOptions{}, testSuite(db, secret, pause, oneByOne))
	}
	first, err := json.Marshal(run("test_3fa91c07", "ann@example.test", time.Millisecond, false).Baseline())
	if err != nil {
		t.Fatal(err)
	}
	again := run("test_b2e4d871", "bob@example.test", 3*time.Second, false)
	if second, _ := json.Marshal(again.Baseline()); !bytes.Equal(first, second) {
		t.Errorf("two baselines differ:\n%s\n%s", first, second)
	}
	baseline, err := analyze.ReadReport(bytes.NewReader(first))
	if err != nil {
		t.Fatal(err)
	}
	for after, want := range map[*analyze.Report][]string{
		again: {},
		run("test_0c5d9e12", "cy@example.test", time.Second, true): {
			"test_*.users: N+1: the new find {_id: ?} is called 30 times, in place of 10 calls of find {_id: {$in: ?}}.",
		},
	} {
		result, err := compare.Runs(compare.Side{Reports: []*analyze.Report{baseline}}, compare.Side{Reports: []*analyze.Report{after}}, compare.Defaults())
		if err != nil {
			t.Fatal(err)
		}
		equal(t, "regressions", result.Regressions, want)
		equal(t, "unchecked", result.Unchecked, []string{})
	}
}
