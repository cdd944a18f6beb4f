// Command mongosleuth finds the faults in MongoDB traffic that test suites miss.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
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
	// A closed pipe is to be an error from Write. By default it kills the process.
	signal.Ignore(syscall.SIGPIPE)
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
