package gate

import (
	"errors"
	"fmt"
	"strings"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/compare"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Replay judges a replay and the error that came with it. A comparison of two deployments is always a gate, and
// criteria say whether their latency counts.
func Replay(report *analyze.Report, err error, failOnDiff bool, criteria compare.Options) error {
	result, flag := &report.Replay, "--fail-on-diff"
	paired := result.Run.Against != nil && !result.Run.DryRun
	if paired {
		flag = "--against"
	}
	switch {
	case err != nil && !errors.Is(err, mongosleuth.ErrInterrupted):
		return err
	case !failOnDiff && !paired:
		return result.Stopped()
	case result.Differed > 0:
		return Tripped(fmt.Sprintf("%s: %d of %d replies differed", flag, result.Differed, result.Differed+result.Matched) + differing(result.Shapes))
	case err != nil:
		return fmt.Errorf("%s: the replay was %w", flag, err)
	case report.Whole() != nil:
		return report.Whole()
	case !paired || !criteria.FailOnLatency || result.Conclusive() != nil:
		return result.Conclusive()
	}
	slower, err := compare.SlowerAgainst(report, criteria)
	if len(slower) > 0 {
		return Tripped(fmt.Sprintf("--fail-on-latency: slower on %s:\n  %s", result.Run.Against.Target, strings.Join(slower, "\n  ")))
	}
	return err
}

// differing has a line for each of the first few shapes that differed.
func differing(shapes []analyze.ReplayShape) (lines string) {
	const named = 5
	for _, s := range shapes[:min(len(shapes), named)] {
		lines += words.When(s.Differed > 0, "\n  %s %s (%d)", s.Namespace, s.Shape, s.Differed)
	}
	return lines
}
