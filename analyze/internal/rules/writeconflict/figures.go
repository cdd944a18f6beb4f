package writeconflict

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/transactions"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

const maxDocuments = 32

type figures struct {
	// operations counts those that conflicted. A logged one can have done so many times.
	attempts, operations int64
	first                history.Sighting
	clients              transactions.Clients
	// documents has those with the most conflicts. more is set if there were others.
	documents []document
	more      bool
	// mostTries and longest are the worst run of conflicts that one transaction had.
	mostTries int
	longest   time.Duration
	// blocked counts the conflicts with long transactions, of which blocker is the longest.
	blocked int64
	blocker *transactions.Transaction
	// logged is set if a log shows any conflict, and plain if any was outside a transaction.
	logged, plain bool
}

type document struct {
	key                           uint64
	conflicts, operations, passed int64
}

func byConflicts(a, b document) int { return cmp.Compare(b.conflicts, a.conflicts) }

func (f *figures) add(other *figures) {
	if f.first.Conn == nil {
		f.first = other.first
	}
	f.attempts, f.operations, f.blocked = f.attempts+other.attempts, f.operations+other.operations, f.blocked+other.blocked
	f.mostTries, f.longest = max(f.mostTries, other.mostTries), max(f.longest, other.longest)
	f.logged, f.plain, f.more = f.logged || other.logged, f.plain || other.plain, f.more || other.more
	f.clients = f.clients.With(other.clients...)
	if other.blocker != nil && (f.blocker == nil || other.blocker.Duration() > f.blocker.Duration()) {
		f.blocker = other.blocker
	}
	f.documents = slices.Clone(f.documents) // A draft shares the array.
	for _, d := range other.documents {
		switch i := f.index(d.key); {
		case i >= 0:
			f.documents[i].conflicts += d.conflicts
			f.documents[i].operations += d.operations
		case len(f.documents) < maxDocuments:
			f.documents = append(f.documents, d)
		default:
			f.documents[maxDocuments-1], f.more = d, true
		}
		slices.SortStableFunc(f.documents, byConflicts)
	}
}

func (f *figures) index(key uint64) int {
	return slices.IndexFunc(f.documents, func(d document) bool { return d.key == key })
}

// passed notes a write that met no conflict.
func (f *figures) passed(key uint64) {
	if i := f.index(key); i >= 0 {
		f.documents[i].passed++
	}
}

func (f *figures) hottest() document {
	if len(f.documents) == 0 {
		return document{}
	}
	return f.documents[0]
}

func note(op *history.Op, st *mongo.Statement, times int64) rule.Note {
	text := op.Command().Name + " fails with WriteConflict"
	if !op.InTransaction() {
		text = fmt.Sprintf("%s meets %s, and takes %s", op.Command().Name, words.Counted(times, "conflict"), words.Duration(op.Split().Total()))
	}
	return rule.Note{Text: text, Values: transactions.Name(st)}
}

func verdict(g *rule.Group[figures]) rule.Verdict {
	f, attempts := &g.Figures, max(g.Count, g.Figures.attempts)
	share := float64(g.Count) / float64(attempts)
	v := rule.Verdict{
		Severity: finding.Warning,
		Metrics:  rule.Metrics{"documents": float64(len(f.documents)), "top_document_conflicts": float64(f.hottest().conflicts)},
		Story:    []rule.Moment{{At: f.first, Text: fmt.Sprintf("writes of %s to %s begin to conflict", f.clients, g.Namespace)}},
	}
	what := fmt.Sprintf("Slow writes of %s to %s met %s%s.", f.clients, g.Namespace, words.Counted(g.Count, "conflict"), f.spread(g.Count))
	if !f.logged && !f.plain {
		v.Metrics["share"], v.Metrics["attempts"], v.Metrics["most_in_a_row"] = share, float64(attempts), float64(f.mostTries)
		what = fmt.Sprintf("%s of %s (%s) by %s to write %s in a transaction failed with WriteConflict%s.",
			words.Whole(float64(g.Count)), words.Counted(attempts, "attempt"), words.Percent(share), f.clients, g.Namespace, f.spread(g.Count))
	}
	why := "The transactions write the same document at the same time, so all but one must start again."
	switch {
	case f.blocked > g.Count/2 && f.blocker.Duration() >= 2*time.Second:
		v.Severity, v.Cause, why = finding.Info, "blocked", fmt.Sprintf("Most ran into %s.", f.blocker)
		v.Advice, v.Story = "Shorten that transaction.", nil
	case f.plain:
		why = "They write the same document at the same time, so the server tries each again until it is first."
		v.Advice = "Spread the writes over several documents, or combine them in the client before sending."
	case f.mostTries == 1:
		why = "The transactions write the same document at the same time, and none was seen to be tried again in its session."
		v.Advice = fix + " Run transactions through withTransaction, which retries them."
	}
	v.Summary = words.Sentences(what, why, words.When(f.mostTries > 1, "One failed %d times in a row, and the longest run took %s.", f.mostTries, words.Duration(f.longest)))
	return v
}

// spread says how the conflicts fall on the documents.
func (f *figures) spread(conflicts int64) string {
	top, n := f.hottest().conflicts, len(f.documents)
	switch {
	case n == 0:
		return ""
	case top == conflicts:
		return ", all on one document"
	case top > conflicts/2:
		return fmt.Sprintf(", %s of them on one document", words.Whole(float64(top)))
	}
	return fmt.Sprintf(", on %s%s", words.When(f.more, "over "), words.Counted(n, "document"))
}
