package cursorleak_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func TestCursorLeak(t *testing.T) {
	leave := func(cursors int64, every time.Duration, then func(*wiretest.Conn, int64)) func(*wiretest.Script) {
		return func(s *wiretest.Script) {
			c := s.Connect(ruletest.App)
			for cursor := int64(1); cursor <= cursors; cursor++ {
				c.Send(`{"find": "orders", "lsid": {"id": %d}}`, cursor).Batch(cursor, `{}`)
				then(c, cursor)
				s.Wait(every)
			}
			s.Wait(time.Minute)
		}
	}
	nothing := func(*wiretest.Conn, int64) {}
	ruletest.Check(t, "cursor-leak", []ruletest.Scenario{
		{Name: "piling up", Play: leave(20, time.Second, nothing), Want: "warning 20", Says: "held 20 of them at once"},
		{Name: "for an hour", Play: leave(120, 30*time.Second, nothing), Want: "warning 120"},

		{Name: "a few", Play: leave(5, time.Second, nothing)},
		{Name: "too seldom to pile up", Play: leave(30, 5*time.Minute, nothing)},
		{Name: "read to the end", Play: leave(20, time.Second, func(c *wiretest.Conn, cursor int64) { ruletest.Await(c, cursor).Batch(0, `{}`) })},
		{Name: "killed", Play: leave(20, time.Second, func(c *wiretest.Conn, cursor int64) { ruletest.Kill(c, cursor) })},
		{Name: "sessions ended", Play: leave(20, time.Second, func(c *wiretest.Conn, cursor int64) { c.Post(`{"endSessions": [{"id": %d}]}`, cursor) })},
		{Name: "gaps that may hide the kills", Play: leave(20, time.Second, func(c *wiretest.Conn, _ int64) { c.Gap(wire.Client) })},
		{Name: "tailable cursors in use", Play: func(s *wiretest.Script) {
			for cursor := range int64(20) {
				ruletest.Await(ruletest.Watch(s.Connect(ruletest.App), cursor+1, ruletest.PlainStream), cursor+1)
			}
			s.Wait(time.Minute)
		}},
		{Name: "cut off by a restart", Play: func(s *wiretest.Script) {
			for cursor := range int64(20) {
				ruletest.Await(ruletest.Watch(s.Connect(ruletest.App), cursor+1, ruletest.PlainStream), cursor+1).Close(wire.Server)
			}
			s.Wait(time.Minute)
		}},
		{Name: "a slow reader", Play: func(s *wiretest.Script) {
			leave(20, 0, nothing)(s)
			ruletest.Next(s.Connect(ruletest.App), 1, `{}`)
		}},
	})
}
