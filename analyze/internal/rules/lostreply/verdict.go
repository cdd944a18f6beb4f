package lostreply

import (
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

type figures struct {
	writes, byServer, byClient int64
	// byRetrying counts the writes by how they stand to retryable writes.
	byRetrying [history.RetryStandalone + 1]int64
}

func explain(g *rule.Group[figures]) rule.Verdict {
	f := g.Figures
	v := rule.Verdict{Severity: finding.Warning, Metrics: rule.Metrics{"writes": float64(f.writes)}}
	v.Summary = fmt.Sprintf("%s got no reply, because the connection was closed from %s.", words.Counted(g.Count, "request"), f.sides())
	if g.Detail == safelyRetried {
		v.Severity = finding.Info
		v.Summary += fmt.Sprintf(" %s safely retried, so nothing was lost or done twice.", words.Verb(g.Count, "It was", "All were"))
		v.Advice = "Nothing to repair. If it happens often, find what ends the connections."
		return v
	}
	v.Summary += words.When(f.writes > 0, " For %s the client cannot know whether the server applied %s.",
		words.Counted(f.writes, "write"), words.Verb(f.writes, "it", "them"))
	v.Advice = words.Sentences(f.whereToLook(), f.writeAdvice())
	return v
}

func (f figures) sides() string {
	switch {
	case f.byClient == 0:
		return "the server's side"
	case f.byServer == 0:
		return "the client's side"
	}
	return fmt.Sprintf("the server's side (%d) or the client's (%d)", f.byServer, f.byClient)
}

func (f figures) whereToLook() string {
	if f.byClient > f.byServer {
		return "Find why the client gave up: a timeout shorter than the operation, a dead path, or its own shutdown."
	}
	return "Find what ends the connections: a crash, a restart or a proxy."
}

func (f figures) writeAdvice() string {
	switch n := f.byRetrying; {
	case n[history.RetryOff] > 0:
		return "Turn on retryable writes (retryWrites=true), so that the driver can find out what became of a write."
	case n[history.RetryMulti] > 0:
		return "No driver retries a write to many documents, and it may be half done: check the data, and make it safe to repeat."
	case n[history.RetryStandalone] > 0:
		return "A standalone server cannot recognise a retry: check whether the write was applied before sending it again."
	case n[history.RetryOn] > 0:
		return "The write was retryable, but no retry is seen to succeed: check whether it was applied before sending it again."
	}
	return ""
}
