// Package orphanedreply is the rule orphaned-reply: a server sends a reply that nothing asked for.
package orphanedreply

import (
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/coverage"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Rule is orphaned-reply.
var Rule = &rule.Rule{
	Name: "orphaned-reply", Unit: "replies",
	Title: "A server sends a reply that nothing asked for",
	Doc: "A reply answers no request on its connection, or one that asked for none, such as a write with w:0. The client takes " +
		"it for the answer to its next request, or drops the connection.",
	Silent:   "Exhaust streams, a capture that starts in the middle of an exchange, and connections with gaps.",
	Fix:      "The server, or a proxy before it, is at fault. It must not answer a request with moreToCome set, nor answer one twice.",
	Requires: rule.Facts{coverage.Fact},
	Start:    start,
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{coverage.Fact.Of(p), rule.NewGroups[struct{}](p)}
	rule.On(p, rule.Ended, c.ended)
	return c
}

type checker struct {
	coverage *coverage.Coverage
	groups   rule.Groups[struct{}]
}

func (c *checker) ended(op *history.Op) {
	if op.Ending() != wire.Unrequested || c.coverage.Damaged(op.Conn()) || op.Conn().Requests() == 0 || op.Conn().Internal() {
		return
	}
	c.groups.Add(rule.From(op.Conn()).To(op.Conn()), op.Replied(), func() rule.Note {
		return rule.Note{Text: fmt.Sprintf("a reply to request id %d, which awaits none", op.Reply().ResponseTo)}
	})
}

func (c *checker) Report(s *rule.Sheet) {
	for g := range c.groups.All {
		s.Add(g.Where, &g.Tally, rule.Verdict{
			Severity: finding.Warning,
			Summary:  fmt.Sprintf("The server sent %s that no request was waiting for.", words.Counted(g.Count, "reply")),
		})
	}
}
