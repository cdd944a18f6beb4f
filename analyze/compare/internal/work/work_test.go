package work

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze"
)

type trait func(*Load)

// called is a shape whose calls each return one small document in half a millisecond.
func called(calls int64, traits ...trait) Load {
	l := Load{Calls: calls, Millis: 0.5}
	l.Statements = calls
	documents(1)(&l)
	for _, t := range traits {
		t(&l)
	}
	return l
}

func documents(each int64) trait {
	return func(l *Load) {
		l.Documents = analyze.Tally{Total: each * l.Calls, Most: each}
		bytes(100 * each)(l)
	}
}

func bytes(each int64) trait {
	return func(l *Load) { l.Bytes = analyze.Tally{Total: each * l.Calls, Most: each} }
}

func indexed(examined int64) trait {
	return func(l *Load) { l.Searches = analyze.Searches{Statements: l.Calls, Examined: examined * l.Calls} }
}

func scanning(examined int64) trait {
	return func(l *Load) { indexed(examined)(l); l.Searches.Scans = l.Calls }
}

func inRows(of int64) trait       { return func(l *Load) { l.Repeats = l.Calls - l.Calls/of } }
func taking(millis float64) trait { return func(l *Load) { l.Millis = millis } }
func statements(n int64) trait    { return func(l *Load) { l.Statements, l.Documents.Total = n, n } }
func polling(l *Load)             { l.Paced = l.Calls }

// on is a shape of the collection d.users.
func on(text string, before, after Load) *Shape {
	return &Shape{Namespace: "d.users", Text: text, Before: before, After: after, SeededHere: true}
}

// suite adds six shapes of other collections, which have grown so many times.
func suite(grown float64, shapes ...*Shape) Runs {
	for i := range 6 {
		shapes = append(shapes, &Shape{Namespace: fmt.Sprint("d.c", i), Text: "find {a: ?}", Before: called(40), After: called(int64(40 * grown))})
	}
	return Runs{Shapes: shapes, Longer: grown}
}

func describe(found []Excess) string {
	var all []string
	for _, e := range found {
		text := string(e.Kind)
		if e.Loop {
			text = "N+1"
		}
		if e.Replaced != nil {
			text += " for " + e.Replaced.Text
		}
		all = append(all, text)
	}
	return strings.Join(all, ", ")
}

func defaults(t *testing.T) analyze.WorkThresholds {
	t.Helper()
	limits, err := new(analyze.Config).WorkThresholds()
	if err != nil {
		t.Fatal(err)
	}
	return limits
}

const (
	byID    = "find {_id: ?}"
	byIDs   = "find {_id: {$in: ?}}"
	byName  = "find {name: ?}"
	byRegex = "find {name: /?/}"
	joining = "aggregate [{$lookup: {as: ?, foreignField: _id, from: users, localField: user}}]"
)

var absent Load

func TestRegressions(t *testing.T) {
	joined := &Shape{Namespace: "d.orders", Text: joining, Joins: []string{"d.users"}, Before: called(30, documents(20))}
	seed := func(before, after int64) *Shape {
		return on("insert", called(1, statements(before)), called(1, statements(after)))
	}
	for name, c := range map[string]struct {
		runs Runs
		want string
	}{
		"an $in becomes a loop":        {suite(1, on(byIDs, called(30, documents(20)), absent), on(byID, absent, called(600))), "N+1 for " + byIDs},
		"in a suite that has tripled":  {suite(3, on(byIDs, called(30, documents(20)), absent), on(byID, called(30), called(1890))), "N+1 for " + byIDs},
		"a small N on a busy shape":    {suite(1, on(byIDs, called(30, documents(3)), absent), on(byID, called(500), called(590))), "N+1 for " + byIDs},
		"in a single test":             {suite(1, on(byIDs, called(1, documents(10)), absent), on(byID, absent, called(10))), "N+1 for " + byIDs},
		"a join becomes a loop":        {suite(1, joined, on(byID, absent, called(600))), "N+1 for " + joining},
		"a loop replaces nothing":      {suite(1, on(byID, absent, called(100, inRows(10)))), "N+1"},
		"loops beside single calls":    {suite(1, on(byID, called(4), called(20, func(l *Load) { l.Repeats = 12 }))), "N+1"},
		"a loop far from its server":   {Runs{Shapes: suite(1, on(byID, called(10), called(210, polling))).Shapes, Longer: 15}, "calls"},
		"one small batch comes apart":  {suite(1, on("update {_id: ?} {$inc: {n: ?}}", called(1, statements(8)), called(8, inRows(8)))), "N+1"},
		"a count fetches all":          {suite(1, on("count {}", called(10, documents(0)), absent), on("find {}", absent, called(10, documents(30)))), "documents for count {}"},
		"larger documents":             {suite(1, on("insert", called(9), called(9, bytes(5000))), on(byID, called(9), called(9, bytes(5000)))), "bytes"},
		"a rewrite against a baseline": {suite(1, on(byName, called(30, taking(0)), absent), on(byRegex, absent, called(30, taking(40)))), "time for " + byName},
		"a batch comes apart":          {suite(1, on("insert", called(50, statements(150)), called(150, inRows(5)))), "N+1"},
		"a cache is lost":              {suite(1, on(byID, called(4), called(160))), "calls"},
		"two are lost":                 {suite(1, on(byID, called(4), called(160)), on(byName, called(4), called(160))), "calls, calls"},
		"in a shorter capture":         {suite(0.1, on(byID, called(40), called(120))), "calls"},
		"one of two shapes":            {Runs{Shapes: []*Shape{on(byID, called(24), called(600)), on(byName, called(24), called(24))}}, "calls"},
		"a new shape drowns the rest":  {suite(1, on(byID, absent, called(900))), "calls"},
		"a poller hurries":             {suite(1, on(byID, called(20, polling), called(400, polling))), "calls"},

		"a limit is dropped":      {suite(1, on(byName, called(30, documents(10)), called(30, documents(250)))), "documents"},
		"with twice the data":     {suite(2, seed(500, 1000), on(byName, called(30, documents(10)), called(60, documents(250)))), "documents"},
		"a projection is dropped": {suite(1, on(byName, called(30), called(30, bytes(5000)))), "bytes"},
		"a $limit is dropped": {suite(1, on("aggregate [{$match: {a: ?}}, {$limit: ?}]", called(30, documents(5)), absent),
			on("aggregate [{$match: {a: ?}}]", absent, called(30, documents(90)))), "documents for aggregate [{$match: {a: ?}}, {$limit: ?}]"},

		"a plan becomes a scan": {suite(1, on(byName, called(30, indexed(1)), called(30, scanning(40)))), "scan"},
		"a regex reads the whole index": {
			suite(1, on(byName, called(30, indexed(1)), absent), on(byRegex, absent, called(30, indexed(2500)))), "scan for " + byName,
		},
		"a field is renamed":                {suite(1, on(byName, called(30, indexed(1)), absent), on("find {nick: ?}", absent, called(30, scanning(50)))), "scan for " + byName},
		"one that replaced an unknown plan": {suite(1, on(byName, called(30), absent), on(byRegex, absent, called(30, indexed(2500)))), "scan"},
		"a log begins to show a scan":       {suite(1, on(byName, called(30), called(30, scanning(90000), taking(150)))), "scan"},
		"a new scan":                        {suite(1, on(byName, absent, called(2, scanning(5000)))), "scan"},
		"a costly new shape":                {suite(1, on(byRegex, absent, called(10, taking(40)))), "time"},
		"a shape that replaced":             {suite(1, on(byName, called(30), absent), on(byRegex, absent, called(30, taking(40)))), "time for " + byName},
	} {
		if got := describe(Excesses(c.runs, defaults(t))); got != c.want {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
		if strings.Contains(name, "shorter") || strings.Contains(name, "twice") {
			continue
		}
		if got := describe(Excesses(c.runs.Reversed(), defaults(t))); got != "" {
			t.Errorf("%s: its repair is the regression %q", name, got)
		}
	}
}

func TestWhatIsNoRegression(t *testing.T) {
	whale := func(l *Load) { l.Documents.Total, l.Documents.Most = l.Documents.Total+5000, 5000 }
	slowly := func(runs Runs, longer float64) Runs { runs.Longer = longer; return runs }
	for name, runs := range map[string]Runs{
		"a suite ten times as large":     suite(10, on(byID, called(30, inRows(10)), called(300, inRows(10)))),
		"a tenth of it, with its set-up": suite(0.1, on("insert", called(300, inRows(300)), called(300, inRows(300)))),
		"more tests of one collection":   suite(1, on(byID, called(30), called(150)), on(byName, called(20), called(100)), on("insert", called(10), called(50))),
		"a few more tests of one query":  suite(1, on(byID, called(4), called(26))),
		"chance":                         suite(1, on(byID, called(1), called(8))),
		"a cheap new query":              suite(1, on(byName, absent, called(60, indexed(1)))),
		"a new list is paged":            suite(1, on("find {_id: {$gt: ?}} sort {_id: 1}", absent, called(60, inRows(20)))),
		"its tests stand together":       suite(1, on(byName, absent, called(60, inRows(60)))),
		"a new collection is seeded":     suite(1, on("insert", absent, called(2000, inRows(100), taking(5)))),
		"a poller on a slow machine":     slowly(suite(1, on(byID, called(20, polling), called(200, polling))), 10),
		"a poller against a baseline":    slowly(suite(1, on(byID, called(20), called(200, polling))), 0),
		"a filter gains a field":         suite(1, on(byName, called(300, scanning(5000), taking(30)), absent), on("find {name: ?, tenant: ?}", absent, called(300, scanning(5000), taking(30)))),
		"queries become one":             suite(1, on(byID, called(20), called(220)), on(byName, called(200), absent)),
		"a loop joins an $in":            suite(1, on(byID, called(600), absent), on(byIDs, called(10, documents(2)), called(40, documents(16)))),
		"larger pages":                   suite(1, on(byName, called(100, documents(10)), called(10, documents(100)))),
		"one large customer":             suite(1, on(byName, called(30, documents(5)), called(30, documents(5), whale))),
		"a few bytes more":               suite(1, on(byName, called(30), called(30, bytes(600)))),
		"five times the data": suite(1, on("insert", called(1, statements(1000)), called(1, statements(5000))),
			on(byName, called(30, documents(10), scanning(1000)), called(30, documents(50), scanning(5000)))),
		"a scan that may be old":   suite(1, on(byName, called(30, taking(90)), called(30, scanning(90000), taking(150)))),
		"a new scan of little":     suite(1, on(byName, absent, called(30, scanning(200)))),
		"a new clean-up":           suite(1, on("delete {}", absent, called(3, documents(5000), scanning(5000)))),
		"a call before the index":  suite(1, on(byName, called(1, indexed(1)), called(1, scanning(9)))),
		"one slow call":            suite(1, on(byName, absent, called(1, taking(900)))),
		"a baseline without times": suite(1, on(byName, called(30, taking(0), scanning(900)), absent), on(byRegex, absent, called(30, taking(40), scanning(900)))),
		"rare shapes come and go": suite(1, on(byName, called(1, indexed(1)), absent), on(byRegex, absent, called(1, scanning(90))),
			on("find {b: ?}", absent, called(1)), on("find {c: ?}", absent, called(1))),
		"a log of slow calls": {Sampled: true, Shapes: suite(1, on(byID, called(4), called(160, documents(90)))).Shapes},
	} {
		if got := describe(Excesses(runs, defaults(t))); got != "" {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestQuantile(t *testing.T) {
	samples := []sample{{9, 1}, {1, 1}, {5, 8}}
	var got []float64
	for _, q := range []float64{0.1, 0.2, 0.9, 1} {
		got = append(got, quantile(samples, q))
	}
	if want := []float64{1, 5, 5, 9}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
