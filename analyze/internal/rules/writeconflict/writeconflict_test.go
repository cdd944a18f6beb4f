package writeconflict_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

const (
	write    = `{"update": "stock", "updates": [{"q": {"sku": %d}, "u": {}}], "lsid": {"id": %d}, "txnNumber": %d, "autocommit": false, "startTransaction": true}`
	changed  = `{"n": 1, "nModified": 1}`
	conflict = `{"ok": 0, "code": 112, "errorLabels": ["TransientTransactionError"]}`
)

type worker struct {
	*wiretest.Script
	conn   *wiretest.Conn
	number int
}

func newWorker(s *wiretest.Script) *worker { return &worker{Script: s, conn: s.Connect(ruletest.App)} }

// run makes attempts. The plan gives each one's document, and whether it conflicts.
func (w *worker) run(attempts int, every time.Duration, plan func(i int) (int, bool)) *worker {
	for i := range attempts {
		w.number++
		sku, conflicts := plan(i)
		if w.conn.Send(write, sku, 1, w.number); conflicts {
			w.conn.Reply(conflict)
		} else {
			w.conn.Reply(changed).Send(`{"commitTransaction": 1, "lsid": {"id": 1}, "txnNumber": %d, "autocommit": false}`, w.number).Reply(`{}`)
		}
		w.Wait(every)
	}
	return w
}

func TestWriteConflict(t *testing.T) {
	const pace = 100 * time.Millisecond
	hot := func(i int) (int, bool) { return 7, i%4 != 3 }
	calm := func(i int) (int, bool) { return i, false }
	play := func(attempts int, every time.Duration, plan func(int) (int, bool)) func(*wiretest.Script) {
		return func(s *wiretest.Script) { newWorker(s).run(attempts, every, plan) }
	}
	logged := func(conflicts int64) func(*wiretest.Script) {
		return func(s *wiretest.Script) {
			c := s.Dial(wiretest.Client{Source: wire.FromLog})
			for range 30 {
				c.Send(`{"update": "stock", "updates": [{"q": {"_id": 1}, "u": {}}]}`).Last.Work = &wire.Work{WriteConflicts: conflicts}
				s.Wait(150 * time.Millisecond)
				c.Reply(`{}`)
			}
		}
	}
	ruletest.Check(t, "write-conflict", []ruletest.Scenario{
		{Name: "one document", Play: play(400, pace, hot), Want: "warning 300", Says: "300 of 400 attempts (75%)"},
		{Name: "its retries", Play: play(40, pace, hot), Want: "warning 30", Says: "3 times in a row"},
		{Name: "its name", Play: play(40, pace, hot), Want: "warning 30", Says: `{filter {"sku":7}}`},
		{Name: "at a slow pace", Play: play(80, 2*time.Second, hot), Want: "warning 60"},
		{Name: "a few documents", Play: play(90, pace, func(i int) (int, bool) { return i % 3, i%2 == 0 }), Want: "warning 45", Says: "on 3 documents"},
		{Name: "for a while", Want: "warning 90", Play: func(s *wiretest.Script) {
			newWorker(s).run(1095, pace, calm).run(120, pace, hot).run(1000, pace, calm)
		}},
		{Name: "among much else", Want: "warning 100", Play: play(1000, pace/20, func(i int) (int, bool) { return i % 10, i%10 == 0 })},
		{Name: "behind a long transaction", Want: "info 75 blocked", Says: "Most ran into a transaction of", Play: func(s *wiretest.Script) {
			s.Connect(ruletest.App).Send(write, 7, 2, 1).Reply(changed)
			newWorker(s).run(75, pace, func(int) (int, bool) { return 7, true })
		}},
		{Name: "retried by the server", Play: logged(8), Want: "warning 240", Says: "all on one document", Status: analyze.Partial},

		{Name: "a few per cent", Play: play(2000, pace, func(i int) (int, bool) { return i % 7, i%20 == 0 }), Status: analyze.Checked},
		{Name: "a handful", Play: play(16, pace, hot)},
		{Name: "never twice on a document", Play: play(100, pace, func(i int) (int, bool) { return i, true })},
		{Name: "slow for another reason", Play: logged(1)},
	})
}
