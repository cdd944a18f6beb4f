package gate

import (
	"errors"
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/compare"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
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
