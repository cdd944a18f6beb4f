package compare

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze"
)

// Reply counts the replayed replies of one shape that differ from the recording, in both runs.
type Reply struct {
	Verdict
	Namespace string `json:"namespace"`
	Shape     string `json:"shape"`
	Before    int64  `json:"before"`
	After     int64  `json:"after"`
	// First is the first difference in the later run.
	First *analyze.Difference `json:"first,omitempty"`
}

func (r Reply) String() string {
	return fmt.Sprintf("differing replies to %s %s (%d, was %d)", r.Namespace, r.Shape, r.After, r.Before)
}

func (r Reply) topic() topic { return topic{analyze.OtherReply, r.Namespace, r.Shape} }

type replies map[subject]*replyGroup

func newReplies() replies { return replies{} }

type replyGroup struct {
	compared, differed int64
	first              *analyze.Difference
}

// addReplies takes only what the replay command found. In a report of analyze,
// a difference from the bundled server is information about that server.
func (d *digest) addReplies(r *analyze.Report) {
	replay := &r.Replay
	if replay.Run == nil {
		return
	}
	d.replayed = true
	for _, s := range replay.Shapes {
		g := entry(d.replies, d.shapeSubject(s.Namespace, s.Shape))
		g.compared += s.Matched + s.Differed
		g.differed += s.Differed
		if g.first == nil && len(s.Differences) > 0 {
			g.first = &s.Differences[0]
		}
	}
}

func (r *Result) compareReplies(before, after *digest) {
	rows := []Reply{}
	for _, key := range subjects(before.replies, after.replies) {
		was, is := entry(before.replies, key), entry(after.replies, key)
		row := Reply{Namespace: key.namespace, Shape: key.name, Before: was.differed, After: is.differed, First: is.first}
		switch {
		case was.differed+is.differed == 0:
			continue
		case is.compared == 0:
			row.Change = Inconclusive
		case was.differed == 0:
			row.Change = New
		case is.differed == 0:
			row.Change = Fixed
		case was.compared == is.compared:
			// The same requests were sent, so no difference is chance.
			row.Change = byOrder(cmp.Compare(is.differed, was.differed))
		default:
			row.Change = trend(exposure{float64(was.differed), float64(was.compared)}, exposure{float64(is.differed), float64(is.compared)})
		}
		row.Regression = row.Change == New || row.Change == Worse
		rows = append(rows, row)
	}
	r.Replies = worstFirst(rows)
}

// checkShards refuses a set of reports that is not one whole run, or one shard of one.
func checkShards(reports []*analyze.Report) error {
	if slices.ContainsFunc(reports, func(r *analyze.Report) bool { return r.Replay.Unfinished() }) {
		return errors.New("the replay did not finish, and part of a run cannot be compared with a whole one")
	}
	if len(reports) == 1 {
		return nil
	}
	var shards []int
	for _, r := range reports {
		if r.Replay.Run == nil {
			return errors.New("several reports can be joined only if they are the shards of one replay")
		}
		if r.Replay.Run.Shards != len(reports) {
			return fmt.Errorf("there are %d reports, but one is shard %d of %d", len(reports), r.Replay.Run.Shard, r.Replay.Run.Shards)
		}
		if slices.Contains(shards, r.Replay.Run.Shard) {
			return fmt.Errorf("two reports are shard %d", r.Replay.Run.Shard)
		}
		if !r.Capture.Start.Equal(reports[0].Capture.Start) || r.Capture.Messages != reports[0].Capture.Messages {
			return fmt.Errorf("shards %d and %d replayed different captures", reports[0].Replay.Run.Shard, r.Replay.Run.Shard)
		}
		shards = append(shards, r.Replay.Run.Shard)
	}
	return nil
}
