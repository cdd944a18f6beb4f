package send

import (
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func TestRepliesAreTheSameButForTheirClusterTimes(t *testing.T) {
	const time = `"operationTime": {"$timestamp": {"t": 1, "i": 1}}`
	replayed := wiretest.Doc(t, `{"n": 1, "ok": 1.0, %s}`, time)
	for recorded, want := range map[string]bool{
		`{"n": 1, "ok": 1.0}`: true,
		`{"n": 1, "ok": 1.0, "$clusterTime": {}, "operationTime": {"$timestamp": {"t": 2, "i": 1}}}`: true,
		`{"n": 2, "ok": 1.0, ` + time + `}`:             false,
		`{"n": 1, "ok": 1.0, ` + time + `, "other": 1}`: false,
		`{"ok": 1.0, "n": 1}`:                           false,
		`{"n": 1}`:                                      false,
	} {
		if sameButTimes(replayed, wiretest.Doc(t, "%s", recorded)) != want {
			t.Errorf("%s: not %v", recorded, want)
		}
	}
	if sameButTimes(replayed, nil) || sameButTimes(nil, replayed) {
		t.Error("a reply is the same as none")
	}
}
