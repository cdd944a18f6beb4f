package gate

import (
	"errors"
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/compare"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
	"github.com/mongosleuth/mongosleuth/server/rehearsal"
)

// Exercised returns an error unless the tests that a report is of read or wrote documents. variable gave them the URI.
func Exercised(report *analyze.Report, variable string) error {
	if report.Capture.Messages == 0 {
		return fmt.Errorf("the command never connected to the URI in $%s; if it reads another variable, name that with --env", variable)
	}
	for name := range report.Commands {
		if mongo.Lookup(name).Has(mongo.Queries | mongo.HasStatements) {
			return report.Judged()
		}
	}
	return errors.New("the command connected, but sent no queries or writes")
}

// Shown is [Comparison] for a result whose regressions the user has just been shown.
func Shown(result *compare.Result) error {
	if n := len(result.Regressions); n > 0 {
		return Tripped(words.Counted(n, "regression") + "; if the change is meant, renew the baseline with --update")
	}
	return Comparison(result)
}

// Rehearsed returns an error if a planned fault never came, or could not show anything.
func Rehearsed(report *analyze.Report, plans []rehearsal.Plan) error {
	planned := map[rehearsal.Kind]int{}
	for _, plan := range plans {
		planned[plan.Kind]++
		staged, wrote := 0, false
		for _, s := range report.Rehearsal {
			if s.Event == plan.Kind {
				staged, wrote = staged+1, wrote || len(s.Writes) > 0
			}
		}
		if staged < planned[plan.Kind] {
			return fmt.Errorf("the %s was not yet due at the end: stage it sooner, as with --rehearse %[1]s:at=1", plan.Kind)
		}
		if plan.Kind == rehearsal.Rollback && !wrote {
			return errors.New("no write followed the start of the rollback: stage it sooner, as with --rehearse rollback:at=1")
		}
	}
	return nil
}
