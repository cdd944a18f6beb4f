package render

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/internal/words"
	"github.com/mongosleuth/mongosleuth/server/rehearsal"
)

var fateMeanings = map[rehearsal.Fate]string{
	rehearsal.Lost:        "taken for done, but not there",
	rehearsal.Doubled:     "sent again by the application, and applied twice",
	rehearsal.Dropped:     "failed, not sent again, and not there",
	rehearsal.Unconfirmed: "failed and not sent again, but applied",
	rehearsal.Resent:      "sent again by the application, without harm",
	rehearsal.Retried:     "sent again by the driver, and applied once",
}

// layoutRehearsal says what the staged faults did to writes, and lists those with the worst fates.
func layoutRehearsal(p *page, r *analyze.Report, most int) {
	if len(r.Rehearsal) == 0 {
		return
	}
	var (
		writes   []analyze.StagedWrite
		unlisted int
		events   = map[rehearsal.Kind]int{}
		fates    = map[rehearsal.Fate]int{}
	)
	for _, s := range r.Rehearsal {
		writes, unlisted = append(writes, s.Writes...), unlisted+s.Unlisted
		events[s.Event]++
		for _, w := range s.Writes {
			fates[w.Fate]++
		}
	}
	var staged, outcomes []string
	for _, kind := range append(slices.Clone(rehearsal.Kinds), rehearsal.Failover) {
		if n := events[kind]; n > 0 {
			staged = append(staged, string(kind)+words.When(n > 1, " (%d times)", n))
		}
	}
	for _, fate := range rehearsal.Fates {
		if n := fates[fate]; n > 0 {
			outcomes = append(outcomes, fmt.Sprintf("%s %s (%s).", words.Counted(n, "write"), fate, fateMeanings[fate]))
		}
	}
	p.section("Rehearsal")
	p.say("", words.Sentences("Staged: "+words.Listed(staged)+".",
		cmp.Or(words.Sentences(outcomes...), "No write was affected."), words.When(unlisted > 0, "%s more did not fit the list.", number(int64(unlisted)))))

	slices.SortStableFunc(writes, func(a, b analyze.StagedWrite) int {
		return slices.Index(rehearsal.Fates, a.Fate) - slices.Index(rehearsal.Fates, b.Fate)
	})
	clock := clockFor(r.Capture)
	columns := []column{
		{Title: "Fate"}, {Title: "Write"}, {Title: "_id", Code: true, OneLine: true}, {Title: "Client", Optional: true},
		{Title: "Time (UTC)", Optional: true}, {Title: "Frame", Numeric: true, Optional: true},
	}
	addExcerpt(p, "Affected writes", len(writes), table{Columns: columns, Bare: p.short}, atMost(most, writes), func(w analyze.StagedWrite) []cell {
		return []cell{
			text(string(w.Fate)), text(w.Action + " on " + w.Namespace), text(words.When(!w.ID.IsZero(), "%s", w.ID)), text(w.Application),
			text(clock(w.Time)), {Text: fmt.Sprint(w.Frame), Order: float64(w.Frame)},
		}
	})
}
