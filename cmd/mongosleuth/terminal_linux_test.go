package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// newTerminal returns the side of a terminal that a user has, and the side for a program.
func newTerminal(t *testing.T) (screen, terminal *os.File) {
	t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { screen.Close() })
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	if err != nil || unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0) != nil {
		t.Fatal("cannot make a terminal: ", err)
	}
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	return screen, terminal
}

// onTerminal runs a line for sh with a terminal as its standard output and error, and returns what that shows.
func onTerminal(t *testing.T, line string) string {
	t.Helper()
	screen, terminal := newTerminal(t)
	cmd := shell(t, "unset NO_COLOR; "+line)
	cmd.Stdout, cmd.Stderr = terminal, terminal
	launch(t, cmd)
	terminal.Close()
	shown, _ := io.ReadAll(screen) // ends in an error once nobody has the terminal open
	if err := cmd.Wait(); err != nil {
		t.Fatalf("%s: %v\n%s", line, err, shown)
	}
	return string(shown)
}

func TestColourAndProgressOnlyOnATerminal(t *testing.T) {
	t.Parallel()
	long := filepath.Join(t.TempDir(), "long.pcapng")
	if err := os.WriteFile(long, longCapture(t), 0o600); err != nil {
		t.Fatal(err)
	}
	analyzeLong, analyzeFault := "mongosleuth analyze --no-replay '"+long+"'", "mongosleuth analyze --follow -"+faultOnStdin
	for _, c := range []struct {
		line             string
		colour, progress bool
	}{
		{analyzeFault, true, false},
		{"NO_COLOR=1 " + analyzeFault, false, false},
		{analyzeFault + " | cat", false, false},
		{analyzeLong, true, true},
		{"NO_COLOR=1 " + analyzeLong, false, true},
		{analyzeLong + " -o report.txt && cat report.txt", false, true},
		{analyzeLong + " 2>&1 | cat", false, false},
		{"mongosleuth decode '" + long + "'", false, false},
	} {
		shown := onTerminal(t, c.line)
		if strings.Contains(shown, "\x1b[0m") != c.colour || strings.Contains(shown, "% |") != c.progress {
			t.Errorf("%s: want colour %v and progress %v in %.600q", c.line, c.colour, c.progress, shown)
		}
	}
}

func TestATerminalShowsEachWarningOnce(t *testing.T) {
	t.Parallel()
	example, err := filepath.Abs(top + "/examples/faults/write-applied-twice.pcap.zst")
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range []string{
		"analyze", "analyze --full", "analyze -o report.txt", "analyze >report.txt", "analyze >report.txt 2>errors.txt && cat errors.txt",
		"replay", "replay --dry-run", "replay -o report.json",
	} {
		command, rest, _ := strings.Cut(line, " ")
		shown := onTerminal(t, fmt.Sprintf("mongosleuth %s '%s' %s", command, example, rest))
		if n := strings.Count(shown, "began before the capture"); n != 1 {
			t.Errorf("%s: the warning is shown %d times in\n%s", line, n, shown)
		}
	}
}
