package main

import (
	"path/filepath"
	"strings"
	"testing"
)

func wantSaid(t *testing.T, output []byte, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(strings.Join(strings.Fields(string(output)), " "), phrase) {
			t.Errorf("%q is not in\n%s", phrase, output)
		}
	}
}

func TestDryRunCountsADumpOfOneCollection(t *testing.T) {
	example, start := top+"/examples/faults/write-applied-twice.pcap.zst", filepath.Join(t.TempDir(), "start")
	stdoutOf(t, statusDone, "replay", example, "--save-start", start)
	plan := stdoutOf(t, statusDone, "replay", example, "--target", "mongodb://127.0.0.1:1", "--dry-run", "--dump", start)
	wantSaid(t, plan, "1 collection of the dump would be loaded first: shop.stock")
}

func TestHelpSaysThatReplayForgetsBeforeItStops(t *testing.T) {
	for _, command := range []string{"analyze", "compare", "decode", "replay"} {
		wantSaid(t, stdoutOf(t, statusDone, command, "--help"), "forgets unused documents, and stops if that makes no room")
	}
}

func TestServerThatNeverStartedIsNamedAndCounted(t *testing.T) {
	wantSaid(t, stdoutOf(t, statusDone, "analyze", top+"/examples/faults/server-failure.tar.zst"), "0 clients, 1 server ", "mongod failed to start 4 times")
}
