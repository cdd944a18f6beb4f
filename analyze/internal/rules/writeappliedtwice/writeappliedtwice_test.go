package writeappliedtwice_test

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

const (
	inc      = `{"update": "stock", "updates": [{"q": {"_id": 7}, "u": {"$inc": {"n": 5}}}]}`
	modified = `{"n": 1, "nModified": 1}`
)

var app = ruletest.Member("10.0.0.1:1", "primary")

// retry gives up on a write after a second, and sends another on a new connection. By default both are the same $inc, and are applied.
type retry struct {
	first, again string
	// late is the reply to the first, or "none".
	late, reply string
	delay       time.Duration
}

func (r retry) play(s *wiretest.Script) {
	first := s.Connect(app).Send("%s", cmp.Or(r.first, inc))
	s.Wait(time.Second)
	first.HalfClose(wire.Client)
	s.Wait(r.delay)
	s.Connect(app).Send("%s", cmp.Or(r.again, r.first, inc)).Reply("%s", cmp.Or(r.reply, modified))
	if r.late != "none" {
		first.Reply("%s", cmp.Or(r.late, r.reply, modified))
	}
	first.Close(wire.Client)
}

// among plays a retry between equal writes that come at a pace.
func (r retry) among(pause time.Duration) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		c := s.Connect(app)
		for i := range 20 {
			s.Wait(pause)
			if i == 10 {
				r.play(s)
			} else {
				c.Send(inc).Reply(modified)
			}
		}
	}
}

// counted loses the first reply, and reads the counter before and after.
func counted(after int, level wire.Redaction) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		const find = `{"find": "stock", "filter": {"_id": 7}}`
		reader := app
		reader.Redacted = level
		c := s.Connect(reader).Send(`{"update": "stock", "updates": [{"q": {"_id": 7}, "u": {"$inc": {"n": 1}}}]}`).Reply(modified)
		c.Send(find).Batch(0, `{"_id": 7, "n": 100}`)
		retry{late: "none"}.play(s)
		c.Send(find).Batch(0, `{"_id": 7, "n": %d}`, after)
	}
}

func TestWriteAppliedTwice(t *testing.T) {
	const (
		claim  = `{"findAndModify": "stock", "query": {"state": "new"}, "update": {"$inc": {"n": 1}}}`
		stored = ruletest.Stored
	)
	update := func(change string) string {
		return `{"update": "stock", "updates": [{"q": {"_id": 7}, "u": ` + change + `}]}`
	}
	numbered := func(n int, more string) string {
		return fmt.Sprintf(`%s, "lsid": {"id": 1}, "txnNumber": %d%s}`, inc[:len(inc)-1], n, more)
	}
	insert := func(id, total int) string {
		return fmt.Sprintf(`{"insert": "stock", "documents": [{"_id": %d, "total": %d, "at": {"$date": {"$numberLong": "%[1]d"}}}]}`, id, total)
	}
	found := func(id int) string { return fmt.Sprintf(`{"lastErrorObject": {"n": 1}, "value": {"_id": %d}}`, id) }
	ruletest.Check(t, "write-applied-twice", []ruletest.Scenario{
		{Name: "$inc", Play: retry{}.play, Want: "error 1", Says: "Set retryWrites=true"},
		{Name: "long ago", Play: func(s *wiretest.Script) { retry{}.play(s); s.Wait(time.Hour); s.Connect(app) }, Want: "error 1"},
		{Name: "$push", Play: retry{first: update(`{"$push": {"log": "a"}}`)}.play, Want: "error 1", Says: "{_id 7}"},
		{Name: "findAndModify", Play: retry{first: claim, reply: found(1)}.play, Want: "error 1"},
		{Name: "insert with a new _id", Play: retry{first: insert(1, 9), again: insert(2, 9), reply: stored}.play, Want: "error 1", Says: "{_id 1} {_id 2}"},
		{Name: "a new retryable write", Play: retry{first: numbered(1, ""), again: numbered(2, "")}.play, Want: "error 1", Says: "own retry safe"},
		{Name: "sooner than its habit", Play: retry{}.among(time.Second), Want: "error 1"},
		{Name: "three times", Want: "error 1", Says: "applied 3 times", Play: func(s *wiretest.Script) {
			first := s.Connect(app).Send(inc).HalfClose(wire.Client)
			retry{}.play(s)
			first.Reply(modified).Close(wire.Client)
		}},
		{Name: "the close comes after the second attempt", Want: "error 1", Play: func(s *wiretest.Script) {
			first := s.Connect(app).Send(inc)
			s.Wait(time.Second)
			s.Connect(app).Send(inc).Reply(modified)
			first.HalfClose(wire.Client).Reply(modified).Close(wire.Client)
		}},
		{Name: "the reply never arrives", Want: "error 1", Says: "never got the reply", Play: func(s *wiretest.Script) {
			first := s.Connect(app).Send(inc).Reply(modified)
			s.Wait(time.Second)
			s.Connect(app).Send(inc).Reply(modified)
			first.Trouble(wire.Trouble{Kind: wire.Unacknowledged, Side: wire.Server}, time.Second)
		}},
		{Name: "after a write concern error", Want: "error 1", Play: func(s *wiretest.Script) {
			s.Connect(app).Send(inc).Reply(`{"n": 1, "nModified": 1, "writeConcernError": {"code": 64}}`).Send(inc).Reply(modified)
		}},
		{Name: "a failover may have undone the first", Want: "info 1", Says: "may have been", Play: func(s *wiretest.Script) {
			s.Connect(app).Send(inc).Reply(`{"n": 1, "nModified": 1, "writeConcernError": {"code": 11602}}`)
			s.Connect(ruletest.Member("10.0.0.2:1", "primary")).Send(inc).Reply(modified)
		}},
		{Name: "a counter shows it", Play: counted(110, wire.NotRedacted), Want: "error 1", Says: "Later reads show"},
		{Name: "the first _id is found", Want: "error 1", Play: func(s *wiretest.Script) {
			retry{first: insert(1, 9), again: insert(2, 9), late: "none", reply: stored}.play(s)
			s.Connect(app).Send(`{"find": "stock", "filter": {"_id": 1}}`).Batch(0, `{"_id": 1}`)
		}},
		{Name: "no reply", Play: retry{late: "none"}.play, Want: "info 1", Says: "may have been"},
		{Name: "at its usual pace", Play: retry{delay: time.Second}.among(time.Second), Want: "info 1", Says: "may have meant both"},

		{Name: "no reply, at its usual pace", Play: retry{delay: time.Second, late: "none"}.among(time.Second)},
		{Name: "a counter shows one", Play: counted(105, wire.NotRedacted)},
		{Name: "a counter's pseudonym shows nothing", Play: counted(110, wire.ValuesRedacted), Want: "info 1", Status: analyze.Partial},
		{Name: "retryable", Play: retry{first: numbered(1, "")}.play, Status: analyze.Checked},
		{Name: "retryable, among equal writes", Play: func(s *wiretest.Script) {
			first := s.Connect(app).Send("%s", numbered(1, "")).HalfClose(wire.Client)
			s.Connect(app).Send("%s", numbered(8, "")).Reply(modified).Send("%s", numbered(1, "")).Reply(modified)
			first.Reply(modified).Close(wire.Client)
		}},
		{Name: "transaction", Play: retry{first: numbered(1, `, "autocommit": false`), again: numbered(2, `, "autocommit": false`)}.play},
		{Name: "idempotent", Play: retry{first: update(`{"$set": {"n": 5}}`)}.play},
		{Name: "a guard stops one", Play: retry{late: `{"n": 0, "nModified": 0}`}.play},
		{Name: "the first fails", Play: retry{late: `{"ok": 0, "code": 10107}`}.play},
		{Name: "another amount", Play: retry{again: update(`{"$inc": {"n": 6}}`)}.play},
		{Name: "another document", Play: retry{first: insert(1, 9), again: insert(2, 8), reply: stored}.play},
		{Name: "the same _id", Play: retry{first: insert(1, 9), late: "none", reply: stored}.play},
		{Name: "two jobs of a queue", Play: retry{first: claim, late: found(1), reply: found(2)}.play},
		{Name: "much later", Play: retry{delay: time.Minute}.play},
		{Name: "each answered", Play: func(s *wiretest.Script) {
			first := s.Connect(app).Send(inc)
			s.Wait(time.Second)
			s.Connect(app).Send(inc).Reply(modified)
			first.Reply(modified).Close(wire.Client)
		}},
	})
}
