// Command mongosleuth finds the faults in MongoDB traffic that test suites miss.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/gate"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/memory"
	"github.com/mongosleuth/mongosleuth/internal/plain"
)

func main() {
	endings := []os.Signal{os.Interrupt, syscall.SIGTERM}
	// Listening for SIGHUP would undo nohup.
	if !signal.Ignored(syscall.SIGHUP) {
		endings = append(endings, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), endings...)
	// The first signal asks for a clean end. A second one kills, but not within
	// a second: timeout and a closing terminal each send theirs twice.
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })
	// A closed pipe is to be an error from Write. By default it kills the process,
	// and a command that run starts would inherit an ignored signal.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	memory.CollectLessOften()
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// Exit statuses.
const (
	statusDone    = 0
	statusTripped = 1
	statusFailed  = 2
)

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "mongosleuth",
		Short: "Find the faults in MongoDB traffic that test suites miss",
		Example: `  mongosleuth analyze incident.pcap
  mongosleuth compare before.pcap after.pcap`,
		Version:           buildVersion(),
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: guardFiles,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see %s --help)", err, cmd.CommandPath())
	})
	root.AddCommand(
		newAnalyzeCommand(),
		newReplayCommand(),
		newCompareCommand(),
		newRunCommand(),
		newRestoreCheckCommand(),
		newDecodeCommand(),
		newCaptureCommand(),
		newServeCommand(),
		newRulesCommand(),
	)
	return root
}

// run carries out one command line and returns its exit status.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return statusDone
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = errors.New("interrupted before there was anything to report")
	}
	fmt.Fprintln(stderr, "mongosleuth:", plain.Lines(err.Error()))
	if errors.As(err, new(gate.Tripped)) {
		return statusTripped
	}
	return statusFailed
}
