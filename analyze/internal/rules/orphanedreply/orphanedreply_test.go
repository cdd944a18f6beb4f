package orphanedreply_test

import (
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func TestOrphanedReply(t *testing.T) {
	ruletest.Check(t, "orphaned-reply", []ruletest.Scenario{
		{Name: "to a write that asked for none", Want: "warning 1", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App)
			c.Post(ruletest.Order)
			c.Reply(ruletest.Stored)
		}},
		{Name: "twice", Want: "warning 2", Says: "2 replies", Play: func(s *wiretest.Script) {
			s.Connect(ruletest.App).Send(ruletest.Order).Reply(ruletest.Stored).Reply(ruletest.Stored).Reply(ruletest.Stored)
		}},

		{Name: "exhaust stream", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App).Send(`{"hello": 1, "maxAwaitTimeMS": 10000}`).Reply(`{}`)
			request := c.Last.Request
			more := c.Reply(`{}`).Last
			more.Request, more.Ending, more.Continuation = request, wire.Answered, true
		}},
		{Name: "capture starts in an exhaust stream", Status: analyze.Unchecked, Play: func(s *wiretest.Script) {
			c := s.Connect(wiretest.Client{MidStream: true})
			for range 3 {
				more := c.Reply(`{}`).Last
				more.Ending, more.Reply.Flags = wire.RequestUnseen, wire.MoreToCome
			}
		}},
		{Name: "after a gap", Play: func(s *wiretest.Script) { c := s.Connect(ruletest.App); c.Gap(wire.Client); c.Reply(ruletest.Stored) }},
	})
}
