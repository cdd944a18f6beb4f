package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/child"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/memory"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/running"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/watch"
	"github.com/mongosleuth/mongosleuth/render"
)

type runCommand struct {
	job       running.Job
	memory    memoryFlag
	rehearsal rehearsalFlags
	rules     ruleFlags
	output    outputFlags
}

func newRunCommand() *cobra.Command {
	var c runCommand
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND...",
		Short: "Run a test suite, and fail on regressions in its database traffic",
		Long: `Run COMMAND with $MONGODB_URI set to the bundled server, or with --upstream to a
proxy for a real deployment, and judge its traffic when it has ended.

With --baseline the traffic is compared with that of an earlier run, which
--update saves. Without one, any finding of severity --fail-on fails.

The exit status is 0 if all is well, 1 on a regression or a finding, and 2 for no
verdict, as when COMMAND fails or sends no queries. Without a verdict, --update
writes no baseline.

No shell reads COMMAND: write sh -c '...' for one. It is passed the signals that
run gets, but in the foreground of a terminal only SIGTERM and SIGHUP, since the
terminal sends it Ctrl-C. Processes that it leaves behind get two seconds to close
their connections. If a result other than a table goes to standard output, the
output of COMMAND goes to standard error.

With --upstream, the URI of COMMAND has the same credentials and options, but the
proxy speaks plain text to it. So the tests must not turn TLS on themselves.

With --rehearse the bundled replica set stages a fault, and the report lists the
writes that it affected. If the fault was never due, there is no verdict.

` + rehearsalHelp,
		Example: `  mongosleuth run -- npm test
  mongosleuth run --baseline mongo-baseline.json --update -- npm test
  mongosleuth run --baseline mongo-baseline.json -o comment.md -- npm test
  mongosleuth run --rehearse crash --rehearse rollback:at=50 -- npm test
  mongosleuth run --upstream env:TEST_CLUSTER --env DATABASE_URL --database shop -- pytest`,
		Args:        c.arguments,
		Annotations: map[string]string{runsProgram: ""},
		RunE:        c.run,
	}
	flags, job := cmd.Flags(), &c.job
	flags.SortFlags = false
	flags.SetInterspersed(false)
	flags.StringVar(&job.Baseline.Path, "baseline", "", "compare with the report in `FILE`")
	flags.BoolVar(&job.Baseline.Update, "update", false, "write the baseline, redacted, instead of comparing with it")
	flags.StringVar((*string)(&job.Gate.FailOn), "fail-on", string(finding.Warning), "least `SEVERITY` at which a finding fails, or with --baseline a new or worse one")
	flags.StringSliceVar(&job.Gate.Require, "require", nil, "exit with status 2 if one of these `RULES` could not be checked")
	flags.StringSliceVar(&job.Variables, "env", []string{"MONGODB_URI"}, "give COMMAND the URI in the environment variables of these `NAMES`")
	flags.StringVar(&job.Database, "database", "", "put the database `NAME` in the URI")
	flags.StringVar(&job.Upstream, "upstream", "", "use the deployment at `URI`, or at that in env:NAME, through a proxy")
	flags.StringVar(&job.Analysis.Dump, "dump", "", "start from the dump at `PATH`; with --upstream, it only says what the deployment holds")
	c.rehearsal.register(cmd)
	c.memory.register(cmd, memory.ForServer, "bound the bundled server (500MB with --upstream, where it only replays)")
	declare(cmd, reads, "baseline", "upstream", "dump")
	c.rules.register(cmd)
	c.output.register(cmd, reportFormats...)
	flags.BoolVar(&c.output.Full, "full", false, "print the whole report, or every row of the comparison")
	c.output.registerCapture(cmd, &job.Capture, "record the traffic as pcapng in `FILE`, without TLS and with logins blanked")
	return cmd
}

// arguments runs before the guard of files, and so can tell it that the baseline is written.
func (c *runCommand) arguments(cmd *cobra.Command, args []string) error {
	if c.job.Baseline.Update {
		declare(cmd, writesReport, "baseline")
	}
	if len(args) == 0 {
		return fmt.Errorf("name the command to run, as in: %s -- npm test", cmd.CommandPath())
	}
	return nil
}

// check refuses flags that make no sense.
func (c *runCommand) check(cmd *cobra.Command) error {
	job := &c.job
	// A CI variable that is not set must not turn the gate into another one.
	for _, name := range []string{"baseline", "fail-on", "upstream", "database", "dump"} {
		if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	switch {
	case len(job.Variables) == 0 || slices.ContainsFunc(job.Variables, func(name string) bool { return name == "" || strings.ContainsAny(name, "=:/ ") }):
		return errors.New("--env takes the name of a variable, such as DATABASE_URL")
	case strings.ContainsAny(job.Database, `/\. "$`):
		return errors.New(`--database takes a name without spaces or any of /\."$`)
	case job.Upstream != "" && job.Capture.Path != "" && c.output.redacts():
		return errors.New("with --upstream the verdict is read from the capture, which so cannot be redacted: leave out --redact, and share a copy made with decode --redact -w")
	case job.Upstream != "" && (cmd.Flags().Changed("members") || len(job.Listen.Rehearse) > 0):
		return errors.New("--members and --rehearse are for the bundled server, not for --upstream")
	case job.Baseline.Path != "" && len(job.Listen.Rehearse) > 0:
		return errors.New("a rehearsal is judged by its own findings: leave out --baseline")
	case job.Baseline.Path == "-" || job.Capture.Path == "-":
		return errors.New("standard input and output are the command's: name a file for --baseline and -w")
	}
	return cmp.Or(needs(cmd, job.Baseline.Path != "", "--baseline", "update"), job.Gate.Check(), c.output.prepare(cmd))
}

func (c *runCommand) run(cmd *cobra.Command, args []string) error {
	config, configErr := c.rules.config()
	program, programErr := child.Find(args)
	if err := cmp.Or(c.rehearsal.apply(cmd, &c.job.Server, &c.job.Listen), c.check(cmd), configErr, programErr); err != nil {
		return err
	}
	job := &c.job
	job.Command, job.Result = program, &c.output.Result
	// As for findings that arise, standard output is the program's unless it would spoil a result there.
	program.Stdin, program.Stdout, program.Stderr = cmd.InOrStdin(), watch.ChangesBeside(job.Result, render.Table, false).Stdout, cmd.ErrOrStderr()
	if job.Upstream != "" && !cmd.Flags().Changed("max-memory") {
		c.memory.size = memory.ForAnalysis
	}
	job.Analysis.Input = mongosleuth.Input{Stdin: cmd.InOrStdin(), Progress: job.Result.Progress()}
	job.Analysis.Config, job.Analysis.MaxMemory = config, c.memory.apply(cmd)
	return job.Run(cmd.Context())
}
