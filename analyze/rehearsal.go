package analyze

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/staged"
	"github.com/mongosleuth/mongosleuth/internal/words"
	"github.com/mongosleuth/mongosleuth/server/rehearsal"
)

// Staged is a fault that the bundled server has staged, by its own account.
type Staged struct {
	Event rehearsal.Kind `json:"event"`
	Start time.Time      `json:"start"`
	// End is zero while it lasts.
	End time.Time `json:"end,omitzero"`
	// Members are those that it struck, and Elected the primary that followed.
	Members []string `json:"members"`
	Elected string   `json:"elected,omitempty"`
	// Writes are all that it affected, but for Unlisted more.
	Writes   []StagedWrite `json:"writes"`
	Unlisted int           `json:"unlisted,omitempty"`
	// LaterWrites counts the commands that have written, or tried to, since its start.
	LaterWrites int64 `json:"later_writes"`
	// IndexesLost counts those with which the members did not come back.
	IndexesLost int `json:"indexes_lost,omitempty"`
}

// StagedWrite is a change to one document, or to a collection, that a staged fault has affected.
type StagedWrite struct {
	Fate        rehearsal.Fate `json:"fate"`
	Time        time.Time      `json:"time"`
	Frame       int64          `json:"frame"`
	Application string         `json:"application"`
	Action      string         `json:"action"`
	Namespace   string         `json:"namespace"`
	ID          captured.Value `json:"_id,omitzero"`
}

// Abandoned counts the writes that a staged fault has made to fail, and that their application has not sent again with success.
func (r *Report) Abandoned() (n int64) {
	for _, s := range r.Rehearsal {
		for _, w := range s.Writes {
			if w.Fate.Abandoned() {
				n++
			}
		}
	}
	return n
}

func (a *Analyzer) rehearsal() (all []Staged) {
	account := staged.Fact.Of(a.pass)
	for _, e := range account.Events() {
		s := Staged{
			Event: e.Kind, Start: e.Start.UTC(), End: e.End.UTC(), Members: append([]string{}, e.Members...), Elected: e.Elected,
			Writes: make([]StagedWrite, len(e.Writes)), Unlisted: e.Unlisted, LaterWrites: e.Later, IndexesLost: len(e.Indexes),
		}
		for i, w := range e.Writes {
			at, _ := account.Asked(&w)
			s.Writes[i] = StagedWrite{w.Fate, cmp.Or(at.Time, w.Time).UTC(), at.Frame, w.Application, w.Action, w.Namespace, captured.Of(w.ID)}
		}
		all = append(all, s)
	}
	return all
}

// StagedText tells how a fault begins, as a line of the story.
func StagedText(kind rehearsal.Kind, members []string) string {
	who := words.Listed(members)
	switch kind {
	case rehearsal.LostReply:
		who += " applies a write, and closes the connection instead of replying"
	case rehearsal.StepDown:
		who += " steps down"
	case rehearsal.Crash:
		who += " is killed"
	case rehearsal.Rollback:
		who += " is cut off from the other members"
	case rehearsal.Lag:
		who += words.Verb(int64(len(members)), " stops", " stop") + " replicating"
	case rehearsal.FullRestart, rehearsal.FullRestartWithoutIndexes:
		who = "all members are killed"
	default:
		return "a member is elected that lacks some writes"
	}
	return fmt.Sprintf("staged %s: %s", kind, who)
}

// stagedIncidents has the start of each fault and, if that left the set short of a member, its end.
func stagedIncidents(all []Staged) (lines []Incident) {
	for _, s := range all {
		line := Incident{Time: s.Start, Kind: "rehearsal", Text: StagedText(s.Event, s.Members)}
		// Findings are dated by the write at which the fault was due, and must not come first.
		if len(s.Writes) > 0 && s.Writes[0].Time.Before(s.Start) && s.Start.Sub(s.Writes[0].Time) < time.Second {
			line.Time = s.Writes[0].Time
		}
		if len(s.Members) == 1 {
			line.Server = s.Members[0]
		}
		if lines = append(lines, line); !s.End.IsZero() && s.Event.Lasts() {
			line.Time, line.Text = s.End, fmt.Sprintf("the staged %s is over%s", s.Event, words.When(s.IndexesLost > 0, ", and %s gone", isGone(s.IndexesLost)))
			lines = append(lines, line)
		}
	}
	return lines
}

func isGone(indexes int) string {
	return words.Counted(indexes, "index") + words.Verb(int64(indexes), " is", " are")
}

// recovery is how long after a fault drivers may take to find the members again: one heartbeat of those that poll, and a little more.
const recovery = 11 * time.Second

// acceptStaged accepts the findings that tell only of an outage, if all their cases fall within staged faults.
func (a *Analyzer) acceptStaged(findings []finding.Finding) {
	events := staged.Fact.Of(a.pass).Faults()
	staging := func(from, to time.Time) bool {
		return slices.ContainsFunc(events, func(e rehearsal.Event) bool {
			// A request that was under way is dated by its start.
			return !to.Before(e.Start.Add(-time.Second)) && (e.End.IsZero() || from.Before(e.End.Add(recovery)))
		})
	}
	for i := range findings {
		f := &findings[i]
		r, err := findRule(f.Rule)
		within := err == nil && r.Outage && !f.Accepted && staging(f.First, f.First) && staging(f.Last, f.Last)
		step := words.Seconds(f.Timeline.StepSeconds)
		for n, count := range f.Timeline.Counts {
			from := f.Timeline.Start.Add(time.Duration(n) * step)
			within = within && (count == 0 || staging(from, from.Add(step)))
		}
		if within && f.Severity != finding.Info {
			f.Accepted, f.AcceptedBecause = true, "The rehearsal staged it."
		}
	}
}
