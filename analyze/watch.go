package analyze

import (
	"maps"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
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
	findings := a.findings(true)
	a.watch.look(a.pass.Now(), findings, func(change Change) {
		for _, link := range slices.Concat(change.Finding.Causes, change.Finding.Effects) {
			if i := slices.IndexFunc(findings, func(f finding.Finding) bool { return f.ID == link.ID }); i >= 0 {
				change.Linked = append(change.Linked, findings[i])
			}
		}
		change.Maps = captured.MapsOf(&a.workload.maps)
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

func (w *watch) look(now time.Time, findings []finding.Finding, tell func(Change)) {
	// Looking costs time in proportion to the findings, so with many it is done less often.
	const findingsPerInterval = 20
	w.next = now.Add(min(time.Minute, watchInterval*time.Duration(1+len(findings)/findingsPerInterval)))
	gone := w.known
	w.known = make(map[string]*watched, len(findings))
	for _, f := range findings {
		w.known[f.ID] = gone[f.ID].update(now, f, tell)
		delete(gone, f.ID)
	}
	for _, id := range slices.Sorted(maps.Keys(gone)) {
		if !gone[id].ended && !slices.ContainsFunc(findings, gone[id].becomes) {
			tell(Change{Finding: gone[id].finding, Ended: true})
		}
	}
}

// becomes reports whether f is this finding under another ID, as when it has spread to more clients or its client has got a name.
func (w *watched) becomes(f finding.Finding) bool {
	return f.Rule == w.finding.Rule && f.First.Equal(w.finding.First)
}

// update takes the latest state of a finding, which is new if w is nil.
func (w *watched) update(now time.Time, f finding.Finding, tell func(Change)) *watched {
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
	case !w.ended && f.Recurring() && now.Sub(w.changed) >= calm:
		w.ended = true
		tell(Change{Finding: f, Ended: true})
	}
	w.finding = f
	return w
}
