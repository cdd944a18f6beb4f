//go:build integration

package main

import (
	"bytes"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// ciGate runs examples/ci-gate.sh, which finds mongosleuth on the PATH that TestMain has set.
func ciGate(t *testing.T, status int, want string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "../../examples/ci-gate.sh", args...)
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &out
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		must(t, err)
	}
	if got := cmd.ProcessState.ExitCode(); got != status || !strings.Contains(out.String(), want) {
		t.Fatalf("%v: status %d, want %d and %q\n%s", args, got, status, want, &out)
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
	ciGate(t, statusFailed, "--update", suite("form-ipv6")...)
	ciGate(t, statusDone, "", append([]string{"--update"}, suite("form-ipv6")...)...)
	ciGate(t, statusDone, "No regression", suite("form-ipv6")...)
	ciGate(t, statusTripped, "11000", suite("fault-dupkey")...)
	ciGate(t, statusFailed, "false failed", baseline, "false")
}
