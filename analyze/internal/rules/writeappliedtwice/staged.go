package writeappliedtwice

import (
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/staged"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
	"github.com/mongosleuth/mongosleuth/server/rehearsal"
)

// reportStaged takes the bundled server's word for the writes that a staged fault has made to fail, transactions too.
func (c *checker) reportStaged(sheet *rule.Sheet) {
	found := rule.NewDraft[struct{}](c.Pass)
	for w, at := range staged.Fact.Of(c.Pass).WithFate(rehearsal.Doubled) {
		found.Add(rule.From(at.Conn).In(mongo.ParseNamespace(w.Namespace)).With(words.When(w.Habitual, habitual)), at, func() rule.Note {
			return rule.Note{Text: fmt.Sprintf("%s on %s fails, is sent again, and is applied both times", w.Action, w.Namespace), Values: rule.Named("_id", captured.Of(w.ID))}
		})
	}
	for g := range found.All {
		writes, client := words.Counted(g.Count, "write"), words.Client(g.Client, g.Application)
		v := rule.Verdict{
			Severity: finding.Error,
			Summary: fmt.Sprintf("%s %s applied twice. %s got an error or no reply for a write that was applied, and sent it again.",
				writes, words.Verb(g.Count, "was", "were"), client),
			Advice: "Leave retries to the driver (retryWrites=true, and its callback for transactions), " +
				"or make the write idempotent: keep its _id, or filter on an operation id that it stores.",
		}
		// A rehearsal must not pass on a doubt that only the application can settle.
		if g.Detail == habitual {
			v.Severity, v.Summary = finding.Warning, fmt.Sprintf("%s may have been applied twice. %s got an error or no reply for a write that was applied, "+
				"and sent an equal one. It does so at other times too: it has either sent the write again, or takes it for not done.", writes, client)
		}
		sheet.Add(g.Where, &g.Tally, v)
	}
}
