package stuckrecovering_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func TestNodeStuckRecovering(t *testing.T) {
	status := func(failures int) func(*wiretest.Script) {
		return func(s *wiretest.Script) {
			s.Connect(ruletest.App).Send(`{"replSetGetStatus": 1, "$db": "admin"}`).
				Reply(`{"myState": 5, "initialSyncStatus": {"failedInitialSyncAttempts": %d, "initialSyncAttempts": [{"status": "BadValue"}]}}`, failures)
		}
	}
	ruletest.Check(t, "node-stuck-recovering", []ruletest.Scenario{
		{Name: "same step again", Play: ruletest.Syncs(4, ruletest.IDIndex), Want: "error 1", Says: "listIndexes on shop.orders 4 times"},
		{Name: "where it fails", Want: "error 1", Says: "frame 19 is the last listing before", Play: func(s *wiretest.Script) {
			source := ruletest.Member("10.0.0.1:1", "primary")
			source.Address, source.Internal = "10.0.0.2", true
			for range 3 {
				s.Connect(ruletest.Member("10.0.0.2:1", "recovering"))
				ruletest.List(s.Connect(source).Send(`{"listDatabases": 1, "$db": "admin"}`).Reply(`{}`), ruletest.IDIndex)
				s.Wait(10 * time.Second)
			}
		}},
		{Name: "by its own count", Play: status(3), Want: "error 1", Says: "BadValue"},
		{Name: "catches up in the end", Want: "warning 1", Play: func(s *wiretest.Script) {
			ruletest.Syncs(4, ruletest.IDIndex)(s)
			s.Connect(ruletest.Member("10.0.0.2:1", "secondary"))
		}},

		{Name: "a long initial sync", Play: ruletest.Syncs(1, ruletest.IDIndex), Status: analyze.Checked},
		{Name: "a second attempt", Play: ruletest.Syncs(2, ruletest.IDIndex)},
		{Name: "one failure", Play: status(1)},
		{Name: "an application on its host", Status: analyze.Partial, Play: func(s *wiretest.Script) {
			neighbour := ruletest.Member("10.0.0.1:1", "primary")
			neighbour.Address = "10.0.0.2"
			for range 5 {
				s.Connect(ruletest.Member("10.0.0.2:1", "recovering"))
				ruletest.List(s.Connect(neighbour), ruletest.IDIndex)
				s.Wait(10 * time.Second)
			}
		}},
	})
}
