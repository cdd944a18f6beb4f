package compare

import (
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/fieldname"
)

// digest is one run, summed over its shards and keyed by what two runs have in common.
type digest struct {
	Run
	// revision is that of its oldest report.
	revision int
	maps     *fieldname.Maps
	names    *namespaces
	warnings []wire.Warning
	rules    map[string]analyze.Status
	findings map[subject]*findingGroup
	errors   map[subject]*analyze.ErrorCount
	shapes   map[subject]*shapeGroup
	clients  map[subject]*analyze.Activity
	replies  replies
	schemas  schemas
	// operations is by namespace.
	operations map[string]int64
	// replayed is set for a run of the replay command.
	replayed bool
	// cutShort has the commands of which some requests were not captured whole.
	cutShort map[string]bool
	// tooOld lists what its reports are too old to judge.
	tooOld []string
	// logged is set for one that server logs alone show.
	logged bool
}

func digestOf(side Side, maps *fieldname.Maps, names *namespaces) (*digest, error) {
	d := &digest{
		Run: Run{Name: side.Name}, revision: analyze.ReportRevision, maps: maps, names: names,
		rules: map[string]analyze.Status{}, findings: map[subject]*findingGroup{}, errors: map[subject]*analyze.ErrorCount{},
		shapes: map[subject]*shapeGroup{}, clients: map[subject]*analyze.Activity{},
		operations: map[string]int64{}, cutShort: map[string]bool{}, replies: newReplies(), schemas: newSchemas(),
	}
	if len(side.Reports) == 0 {
		return nil, fmt.Errorf("%s: there is no report", side.Name)
	}
	if err := checkShards(side.Reports); err != nil {
		return nil, fmt.Errorf("%s: %w", side.Name, err)
	}
	if run := side.Reports[0].Replay.Run; run != nil && run.Shards > len(side.Reports) {
		d.warnings = append(d.warnings, wire.Warning{Code: "one-shard", Message: fmt.Sprintf(
			"%s is only shard %d of %d; to compare the whole replay, name a directory with the reports of all", side.Name, run.Shard, run.Shards)})
	}
	var nothing error
	judged := false
	for _, report := range side.Reports {
		if err := report.Whole(); err != nil {
			return nil, fmt.Errorf("%s: %w", side.Name, err)
		}
		nothing = report.Judged()
		judged = judged || nothing == nil
		d.add(report)
	}
	if !judged {
		return nil, fmt.Errorf("%s: %w", side.Name, nothing)
	}
	return d, nil
}

func (d *digest) add(r *analyze.Report) {
	d.Start, d.Seconds = r.Capture.Start, max(d.Seconds, reportedSeconds(r))
	d.revision, d.logged = min(d.revision, r.Revision), r.Capture.Messages == 0
	for _, w := range r.Warnings {
		d.warnings = append(d.warnings, wire.Warning{Code: w.Code, Message: d.Name + ": " + w.Message})
	}
	for _, rule := range r.Rules {
		if earlier, ok := d.rules[rule.Rule]; ok && earlier != rule.Status {
			rule.Status = analyze.Partial
		}
		d.rules[rule.Rule] = rule.Status
	}
	d.addFindings(r.Findings)
	d.addErrors(r.Errors)
	d.addClients(r.Clients)
	d.addSchemas(r)
	d.addReplies(r)
	d.addShapes(r.Shapes, r.Replay.Run != nil)
	for _, n := range r.Commands {
		d.Operations += n
	}
}

// reportedSeconds is the length of the capture, or of the part that was selected from it.
func reportedSeconds(r *analyze.Report) float64 {
	seconds := r.Capture.End.Sub(r.Capture.Start).Seconds()
	if selected := r.Series.StepSeconds * float64(len(r.Series.Operations)); selected > 0 {
		return min(seconds, selected)
	}
	return seconds
}
