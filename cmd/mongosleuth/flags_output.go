package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/output"
	"github.com/mongosleuth/mongosleuth/render"
)

// reportFormats are the formats of a job's result.
var reportFormats = []render.Format{render.Table, render.JSON, render.HTML, render.Markdown}

// outputFlags say in which format a command's result is written, and where.
type outputFlags struct {
	output.Result
	formats []string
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
	return o.Prepare()
}

func console(cmd *cobra.Command) output.Console {
	return output.Console{Stdout: cmd.OutOrStdout(), Stderr: cmd.ErrOrStderr()}
}

// registerCapture adds -w and --force.
func registerCapture(cmd *cobra.Command, to *output.Capture, usage string) {
	cmd.Flags().StringVarP(&to.Path, "write", "w", "", usage)
	cmd.Flags().BoolVar(&to.Force, "force", false, "let -w overwrite a file")
	declare(cmd, writesCapture, "write")
}
