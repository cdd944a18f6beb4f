package lostreply_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

var member = ruletest.Member(wiretest.DefaultServer, "primary")

func TestAdviceFitsTheWrite(t *testing.T) {
	lose := func(who wiretest.Client, request string) func(*wiretest.Script) {
		return func(s *wiretest.Script) { s.Connect(who).Send("%s", request).Close(wire.Server) }
	}
	ruletest.Check(t, "lost-reply", []ruletest.Scenario{
		{Name: "retryable writes are off", Play: lose(member, ruletest.Order), Want: "warning 1", Says: "Turn on retryable writes"},
		{Name: "they are on", Play: lose(member, `{"insert": "c", "documents": [{}], "lsid": {"id": 1}, "txnNumber": 4}`), Want: "warning 1", Says: "was retryable"},
		{Name: "many documents", Play: lose(member, `{"update": "c", "updates": [{"q": {}, "u": {}, "multi": true}]}`), Want: "warning 1", Says: "No driver retries"},
		{Name: "standalone", Play: lose(ruletest.App, ruletest.Order), Want: "warning 1", Says: "A standalone server"},
		{Name: "standalone, without a handshake", Want: "warning 1", Says: "A standalone server",
			Play: lose(wiretest.Client{MidStream: true}, `{"insert": "c", "documents": [{}], "lsid": {"id": 1}}`)},
		{Name: "between servers", Play: lose(wiretest.Client{Internal: true}, ruletest.Order)},
		{Name: "a mirrored read, without a handshake", Play: lose(wiretest.Client{MidStream: true}, `{"find": "c", "mirrored": true}`)},
	})
}

func TestALaterReadIsNoRetry(t *testing.T) {
	const read = `{"find": "orders", "lsid": {"id": %d}}`
	// The server is back after an outage, and the read is sent again after a further pause.
	again := func(who wiretest.Client, session int, outage, pause time.Duration) func(*wiretest.Script) {
		return func(s *wiretest.Script) {
			s.Connect(member).Send(read, 1).Close(wire.Server)
			s.Wait(outage)
			s.Connect(member)
			s.Wait(pause)
			s.Connect(who).Send(read, session).Batch(0, "")
		}
	}
	ruletest.Check(t, "lost-reply", []ruletest.Scenario{
		{Name: "the driver's retry", Play: again(member, 1, 500*time.Millisecond, 0), Want: "info 1"},
		{Name: "the driver's retry after an election", Play: again(member, 1, 12*time.Second, time.Second), Want: "info 1"},
		{Name: "the application's retry", Play: again(member, 2, 500*time.Millisecond, 0), Want: "info 1"},
		{Name: "the next poll", Play: again(member, 2, 500*time.Millisecond, 500*time.Millisecond), Want: "warning 1"},
		{Name: "a later poll in the same session", Play: again(member, 1, 0, 5*time.Second), Want: "warning 1"},
		{Name: "another host's read", Play: again(wiretest.Client{Application: "shop", Address: "10.0.0.6"}, 2, 0, 0), Want: "warning 1"},
	})
}
