//go:build linux && integration

package main

import (
	"strings"
	"testing"
)

// TestBenchmarkRuns checks that the tables can be made. It judges no time.
func TestBenchmarkRuns(t *testing.T) {
	var table strings.Builder
	if err := benchmark(t.Context(), settings{operations: 160, runs: 1, shrink: 100}, &table); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"| tshark: ", "| mongod: ", "packets recorded", "100 inserts reported", "every update answered"} {
		if !strings.Contains(table.String(), want) || strings.Contains(table.String(), want+"not installed") {
			t.Errorf("no %q in:\n%s", want, &table)
		}
	}
}
