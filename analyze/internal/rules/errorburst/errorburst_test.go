package errorburst_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func TestErrorBurst(t *testing.T) {
	ruletest.Check(t, "error-burst", []ruletest.Scenario{
		{Name: "burst", Play: ruletest.Phases([2]int{0, 1}, [2]int{0, 40}), Want: "info 40", Says: "40 of 100 operations failed (40%), against the usual 1%"},
		{Name: "after an election", Want: "info 40", Says: "the election at 12:00:25", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.Member("10.0.0.1:1", "primary"))
			ruletest.Load(s, c, 5, 0, 0)
			s.Connect(ruletest.Member("10.0.0.2:1", "primary"))
			ruletest.Load(s, c, 1, 0, 40)
		}},
		{Name: "on a key of a map", Want: "info 40", Says: "shop.orders find {tenants.*.plan: ?}, from", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App)
			ruletest.Load(s, c, 5, 0, 0)
			for range 40 {
				c.Send(`{"find": "orders", "filter": {"tenants.globex.plan": 1}}`).Fail(50, "timed out")
			}
			s.Wait(5 * time.Second)
			for i := range 30 {
				c.Send(`{"find": "orders", "filter": {"tenants.initech%d.plan": 1}}`, i).Batch(0, "")
			}
		}},

		{Name: "steady errors", Play: ruletest.Phases([2]int{0, 20}, [2]int{0, 30}), Status: analyze.Checked},
		{Name: "streams closed by their client", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App)
			ruletest.Load(s, c, 5, 0, 0)
			for cursor := int64(1); cursor <= 20; cursor++ {
				reader := ruletest.Await(ruletest.Watch(s.Connect(ruletest.App), cursor, ruletest.PlainStream), cursor)
				ruletest.Kill(c, cursor)
				reader.Fail(237, "cursor killed")
			}
		}},
		{Name: "a few together", Play: ruletest.Phases([2]int{}, [2]int{0, 5})},
	})
}
