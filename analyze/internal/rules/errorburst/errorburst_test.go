package errorburst_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

var admin = wiretest.Client{Application: "migrate", Address: "10.0.0.9"}

// inserts sends ten new orders a second. Of each ten, some fail with a code.
func inserts(s *wiretest.Script, c *wiretest.Conn, seconds, failing, code int) {
	for i := range 10 * seconds {
		id := s.Now().UnixMicro()
		if c.Send(`{"insert": "orders", "documents": [{"_id": %d}]}`, id); i%10 < failing {
			c.Reply(`{"n": 0, "writeErrors": [{"index": 0, "code": %d, "errmsg": "refused %d"}]}`, code, id)
		} else {
			c.Reply(ruletest.Stored)
		}
		s.Wait(100 * time.Millisecond)
	}
}

// phases is ten seconds with one number of failures in ten, some seconds with another, and then the first again.
func phases(before, during, seconds, code int) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		c := s.Connect(ruletest.App)
		inserts(s, c, 10, before, code)
		inserts(s, c, seconds, during, code)
		inserts(s, c, 10, before, code)
	}
}

func TestErrorBurst(t *testing.T) {
	ruletest.Check(t, "error-burst", []ruletest.Scenario{
		{Name: "lasting", Play: phases(0, 10, 8, 121), Want: "warning 80",
			Says: "From 12:00:10 to 12:00:17, 80 operations from 10.0.0.5 (shop) failed with DocumentValidationFailure: shop.orders insert."},
		{Name: "short", Play: phases(0, 10, 2, 121), Want: "info 20"},
		{Name: "a part of the work", Play: phases(0, 3, 8, 121), Want: "warning 24", Says: "24 of 73 operations (33%)"},
		{Name: "from start to end", Want: "warning 100", Says: "none of them succeed before",
			Play: func(s *wiretest.Script) { inserts(s, s.Connect(ruletest.App), 10, 10, 13) }},
		{Name: "new keys collide among steady ones", Play: phases(1, 10, 8, 11000), Want: "warning 82"},
		{Name: "between two changes", Want: "warning 60",
			Says: "at 12:00:01, collMod from 10.0.0.9 (migrate) sets a validator on shop.orders. It ends when collMod from 10.0.0.9 (migrate) removes",
			Play: func(s *wiretest.Script) {
				c, other := s.Connect(ruletest.App), s.Connect(admin)
				inserts(s, c, 1, 0, 0)
				other.Send(`{"collMod": "orders", "validator": {"consent": true}}`).Reply(`{}`)
				other.Send(`{"collMod": "visits", "validator": {"day": 1}}`).Reply(`{}`)
				inserts(s, c, 6, 10, 121)
				other.Send(`{"collMod": "orders", "validator": {}}`).Reply(`{}`)
			}},
		{Name: "one shape among others, at a slow pace", Want: "warning 10", Says: "find {ref: ?}", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App)
			for i := range 10 {
				c.Send(`{"find": "orders", "filter": {"ref": %d}}`, i).Fail(291, "no plan")
				for range 30 {
					c.Send(`{"find": "orders", "filter": {"_id": 1}}`).Batch(0, "")
					s.Wait(time.Second)
				}
			}
		}},
		{Name: "connections cut under reads", Want: "warning 12", Says: "got no reply", Config: analyze.Config{Disable: []string{"lost-reply"}}, Play: func(s *wiretest.Script) {
			for i := range 12 {
				s.Connect(ruletest.App).Send(`{"find": "orders", "filter": {"ref": %d}}`, i).Close(wire.Server)
				s.Wait(time.Second)
			}
		}},
		{Name: "after an election", Want: "info 40", Says: "At 12:00:25, 10.0.0.2:1 is elected primary", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.Member("10.0.0.1:1", "primary"))
			ruletest.Load(s, c, 5, 0, 0)
			s.Connect(ruletest.Member("10.0.0.2:1", "primary"))
			ruletest.Load(s, c, 1, 0, 40)
		}},
		{Name: "on a key of a map", Want: "info 40", Says: "shop.orders find {tenants.*.plan: ?}.", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App)
			for i := range 40 {
				c.Send(`{"find": "orders", "filter": {"tenants.globex.plan": %d}}`, i).Fail(50, "timed out")
			}
			for i := range 30 {
				c.Send(`{"find": "orders", "filter": {"tenants.initech%d.plan": 1}}`, i).Batch(0, "")
			}
		}},

		{Name: "a steady tenth", Play: phases(1, 1, 10, 121), Status: analyze.Checked},
		{Name: "steady duplicates", Play: phases(3, 3, 10, 11000)},
		{Name: "a few together", Play: phases(0, 5, 1, 121)},
		{Name: "a lock that another holds", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App)
			for range 60 {
				c.Send(ruletest.Order).Reply(ruletest.Collided)
				s.Wait(time.Second)
			}
		}},
		{Name: "a race that one worker always loses", Play: func(s *wiretest.Script) {
			winner, loser := s.Connect(admin), s.Connect(ruletest.App)
			for i := range 60 {
				winner.Send(`{"insert": "locks", "documents": [{"_id": %d}]}`, i).Reply(ruletest.Stored)
				loser.Send(`{"insert": "locks", "documents": [{"_id": %d}]}`, i).
					Reply(`{"n": 0, "writeErrors": [{"index": 0, "code": 11000, "errmsg": "key %d"}]}`, i)
				s.Wait(time.Second)
			}
		}},
		{Name: "replies that the capture cut short", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App)
			for range 60 {
				c.Send(ruletest.Order).Reply(`{"writeErrors": [{}]}`).Last.Reply.Partial = true
				s.Wait(time.Second)
			}
		}},
		{Name: "a monitor's probe", Play: func(s *wiretest.Script) {
			c := s.Connect(admin)
			for range 30 {
				c.Send(`{"replSetGetStatus": 1, "$db": "admin"}`).Fail(76, "not running with --replSet")
				s.Wait(time.Second)
			}
		}},
		{Name: "errors that another rule accounts for", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App)
			for i := range 100 {
				c.Send(`{"aggregate": "orders", "pipeline": [{"$changeStream": {"resumeAfter": {"_data": "82"}}}]}`).Fail(286, "gone")
				s.Wait(time.Duration(100+i) * time.Millisecond)
			}
		}},
		{Name: "streams closed by their client", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App)
			for cursor := int64(1); cursor <= 20; cursor++ {
				reader := ruletest.Await(ruletest.Watch(s.Connect(ruletest.App), cursor, ruletest.PlainStream), cursor)
				ruletest.Kill(c, cursor)
				reader.Fail(237, "cursor killed")
			}
		}},
	})
}
