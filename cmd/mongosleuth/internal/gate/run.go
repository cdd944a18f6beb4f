package gate

import (
	"errors"
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/compare"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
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

// Abandoned trips as a warning does, on writes that the application has given up.
func (g Analysis) Abandoned(report *analyze.Report) error {
	if n := report.Abandoned(); n > 0 && g.FailOn.Rank() <= finding.Warning.Rank() {
		return Tripped(fmt.Sprintf("--fail-on %s: the application gave up %s", g.FailOn, words.Counted(n, "write")))
	}
	return nil
}

// Rehearsed returns an error if a planned fault never came or met no write, or if the account of the writes is not whole.
func Rehearsed(report *analyze.Report, plans []rehearsal.Plan) error {
	planned := map[rehearsal.Kind]int{}
	for _, plan := range plans {
		planned[plan.Kind]++
		staged, met := 0, false
		for _, s := range report.Rehearsal {
			if s.Unlisted > 0 {
				return fmt.Errorf("the %s affected too many writes to follow: make it shorter", s.Event)
			}
			if s.Event == plan.Kind {
				staged, met = staged+1, met || len(s.Writes) > 0 || s.LaterWrites > 0
			}
		}
		sooner := fmt.Sprintf("stage it sooner, as with --rehearse %s:at=1", plan.Kind)
		if staged < planned[plan.Kind] {
			return fmt.Errorf("the %s was not yet due at the end: %s", plan.Kind, sooner)
		}
		if !met {
			return fmt.Errorf("no write followed the start of the %s: %s", plan.Kind, sooner)
		}
	}
	return nil
}
