package orphanedanswer_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

const anAnswer = `{"_id": 2, "in_answer_to": 1, "processed_by": []}`

func ask(s *wiretest.Script) *wiretest.Conn {
	c := s.Connect(ruletest.App)
	c.Send(`{"insert": "msg", "documents": [{"_id": 1, "in_answer_to": null, "processed_by": []}]}`).Reply(`{"n": 1}`)
	return c.Send(`{"insert": "msg", "documents": [%s]}`, anAnswer).Reply(`{"n": 1}`)
}

func poll(s *wiretest.Script, c *wiretest.Conn, times, window int) {
	for range times {
		s.Wait(250 * time.Millisecond)
		c.Send(`{"find": "msg", "filter": {"processed_by": {"$ne": "me"}}, "limit": %d}`, window).Batch(0, `{"_id": 2}`)
		c.Send(`{"find": "msg", "filter": {"_id": 2}}`).Batch(0, anAnswer)
	}
}

func TestOrphanedAnswer(t *testing.T) {
	renamed := func(s *wiretest.Script) {
		c := s.Connect(ruletest.App)
		for range 5 {
			c.Send(`{"find": "mail", "filter": {"seen": false}}`).Batch(0, `{"_id": 2, "head": {"re": 1}, "seen": false}`)
		}
	}
	then := func(write, reply string) func(*wiretest.Script) {
		return func(s *wiretest.Script) {
			c := ask(s)
			poll(s, c, 10, 4)
			c.Send("%s", write).Reply("%s", reply)
			s.Wait(time.Minute)
		}
	}
	markAll := func(filter string) string {
		return `{"update": "msg", "updates": [{"q": ` + filter + `, "u": {"$push": {"processed_by": "me"}}, "multi": true}]}`
	}
	ruletest.Check(t, "orphaned-answer", []ruletest.Scenario{
		{Name: "polled for ever", Play: func(s *wiretest.Script) { poll(s, ask(s), 10, 4) }, Want: "warning 1", Says: "19 needless reads in all. At worst they take 1 of the poll window's 4 places"},
		{Name: "fills the window", Play: func(s *wiretest.Script) { poll(s, ask(s), 10, 1) }, Want: "error 1", Says: "answers the request of frame 4"},
		{Name: "deleted at its expiry", Want: "warning 1", Play: func(s *wiretest.Script) {
			c := ask(s)
			poll(s, c, 10, 4)
			c.Send(`{"delete": "msg", "deletes": [{"q": {"_id": 2}}]}`).Reply(`{"n": 1}`)
		}},
		{Name: "long ago", Want: "warning 1", Play: func(s *wiretest.Script) { poll(s, ask(s), 10, 4); s.Wait(20 * time.Minute) }},
		{Name: "older than the capture", Play: func(s *wiretest.Script) { poll(s, s.Connect(wiretest.Client{MidStream: true}), 10, 4) }, Want: "warning 1"},
		{Name: "in a later batch", Want: "warning 1", Play: func(s *wiretest.Script) {
			c := ask(s)
			for range 5 {
				c.Send(`{"find": "msg", "filter": {"processed_by": []}}`).Batch(7, `{"_id": 1}`)
				c.Send(`{"getMore": {"$numberLong": "7"}, "collection": "msg"}`).Batch(0, `{"_id": 2}`)
			}
		}},
		{Name: "other field names", Play: renamed, Want: "warning 1", Config: analyze.Config{MessageBus: analyze.MessageBus{AnswerField: "head.re", ConsumedField: "seen"}}},
		{Name: "polled by a pipeline", Want: "warning 1", Play: func(s *wiretest.Script) {
			c := ask(s)
			for range 5 {
				c.Send(`{"aggregate": "msg", "pipeline": [{"$match": {"processed_by": []}}, {"$project": {"_id": 1}}]}`).Batch(0, `{"_id": 2}`)
			}
		}},
		{Name: "another request's answers are marked", Play: then(markAll(`{"in_answer_to": 9}`), `{"nModified": 1}`), Want: "warning 1"},
		{Name: "a mark that matches nothing", Play: then(markAll(`{"to": "me"}`), `{"nModified": 0}`), Want: "warning 1"},

		{Name: "marked by its request", Play: then(markAll(`{"in_answer_to": 1}`), `{"nModified": 1}`), Status: analyze.Checked},
		{Name: "marked by the pseudonym of a number", Status: analyze.Partial, Play: func(s *wiretest.Script) {
			s.Connect(wiretest.Client{Redacted: wire.ValuesRedacted}).Send(`{"find": "msg"}`).Batch(0, `{"_id": 2, "in_answer_to": 1, "processed_by": 7}`)
		}},
		{Name: "marked unnamed", Play: then(markAll(`{"to": "me"}`), `{"nModified": 1}`), Status: analyze.Partial},
		{Name: "taken off the bus", Play: then(`{"findAndModify": "msg", "query": {"to": "me"}, "remove": true}`, `{"value": {"_id": 2}}`), Status: analyze.Checked},
		{Name: "a slow consumer's last answer", Play: func(s *wiretest.Script) {
			c := ask(s)
			poll(s, c, 10, 4)
			c.Send("%s", markAll(`{"_id": 2}`)).Reply(`{"nModified": 1}`)
			for range 8 {
				s.Wait(250 * time.Millisecond)
				c.Send(`{"find": "msg", "filter": {"processed_by": []}}`).Batch(0, `{"_id": 4, "in_answer_to": 3, "processed_by": []}`)
			}
		}},
		{Name: "other field names, not configured", Play: renamed},
		{Name: "awaited, if slowly", Play: func(s *wiretest.Script) {
			c := ask(s)
			poll(s, c, 10, 4)
			c.Send(`{"update": "msg", "updates": [{"q": {"_id": {"$in": [2]}}, "u": {"$addToSet": {"processed_by": "me"}}}]}`).Reply(`{"n": 1}`)
		}},
		{Name: "not yet marked when the capture ends", Play: func(s *wiretest.Script) { poll(s, ask(s), 1, 4) }},
		{Name: "polled configuration", Play: func(s *wiretest.Script) {
			c := ask(s)
			for range 20 {
				c.Send(`{"find": "config"}`).Batch(0, `{"_id": 2, "rev": 1}`)
			}
		}},
		{Name: "a forum's replies", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App)
			for range 20 {
				c.Send(`{"find": "posts", "filter": {"thread": 7}}`).Batch(0, `{"_id": 2, "in_answer_to": 1}`)
			}
		}},
	})
}
