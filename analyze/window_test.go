package analyze_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/selection"
)

func TestSinceShowsWhatIsStillActive(t *testing.T) {
	loseIndex := func(index string) func(*wiretest.Script) {
		return func(s *wiretest.Script) { ruletest.List(ruletest.Restarted(s, index), ruletest.IDIndex) }
	}
	leak := func(s *wiretest.Script) {
		c := s.Connect(shop)
		for cursor := range int64(12) {
			c.Send(`{"find": "orders"}`).Batch(cursor+1, `{}`)
		}
	}
	lose := func(s *wiretest.Script) { s.Connect(shop).Send(ruletest.Order).Close(wire.Server) }
	for _, tc := range []struct {
		name, rule, since, want string
		play                    func(*wiretest.Script)
	}{
		{"a lost index", "index-lost", "+15m", "error 1 restart", loseIndex(ruletest.RefIndex)},
		{"a window after the input", "index-lost", "+5h", "", loseIndex(ruletest.RefIndex)},
		{"an index that was back by then", "index-lost", "+15m", "", func(s *wiretest.Script) {
			loseIndex(ruletest.RefIndex)(s)
			s.Wait(10 * time.Minute)
			ruletest.Create(s.Connect(shop), ruletest.RefIndex)
		}},
		{"overdue documents", "ttl-not-expiring", "+15m", "error 1 index-lost", func(s *wiretest.Script) {
			ruletest.List(ruletest.Restarted(s, ruletest.TTLIndex), ruletest.IDIndex).
				Send(`{"find": "orders"}`).Batch(0, `{"_id": 1, "at": %s}`, wiretest.Epoch.Add(-time.Hour))
		}},
		{"a stuck member", "node-stuck-recovering", "+5m", "error 1", ruletest.Syncs(5, ruletest.IDIndex)},
		{"cursors that the server still holds", "cursor-leak", "+5m", "warning 12", leak},
		{"cursors that had timed out", "cursor-leak", "+15m", "", leak},
		{"a stalled stream", "change-stream-stalled", "+13s", "error 1", func(s *wiretest.Script) {
			ruletest.Starve(s, ruletest.Watch(s.Connect(shop), 1, ruletest.PlainStream), ruletest.Order, ruletest.Stored, "")
		}},
		{"an earlier event", "lost-reply", "+5m", "", lose},
		{"events on both sides", "lost-reply", "+5m", "warning 1", func(s *wiretest.Script) { lose(s); lose(s); s.Wait(10 * time.Minute); lose(s) }},
	} {
		t.Run(tc.name, func(t *testing.T) {
			chosen := new(selection.Selection)
			fails(t, chosen.Since.Set(tc.since), "")
			chosen.Anchor(wiretest.Epoch)
			analyzer, err := analyze.New(analyze.Options{Selection: chosen})
			fails(t, err, "")
			s := wiretest.New(t)
			tc.play(s)
			s.Wait(20 * time.Minute)
			history.New(analyzer.Observe).Feed(s.Finish())
			equal(t, "findings", ruletest.Outline(ruletest.FindingsOf(analyzer.Report(analyze.Capture{}, nil), tc.rule)), tc.want)
		})
	}
}
