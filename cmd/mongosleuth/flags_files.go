package main

import (
	"io/fs"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/guard"
	"github.com/mongosleuth/mongosleuth/internal/deployment"
)

// fileRole is what a command does with the file that a flag names.
type fileRole string

const (
	// reads is also the role of a URI, whose options can name files.
	reads          fileRole = "reads"
	writesReport   fileRole = "writes a report"
	writesCapture  fileRole = "writes a capture"
	keepsDirectory fileRole = "keeps a directory"
)

var outputKinds = map[fileRole]guard.Kind{writesReport: guard.Report, writesCapture: guard.Capture, keepsDirectory: guard.Directory}

// These are keys of annotations: one of a flag, and those of commands whose arguments can be saved reports, or are another program's.
const (
	roleKey      = "file role"
	readsReports = "reads reports"
	runsProgram  = "runs a program"
)

// declare gives flags their role. Every flag that names a file needs one, for guardFiles to see it.
func declare(cmd *cobra.Command, role fileRole, names ...string) {
	for _, name := range names {
		_ = cmd.Flags().SetAnnotation(name, roleKey, []string{string(role)})
	}
}

func roleOf(flag *pflag.Flag) fileRole {
	if role := flag.Annotations[roleKey]; len(role) > 0 {
		return fileRole(role[0])
	}
	return ""
}

// guardFiles runs before every command, and refuses outputs that would destroy or leak something.
func guardFiles(cmd *cobra.Command, args []string) error {
	run := guard.Run{Stdin: statStream(cmd.InOrStdin()), Stdout: statStream(cmd.OutOrStdout())}
	_, run.ReadsReports = cmd.Annotations[readsReports]
	if _, foreign := cmd.Annotations[runsProgram]; foreign {
		// A directory that tests are given, such as ".", is also where reports belong.
		args = slices.DeleteFunc(slices.Clone(args), isDirectory)
	}
	// Arguments name inputs, unless they come from a fixed list.
	if cmd.ValidArgs == nil {
		for _, arg := range args {
			run.Inputs = append(run.Inputs, filesRead(arg)...)
		}
	}
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if role := roleOf(flag); role == reads {
			run.Inputs = append(run.Inputs, filesRead(flag.Value.String())...)
		} else if role != "" {
			run.Outputs = append(run.Outputs, filesWritten(cmd, flag)...)
		}
	})
	return run.Check()
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func filesRead(argument string) []string {
	if deployment.IsURI(argument) {
		return deployment.Files(argument)
	}
	return []string{argument}
}

func filesWritten(cmd *cobra.Command, flag *pflag.Flag) []guard.Output {
	out := guard.Output{Flag: "--" + flag.Name, Path: flag.Value.String(), Kind: outputKinds[roleOf(flag)]}
	if flag.Shorthand != "" {
		out.Flag = "-" + flag.Shorthand
	}
	if out.Path == "" || out.Path == "-" && out.Kind != guard.Directory {
		return nil
	}
	outputs := []guard.Output{out}
	if out.Kind == guard.Capture && cmd.Flags().Lookup("max-files") != nil {
		for _, path := range capture.RotatedFiles(out.Path) {
			outputs = append(outputs, guard.Output{Flag: out.Flag, Path: path, Kind: out.Kind})
		}
	}
	return outputs
}

func statStream(stream any) fs.FileInfo {
	file, ok := stream.(*os.File)
	if !ok {
		return nil
	}
	info, _ := file.Stat()
	return info
}
