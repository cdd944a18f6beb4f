package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/restore"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/gate"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/output"
	"github.com/mongosleuth/mongosleuth/internal/deployment"
)

type restoreCheckCommand struct {
	input   inputFlags
	output  outputFlags
	options mongosleuth.RestoreOptions
	failOn  string
}

func newRestoreCheckCommand() *cobra.Command {
	var c restoreCheckCommand
	cmd := &cobra.Command{
		Use:   "restore-check [EXPECTED] ACTUAL",
		Short: "Check that a restore brought back indexes, TTLs, users and data",
		Long: `Compare what a restore should have brought back with what is there. Each side
is a mongodump directory or archive, a URI, a capture, or a dump of PoppyDB (an
in-memory MongoDB-compatible server). With one argument, that side is audited
alone. The exit status is 1 on a loss, and 2 if part of it could not be judged.

Only the databases of EXPECTED are looked at, and never config or local. --ns
narrows that, and leaves out users and roles unless it names admin.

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
	c.output.register(cmd, reportFormats...)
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
	if err := c.output.prepare(cmd); err != nil {
		return err
	}
	expected, actual := "", sides[0]
	if len(sides) == 2 {
		expected, actual = sides[0], sides[1]
		if expected == "" {
			return errors.New("EXPECTED is an empty string")
		}
	}
	c.options.Input, c.options.Redactable = c.input.options(cmd), c.output.Redacts()
	result, err := mongosleuth.CheckRestore(cmd.Context(), expected, actual, c.options)
	if result == nil {
		return err
	}
	return cmp.Or(output.Render(&c.output.Result, result), gate.Restore(result, err, failOn))
}
