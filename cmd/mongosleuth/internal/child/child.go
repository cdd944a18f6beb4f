// Package child runs another program as if the user had started it: on the same streams, and with the same signals.
package child

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/deployment"
)

const (
	// echo is the time within which a repeated signal is the same one: timeout sends its own to a process and then to its group.
	echo = time.Second
	// streamPatience bounds the wait for the program's own children to let go of a stream that is no file.
	streamPatience = time.Second
)

// Command is a program that was found, and its arguments.
type Command struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	path string
	args []string
}

// Find looks up the first of args as a shell would.
func Find(args []string) (*Command, error) {
	if deployment.IsURI(args[0]) {
		return nil, errors.New("the command begins with a URI, where a program should be: give a deployment with --upstream")
	}
	path, err := exec.LookPath(args[0])
	if err != nil {
		return nil, fmt.Errorf("cannot start %s: %w", args[0], errors.Unwrap(err))
	}
	return &Command{path: path, args: args}, nil
}

// Name is the program as the user named it. Its arguments may hold secrets.
func (c *Command) Name() string { return c.args[0] }

// Run adds variables to the environment, and waits for the program however long it takes. It fails unless
// the program exits with status 0 and no signal came. A ctx that has ended only keeps it from starting.
func (c *Command) Run(ctx context.Context, variables []string) error {
	cmd := &exec.Cmd{
		Path: c.path, Args: c.args, Env: append(os.Environ(), variables...),
		Stdin: c.Stdin, Stdout: c.Stdout, Stderr: c.Stderr, WaitDelay: streamPatience,
	}
	pass, err := prepare(cmd)
	if err != nil {
		return fmt.Errorf("cannot start %s: %w", c.Name(), err)
	}
	signals := make(chan os.Signal, 8)
	// Listening for SIGHUP would undo nohup.
	signal.Notify(signals, slices.DeleteFunc([]os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}, signal.Ignored)...)
	defer signal.Stop(signals)
	// Linux takes the end of the thread that started a program for the death of its parent.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("cannot start %s: %w", c.Name(), err)
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	passed := map[os.Signal]time.Time{}
	for {
		select {
		case s := <-signals:
			if time.Since(passed[s]) >= echo {
				passed[s] = time.Now()
				pass(s)
			}
		case err := <-ended:
			if len(passed) > 0 {
				return fmt.Errorf("%s was interrupted", c.Name())
			}
			if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
				return fmt.Errorf("%s failed (%w)", c.Name(), err)
			}
			return nil
		}
	}
}
