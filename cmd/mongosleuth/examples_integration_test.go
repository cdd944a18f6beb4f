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

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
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

func TestUpgradeCheckExample(t *testing.T) {
	const capture = corpusDir + "/replay-midlife.pcap.zst"
	old, upgraded := mongotest.Standalone(t).URI(), mongotest.Standalone(t).URI()
	check := func(status int, want, db string) {
		t.Helper()
		example(t, status, want, "upgrade-check.sh", capture, old, upgraded, "--dump", corpusDir+"/replay-midlife.archive.gz", "--map-db", "store="+db)
	}
	// A busy machine must not decide this test.
	t.Setenv("LATENCY_FLOOR", "100ms")
	check(statusDone, "No regression", "first")
	check(statusFailed, "already has first.", "first")

	// This server now refuses the queries that have no index.
	must(t, mongotest.Connect(t, upgraded).Database("admin").RunCommand(t.Context(), bson.D{{Key: "setParameter", Value: 1}, {Key: "notablescan", Value: true}}).Err())
	check(statusTripped, "new error 291", "second")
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
