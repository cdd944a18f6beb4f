package retrystorm_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func TestRetryStorm(t *testing.T) {
	const resume = `{"aggregate": "orders", "pipeline": [{"$changeStream": {"resumeAfter": 1}}], "lsid": {"id": %d}}`
	loop := func(who wiretest.Client, request string, code, times int, pause time.Duration) func(*wiretest.Script) {
		return func(s *wiretest.Script) {
			c := s.Connect(who)
			for i := range times {
				c.Send(request, i).Fail(code, "refused")
				s.Wait(pause)
			}
		}
	}
	ruletest.Check(t, "retry-storm", []ruletest.Scenario{
		{Name: "dead resume token", Play: loop(ruletest.App, resume, 286, 50, 20*time.Millisecond), Want: "warning 50", Says: "aggregate: 286"},
		{Name: "twice, far apart", Want: "warning 60", Says: "in 2 loops", Play: func(s *wiretest.Script) {
			for range 2 {
				loop(ruletest.App, resume, 286, 30, 20*time.Millisecond)(s)
				s.Wait(time.Hour)
			}
		}},
		{Name: "dead token found at the first getMore", Want: "warning 30", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App)
			for cursor := int64(1); cursor <= 30; cursor++ {
				c.Send(`{"aggregate": "orders", "pipeline": [{"$changeStream": {"resumeAfter": {"_data": "01"}}}]}`).Batch(cursor, "")
				ruletest.Await(c, cursor).Fail(286, "history lost")
				s.Wait(100 * time.Millisecond)
			}
		}},
		{Name: "bad password", Want: "warning 25", Says: "login as app@admin: 18", Play: func(s *wiretest.Script) {
			for range 25 {
				ruletest.BeginLogin(s.Connect(ruletest.App), "app").Fail(18, "failed").Close(wire.Client)
				s.Wait(500 * time.Millisecond)
			}
		}},
		{Name: "dead token at a slow pace", Play: loop(ruletest.App, resume, 286, 6, 5*time.Minute), Want: "warning 6", Says: "No retry can cure"},
		{Name: "dead token that is dropped in the end", Want: "warning 30", Says: "Stop resuming", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App)
			for cursor := int64(1); cursor <= 30; cursor++ {
				c.Send(resume, 0).Batch(cursor, "")
				ruletest.Await(c, cursor).Fail(286, "history lost")
				s.Wait(time.Second)
			}
			ruletest.Watch(c, 99, ruletest.PlainStream)
		}},
		{Name: "one invalid document", Want: "warning 25", Play: loop(ruletest.App, `{"insert": "c", "documents": [{"_id": 1}], "comment": %d}`, 121, 25, 10*time.Second)},

		{Name: "several requests that are refused in turn", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App)
			for i := range 200 {
				c.Send(`{"update": "c", "updates": [{"q": {"_id": %d}, "u": {"$inc": {"n": 1}}}]}`, i%5).Fail(14, "not a number")
				s.Wait(300 * time.Millisecond)
			}
		}},
		{Name: "routine aborts", Play: loop(ruletest.App, `{"abortTransaction": 1, "lsid": {"id": %d}}`, 251, 300, 20*time.Millisecond)},
		{Name: "ends in success on another member", Play: func(s *wiretest.Script) {
			loop(ruletest.App, resume, 10107, 50, 20*time.Millisecond)(s)
			s.Wait(10 * time.Second)
			s.Connect(ruletest.Member("10.0.0.2:1", "primary")).Send(resume, 0).Batch(1, "")
		}},
		{Name: "different requests", Play: loop(ruletest.App, `{"find": "orders", "filter": {"_id": %d}}`, 13, 50, 20*time.Millisecond)},
		{Name: "slow probe", Play: loop(ruletest.App, resume, 13, 50, 2*time.Second)},
		{Name: "a few attempts", Play: loop(ruletest.App, resume, 286, 10, 20*time.Millisecond)},
		{Name: "waiting for a lock", Play: loop(ruletest.App, `{"findAndModify": "locks", "comment": %d}`, 11000, 1000, 20*time.Millisecond)},
		{Name: "heartbeats in a shutdown", Play: loop(ruletest.App, `{"hello": 1, "comment": %d}`, 91, 50, 20*time.Millisecond)},
		{Name: "between members", Play: loop(wiretest.Client{Internal: true}, resume, 93, 50, 20*time.Millisecond)},
	})
}
