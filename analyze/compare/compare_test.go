package compare

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/latency"
)

type edit func(*analyze.Report)

// run is a healthy run of some minutes, with 100 finds a minute, and then edited.
func run(minutes int64, edits ...edit) *analyze.Report {
	start := time.Date(2026, 8, 14, 9, 0, 0, 0, time.UTC)
	r := &analyze.Report{
		Capture:  analyze.Capture{Start: start, End: start.Add(time.Duration(minutes) * time.Minute), Messages: 1},
		Commands: map[string]int64{"find": 100 * minutes},
		Rules:    []analyze.RuleStatus{{Rule: "r", Status: analyze.Checked}},
		Clients:  []analyze.Client{{Application: "billing"}},
		Shapes:   []analyze.Shape{{Namespace: "d.c", Shape: "find {a: ?}", Count: 100 * minutes}},
	}
	for _, e := range edits {
		e(r)
	}
	return r
}

func found(count int64, perSecond float64, change ...func(*finding.Finding)) edit {
	return func(r *analyze.Report) {
		f := finding.Finding{
			Rule: "r", Severity: finding.Warning, Count: count, Metrics: map[string]float64{"per_second": perSecond},
			Where: finding.Where{Application: "billing", Client: fmt.Sprint("10.0.0.", count)},
		}
		for _, c := range change {
			c(&f)
		}
		r.Findings = append(r.Findings, f)
	}
}

func failed(count int64) edit {
	return func(r *analyze.Report) {
		r.Errors = append(r.Errors, analyze.ErrorCount{Code: 50, Namespace: "d.c", Count: count})
	}
}

// rejected adds duplicate-key errors and operations, on a collection that the run found as start says.
func rejected(errors, operations int64, start analyze.Start) edit {
	return func(r *analyze.Report) {
		r.Revision, r.Errors = analyze.ReportRevision, []analyze.ErrorCount{{Code: 11000, Namespace: "d.c", Count: errors}}
		r.Collections = []analyze.Collection{{Namespace: "d.c", Schema: analyze.Schema{Start: start, Built: start == analyze.Empty}}}
		r.Shapes[0].Count += operations
	}
}

// took gives the shape samples that spread from d to twice d.
func took(samples int, d time.Duration) edit {
	return func(r *analyze.Report) {
		var recorder latency.Recorder
		for i := range samples {
			recorder.Add(d + d*time.Duration(i)/time.Duration(samples))
		}
		r.Shapes[0].Latency = recorder.Summary()
	}
}

// delayed gives the shape 1,000 samples of a millisecond, of which some take d.
func delayed(some int, d time.Duration) edit {
	return func(r *analyze.Report) {
		var recorder latency.Recorder
		for i := range 1000 {
			if i < some {
				recorder.Add(d)
			} else {
				recorder.Add(time.Millisecond)
			}
		}
		r.Shapes[0].Latency = recorder.Summary()
	}
}

func replayed(shard, shards int, matched, differed int64) edit {
	return func(r *analyze.Report) {
		verdicts := analyze.Verdicts{Matched: matched, Differed: differed}
		r.Replay = analyze.Replay{
			Verdicts: verdicts, Run: &analyze.ReplayRun{Shard: shard, Shards: shards},
			Shapes: []analyze.ReplayShape{{Namespace: "d.c", Shape: "find {a: ?}", Verdicts: verdicts}},
		}
	}
}

func indexed(complete bool, indexes ...analyze.Index) edit {
	return func(r *analyze.Report) {
		r.Collections = []analyze.Collection{{Namespace: "d.c", Operations: 1, Observed: analyze.CollectionState{Indexes: indexes, IndexesComplete: complete}}}
	}
}

func side(reports ...*analyze.Report) Side { return Side{Name: "side", Reports: reports} }

func verdicts(r *Result) string {
	var all []string
	add := func(kind string, v Verdict) {
		if all = append(all, kind+" "+string(v.Change)); v.Regression {
			all[len(all)-1] += "!"
		}
	}
	for _, row := range r.Findings {
		add("finding", row.Verdict)
	}
	for _, row := range r.Errors {
		add("error", row.Verdict)
	}
	for _, row := range r.Replies {
		add("reply", row.Verdict)
	}
	for _, row := range r.Indexes {
		add("index", row.Verdict)
	}
	for _, row := range r.Shapes {
		if row.Before.Samples > 0 || row.Change != Inconclusive {
			add("shape", row.Verdict)
		}
	}
	return strings.Join(all, ", ")
}

func TestVerdicts(t *testing.T) {
	const ms = time.Millisecond
	unchecked := func(r *analyze.Report) {
		r.Rules = []analyze.RuleStatus{{Rule: "r", Status: analyze.Unchecked}, {Rule: "s", Status: analyze.Checked}}
	}
	indexes := func(f *finding.Finding) { f.Unit = "indexes" }
	ttl := func(seconds int64) analyze.Index {
		return analyze.Index{Name: "t", Key: `{"at": 1}`, ExpireAfterSeconds: &seconds}
	}
	for name, c := range map[string]struct {
		before, after *analyze.Report
		want          string
	}{
		"new finding":                {run(1), run(1, found(60, 1)), "finding new!"},
		"fixed":                      {run(1, found(60, 1)), run(1), "finding fixed"},
		"longer, same rate":          {run(1, found(60, 1)), run(10, found(600, 1)), "finding same"},
		"shorter, higher rate":       {run(10, found(600, 1)), run(1, found(180, 3)), "finding worse!"},
		"more clients":               {run(1, found(60, 1)), run(1, found(61, 1), found(62, 1), found(63, 1)), "finding worse!"},
		"lower rate":                 {run(1, found(180, 3)), run(1, found(60, 1)), "finding better"},
		"chance":                     {run(1, found(2, 0)), run(1, found(4, 0)), "finding same"},
		"same cases, less time":      {run(60, found(30, 0)), run(1, found(30, 0)), "finding same"},
		"one more index":             {run(1, found(1, 0, indexes)), run(9, found(2, 0, indexes)), "finding worse!"},
		"not checked after":          {run(1, found(60, 1)), run(1, unchecked), "finding inconclusive"},
		"a rule that is new":         {run(1, func(r *analyze.Report) { r.Rules = []analyze.RuleStatus{{Rule: "s", Status: analyze.Checked}} }), run(1, found(60, 1)), "finding new!"},
		"info":                       {run(1), run(1, found(1, 0, func(f *finding.Finding) { f.Severity = finding.Info })), "finding new"},
		"accepted":                   {run(1), run(1, found(1, 0, func(f *finding.Finding) { f.Accepted = true })), "finding new"},
		"new error":                  {run(1), run(1, failed(1)), "error new!"},
		"a conflict by chance":       {run(1), run(1, failed(2), func(r *analyze.Report) { r.Errors[0].Code = 112 }), "error appeared"},
		"many conflicts":             {run(1), run(1, failed(30), func(r *analyze.Report) { r.Errors[0].Code = 112 }), "error new!"},
		"a new test of a unique key": {run(1), run(1, rejected(2, 2, analyze.Empty)), "error appeared"},
		"old tests that now collide": {run(1), run(1, rejected(2, 0, analyze.Empty)), "error new!"},
		"many collisions":            {run(1), run(1, rejected(30, 30, analyze.Empty)), "error new!"},
		"a collision in production":  {run(1), run(1, rejected(2, 2, analyze.MidLife)), "error new!"},
		"nothing to drop":            {run(1), run(1, failed(30), func(r *analyze.Report) { r.Errors[0].Code = 26 }), "error appeared"},
		"errors in proportion":       {run(1, failed(10)), run(10, failed(100)), "error same"},
		"more errors":                {run(1, failed(5)), run(1, failed(60)), "error worse!"},
		"slower":                     {run(1, took(100, ms)), run(1, took(100, 5*ms)), "shape worse!"},
		"faster":                     {run(1, took(100, 5*ms)), run(1, took(100, ms)), "shape better"},
		"slightly slower":            {run(1, took(9000, 10*ms)), run(1, took(9000, 13*ms)), "shape same"},
		"slower by nothing":          {run(1, took(100, ms/50)), run(1, took(100, ms/10)), "shape same"},
		"a busier machine":           {run(1, delayed(300, 4*ms)), run(1, delayed(700, 4*ms)), "shape inconclusive"},
		"most are slower":            {run(1, delayed(10, 4*ms)), run(1, delayed(700, 4*ms)), "shape worse!"},
		"a far slower tail":          {run(1, delayed(10, 4*ms)), run(1, delayed(200, 900*ms)), "shape worse!"},
		"few samples":                {run(1, took(5, ms)), run(1, took(5, 90*ms)), "shape inconclusive"},
		"reply differs":              {run(1, replayed(1, 1, 9, 0)), run(1, replayed(1, 1, 8, 1)), "reply new!"},
		"one more differs":           {run(1, replayed(1, 1, 8, 1)), run(1, replayed(1, 1, 7, 2)), "reply worse!"},
		"as many differ":             {run(1, replayed(1, 1, 8, 1)), run(1, replayed(1, 1, 8, 1)), "reply inconclusive"},
		"TTL changed":                {run(1, indexed(true, ttl(60))), run(1, indexed(true, ttl(90))), "index worse!"},
		"index gone":                 {run(1, indexed(true, ttl(60))), run(1, indexed(true)), "index vanished!"},
		"index not seen":             {run(1, indexed(true, ttl(60))), run(1, indexed(false)), ""},
		"other shape":                {run(1), run(1, func(r *analyze.Report) { r.Shapes[0].Shape = "count {}" }), "shape vanished, shape appeared"},
	} {
		options := Defaults()
		options.FailOnLatency = true
		result, err := Runs(side(c.before), side(c.after), options)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got := verdicts(result); got != c.want || len(result.Regressions) != strings.Count(c.want, "!") {
			t.Errorf("%s: %q with regressions %q, want %q", name, got, result.Regressions, c.want)
		}
	}
}

func TestShardsAddUp(t *testing.T) {
	whole, first, second := run(1, replayed(1, 1, 8, 2)), run(1, replayed(1, 2, 4, 1)), run(1, replayed(2, 2, 4, 1))
	result, err := Runs(side(whole), side(first, second), Defaults())
	if err != nil || verdicts(result) != "reply inconclusive" {
		t.Errorf("%v, %v", result, err)
	}
	for want, broken := range map[string]Side{
		"two reports are shard 1": side(first, first),
		"is shard 1 of 1":         side(first, whole),
		"shards of one replay":    side(run(1), run(1)),
		"nothing to judge":        side(&analyze.Report{}),
		"did not finish":          side(run(1, replayed(1, 1, 8, 2), func(r *analyze.Report) { r.Replay.Run.Unfinished = true })),
	} {
		if _, err := Runs(side(whole), broken, Defaults()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want %q", err, want)
		}
	}
}
