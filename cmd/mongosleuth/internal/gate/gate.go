// Package gate decides whether the result of a job passes. Each gate returns nil for a
// pass, [Tripped] for a result that shows a fault, and another error for one that proves nothing.
package gate

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/compare"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/restore"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Tripped is the error of a job that was done and found what its gate forbids.
type Tripped string

func (t Tripped) Error() string { return string(t) }

// Analysis is the gate of --fail-on and --require. Its zero value passes everything.
type Analysis struct {
	FailOn  finding.Severity
	Require []string
}

// Check refuses a severity or a rule that does not exist.
func (g Analysis) Check() error {
	if _, err := finding.ParseSeverity(string(g.FailOn)); err != nil && g.FailOn != "" {
		return fmt.Errorf("--fail-on: %w", err)
	}
	if err := analyze.CheckRuleNames(g.Require); err != nil {
		return fmt.Errorf("--require: %w", err)
	}
	return nil
}

// Judge takes a report and the error that came with it, which can only be an interruption.
func (g Analysis) Judge(report *analyze.Report, interrupted error) error {
	if g.FailOn == "" && len(g.Require) == 0 {
		return nil
	}
	failing, unchecked := report.AtLeast(g.FailOn), report.Require(g.Require)
	if g.FailOn != "" && len(failing) > 0 && unchecked == nil {
		return Tripped(fmt.Sprintf("--fail-on %s: %d found, the worst being %s (%s)", g.FailOn, len(failing), failing[0].Rule, failing[0].Subject))
	}
	if err := cmp.Or(report.Judged(), unchecked); err != nil {
		return err
	}
	if interrupted != nil {
		return fmt.Errorf("%w: part of the input cannot pass --fail-on or --require", interrupted)
	}
	return nil
}

// Comparison judges a comparison of two runs.
func Comparison(result *compare.Result) error {
	if n := len(result.Regressions); n > 0 {
		return Tripped(words.Counted(n, "regression"))
	}
	if result.Unjudged != "" {
		return errors.New("nothing to judge: " + result.Unjudged)
	}
	return nil
}

// Restore judges a restore check and the error that came with it, which can only be an interruption.
func Restore(result *restore.Result, interrupted error, failOn finding.Severity) error {
	switch n := result.AtLeast(failOn); {
	case n > 0:
		return Tripped(fmt.Sprintf("findings of severity %s or worse: %d", failOn, n))
	case interrupted != nil:
		return fmt.Errorf("%w: part of a side cannot show that nothing was lost", interrupted)
	case result.Unfinished != "":
		return errors.New(result.Unfinished)
	}
	return nil
}
