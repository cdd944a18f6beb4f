package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/latency"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// layoutReplayRun lays out the result of the replay command.
func layoutReplayRun(p *page, r *analyze.Report) {
	p.title = fmt.Sprintf("%s replayed on %s", inputNames(r.Capture.Files), r.Replay.Run.Target)
	p.subtitle = describeRun(r.Replay.Run)
	if r.Replay.Run.Against != nil {
		p.title, p.subtitle = describePair(r)
	}
	p.section("Outcomes")
	layoutVerdicts(p, &r.Replay)
	if lag := r.Replay.Run.Lag; lag != nil {
		p.say("Behind schedule", fmt.Sprintf("p50 %s, p99 %s, at most %s.", millis(lag.P50).Text, millis(lag.P99).Text, millis(lag.Max).Text))
	}
	layoutWarnings(p, r.Warnings)
	if r.Replay.Differed > 0 {
		p.section("Differences")
		layoutDifferences(p, &r.Replay, p.room)
	}
	layoutReplayShapes(p, r)
}

func layoutDryRun(p *page, r *analyze.Report) {
	run := r.Replay.Run
	p.title = fmt.Sprintf("Dry run of %s on %s", inputNames(r.Capture.Files), run.Target)
	if run.Against != nil {
		p.title += " and " + run.Against.Target
	}
	p.subtitle = describeRun(run)
	var total int64
	for _, planned := range run.WouldSend {
		if planned.Output == "" {
			total += planned.Count
		}
	}
	p.section("Would send " + words.Counted(total, "request"))
	// Whoever checks a plan needs the whole of it.
	p.room = max(p.room, len(run.WouldSend))
	addTable(p, []column{{Title: "Namespace"}, {Title: "Command"}, {Title: "Count", Numeric: true}}, run.WouldSend,
		func(c analyze.Planned) []cell {
			if c.Output != "" {
				c.Command = c.Output + " by " + c.Command
			}
			return []cell{text(c.Namespace), text(c.Command), count(c.Count)}
		})
	sayReasons(p, "Would skip", slices.Concat(r.Replay.SkippedReasons, r.Replay.UnverifiableReasons))
	layoutWarnings(p, r.Warnings)
}

func describeRun(run *analyze.ReplayRun) string {
	var target string
	if run.Version != "" {
		pace := "full speed"
		if run.Speed > 0 {
			pace = fmt.Sprintf("%g× speed", run.Speed)
		}
		target = words.When(run.Against == nil, "MongoDB %s, %s, ", run.Version, run.Topology) +
			fmt.Sprintf("%s, %s order, %s", pace, run.Order, words.Duration(words.Seconds(run.Seconds)))
	}
	return words.Join(", ", target, words.When(run.Passes > 1, "%d passes", run.Passes),
		words.When(run.Shards > 1, "shard %d of %d", run.Shard, run.Shards), words.When(run.Unfinished, "unfinished"))
}

// describePair gives the verdict on two deployments, and says which they are.
func describePair(r *analyze.Report) (title, subtitle string) {
	replay, run := &r.Replay, r.Replay.Run
	switch {
	case replay.Differed > 0:
		title = "The two servers differ in " + words.Counted(replay.Differed, "reply")
	case run.Unfinished || replay.Conclusive() != nil:
		title = "No verdict on the two servers"
	default:
		title = "No difference between the two servers" + words.When(replay.Unverifiable > 0, ", with %s unverifiable", words.Counted(replay.Unverifiable, "reply"))
	}
	return title, fmt.Sprintf("%s, %s. Target: %s (MongoDB %s, %s). Against: %s (MongoDB %s, %s).", inputNames(r.Capture.Files), describeRun(run),
		run.Target, run.Version, run.Topology, run.Against.Target, run.Against.Version, run.Against.Topology)
}

// layoutReplay is the section of an analysis, where a difference is information and not a finding.
func layoutReplay(p *page, r *analyze.Replay) {
	if r.Verdicts == (analyze.Verdicts{}) {
		return
	}
	p.section("Replay on the bundled server")
	layoutVerdicts(p, r)
	shown := 3
	if p.roomy {
		shown = p.room
	}
	layoutDifferences(p, r, shown)
}

func layoutVerdicts(p *page, r *analyze.Replay) {
	p.sayf("%s matched, %s%s differed, %s unsupported, %s unverifiable, %s skipped.",
		number(r.Matched), words.When(r.Seeded > 0, "%s seeded, ", number(r.Seeded)), number(r.Differed), number(r.Unsupported), number(r.Unverifiable), number(r.Skipped))
	sayReasons(p, "Unsupported", r.UnsupportedFeatures)
	sayReasons(p, "Unverifiable", r.UnverifiableReasons)
	sayReasons(p, "Skipped", r.SkippedReasons)
}

func sayReasons(p *page, label string, reasons []analyze.Reason) {
	p.say(label, strings.Join(mapped(fitting(p, reasons), func(r analyze.Reason) string {
		return fmt.Sprintf("%s (%s)", r.Reason, number(r.Count))
	}), "; "))
}

// layoutDifferences shows where the replies of the first few shapes differed.
func layoutDifferences(p *page, r *analyze.Replay, most int) {
	describe := describeDifference
	if r.Run != nil && r.Run.Against != nil {
		describe = func(d analyze.Difference) string { return describeDisagreement(r.Run, d) }
	}
	differing := slices.DeleteFunc(slices.Clone(r.Shapes), func(s analyze.ReplayShape) bool { return s.Differed == 0 })
	shown := differing[:min(len(differing), most)]
	for _, s := range shown {
		p.item(briefShape(s.Namespace, s.Shape), toneWarning, "")
		p.list(fmt.Sprintf("%s of %s differed", number(s.Differed), number(s.Matched+s.Differed)), mapped(s.Differences, describe))
	}
	p.more(len(differing) - len(shown))
}

func shownValue(v captured.Value) string {
	if v.IsZero() {
		return "nothing"
	}
	return v.String()
}

// describeDisagreement says which of two deployments said what.
func describeDisagreement(run *analyze.ReplayRun, d analyze.Difference) string {
	said := func(role, version string, value, failure captured.Value) string {
		return fmt.Sprintf("%s (%s) %s", role, version, shownValue(value)) + words.When(!failure.IsZero(), " with %s", failure)
	}
	return fmt.Sprintf("frame %d, %s: %s, %s", d.Frame, d.Path, said("target", run.Version, d.Target, d.TargetError),
		said("against", run.Against.Version, d.Against, d.AgainstError)) + words.When(d.Note != "", " (%s)", d.Note)
}

func describeDifference(d analyze.Difference) string {
	return fmt.Sprintf("frame %d, %s: recorded %s, replayed %s", d.Frame, d.Path, shownValue(d.Recorded), shownValue(d.Replayed)) +
		words.When(!d.Error.IsZero(), ", with %s", d.Error) + words.When(d.Note != "", " (%s)", d.Note)
}

// layoutReplayShapes sets each shape's outcomes beside its recorded and replayed latency, or that of two deployments.
func layoutReplayShapes(p *page, r *analyze.Report) {
	type key struct{ namespace, shape string }
	timings := map[key]analyze.Shape{}
	for _, s := range r.Shapes {
		timings[key{s.Namespace, s.Shape}] = s
	}
	replayed := func(s analyze.ReplayShape) *latency.Summary {
		return cmp.Or(timings[key{s.Namespace, s.Shape}].Replayed, &latency.Summary{})
	}
	shapes := slices.Clone(r.Replay.Shapes)
	slices.SortStableFunc(shapes, func(a, b analyze.ReplayShape) int {
		return cmp.Or(cmp.Compare(b.Differed, a.Differed), cmp.Compare(replayed(b).Total, replayed(a).Total))
	})
	paired, first, second := r.Replay.Run.Against != nil, "was", "now"
	if paired {
		first, second = "target", "against"
	}
	columns := []column{
		{Title: "Shape", Code: true}, {Title: "Matched", Numeric: true}, {Title: "Seeded", Numeric: true, Optional: true},
		{Title: "Differed", Numeric: true},
		{Title: "Unsupported", Numeric: true, Optional: true}, {Title: "Unverifiable", Numeric: true, Optional: true},
		{Title: "p50 " + first, Numeric: true}, {Title: "p50 " + second, Numeric: true},
		{Title: "p99 " + first, Numeric: true, Optional: true}, {Title: "p99 " + second, Numeric: true, Optional: true},
	}
	addTableSection(p, "Query shapes", columns, shapes, func(s analyze.ReplayShape) []cell {
		was, now := timings[key{s.Namespace, s.Shape}].Latency, replayed(s)
		if paired {
			was, now = *now, cmp.Or(s.AgainstLatency, &latency.Summary{})
		}
		return []cell{
			text(briefShape(s.Namespace, s.Shape)), count(s.Matched), count(s.Seeded), count(s.Differed), count(s.Unsupported), count(s.Unverifiable),
			sampled(was.P50, was.Samples), sampled(now.P50, now.Samples), sampled(was.P99, was.Samples), sampled(now.P99, now.Samples),
		}
	})
}
