// Package poll lets a test wait for a condition, with a deadline.
package poll

import (
	"testing"
	"time"
)

// Patience is long enough for a replica set to start on a busy machine.
const Patience = 3 * time.Minute

// Until calls done until it reports true, and fails the test after [Patience].
// The pause between calls grows from 1 ms to 50 ms.
func Until(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(pause)
	}
}
