package analyze

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/latency"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

const (
	// maxDifferences is how many differences a shape shows, each at another path.
	maxDifferences = 3
	otherReasons   = "(others)"
)

// Verdicts counts requests by how their replayed reply compared with the recorded one.
type Verdicts struct {
	Matched      int64 `json:"matched"`
	Seeded       int64 `json:"seeded"`
	Differed     int64 `json:"differed"`
	Unsupported  int64 `json:"unsupported"`
	Unverifiable int64 `json:"unverifiable"`
	Skipped      int64 `json:"skipped"`
}

// Replay is the outcome of replaying the input. Its counts are zero if that was not done.
type Replay struct {
	Verdicts
	// Run is set in the report of the replay command.
	Run *ReplayRun `json:"run,omitempty"`
	// Lookups is set there too.
	Lookups Lookups `json:"lookups,omitzero"`
	// Shapes leaves out those that were only skipped. The most differences come first.
	Shapes []ReplayShape `json:"shapes"`
	// These lists have the most frequent first.
	UnsupportedFeatures []Reason `json:"unsupported_features"`
	UnverifiableReasons []Reason `json:"unverifiable_reasons"`
	SkippedReasons      []Reason `json:"skipped_reasons"`
}

// ReplayRun says how the replay command ran.
type ReplayRun struct {
	// Target is a URI without credentials or options, or "bundled server".
	Target string `json:"target"`
	// Version and Topology are the target's, where it is a deployment.
	Version  string `json:"version,omitempty"`
	Topology string `json:"topology,omitempty"`
	// Against is the deployment whose replies were compared with the target's, and not with the recorded ones.
	Against *ReplayPeer `json:"against,omitempty"`
	// Speed is the multiple of the recorded pace, and 0 for as fast as possible.
	Speed  float64 `json:"speed"`
	Order  string  `json:"order,omitempty"`
	Passes int     `json:"passes"`
	// Shard counts from 1 to Shards. A whole replay is 1 of 1.
	Shard  int `json:"shard"`
	Shards int `json:"shards"`
	// MapDB gives the target's names for recorded databases. The rest of the report uses the recorded ones.
	MapDB map[string]string `json:"map_db,omitempty"`
	// DryRun is set if nothing was sent. WouldSend then lists what would have been, by the target's names.
	DryRun    bool      `json:"dry_run,omitempty"`
	WouldSend []Planned `json:"would_send,omitempty"`
	// Unfinished is set if it was interrupted or broke off, so that the report holds only a part.
	Unfinished bool `json:"unfinished,omitempty"`
	// Seconds is how long a replay on a deployment took.
	Seconds float64 `json:"seconds,omitempty"`
	// Lag is how long after their time requests were sent, where there was a schedule.
	Lag *latency.Summary `json:"lag,omitempty"`
}

// ReplayPeer is the second of two deployments. Its fields are as in [ReplayRun].
type ReplayPeer struct {
	Target   string `json:"target"`
	Version  string `json:"version,omitempty"`
	Topology string `json:"topology,omitempty"`
}

// Planned counts the commands of one kind that a replay would send.
type Planned struct {
	Namespace string `json:"namespace"`
	Command   string `json:"command"`
	// Output is "written" or "replaced" for a collection that the commands name in
	// their arguments, as with $out. Another row then counts them under their own namespace.
	Output string `json:"output,omitempty"`
	Count  int64  `json:"count"`
}

// ReplayShape is the outcomes of one query shape. Its latencies are in the [Shape] of the same name.
type ReplayShape struct {
	Namespace string `json:"namespace"`
	Command   string `json:"command"`
	Shape     string `json:"shape"`
	Verdicts
	Differences []Difference `json:"differences"`
	// Answers is set by the replay command, unless it compared two deployments.
	Answers *Answers `json:"answers,omitempty"`
	// AgainstLatency is that of the second of two deployments.
	AgainstLatency *latency.Summary `json:"against_latency,omitempty"`
}

// Difference is the first place where a replayed reply parts from the recorded one.
type Difference struct {
	Path captured.Path `json:"path"`
	// A value is absent if that reply lacks it.
	Recorded captured.Value `json:"recorded,omitzero"`
	Replayed captured.Value `json:"replayed,omitzero"`
	// Error is the target's error message, where it gave one.
	Error captured.Value `json:"error,omitzero"`
	// These take the place of the three above where two deployments were compared.
	Target       captured.Value `json:"target,omitzero"`
	Against      captured.Value `json:"against,omitzero"`
	TargetError  captured.Value `json:"target_error,omitzero"`
	AgainstError captured.Value `json:"against_error,omitzero"`
	Note         string         `json:"note,omitempty"`
	// These locate the request.
	Time       time.Time `json:"time"`
	File       string    `json:"file"`
	Frame      int64     `json:"frame"`
	Connection uint64    `json:"connection"`
}

// Reason counts the requests that have one reason for their verdict.
type Reason struct {
	Reason string `json:"reason"`
	Count  int64  `json:"count"`
}

// Stopped returns an error if the bundled server's memory limit has cut the replay short.
func (r *Replay) Stopped() error {
	if slices.ContainsFunc(r.SkippedReasons, func(skipped Reason) bool { return skipped.Reason == outcome.OutOfMemory.String() }) {
		return errors.New("the replay did not finish: it stopped at its memory limit, so raise --max-memory")
	}
	return nil
}

// Unfinished reports whether this is a run of the replay command that covers only a part of its input.
func (r *Replay) Unfinished() bool { return r.Run != nil && (r.Run.Unfinished || r.Stopped() != nil) }

// Judged returns an error if memory ran out, or there is no reply to compare. [Replay.Conclusive] asks for more.
func (r *Replay) Judged() error {
	if err := r.Stopped(); err != nil {
		return err
	}
	answered := slices.ContainsFunc(r.Shapes, func(s ReplayShape) bool { return s.Answers != nil && s.Answers.Replies > s.Answers.Missing })
	if r.Matched+r.Differed == 0 && !answered {
		return r.Conclusive()
	}
	return nil
}

func (w *workload) describeReplay(shapes []ReplayShape) Replay {
	slices.SortFunc(shapes, func(a, b ReplayShape) int {
		return cmp.Or(cmp.Compare(b.Differed, a.Differed), cmp.Compare(b.Unsupported, a.Unsupported),
			cmp.Compare(b.Sent(), a.Sent()),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Shape, b.Shape))
	})
	return Replay{
		Verdicts: w.verdicts, Shapes: shapes,
		UnsupportedFeatures: ranked(w.reasons[outcome.Unsupported]),
		UnverifiableReasons: ranked(w.reasons[outcome.Unverifiable]),
		SkippedReasons:      ranked(w.reasons[outcome.Skipped]),
	}
}

func ranked(counts map[string]int64) []Reason {
	reasons := make([]Reason, 0, len(counts))
	for reason, n := range counts {
		reasons = append(reasons, Reason{reason, n})
	}
	slices.SortFunc(reasons, func(a, b Reason) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Reason, b.Reason))
	})
	return reasons
}
