package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestRunPassesASignalOnOnce(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"process", "group", "keyboard"} {
		cmd := shell(t, "exec mongosleuth run --baseline base.json --update -- suite work signals count")
		shown := cmd.Stderr.(*transcript)
		cmd.Stdout, cmd.SysProcAttr = shown, &syscall.SysProcAttr{Setsid: true}
		screen, terminal := newTerminal(t)
		if way == "keyboard" {
			cmd.Stdin, cmd.SysProcAttr.Setctty = terminal, true
		}
		pid := launch(t, cmd).Process.Pid
		terminal.Close()
		await(t, shown.String, "listening")
		switch way {
		case "process":
			_ = syscall.Kill(pid, syscall.SIGINT)
		case "group":
			_ = syscall.Kill(-pid, syscall.SIGINT)
		case "keyboard":
			_, _ = io.WriteString(screen, "\x03")
		}
		await(t, shown.String, "got interrupt")
		_ = syscall.Kill(pid, syscall.SIGTERM)
		// The command still has its database, and ends with status 0.
		expectEnd(t, cmd, statusFailed, "got terminated\n1 users\nmongosleuth: no verdict: suite was interrupted")
		if n := strings.Count(shown.String(), "got interrupt"); n != 1 {
			t.Errorf("a signal by way of the %s came %d times", way, n)
		}
		if _, err := os.Stat(filepath.Join(cmd.Dir, "base.json")); err == nil {
			t.Error("an interrupted run wrote a baseline")
		}
	}
}

func TestRunSignalsTheChildrenOfAShell(t *testing.T) {
	t.Parallel()
	cmd := shell(t, "exec mongosleuth run -- sh -c 'suite signals; echo never'")
	cmd.Stdout, cmd.SysProcAttr = cmd.Stderr, &syscall.SysProcAttr{Setsid: true}
	await(t, launch(t, cmd).Stderr.(*transcript).String, "listening")
	_ = cmd.Process.Signal(syscall.SIGTERM)
	expectEnd(t, cmd, statusFailed, "got terminated")
}

func TestRunLeavesSIGPIPEToTheCommand(t *testing.T) {
	t.Parallel()
	expectEnd(t, launch(t, shell(t, "mongosleuth run -- sh -c 'kill -PIPE $$'")), statusFailed, "sh failed (signal: broken pipe)")
}
