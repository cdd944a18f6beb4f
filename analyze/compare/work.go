package compare

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/compare/internal/work"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/shape"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Work is a shape that asks far more of the database than it did, or far less.
type Work struct {
	Verdict
	// Kind says what Before and After count: calls; the documents or bytes of
	// a call; for a scan the documents that a call examines; or a share of all time.
	Kind      analyze.ChangeKind `json:"kind"`
	Namespace string             `json:"namespace"`
	Shape     string             `json:"shape"`
	Before    float64            `json:"before"`
	After     float64            `json:"after"`
	// Replaced is the shape of the other run that did the same job, if there is one.
	Replaced string `json:"replaced,omitempty"`
	// NPlusOne is set if the calls are made one for each document of an earlier answer.
	NPlusOne bool `json:"n_plus_one,omitempty"`

	sentence string
}

func (w Work) String() string { return w.sentence }

func (w Work) topic() topic { return topic{w.Kind, w.Namespace, w.Shape, quoted(w.Shape)} }

func (r *Result) compareWork(before, after *digest, limits analyze.WorkThresholds) {
	r.Work = []Work{}
	if (before.replayed || after.replayed) && before.Start.Equal(after.Start) {
		return // The requests are the same, but for those that a replay holds back.
	}
	runs := work.Runs{Sampled: before.sampled() || after.sampled()}
	if min(before.Seconds, after.Seconds) > 0 {
		runs.Longer = after.Seconds / before.Seconds
	}
	old := min(before.revision, after.revision) == 0
	for _, key := range subjects(before.shapes, after.shapes) {
		was, is := entry(before.shapes, key), entry(after.shapes, key)
		command := cmp.Or(is.command, was.command)
		// A shape may be among those that a capture cut short, and so be neither new nor gone.
		hidden := was.count <= 0 && before.cutShort[command.Name] || is.count <= 0 && after.cutShort[command.Name] || strings.HasSuffix(key.name, shape.CutShort)
		if hidden || max(was.count, is.count) <= 0 || mongo.ParseNamespace(key.namespace).Reserved() || !command.Has(mongo.Queries|mongo.HasStatements) {
			continue
		}
		s := &work.Shape{Namespace: key.namespace, Text: key.name, Joins: joinsOf(key), SeededHere: after.simulates(key.namespace)}
		s.Before, s.After = before.load(s, was, old), after.load(s, is, old)
		runs.Shapes = append(runs.Shapes, s)
	}
	for _, e := range work.Excesses(runs, limits) {
		r.Work = append(r.Work, workOf(&e, Verdict{Change: Worse, Regression: true}))
	}
	for _, e := range work.Excesses(runs.Reversed(), limits) {
		row := workOf(&e, Verdict{Change: Better})
		row.Before, row.After = row.After, row.Before
		r.Work = append(r.Work, row)
	}
	r.noteLimitsOfWork(before, after, runs)
}

func joinsOf(key subject) (joins []string) {
	shape.Rename(key.name, func(collection string) string {
		joined := mongo.Namespace{DB: mongo.ParseNamespace(key.namespace).DB, Collection: collection}.String()
		if joined != key.namespace && !slices.Contains(joins, joined) {
			joins = append(joins, joined)
		}
		return collection
	})
	return joins
}

// load is a shape's work in this run. If a report is old, both sides are measured as it was: by the replies to the calls themselves.
func (d *digest) load(s *work.Shape, g *shapeGroup, old bool) work.Load {
	l := work.Load{Calls: max(0, g.count), Work: g.work, Searches: g.work.Logged, Millis: g.latency.Summary().P50}
	if old {
		l.Statements, l.Documents, l.Bytes = g.count, analyze.Tally{Total: g.documents}, analyze.Tally{Total: g.replyBytes}
	}
	unknown := func(namespace string) bool { return !d.simulates(namespace) }
	simulated := !unknown(s.Namespace) && !slices.ContainsFunc(s.Joins, unknown)
	// A log beside a capture has only the slow calls.
	if simulated && l.Simulated.Statements > l.Logged.Statements {
		l.Searches = l.Simulated
	}
	return l
}

func workOf(e *work.Excess, verdict Verdict) Work {
	row := Work{
		Verdict: verdict, Kind: e.Kind, Namespace: e.Shape.Namespace, Shape: e.Shape.Text,
		Before: words.Round(e.Before), After: words.Round(e.After), NPlusOne: e.Loop, sentence: sentenceOf(e),
	}
	if e.Replaced != nil {
		row.Replaced = e.Replaced.Text
	}
	return row
}
