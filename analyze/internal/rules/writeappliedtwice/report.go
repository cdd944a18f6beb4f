package writeappliedtwice

import (
	"fmt"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// The details of the findings that fall short of proof.
const (
	noReply  = "fate unknown"
	habitual = "perhaps meant"
)

type figures struct {
	// first is the earliest case's first attempt, and again its second.
	first, again history.Sighting
	hazard       string
	gaveUp       reason
	waited       time.Duration
	surplus      int64
	// unretryable is set if retryable writes cannot have helped: they were on, or the write was to many documents.
	unretryable, inferred bool
}

// meant reports whether the client could have meant the second attempt as a write of its own.
func (c *checker) meant(s *suspect, delay time.Duration) bool {
	first := &s.attempts[0]
	h, _ := c.habits.Get(first.key)
	if h.pauses < s.habit.pauses {
		h.merge(s.habit)
	}
	// Where other writes recur, this one may well do so by chance.
	if _, repeats := c.repeating.Get(originOf(first.at.Conn, first.ns.Hash())); repeats && h.pauses == 0 {
		h = habit{pause: c.Duration(retryWindow), pauses: 1}
	}
	return h.explains(delay)
}

// count reports nothing of a suspect that is doubtful on both counts: whether it was applied twice, and whether that was meant.
func (c *checker) count(into rule.Groups[figures], s *suspect) {
	if slices.ContainsFunc(s.attempts, func(a sent) bool { return a.staged }) {
		return
	}
	s = s.afterFailovers()
	o, first := s.outcome(), &s.attempts[0]
	if o.again == nil || o.applied == 0 || o.applied+o.unknown < 2 {
		return
	}
	var detail string
	switch meant := c.meant(s, o.delay); {
	case o.applied >= 2 && meant:
		detail = habitual
	case o.applied >= 2:
	case meant || slices.ContainsFunc(s.attempts, func(a sent) bool { return a.unseen }):
		return
	default:
		detail = noReply
	}
	where, waited := rule.From(first.at.Conn).To(first.at.Conn).In(first.ns).With(detail), time.Duration(first.over-first.at.Time.UnixNano())
	f := into.Add(where, first.at, func() rule.Note { return s.note(o) })
	into.Again(where, s.last().at.Time)
	if f.first.Conn == nil || first.at.Time.Before(f.first.Time) {
		f.first, f.again, f.hazard, f.gaveUp, f.waited = first.at, o.again.at, first.hazard, first.gaveUp, waited
	}
	f.surplus += int64(o.applied - 1)
	f.inferred = f.inferred || o.inferred
	f.unretryable = f.unretryable || first.retry != 0 || s.multi || first.at.Conn.Server().Role() == mongo.Standalone
}

func (s *suspect) note(o outcome) rule.Note {
	first := &s.attempts[0]
	n := rule.Note{Text: fmt.Sprintf("%s was given up, sent again in frame %d, and applied %d times", first.hazard, o.again.at.Frame, o.applied)}
	if o.applied < 2 {
		n.Text = fmt.Sprintf("%s was given up and sent again in frame %d; one attempt was applied, and no reply tells of the other", first.hazard, o.again.at.Frame)
	}
	for i, a := range s.attempts {
		if i == 0 || a.id != s.attempts[i-1].id {
			n.Values = append(n.Values, rule.Named("_id", a.id)...)
		}
		if i > 0 {
			n.Related = append(n.Related, a.at.Position)
		}
	}
	return n
}

func (f *figures) why() string {
	switch f.gaveUp {
	case serverLeft:
		return "lost its connection"
	case replyLost:
		return "never got the reply that the server sent"
	case failed:
		return "got an error that does not undo a write"
	}
	return "stopped waiting after " + words.Duration(f.waited)
}

func (c *checker) Report(sheet *rule.Sheet) {
	c.reportStaged(sheet)
	draft := c.groups.Draft()
	for _, s := range c.open.All() {
		// A late reply or the client's next equal write may yet change the verdict.
		if !sheet.Settled || s.outcome().applied >= 2 && c.Since(s.touched) >= settling {
			c.count(draft, s)
		}
	}
	for g := range draft.All {
		f, client := g.Figures, words.Client(g.Client, g.Application)
		writes, was := fmt.Sprintf("%s (%s)", words.Counted(g.Count, "write"), f.hazard), words.Verb(g.Count, "was", "were")
		v := rule.Verdict{Severity: finding.Info, Metrics: rule.Metrics{"surplus": float64(f.surplus)}}
		story := fmt.Sprintf("%s %s, and sent the same write again.", client, f.why())
		switch g.Detail {
		case noReply:
			v.Summary = fmt.Sprintf("%s may have been applied twice. %s No reply or later read shows what became of one attempt.", writes, story)
		case habitual:
			v.Summary = fmt.Sprintf("%s may have been applied twice. %s Both were applied, but it sends equal writes at other times too, and may have meant both.", writes, story)
		default:
			v.Severity = finding.Error
			proof := "The server's replies show"
			if f.inferred {
				proof = "Later reads show"
			}
			v.Summary = fmt.Sprintf("%s %s applied %s. %s %s that the attempt it had given up was applied too.",
				writes, was, words.Verb(f.surplus-g.Count+1, "twice", "more than once"), story, proof)
			v.Story = []rule.Moment{
				{At: f.first, Text: fmt.Sprintf("%s sends a write (%s) to %s, which is applied although the client gives up on it", client, f.hazard, g.Namespace)},
				{At: f.again, Text: client + " sends it again, and it is applied a second time"},
			}
		}
		v.Advice = advice(g.Detail == "", &f)
		sheet.Add(g.Where, &g.Tally, v)
	}
}

// settling is how long a live report waits with a write that was applied twice.
const settling = 5 * time.Second

func advice(proven bool, f *figures) string {
	repair, idempotent := "Check the documents", "filter on an operation id that the write stores"
	if proven {
		repair = "Repair the documents"
	}
	if f.hazard == "insert" {
		idempotent = "choose the _id once, and keep it for every attempt"
	}
	if f.unretryable {
		return fmt.Sprintf("%s (--evidence all lists them). Make the application's own retry safe: %s.", repair, idempotent)
	}
	return fmt.Sprintf("%s (--evidence all lists them). Set retryWrites=true in place of the application's own retry, or %s.", repair, idempotent)
}
