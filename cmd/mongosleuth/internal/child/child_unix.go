//go:build unix

package child

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// prepare chooses the process group of a command, and returns what passes a signal on to it once it runs.
//
// In the foreground of a terminal it stays in ours, where it can read the keyboard and
// gets Ctrl-C and Ctrl-Z by itself. Elsewhere it leads its own, so that a signal
// reaches it and its children once, whether that was sent to this process or to its group.
func prepare(cmd *exec.Cmd) (pass func(os.Signal), err error) {
	ownGroup := !inForeground()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: ownGroup}
	dieWithParent(cmd.SysProcAttr)
	return func(s os.Signal) {
		typed := s == os.Interrupt || s == syscall.SIGQUIT
		switch {
		case ownGroup:
			_ = syscall.Kill(-cmd.Process.Pid, s.(syscall.Signal))
			// A command that has read the terminal from the background is stopped, and would never see the signal.
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGCONT)
		case !typed || !inForeground():
			_ = cmd.Process.Signal(s)
		}
	}, nil
}

func inForeground() bool {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close()
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp()
}
