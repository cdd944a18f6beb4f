package analyze

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/schemas"
	"github.com/mongosleuth/mongosleuth/analyze/latency"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// maxReplayKeys bounds each table of counts. Any more keys are counted under otherReasons.
const maxReplayKeys = 10_000

// ReplayReporter builds the report of a replay from its outcomes alone, so the
// reports of shards add up. That report describes the target: its errors are
// the target's, and it has no findings. The zero value is ready for use.
type ReplayReporter struct {
	workload workload
	commands map[string]int64
	errors   map[ErrorCount]int64
	planned  map[Planned]int64
	schemas  *schemas.Schemas
	lag      latency.Recorder
	lookups  Lookups
	// openers holds the row of the request that opened each of the latest cursors.
	openers *bounded.Recent[*history.Cursor, *shapeRow]
}

// Feed takes the next outcomes.
func (r *ReplayReporter) Feed(outcomes []outcome.Outcome) {
	if r.commands == nil {
		r.commands, r.errors, r.planned = map[string]int64{}, map[ErrorCount]int64{}, map[Planned]int64{}
		r.schemas = schemas.New()
		r.openers = bounded.NewRecent[*history.Cursor, *shapeRow](history.MaxCursors)
	}
	for i := range outcomes {
		o := &outcomes[i]
		command := o.Op.Command().Name
		if !o.Op.Continuation() {
			countBounded(r.commands, maxReplayKeys, command, otherReasons)
		}
		if o.Reason == outcome.DryRun {
			r.addToPlan(o)
			continue
		}
		r.schemas.Follow(o.Op)
		row := r.workload.row(o.Op.Call)
		r.workload.outcome(row, o)
		if o.Verdict == outcome.Skipped {
			continue
		}
		r.workload.count(row, o.Op)
		r.lookups.count(o)
		if row != nil && o.Answer != nil {
			r.addAnswer(row, o)
		}
		if o.Latency > 0 {
			r.lag.Add(o.Lag)
		}
		if o.Verdict == outcome.Matched && o.Reference == nil && !o.Op.Reply().Failed() {
			continue // The commonest case is spared a search for an error.
		}
		if failure := mongo.ErrorOf(o.Reply); failure.Code != 0 {
			key := ErrorCount{Code: int32(failure.Code), Name: strings.Clone(failure.Name), Command: command, Namespace: o.Op.Namespace().String()}
			countBounded(r.errors, maxReplayKeys, key, ErrorCount{Command: otherReasons})
		}
	}
}

// addAnswer counts a reply. The digest of a cursor comes with its last batch, and goes to the shape of its query.
func (r *ReplayReporter) addAnswer(row *shapeRow, o *outcome.Outcome) {
	row.outcomes.answers.count(o)
	opener := row
	if cursor := o.Op.Cursor(); o.Op.OpensCursor() && !o.Op.Continuation() {
		r.openers.Put(cursor, row)
	} else if known, ok := r.openers.Get(cursor); ok {
		opener = known
	}
	opener.outcomes.answers.digest.Add(o.Answer.Digest)
	if opener != row {
		row.outcomes.answers.digest.All += o.Answer.Digest.All
	}
}

// maxPlanned bounds the rows of a dry run's plan, at a few for each collection that a replay can keep track of.
const maxPlanned = 1_000_000

func (r *ReplayReporter) addToPlan(o *outcome.Outcome) {
	add := func(key Planned) {
		countBounded(r.planned, maxPlanned, key, Planned{Command: otherReasons, Output: key.Output})
	}
	command := o.Op.Command().Name
	add(Planned{Namespace: o.Op.Namespace().String(), Command: command})
	for _, output := range o.Outputs {
		key := Planned{Namespace: output.Namespace, Command: command, Output: "written"}
		if output.Replaced {
			key.Output = "replaced"
		}
		add(key)
	}
}

func countBounded[K comparable](counts map[K]int64, most int, key, others K) {
	if len(counts) >= most && counts[key] == 0 {
		key = others
	}
	counts[key]++
}

// Empty reports whether there has been no outcome.
func (r *ReplayReporter) Empty() bool { return len(r.commands) == 0 }

// Report describes the outcomes so far.
func (r *ReplayReporter) Report(capture Capture, warnings []wire.Warning, run ReplayRun) *Report {
	report := newReport(capture, warnings)
	maps.Copy(report.Commands, r.commands)
	for key, n := range r.errors {
		key.Count = n
		report.Errors = append(report.Errors, key)
	}
	slices.SortFunc(report.Errors, func(a, b ErrorCount) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Code, b.Code), cmp.Compare(a.Name, b.Name),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Command, b.Command))
	})
	if r.schemas != nil && run.Shards <= 1 { // A shard may hold a drop without the build that follows it.
		report.Collections = declaredCollections(r.schemas)
	}
	r.workload.fill(report)
	report.Shapes = slices.DeleteFunc(report.Shapes, func(s Shape) bool { return s.Count == 0 })
	if lag := r.lag.Summary(); run.Speed > 0 && lag.Samples > 0 {
		run.Lag = &lag
	}
	run.WouldSend = r.plan(run.MapDB)
	report.Replay.Run, report.Replay.Lookups = &run, r.lookups
	run.Unfinished = report.Replay.Unfinished()
	return report
}

func (r *ReplayReporter) plan(mapDB map[string]string) (plan []Planned) {
	for key, n := range r.planned {
		db, _, _ := strings.Cut(key.Namespace, ".")
		key.Namespace, key.Count = cmp.Or(mapDB[db], db)+key.Namespace[len(db):], n
		plan = append(plan, key)
	}
	slices.SortFunc(plan, func(a, b Planned) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Command, b.Command),
			cmp.Compare(a.Output, b.Output), cmp.Compare(a.Count, b.Count))
	})
	return plan
}
