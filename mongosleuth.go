// Package mongosleuth offers the jobs of the mongosleuth command to Go programs:
// [Analyze], [Replay], [Compare], [CheckRestore] and [Render].
//
// Each job takes a struct of options, whose zero value gives the defaults. A job
// that is cut short returns the part of its result that it has, together with
// the error. A result that comes with an error must not pass a gate.
//
// In [ReplayOptions], Speed and the options after it apply only with a Target, which by default is sent requests as
// fast as it takes them.
//
// The file name "-", also for a dump, reads the option Stdin. To change what Compare counts as a regression, set
// Criteria to a changed compare.Defaults(). Thresholds and accepted changes go in Config. Messages name the command's
// flags, such as --max-memory for MaxMemory.
package mongosleuth

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/mongosleuth/mongosleuth/feed"
	"github.com/mongosleuth/mongosleuth/selection"
)

// ErrInterrupted is the error of a job whose context ended while it ran.
var ErrInterrupted = errors.New("interrupted")

func interruption(ctx context.Context) error {
	if ctx.Err() != nil {
		return ErrInterrupted
	}
	return nil
}

// withoutResult is the error of a job that has ended before it had a result.
func withoutResult(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("%w before there was anything to report", ErrInterrupted)
	}
	return err
}

// Input says how a job reads captures and server logs.
type Input = feed.Input

// forJob copies the selection, because reading anchors a time such as "90s" in one capture.
func forJob(in Input) Input {
	in.Selection = new(*cmp.Or(in.Selection, new(selection.Selection)))
	return in
}
