package analyze

import (
	"maps"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
)

const (
	// watchInterval is how often, in the input's time, findings are looked at.
	watchInterval = 2 * time.Second
	// watchCalm is how long a recurring fault must stay away to have ended, and at least twice its period.
	watchCalm = 5 * time.Minute
)

// Change reports that a finding arose or grew more severe, or that it ended:
// its cases have stopped, or what was missing is back.
type Change struct {
	Finding finding.Finding
	Ended   bool
	// Linked are the finding's causes and effects, and Maps is as in a [Report].
	// Redaction needs both to know which field names are data.
	Linked []finding.Finding
	Maps   captured.Maps
}

func (a *Analyzer) tellChanges() {
	results := a.findings(true)
	a.watch.look(a.pass.Now(), results, func(change Change) {
		for _, link := range slices.Concat(change.Finding.Causes, change.Finding.Effects) {
			if i := slices.IndexFunc(results, func(r rule.Result) bool { return r.ID == link.ID }); i >= 0 {
				change.Linked = append(change.Linked, results[i].Finding)
			}
		}
		change.Maps = captured.MapsOf(&a.workload.shapes.maps)
		a.options.OnChange(change)
	})
}

// watch turns successive lists of findings into changes.
type watch struct {
	next  time.Time
	known map[string]*watched
}

type watched struct {
	finding finding.Finding
	// changed is when the finding was last seen to gain a case.
	changed time.Time
	ended   bool
}

func (w *watch) due(now time.Time) bool { return !now.Before(w.next) }

func (w *watch) look(now time.Time, results []rule.Result, tell func(Change)) {
	// Looking costs time in proportion to the findings, so with many it is done less often.
	const findingsPerInterval = 20
	w.next = now.Add(min(time.Minute, watchInterval*time.Duration(1+len(results)/findingsPerInterval)))
	gone := w.known
	w.known = make(map[string]*watched, len(results))
	for _, result := range results {
		w.known[result.ID] = gone[result.ID].update(now, result, tell)
		delete(gone, result.ID)
	}
	for _, id := range slices.Sorted(maps.Keys(gone)) {
		if !gone[id].ended {
			tell(Change{Finding: gone[id].finding, Ended: true})
		}
	}
}

// update takes the latest state of a finding, which is new if w is nil.
func (w *watched) update(now time.Time, result rule.Result, tell func(Change)) *watched {
	f := result.Finding
	if w == nil {
		w = &watched{ended: true}
	}
	grew := f.Count > w.finding.Count || f.Last.After(w.finding.Last)
	if grew {
		w.changed = now
	}
	calm := watchCalm
	if f.Period != nil {
		calm = max(calm, 2*time.Duration(f.Period.Seconds)*time.Second)
	}
	switch {
	case grew && w.ended, !w.ended && f.Severity.Rank() > w.finding.Severity.Rank():
		w.ended = false
		tell(Change{Finding: f})
	case !w.ended && !result.Lasting && now.Sub(w.changed) >= calm:
		w.ended = true
		tell(Change{Finding: f, Ended: true})
	}
	w.finding = f
	return w
}
