package rules_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
)

// load sends a hundred queries every five seconds. In each round, some take long or fail.
func load(s *script, c *conn, rounds, slow, failing int) {
	for range rounds {
		for i := range 100 {
			c.Send(`{"find": "orders", "filter": {"ref": %d}}`, i)
			if i < slow {
				s.Wait(200 * ms)
			}
			if i < failing {
				c.Fail(50, "timed out")
			} else {
				c.Batch(0, "")
			}
		}
		s.Wait(5*second - time.Duration(slow)*200*ms)
	}
}

func phases(before, during [2]int) func(*script) {
	return func(s *script) {
		c := s.Connect(app)
		load(s, c, 5, before[0], before[1])
		load(s, c, 1, during[0], during[1])
		load(s, c, 2, before[0], before[1])
	}
}

func TestLatencySpike(t *testing.T) {
	check(t, "latency-spike", []scenario{
		{name: "spike", play: phases([2]int{}, [2]int{15, 0}), want: "info 15", says: "shop.orders find {ref: ?}, from 10.0.0.5 (shop)"},
		{name: "during an index build", want: "info 15", says: "index build on shop.orders", play: func(s *script) {
			s.Connect(app).Send(`{"createIndexes": "orders", "indexes": [%s]}`, refIndex)
			phases([2]int{}, [2]int{15, 0})(s)
		}},

		{name: "one slow operation", play: phases([2]int{}, [2]int{1, 0}), status: analyze.Checked},
		{name: "always some slow", play: phases([2]int{15, 0}, [2]int{20, 0})},
		{name: "awaited getMore", play: func(s *script) {
			c := s.Connect(app)
			load(s, watch(c, 1, plainStream), 5, 0, 0)
			for range 20 {
				await(c, 1)
				s.Wait(200 * ms)
				c.Batch(1, "")
			}
		}},
		{name: "no baseline", play: func(s *script) { load(s, s.Connect(app), 1, 15, 0) }, status: analyze.Unchecked},
	})
}

func TestErrorBurst(t *testing.T) {
	check(t, "error-burst", []scenario{
		{name: "burst", play: phases([2]int{0, 1}, [2]int{0, 40}), want: "info 40", says: "40 of 100 operations failed (40%), against the usual 1%"},
		{name: "after an election", want: "info 40", says: "the election at 12:00:25", play: func(s *script) {
			c := s.Connect(member("10.0.0.1:1", "primary"))
			load(s, c, 5, 0, 0)
			s.Connect(member("10.0.0.2:1", "primary"))
			load(s, c, 1, 0, 40)
		}},
		{name: "on a key of a map", want: "info 40", says: "shop.orders find {tenants.*.plan: ?}, from", play: func(s *script) {
			c := s.Connect(app)
			load(s, c, 5, 0, 0)
			for range 40 {
				c.Send(`{"find": "orders", "filter": {"tenants.globex.plan": 1}}`).Fail(50, "timed out")
			}
			s.Wait(5 * second)
			for i := range 30 {
				c.Send(`{"find": "orders", "filter": {"tenants.initech%d.plan": 1}}`, i).Batch(0, "")
			}
		}},

		{name: "steady errors", play: phases([2]int{0, 20}, [2]int{0, 30}), status: analyze.Checked},
		{name: "streams closed by their client", play: func(s *script) {
			c := s.Connect(app)
			load(s, c, 5, 0, 0)
			for cursor := int64(1); cursor <= 20; cursor++ {
				reader := await(watch(s.Connect(app), cursor, plainStream), cursor)
				kill(c, cursor)
				reader.Fail(237, "cursor killed")
			}
		}},
		{name: "a few together", play: phases([2]int{}, [2]int{0, 5})},
	})
}
