package changestreamrestart_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func TestChangeStreamRestart(t *testing.T) {
	reopen := func(pipeline string) func(*wiretest.Script) {
		return func(s *wiretest.Script) {
			ruletest.Watch(ruletest.Kill(ruletest.Watch(s.Connect(ruletest.App), 1, ruletest.PlainStream), 1), 2, pipeline)
		}
	}
	read := func(s *wiretest.Script, c *wiretest.Conn, seconds int, cursors ...int64) {
		for range seconds {
			s.Wait(time.Second)
			for _, cursor := range cursors {
				ruletest.Next(c, cursor, "")
			}
		}
	}
	ruletest.Check(t, "change-stream-restart", []ruletest.Scenario{
		{Name: "killed and reopened", Play: reopen(ruletest.PlainStream), Want: "warning 1", Says: "The old stream was healthy."},
		{Name: "writes in the gap", Want: "error 1", Says: "At least 2 events fell in the gaps", Play: func(s *wiretest.Script) {
			c := ruletest.Kill(ruletest.Watch(s.Connect(ruletest.App), 1, ruletest.PlainStream), 1)
			ruletest.Watch(c.Send(ruletest.Order).Reply(ruletest.Stored).Send(ruletest.Order).Reply(ruletest.Stored), 2, ruletest.PlainStream)
		}},
		{Name: "old one stalled", Want: "error 1", Says: "The old stream was stalled.", Play: func(s *wiretest.Script) {
			c := ruletest.Watch(s.Connect(ruletest.App), 1, ruletest.PlainStream)
			ruletest.Starve(s, c, ruletest.Order, ruletest.Stored, "")
			ruletest.Watch(ruletest.Kill(c, 1), 2, ruletest.PlainStream)
		}},
		{Name: "watchdog closes the connection", Want: "warning 1", Says: "lost its connection during a getMore", Play: func(s *wiretest.Script) {
			spare := s.Connect(ruletest.App)
			old := ruletest.Await(ruletest.Watch(s.Connect(ruletest.App), 1, ruletest.PlainStream), 1).HalfClose(wire.Client)
			ruletest.Watch(spare, 2, ruletest.PlainStream)
			old.Batch(1, "").Close(wire.Client)
		}},
		{Name: "after an error", Want: "warning 1", Says: "of unknown health", Play: func(s *wiretest.Script) {
			ruletest.Watch(ruletest.Await(ruletest.Watch(s.Connect(ruletest.App), 1, ruletest.PlainStream), 1).Fail(286, "history lost"), 2, ruletest.PlainStream)
		}},
		{Name: "left unread before a write", Want: "error 1", Says: "healthy. At least 1 event fell", Play: func(s *wiretest.Script) {
			c := ruletest.Watch(s.Connect(ruletest.App), 1, ruletest.PlainStream)
			read(s, c, 2, 1)
			ruletest.Watch(c.Send(ruletest.Order).Reply(ruletest.Stored), 2, ruletest.PlainStream).Send(ruletest.Order).Reply(ruletest.Stored)
			read(s, c, 20, 2)
		}},
		{Name: "killed during a getMore", Want: "warning 2", Says: "healthy each time", Status: analyze.Checked, Play: func(s *wiretest.Script) {
			c, other := s.Connect(ruletest.App), s.Connect(ruletest.App)
			ruletest.Await(ruletest.Watch(c, 1, ruletest.PlainStream), 1)
			other.Send(`{"killCursors": "orders", "cursors": [{"$numberLong": "1"}]}`)
			c.Fail(237, "cursor killed")
			ruletest.Await(ruletest.Watch(c, 2, ruletest.PlainStream), 2)
			ruletest.Kill(other.Reply(`{}`), 2)
			ruletest.Watch(c.Reply(`{"cursor": {"id": {"$numberLong": "2"}, "nextBatch": [], "postBatchResumeToken": {}}}`), 3, ruletest.PlainStream)
		}},
		{Name: "old ones simply left", Want: "warning 5", Says: "was left unread", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App)
			for cursor := range int64(6) {
				read(s, ruletest.Watch(c, cursor+1, ruletest.PlainStream), 6, cursor+1)
			}
		}},
		{Name: "old ones killed just after", Want: "warning 2", Play: func(s *wiretest.Script) {
			c := ruletest.Watch(s.Connect(ruletest.App), 1, ruletest.PlainStream)
			for cursor := int64(1); cursor < 3; cursor++ {
				read(s, c, 5, cursor)
				ruletest.Kill(ruletest.Watch(c, cursor+1, ruletest.PlainStream), cursor)
			}
			read(s, c, 5, 3)
		}},

		{Name: "resumeAfter", Play: reopen(`{"$changeStream": {"resumeAfter": {"_data": "01"}}}`), Status: analyze.Checked},
		{Name: "startAfter", Play: reopen(`{"$changeStream": {"startAfter": {"_data": "01"}}}`)},
		{Name: "startAtOperationTime", Play: reopen(`{"$changeStream": {"startAtOperationTime": {"$timestamp": {"t": 1, "i": 1}}}}`)},
		{Name: "another pipeline", Play: reopen(ruletest.PlainStream + `, {"$match": {"operationType": "delete"}}`)},
		{Name: "a second parallel stream", Play: func(s *wiretest.Script) {
			c := ruletest.Watch(s.Connect(ruletest.App), 1, ruletest.PlainStream)
			read(s, c, 5, 1)
			read(s, ruletest.Watch(c, 2, ruletest.PlainStream), 40, 1, 2)
			ruletest.Kill(ruletest.Kill(c, 1), 2)
			s.Wait(time.Minute)
		}},
		{Name: "another client", Play: func(s *wiretest.Script) {
			ruletest.Kill(ruletest.Watch(s.Connect(ruletest.App), 1, ruletest.PlainStream), 1)
			ruletest.Watch(s.Connect(wiretest.Client{Application: "audit"}), 2, ruletest.PlainStream)
		}},
		{Name: "after an invalidate event", Play: func(s *wiretest.Script) {
			ruletest.Watch(ruletest.Await(ruletest.Watch(s.Connect(ruletest.App), 1, ruletest.PlainStream), 1).Batch(0, `{"_id": 1, "operationType": "invalidate"}`), 2, ruletest.PlainStream)
		}},
		{Name: "one new process", Play: func(s *wiretest.Script) {
			ruletest.Kill(ruletest.Watch(s.Connect(ruletest.App), 1, ruletest.PlainStream), 1).Close(wire.Client)
			ruletest.Watch(s.Connect(ruletest.App), 2, ruletest.PlainStream)
		}},
		{Name: "stream older than the capture", Status: analyze.Partial, Play: func(s *wiretest.Script) {
			ruletest.Await(s.Connect(wiretest.Client{MidStream: true}), 1).Reply(`{"cursor": {"id": {"$numberLong": "1"}, "nextBatch": [], "postBatchResumeToken": {}}}`)
		}},
	})
}
