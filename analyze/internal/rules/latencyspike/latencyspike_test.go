package latencyspike_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func TestLatencySpike(t *testing.T) {
	ruletest.Check(t, "latency-spike", []ruletest.Scenario{
		{Name: "spike", Play: ruletest.Phases([2]int{}, [2]int{15, 0}), Want: "info 15", Says: "shop.orders find {ref: ?}, from 10.0.0.5 (shop)"},
		{Name: "during an index build", Want: "info 15", Says: "index build on shop.orders", Play: func(s *wiretest.Script) {
			s.Connect(ruletest.App).Send(`{"createIndexes": "orders", "indexes": [%s]}`, ruletest.RefIndex)
			ruletest.Phases([2]int{}, [2]int{15, 0})(s)
		}},

		{Name: "one slow operation", Play: ruletest.Phases([2]int{}, [2]int{1, 0}), Status: analyze.Checked},
		{Name: "always some slow", Play: ruletest.Phases([2]int{15, 0}, [2]int{20, 0})},
		{Name: "awaited getMore", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App)
			ruletest.Load(s, ruletest.Watch(c, 1, ruletest.PlainStream), 5, 0, 0)
			for range 20 {
				ruletest.Await(c, 1)
				s.Wait(200 * time.Millisecond)
				c.Batch(1, "")
			}
		}},
		{Name: "no baseline", Play: func(s *wiretest.Script) { ruletest.Load(s, s.Connect(ruletest.App), 1, 15, 0) }, Status: analyze.Unchecked},
	})
}
