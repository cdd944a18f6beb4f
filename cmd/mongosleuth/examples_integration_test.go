//go:build integration

package main

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// example runs a script of examples/, which finds mongosleuth on the PATH that TestMain has set.
func example(t *testing.T, status int, want, name string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), filepath.Join("../../examples", name), args...)
	cmd.Env = append(os.Environ(), "REPORTS="+t.TempDir())
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &out
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		must(t, err)
	}
	if got := cmd.ProcessState.ExitCode(); got != status || !strings.Contains(out.String(), want) {
		t.Fatalf("%s %v: status %d, want %d and %q\n%s", name, args, got, status, want, &out)
	}
}

func TestCIGateExample(t *testing.T) {
	baseline := filepath.Join(t.TempDir(), "baseline.json")
	// Replays stand in for a test suite.
	suite := func(name string) []string {
		return []string{
			baseline, "mongosleuth", "replay", filepath.Join(corpusDir, name+".pcap.zst"),
			"--target", "env:MONGODB_URI", "--speed", "max", "--allow-writes", "--allow-drop",
		}
	}
	example(t, statusFailed, "--update", "ci-gate.sh", suite("form-ipv6")...)
	example(t, statusDone, "", "ci-gate.sh", append([]string{"--update"}, suite("form-ipv6")...)...)
	example(t, statusDone, "No regression", "ci-gate.sh", suite("form-ipv6")...)
	example(t, statusTripped, "11000", "ci-gate.sh", suite("fault-dupkey")...)
	example(t, statusFailed, "false failed", "ci-gate.sh", baseline, "false")
}
