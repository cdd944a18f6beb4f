package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/output"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/render"
)

// reportFormats are the formats of a job's result.
var reportFormats = []render.Format{render.Table, render.JSON, render.HTML, render.Markdown}

// outputFlags say in which format a command's result is written, and where.
type outputFlags struct {
	output.Result
	formats []string
	// capture is nil for a command without -w.
	capture     *output.Capture
	redactNames bool
}

// register adds the flags. The first format is the default.
func (o *outputFlags) register(cmd *cobra.Command, formats ...render.Format) {
	for _, format := range formats {
		o.formats = append(o.formats, string(format))
	}
	flags := cmd.Flags()
	flags.StringVar((*string)(&o.Format), "format", "",
		fmt.Sprintf("`FORMAT` of the result: %s (default: by the extension of -o, or %s)", strings.Join(o.formats, ", "), formats[0]))
	flags.StringVarP(&o.Path, "output", "o", "", "write the result to `FILE`, whole or not at all")
	declare(cmd, writesReport, "output")
	flags.BoolVar(&o.Redact, "redact", false, "show pseudonyms for document values, field names that are data, and server error texts")
	flags.BoolVar(&o.ShowValues, "show-values", false, "show real values in HTML and Markdown too")
	cmd.MarkFlagsMutuallyExclusive("redact", "show-values")
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(o.formats, cobra.ShellCompDirectiveNoFileComp))
}

// registerAnalysis adds the flags of a command that prints the report of an analysis.
func (o *outputFlags) registerAnalysis(cmd *cobra.Command) {
	o.register(cmd, reportFormats...)
	cmd.Flags().BoolVar(&o.Full, "full", false, "also print every finding with its evidence, the rules, clients, servers, replay and collections")
}

// prepare settles the format and makes Result ready for use.
func (o *outputFlags) prepare(cmd *cobra.Command) error {
	o.Console = console(cmd)
	if named := render.FormatOf(o.Path); slices.Contains(o.formats, string(named)) {
		o.Format = cmp.Or(o.Format, named)
	}
	o.Format = cmp.Or(o.Format, render.Format(o.formats[0]))
	if !slices.Contains(o.formats, string(o.Format)) {
		return fmt.Errorf("unknown --format %q: use %s", o.Format, strings.Join(o.formats, ", "))
	}
	if err := o.settleRedaction(); err != nil {
		return err
	}
	return o.Prepare()
}

// redacts reports whether either flag asks for pseudonyms.
func (o *outputFlags) redacts() bool { return o.Redact || o.redactNames }

// settleRedaction makes the capture as redacted as the flags ask.
func (o *outputFlags) settleRedaction() error {
	switch {
	case o.redactNames && o.capture.Path == "":
		return errors.New("--redact-names needs -w: it replaces names in a capture, and a report of that capture has none")
	case o.redactNames && o.ShowValues:
		return errors.New("--redact-names does not go with --show-values")
	case o.redactNames:
		o.Redact, o.capture.Redact = true, wire.NamesRedacted
	case o.Redact && o.capture != nil && o.capture.Path != "":
		o.capture.Redact = wire.ValuesRedacted
	}
	return nil
}

func console(cmd *cobra.Command) output.Console {
	return output.Console{Stdout: cmd.OutOrStdout(), Stderr: cmd.ErrOrStderr()}
}

// registerCapture adds -w and the flags that go with it.
func (o *outputFlags) registerCapture(cmd *cobra.Command, to *output.Capture, usage string) {
	o.capture = to
	cmd.Flags().BoolVar(&o.redactNames, "redact-names", false,
		"--redact, and in the capture of -w replace names too: databases, collections, fields, users, applications, hosts and addresses")
	cmd.Flags().StringVarP(&to.Path, "write", "w", "", usage+"; --redact makes it safe to share")
	cmd.Flags().BoolVar(&to.Force, "force", false, "let -w overwrite a file")
	declare(cmd, writesCapture, "write")
}
