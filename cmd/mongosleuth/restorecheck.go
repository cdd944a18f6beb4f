package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/restore"
	"github.com/mongosleuth/mongosleuth/internal/deployment"
	"github.com/mongosleuth/mongosleuth/render"
)

type restoreCheckCommand struct {
	input   inputFlags
	output  outputFlags
	options restore.Options
	failOn  string
}

func newRestoreCheckCommand() *cobra.Command {
	var c restoreCheckCommand
	cmd := &cobra.Command{
		Use:   "restore-check [EXPECTED] ACTUAL",
		Short: "Check that a restore brought back indexes, TTLs, users and data",
		Long: `Compare what a restore should have brought back with what is there. Each side
is a mongodump directory or archive, a PoppyDB dump, a URI or a capture. With one
argument, that side is audited alone. The exit status is 1 on a loss, and 2 if
part of it could not be judged.

A URI is only read: its metadata and counts, and with --scan or --hash its
documents. Each member of a replica set is asked directly. The login can come from
$` + deployment.UserVariable + ` and $` + deployment.PasswordVariable + `.`,
		Example: `  mongosleuth restore-check backup/ 'mongodb://db1,db2,db3/?replicaSet=rs0'
  mongosleuth restore-check backup.archive.gz mongodb://localhost --hash
  mongosleuth restore-check backup/`,
		Args: cobra.RangeArgs(1, 2),
		RunE: c.run,
	}
	c.input.register(cmd)
	c.output.register(cmd, render.Table, render.JSON, render.HTML, render.Markdown)
	flags := cmd.Flags()
	flags.BoolVar(&c.options.Scan, "scan", false, "read a deployment's documents, to count the overdue ones")
	flags.BoolVar(&c.options.Hash, "hash", false, "compare the documents' content too")
	flags.DurationVar(&c.options.Timeout, "timeout", restore.DefaultTimeout, "stop counting and reading the documents of a member after this long")
	flags.StringVar(&c.failOn, "fail-on", string(finding.Error), "exit with status 1 on a finding of this `SEVERITY` or worse")
	return cmd
}

func (c *restoreCheckCommand) run(cmd *cobra.Command, sides []string) error {
	failOn, err := finding.ParseSeverity(c.failOn)
	if err != nil {
		return fmt.Errorf("--fail-on: %w", err)
	}
	if err := c.output.check(); err != nil {
		return err
	}
	c.options.Namespaces, c.options.Redacted = c.input.selection.Namespaces, c.output.redactor != nil
	c.options.Analyze = func(path string) (*analyze.Report, error) {
		wireOnly := analysisFlags{input: c.input, noReplay: true, evidence: "few"}
		return wireOnly.analyze(cmd, []string{path})
	}
	expected, actual := "", sides[len(sides)-1]
	if len(sides) == 2 {
		if expected = sides[0]; expected == "" {
			return errors.New("EXPECTED is an empty string")
		}
	}
	result, err := restore.Check(cmd.Context(), expected, actual, c.options)
	if err != nil {
		return err
	}
	if err := writeResult(cmd, &c.output, result, render.RestoreCheck); err != nil {
		return err
	}
	if n := result.AtLeast(failOn); n > 0 {
		return tripped(fmt.Sprintf("findings of severity %s or worse: %d", failOn, n))
	}
	if cmd.Context().Err() != nil {
		return errors.New("interrupted: part of a side cannot show that nothing was lost")
	}
	if result.Unfinished != "" {
		return errors.New(result.Unfinished)
	}
	return nil
}
