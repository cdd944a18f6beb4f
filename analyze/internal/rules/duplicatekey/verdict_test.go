package duplicatekey_test

import (
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func TestABatchIsSentAgainWhole(t *testing.T) {
	const batch = `{"insert": "orders", "ordered": false, "documents": [{"_id": 7}, {"_id": 8}]}`
	for _, tc := range []struct {
		name, reply string
		told, helps bool
	}{
		{"no reply", "", false, true},
		{"killed", `{"ok": 0, "code": 11601}`, true, false},
		{"out of time", `{"ok": 0, "code": 50}`, true, false},
		{"out of time at one statement", `{"n": 1, "writeErrors": [{"index": 1, "code": 50}]}`, true, false},
		{"step-down", `{"ok": 0, "code": 11602}`, true, true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			found := ruletest.FindingsOf(ruletest.Analyzed(t, analyze.Config{}, func(s *wiretest.Script) {
				who := ruletest.Member(wiretest.DefaultServer, "primary")
				first := s.Connect(who).Send(batch)
				if tc.reply == "" {
					first.Close(wire.Server)
				} else {
					first.Reply("%s", tc.reply)
				}
				s.Connect(who).Send(batch).Reply(ruletest.Collided)
			}), "duplicate-key-on-retry")
			said := ruletest.Words(found)
			if ruletest.Outline(found) != "error 1" || strings.Contains(said, "did not reach") == tc.told || strings.Contains(said, "Turn on retryable") != tc.helps {
				t.Errorf("found %q: %s", ruletest.Outline(found), said)
			}
		})
	}
}
