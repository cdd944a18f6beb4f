package compare

import (
	"errors"
	"fmt"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/latency"
)

// checkShards refuses a set of reports that is not one whole run, or one shard of one.
func checkShards(reports []*analyze.Report) error {
	if slices.ContainsFunc(reports, func(r *analyze.Report) bool { return r.Replay.Unfinished() }) {
		return errors.New("the replay did not finish, and part of a run cannot be compared with a whole one")
	}
	if slices.ContainsFunc(reports, func(r *analyze.Report) bool { return r.Replay.Run != nil && r.Replay.Run.Against != nil }) {
		return errors.New("the report of replay --against is a comparison already: to compare later, replay on each server with --target alone")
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

// SlowerAgainst has a sentence for each shape that was slower on the second of
// a replay's two deployments. It returns an error if no shape has the samples to tell.
func SlowerAgainst(report *analyze.Report, options Options) (slower []string, err error) {
	against := map[subject]*latency.Summary{}
	for _, s := range report.Replay.Shapes {
		against[subject{namespace: s.Namespace, name: s.Shape}] = s.AgainstLatency
	}
	side := func(name string, latencyOf func(analyze.Shape) *latency.Summary) Side {
		run := *report.Replay.Run
		run.Against, run.Shards = nil, 1
		timed := &analyze.Report{Revision: report.Revision, Replay: analyze.Replay{Verdicts: report.Replay.Verdicts, Run: &run}}
		for _, s := range report.Shapes {
			s.Replayed = latencyOf(s)
			timed.Shapes = append(timed.Shapes, s)
		}
		return Side{Name: name, Reports: []*analyze.Report{timed}}
	}
	result, err := Runs(side("--target", func(s analyze.Shape) *latency.Summary { return s.Replayed }),
		side("--against", func(s analyze.Shape) *latency.Summary { return against[subject{namespace: s.Namespace, name: s.Shape}] }), options)
	switch {
	case err != nil:
		return nil, err
	case result.Unjudged != "":
		return result.Regressions, errors.New("no verdict: " + result.Unjudged)
	}
	return result.Regressions, nil
}
