package duplicatekey

import (
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

type figures struct {
	otherMember, replayed int64
	// told counts the documents whose first attempt got an error, and avoidable those that a retryable write would have spared.
	told, avoidable int64
	// retry is the earliest write that collided, and attempt the one that it repeats.
	attempt, retry history.Sighting
}

func explain(g *rule.Group[figures]) rule.Verdict {
	f := g.Figures
	first := "the first attempt got no reply or ended in an error although it was applied, so the client"
	switch f.told {
	case 0:
		first = "the reply to the first attempt did not reach the client, which"
	case g.Count:
		first = "the first attempt ended in an error after it had stored " + words.Verb(g.Count, "it", "them") + ", so the client"
	}
	fix := "Treat E11000 on a retry as success once the stored document proves to be the same."
	if f.avoidable > 0 {
		fix = "Turn on retryable writes (retryWrites=true), so that the server recognises the second attempt. " +
			"If the driver has none, treat E11000 on a retry as success once the stored document proves to be the same."
	}
	return rule.Verdict{
		Severity: finding.Error,
		Summary: words.Sentences(
			fmt.Sprintf("%s %s stored, but the caller got a duplicate-key error: %s sent the same write again and collided with itself.",
				words.Counted(g.Count, "document"), words.Verb(g.Count, "was", "were"), first),
			words.When(f.otherMember > 0, "For %d the two attempts went to different members.", f.otherMember)),
		Advice:  fix + " Check what callers did about these errors: --evidence all lists every _id.",
		Metrics: rule.Metrics{"other_member": float64(f.otherMember), "confirmed_by_replay": float64(f.replayed)},
		Story: []rule.Moment{
			{At: f.attempt, Text: fmt.Sprintf("a write of %s to %s is stored, and its client does not learn that", words.Client(g.Client, g.Application), g.Namespace)},
			{At: f.retry, Text: "the write is sent again, and fails with a duplicate key"},
		},
	}
}
