package blockingtransaction

import (
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/transactions"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

func note(op *history.Op, wait transactions.Wait) rule.Note {
	t, what := wait.For, "waits "+words.Duration(wait.Took)
	switch {
	case op.Outcome() == history.Failed && op.InTransaction():
		what = "fails with " + op.Code().Name()
	case op.Outcome() == history.Failed:
		what += " and fails with error " + words.Error(op.Failure())
	case op.Unheard():
		what += " and gives up"
	case op.Ending() != wire.Answered:
		what = "is still waiting after " + words.Duration(wait.Took)
	}
	n := rule.Note{Text: op.Command().Name + " " + what}
	if wait.Statement >= 0 {
		st := op.Statement(wait.Statement)
		n.Values = transactions.Name(&st)
	} else if t.Queued != nil && t.Queued.At != op.Asked() {
		n.Text += ", behind " + t.Queued.Command
	}
	if !t.Unseen && t.Began.Conn.Logged() == op.Conn().Logged() {
		n.Related = []wire.Position{t.Began.Position}
		n.Values = append(n.Values, rule.Named("transaction's session", t.Session())...)
	}
	return n
}

func verdict(g *rule.Group[figures]) rule.Verdict {
	f := &g.Figures
	b, t := f.worst, f.worst.txn
	v := rule.Verdict{
		Severity: finding.Warning, Cause: "busy", Advice: advice(b), Story: story(b),
		Summary: words.Sentences(holder(b),
			words.When(f.transactions > 1, "It is the longest of %s.", words.Counted(f.transactions, "such transaction")),
			waiters(g), ending(t)),
		Metrics: rule.Metrics{
			"seconds": t.Duration().Seconds(), "idle_seconds": t.Idle().Seconds(), "longest_wait_seconds": f.longest.Seconds(),
			"transactions": float64(f.transactions), "failed": float64(f.failed),
		},
	}
	switch {
	case t.Unseen:
		v.Cause = "unseen"
		// One write alone may have lost to many short transactions in turn.
		if g.Count == f.transactions && t.Outcome != transactions.Expired {
			v.Severity = finding.Info
		}
	case t.MostlyIdle():
		v.Cause = "idle"
	}
	return v
}

// holder says whose transaction it is, and what it holds.
func holder(b *blockage) string {
	t, held := b.txn, b.held()
	least := words.When(t.Older, "at least ")
	switch {
	case t.Unseen && t.Outcome == transactions.Expired:
		return fmt.Sprintf("A transaction held %s for about %s. The log does not say whose.", held, words.Duration(t.Duration()))
	case t.Unseen:
		return fmt.Sprintf("Something held %s for about %s, as an open transaction does. The log does not say whose.", held, words.Duration(t.Duration()))
	case t.MostlyIdle():
		return fmt.Sprintf("%s left a transaction idle for %s%s while it held %s.", t.Owner(), least, words.Duration(t.Idle()), held)
	}
	return fmt.Sprintf("%s kept a transaction at work for %s%s while it held %s.", t.Owner(), least, words.Duration(t.Duration()), held)
}

func (b *blockage) held() string {
	switch {
	case b.behindCommand():
		return "a lock on " + b.namespace.String()
	case b.several:
		return "documents of " + b.namespace.String()
	}
	return "a document of " + b.namespace.String()
}

// behindCommand reports whether most of the waiters wanted the collection rather than a document.
func (b *blockage) behindCommand() bool { return b.queued > b.Count/2 }

func waiters(g *rule.Group[figures]) string {
	f, b := &g.Figures, g.Figures.worst
	fates := words.Join(" and ",
		words.When(f.failed > 0, "%s failed", words.Whole(float64(f.failed))),
		words.When(f.unanswered > 0, "%s still waiting", words.Whole(float64(f.unanswered))+words.Verb(f.unanswered, " is", " are")))
	count, rest := words.Counted(g.Count, "operation"), words.When(f.longest > 0, ", for up to %s", words.Duration(f.longest))+words.When(fates != "", "; %s", fates)
	switch q := b.txn.Queued; {
	case b.behindCommand() && q != nil && g.Count == 1 && b.first == q.At:
		return fmt.Sprintf("%s from %s waited for it%s.", q.Command, q.Sender(), rest)
	case b.behindCommand() && q != nil:
		return fmt.Sprintf("%s from %s had to wait for it, and later work on the collection queued behind that: %s of %s in all%s.", q.Command, q.Sender(), count, f.clients, rest)
	case f.failed == g.Count && f.longest == 0:
		return fmt.Sprintf("%s of %s failed because of it.", count, f.clients)
	case b.proven == 0 && !b.txn.Unseen:
		return fmt.Sprintf("By their timing, %s of %s waited for it%s.", count, f.clients, rest)
	}
	return fmt.Sprintf("%s of %s waited for it%s.", count, f.clients, rest)
}

func ending(t *transactions.Transaction) string {
	switch t.Outcome {
	case transactions.Open:
		return "It is still open" + words.When(t.Deserted(), ", and the connection that it last used has closed") + "."
	case transactions.Expired:
		return "The server aborted it at its time limit, which undid its writes."
	case transactions.Vanished:
		return "It never committed: the server ended it, at its time limit or on a kill."
	}
	return ""
}

func advice(b *blockage) string {
	t := b.txn
	if t.Unseen {
		return `Find its client with db.currentOp({"transaction": {$exists: true}}) while it lasts, or in the log's "transaction" entry at its end. ` +
			"Make that client commit or abort without waiting for anything else."
	}
	mend := fmt.Sprintf("Split the transaction of %s into shorter ones, and write the contended document last.", t.Owner())
	if t.MostlyIdle() {
		mend = fmt.Sprintf("Find what %s waits for inside the transaction, and move that out; commit or abort on every path, as withTransaction does.", t.Owner())
	}
	return words.Sentences(
		words.When(t.Outcome == transactions.Open, "End it now with killSessions on the session that the evidence names (--full), which undoes its writes."),
		mend,
		words.When(b.behindCommand() && t.Queued != nil, "Run such commands while no long transaction uses the collection."))
}

func story(b *blockage) []rule.Moment {
	t := b.txn
	var moments []rule.Moment
	if !t.Unseen && !t.Older {
		moments = append(moments, rule.Moment{At: t.Began, Text: fmt.Sprintf(
			"%s opens a transaction that holds %s%s", t.Owner(), b.held(), words.When(t.MostlyIdle(), ", and leaves it idle"))})
	}
	if q := t.Queued; q != nil && b.behindCommand() {
		moments = append(moments, rule.Moment{At: q.At, Text: fmt.Sprintf("%s from %s waits for the transaction, and holds up %s", q.Command, q.Sender(), q.Namespace)})
	} else {
		moments = append(moments, rule.Moment{At: b.first, Text: fmt.Sprintf("writes of %s to %s begin to wait", b.clients, b.namespace)})
	}
	if t.Outcome != transactions.Open && t.Outcome != transactions.Over {
		moments = append(moments, rule.Moment{At: t.Ended, Text: endings[t.Outcome] + ", and the waiting ends"})
	}
	return moments
}

var endings = map[transactions.Outcome]string{
	transactions.Committed: "the transaction commits",
	transactions.Aborted:   "its client aborts the transaction",
	transactions.Failed:    "the transaction fails",
	transactions.Expired:   "the server aborts the transaction at its time limit",
	transactions.Vanished:  "the server ends the transaction",
}
