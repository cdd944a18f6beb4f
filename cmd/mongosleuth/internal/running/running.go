// Package running runs the run command: it gives a test suite a database, and judges what the suite does there.
//
// There is no verdict if the command failed, was interrupted, never connected or sent no queries, or if the recording
// lacks messages. A rehearsal whose command failed still writes its report, and has status 1 if it found a fault.
//
// With an upstream, the traffic waits in a private temporary file, and is replayed on the bundled server after the
// command has ended.
package running

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/compare"
	"github.com/mongosleuth/mongosleuth/capture/proxy"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/child"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/gate"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/output"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/recording"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/serving"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/watch"
	"github.com/mongosleuth/mongosleuth/internal/words"
	"github.com/mongosleuth/mongosleuth/server"
)

const (
	// linger is how long the connections of a command that has ended get to close. Their last messages may be unread until then.
	linger = 2 * time.Second
	// lingerStep is longer than the bundled server takes to announce a connection.
	lingerStep = 50 * time.Millisecond
)

// Job is one run of the run command.
type Job struct {
	Command *child.Command
	// Variables are given the URI, which names Database if that is set.
	Variables []string
	Database  string
	// Upstream is empty for the bundled server.
	Upstream string
	// Analysis has the starting data and the memory limit of the bundled server, whether that serves or replays.
	Analysis mongosleuth.AnalysisOptions
	// Server and Listen have the size of the bundled replica set, and the faults that it stages.
	Server server.Options
	Listen server.ListenOptions
	Gate   gate.Analysis
	// Baseline has no path if findings are judged by themselves.
	Baseline Baseline
	Result   *output.Result
	// Capture has no path if the traffic is not kept.
	Capture output.Capture
}

// Run runs the command and writes the result. Its error is a gate's.
func (j *Job) Run(ctx context.Context) error {
	criteria := compare.Defaults()
	criteria.FailOn, criteria.Config = j.Gate.FailOn, j.Analysis.Config
	if err := j.Baseline.open(j.Result.Console, criteria); err != nil {
		return err
	}
	report, err := j.observe(ctx)
	if report != nil && len(j.Listen.Rehearse) > 0 && ctx.Err() == nil {
		return j.judgeRehearsal(report, err)
	}
	if err == nil {
		err = cmp.Or(gate.Exercised(report, j.Variables[0]), report.Require(j.Gate.Require))
	}
	if err == nil && ctx.Err() != nil {
		err = mongosleuth.ErrInterrupted
	}
	if err != nil {
		return fmt.Errorf("no verdict: %w", err)
	}
	switch {
	case j.Baseline.Path == "":
		return cmp.Or(watch.Show(j.Result, report), j.Gate.Judge(report, nil))
	case j.Baseline.Update:
		if err := watch.Show(j.Result, report); err != nil {
			return err
		}
		return j.Baseline.save(report)
	}
	result, err := j.Baseline.compare(report, criteria)
	if err != nil {
		return err
	}
	return cmp.Or(watch.Show(j.Result, result), gate.Shown(result))
}

// judgeRehearsal shows the report even if the command has failed, since a fault is a likely reason.
func (j *Job) judgeRehearsal(report *analyze.Report, failure error) error {
	if err := gate.Exercised(report, j.Variables[0]); err != nil {
		return fmt.Errorf("no verdict: %w", cmp.Or(failure, err))
	}
	if err := cmp.Or(watch.Show(j.Result, report), j.Gate.Judge(report, nil), j.Gate.Abandoned(report)); err != nil {
		return err
	}
	if err := cmp.Or(failure, gate.Rehearsed(report, j.Listen.Rehearse)); err != nil {
		return fmt.Errorf("no verdict: %w", err)
	}
	return nil
}

// observe runs the command on its database, and reports on the traffic. On the bundled server it does so even if the command fails.
func (j *Job) observe(ctx context.Context) (*analyze.Report, error) {
	work := func(uri string, clients func() int64) error { return j.work(ctx, uri, clients) }
	if j.Upstream != "" {
		relay := recording.Job{Console: j.Result.Console, Proxy: proxy.Options{Listen: "0", Upstream: j.Upstream}, Capture: j.Capture}
		return relay.Around(ctx, j.Analysis, j.Database, work)
	}
	j.Server.MaxMemory = j.Analysis.MaxMemory
	bundled := serving.Job{
		Server: j.Server, Listen: j.Listen, Dump: j.Analysis.Dump, Stdin: j.Analysis.Stdin,
		Config: j.Analysis.Config, Report: j.Result, Capture: j.Capture,
	}
	return bundled.Around(ctx, j.Database, work)
}

func (j *Job) work(ctx context.Context, uri string, clients func() int64) error {
	var variables []string
	for _, name := range j.Variables {
		variables = append(variables, name+"="+uri)
	}
	if err := j.Command.Run(ctx, variables); err != nil {
		return err
	}
	lingering, stop := context.WithTimeout(ctx, linger)
	defer stop()
	watch.Every(lingering, lingerStep, func() {
		if clients() == 0 {
			stop()
		}
	})
	if open := clients(); open > 0 {
		j.Result.Warn(fmt.Sprintf("%s has ended and left %s open: later traffic is not judged", j.Command.Name(), words.Counted(open, "connection")))
	}
	return nil
}
