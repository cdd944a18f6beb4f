package destructivewrite

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

const (
	// maxTold bounds the deeds that one summary tells of, and maxShape the length of a shape there.
	maxTold  = 3
	maxShape = 120
	// patience is how long a live report waits for a client to make again what it dropped.
	patience = 10 * time.Second
)

type figures struct {
	// told has the gravest deeds. Adding to it makes a copy.
	told          []account
	deeds, harmed int64
	// missed is set if a deed on documents did harm, and scans if one on an index did.
	missed, scans bool
}

// account is a deed as a report tells it.
type account struct {
	deed
	harm harm
}

func (c *checker) count(into rule.Groups[figures], d *deed) {
	a := account{*d, d.harm()}
	if d.txn != nil && d.txn.State() == history.Aborted || a.harm.operations == 0 && !c.notable(d) {
		return
	}
	var t rule.Tally
	t.Add(c.Pass, d.at, d.ns, func() rule.Note { return rule.Note{Text: d.command + " " + c.words(d, presentTense)} })
	for _, m := range a.harm.missed {
		t.Add(c.Pass, m.at, d.ns, func() rule.Note {
			return rule.Note{Text: "a query finds nothing after " + d.at.String(), Values: rule.Named("_id", m.id)}
		})
	}
	if t.Count == 0 {
		return
	}
	t.Count = max(1, d.documents)
	t.Times.Stretch(rule.Later(d.ended, a.harm.last))
	f := into.Merge(rule.From(d.at.Conn).To(d.at.Conn).In(d.ns), &t)
	a.effects, a.harm.missed = nil, nil
	f.told = append(slices.Clip(f.told), a)
	slices.SortStableFunc(f.told, func(a, b account) int {
		return cmp.Or(cmp.Compare(min(1, b.harm.operations), min(1, a.harm.operations)), cmp.Compare(b.documents, a.documents))
	})
	f.told, f.deeds, f.harmed = f.told[:min(len(f.told), maxTold)], f.deeds+1, f.harmed+a.harm.operations
	if a.harm.operations > 0 {
		f.scans, f.missed = f.scans || d.kind.onIndex(), f.missed || !d.kind.onIndex()
	}
}

type tense int

const (
	presentTense tense = iota
	pastTense
)

var verbs = map[kind][2]string{
	deletes: {"deletes", "deleted"}, overwrites: {"overwrites", "overwrote"}, drops: {"drops", "dropped"}, renames: {"renames", "renamed"},
	replaces: {"replaces", "replaced"}, dropsIndex: {"drops", "dropped"}, hidesIndex: {"hides", "hid"},
}

// words is a deed without its subject, as in "deletes 2,500 documents of crm.tickets by {status: ?}".
func (c *checker) words(d *deed, t tense) string {
	verb, ns := verbs[d.kind][t], d.ns.String()
	times := words.When(d.runs > 1, " in %s", words.Counted(d.runs, "command"))
	switch {
	case d.kind.onIndex():
		return fmt.Sprintf("%s %s of %s", verb, d.object, ns)
	case d.kind == renames:
		return fmt.Sprintf("%s %s to %s", verb, ns, d.object)
	case d.ns.Collection == "":
		return fmt.Sprintf("%s the database %s", verb, ns)
	case !d.kind.byFilter():
		return words.Join(" ", verb, ns, words.When(d.documents > 0, "(%s)", words.Counted(d.documents, "document")), d.object)
	}
	many := words.Counted(d.documents, "document")
	if d.unsure {
		many = "an unknown number of documents"
	}
	_, shape, _ := strings.Cut(c.Settings().Generalize(d.object, ns), " ")
	how := "by " + words.Cut(shape, maxShape)
	if update, empty := strings.CutPrefix(shape, "{}"); empty {
		how = "with an empty filter" + words.When(update != "", " and%s", words.Cut(update, maxShape))
	}
	return fmt.Sprintf("%s %s of %s%s %s", verb, many, ns, times, how)
}

// suffering is a deed's harm as a clause.
func (a *account) suffering(t tense) string {
	h := a.harm
	var victims []string
	for _, conn := range h.victims {
		victims = append(victims, rule.ClientOf(conn))
	}
	pick := func(present, past string) string { return [...]string{present, past}[t] }
	who := fmt.Sprintf("%s of %s", words.Counted(h.operations, "query"), words.Listed(victims))
	if !a.kind.onIndex() {
		return who + pick(" find nothing", " found nothing where they used to find data")
	}
	var fates []string
	if slow := h.operations - h.failed; slow > 0 {
		fates = append(fates, fmt.Sprintf("%s %s instead of %s", pick("take", "took"), words.Duration(h.took/time.Duration(slow)), words.Duration(h.usual)))
	}
	if h.failed > 0 {
		var names []string
		for _, code := range h.failures {
			names = append(names, code.Name()+words.When(code == mongo.BadValue, " (for their hint)"))
		}
		fates = append(fates, fmt.Sprintf("%s with %s", pick("fail", "failed"), strings.Join(names, " or ")))
	}
	return who + " " + strings.Join(fates, " or ") + words.When(h.failed < h.operations && t == pastTense, ", the sign of a scan")
}

func (c *checker) Report(s *rule.Sheet) {
	draft := c.groups.Draft()
	for _, d := range c.watched {
		undecided := c.Since(d.ended) < patience && d.harm().operations == 0 || d.txn != nil && d.txn.State() == history.Open
		if !s.Settled || !undecided {
			c.count(draft, d)
		}
	}
	for g := range draft.All {
		v := c.verdict(&g.Figures, words.Client(g.Client, g.Application))
		v.Lasting = !g.Past() // Documents that are gone have no rate.
		s.Add(g.Where, &g.Tally, v)
	}
}

func (c *checker) verdict(f *figures, client string) rule.Verdict {
	v := rule.Verdict{Severity: finding.Info, Metrics: rule.Metrics{"harmed_operations": float64(f.harmed)}}
	told := slices.SortedFunc(slices.Values(f.told), func(a, b account) int { return a.at.Time.Compare(b.at.Time) })
	for i, a := range told {
		sentence := client + " "
		if i > 0 {
			sentence = "It also "
		}
		sentence += c.words(&a.deed, pastTense)
		if slices.ContainsFunc(bsonx.Values(a.filter), bsonx.IsNullish) {
			sentence += " (a null in the filter also matches a missing field)"
		}
		v.Story = append(v.Story, c.moment(&a.deed, client))
		if a.harm.operations > 0 {
			sentence += ", after which " + a.suffering(pastTense)
			v.Story = append(v.Story, rule.Moment{At: a.harm.first, Text: a.suffering(presentTense)})
		}
		v.Summary = words.Sentences(v.Summary, sentence+".")
	}
	more := f.deeds - int64(len(told))
	v.Summary = words.Sentences(v.Summary, words.When(more > 0, "The evidence has %s of this kind.", words.Counted(more, "more command")))
	switch {
	case f.missed:
		v.Severity, v.Cause = finding.Warning, "data-missed"
	case f.scans:
		v.Severity, v.Cause = finding.Warning, "scans"
	}
	v.Advice = advice(f)
	return v
}

// moment uses the words in which the report's story tells of a drop anyway, so that it is told once.
func (c *checker) moment(d *deed, client string) rule.Moment {
	for change := range c.changes.All() {
		if change.At == d.at {
			return change.Moment()
		}
	}
	return rule.Moment{At: d.at, Text: fmt.Sprintf("%s from %s %s", d.command, client, c.words(d, presentTense))}
}

func advice(f *figures) string {
	var steps []string
	for _, a := range f.told {
		step := "restore the data from a backup or a delayed member"
		switch {
		case a.kind.onIndex() && a.redone:
			continue
		case a.kind == renames:
			step = "rename the collection back"
		case a.kind == dropsIndex:
			step = "build the index again"
		case a.kind == hidesIndex:
			step = "unhide the index"
		}
		if !slices.Contains(steps, step) {
			steps = append(steps, step)
		}
	}
	if len(steps) == 0 {
		return "The index is back. Before it is taken away again, see with $indexStats whether queries use it."
	}
	return fmt.Sprintf("If it was not meant, stop that client, then %s.", words.Listed(steps))
}
