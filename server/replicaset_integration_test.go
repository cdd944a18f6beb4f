//go:build integration

package server_test

import (
	"testing"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
	"github.com/mongosleuth/mongosleuth/server/servertest"
)

// TestReplicaSetMatchesMongod plays one script on three mongods and on the
// bundled set. With -v it prints the mongods' transcript.
func TestReplicaSetMatchesMongod(t *testing.T) {
	var want, got transcript
	t.Run("mongod", func(t *testing.T) {
		set := mongotest.NewSet(t, 3)
		newStage(t, &want, set, set.URI, set.Hosts).play()
		if testing.Verbose() {
			t.Logf("\n%s", want)
		}
	})
	t.Run("bundled", func(t *testing.T) {
		set := servertest.NewReplicaSet(3)
		t.Cleanup(set.Close)
		newStage(t, &got, set, set.URI, set.Hosts).play()
	})
	if lines := diff.Diff("mongod", want, "bundled", got); lines != nil {
		t.Errorf("%s", lines)
	}
}
