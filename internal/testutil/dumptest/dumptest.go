// Package dumptest opens dumps for tests.
package dumptest

import (
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/dump"
)

// Open opens a dump until the end of the test.
func Open(t testing.TB, path string) *dump.Dump {
	t.Helper()
	d, err := dump.Open(t.Context(), path, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(d.Close)
	return d
}
