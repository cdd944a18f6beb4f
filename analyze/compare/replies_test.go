package compare

import (
	"strings"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/latency"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// answered is a replay of one shape. Without a digest it is of revision 0. Each value is listed as a difference in the same place.
func answered(v analyze.Verdicts, open int64, digest string, values ...bsonx.Value) *analyze.Report {
	shape := analyze.ReplayShape{Namespace: "d.c", Shape: "count {}", Verdicts: v}
	r := &analyze.Report{Commands: map[string]int64{"count": v.Sent()}}
	if digest != "" {
		r.Revision, shape.Answers = analyze.ReportRevision, &analyze.Answers{Replies: v.Sent(), Open: open, Digest: captured.Text(digest)}
	}
	for _, value := range values {
		shape.Differences = append(shape.Differences, analyze.Difference{Path: "n", Frame: 9, Recorded: captured.Of(bsonx.Int32(101)), Replayed: captured.Of(value)})
	}
	r.Replay = analyze.Replay{Verdicts: v, Run: &analyze.ReplayRun{Shard: 1, Shards: 1}, Shapes: []analyze.ReplayShape{shape}}
	return r
}

func TestAnswersOfTwoReplays(t *testing.T) {
	matched, differed, doubted := analyze.Verdicts{Matched: 20}, analyze.Verdicts{Differed: 20}, analyze.Verdicts{Unverifiable: 20}
	const digest = "1-1-1-1-1"
	ten, hundred := bsonx.Int32(10), bsonx.Int32(100)
	for name, c := range map[string]struct {
		before, after       *analyze.Report
		change              Change
		unjudged, unchecked string
	}{
		"alike":                {before: answered(differed, 0, digest), after: answered(differed, 0, digest), change: Same},
		"other answers":        {before: answered(differed, 0, digest), after: answered(differed, 0, "2-1-2-1-1"), change: Changed},
		"both unverifiable":    {before: answered(doubted, 0, digest), after: answered(doubted, 0, "2-1-2-1-1"), change: Changed},
		"other content":        {before: answered(doubted, 20, digest), after: answered(doubted, 20, "2-1-1-1-2"), change: Changed},
		"open, and identical":  {before: answered(doubted, 20, digest), after: answered(doubted, 20, digest)},
		"another choice":       {before: answered(doubted, 20, digest), after: answered(doubted, 20, "2-1-1-2-2"), change: Inconclusive, unjudged: "20 of 20 replies"},
		"a few open":           {before: answered(doubted, 3, digest), after: answered(doubted, 2, "2-1-1-1-1"), change: Inconclusive, unchecked: "3 of 20 replies"},
		"other requests":       {before: answered(differed, 0, digest), after: answered(differed, 0, "2-2-2-2-2"), change: Inconclusive, unjudged: "20 of 20"},
		"judged on one side":   {before: answered(matched, 0, digest), after: answered(doubted, 20, "2-0-0-0-0"), change: Inconclusive, unjudged: "20 of 20"},
		"now as recorded":      {before: answered(differed, 0, digest), after: answered(matched, 0, "2-1-2-1-1"), change: Fixed},
		"redacted":             {before: answered(differed, 0, "~1", bsonx.String("~a")), after: answered(differed, 0, "~2", bsonx.String("~b")), change: Inconclusive, unjudged: "20 of 20", unchecked: "redacted"},
		"redacted and matched": {before: answered(matched, 0, "~1"), after: answered(matched, 0, "~2")},
		"old, other values":    {before: answered(differed, 0, "", hundred), after: answered(differed, 0, digest, ten), change: Changed, unchecked: "too old"},
		"old, the same values": {before: answered(differed, 0, "", ten), after: answered(differed, 0, "", ten), change: Inconclusive, unjudged: "20 of 20", unchecked: "too old"},
		"a race hid some": {
			before: answered(analyze.Verdicts{Matched: 15, Differed: 1, Unverifiable: 4}, 5, digest),
			after:  answered(analyze.Verdicts{Matched: 15, Differed: 4, Unverifiable: 1}, 5, "2-1-1-1-1"), change: Inconclusive, unchecked: "5 of 20",
		},
	} {
		r, err := Runs(Side{"before", []*analyze.Report{c.before}}, Side{"after", []*analyze.Report{c.after}}, Defaults())
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		var change Change
		if len(r.Replies) > 0 {
			change = r.Replies[0].Change
		}
		if change != c.change || (len(r.Regressions) > 0) != (change == Changed) || (r.Unjudged == "") != (c.unjudged == "") ||
			!strings.Contains(r.Unjudged, c.unjudged) || !strings.Contains(strings.Join(r.Unchecked, " "), c.unchecked) {
			t.Errorf("%s: %q, regressions %q, unjudged %q, unchecked %q", name, change, r.Regressions, r.Unjudged, r.Unchecked)
		}
	}
}

func TestSlowerOnTheSecondDeployment(t *testing.T) {
	samples := func(d time.Duration) *latency.Summary {
		var recorder latency.Recorder
		for range 50 {
			recorder.Add(d)
		}
		return new(recorder.Summary())
	}
	options := Defaults()
	options.FailOnLatency = true
	for against, want := range map[time.Duration]int{time.Millisecond: 0, 20 * time.Millisecond: 1} {
		r := answered(analyze.Verdicts{Matched: 50}, 0, "1-1-1-1-1")
		r.Shapes = []analyze.Shape{{Namespace: "d.c", Shape: "count {}", Count: 50, Replayed: samples(time.Millisecond)}}
		r.Replay.Run.Against, r.Replay.Shapes[0].AgainstLatency = &analyze.ReplayPeer{}, samples(against)
		if slower, err := SlowerAgainst(r, options); len(slower) != want || err != nil {
			t.Errorf("%s: %q, %v", against, slower, err)
		}
	}
}
