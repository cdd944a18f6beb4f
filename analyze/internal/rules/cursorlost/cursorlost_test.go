package cursorlost_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

const session = `"lsid": {"id": {"$uuid": "84573620-34e5-4dca-b422-05848f230ce9"}}`

// open opens the cursor 7.
func open(c *wiretest.Conn) *wiretest.Conn {
	return c.Send(`{"find": "orders", %s}`, session).Batch(7, `{}`)
}

func more(c *wiretest.Conn, id int64) *wiretest.Conn {
	return c.Send(`{"getMore": {"$numberLong": "%d"}, "collection": "orders", %s}`, id, session)
}

func lose(c *wiretest.Conn, id int64) { more(c, id).Fail(43, "cursor not found") }

// router is a client of the nth mongos, at an address that may be a balancer's.
func router(n int, address string) wiretest.Client {
	return wiretest.Client{Application: "shop", Server: address, Hello: fmt.Sprintf(
		`{"isWritablePrimary": true, "msg": "isdbgrid", "topologyVersion": {"processId": {"$oid": "60000000%016x"}}}`, n)}
}

func TestCursorLost(t *testing.T) {
	const first, second, balancer = "10.0.0.1:27017", "10.0.0.2:27017", "10.0.0.9:27017"
	app, admin, joined := ruletest.App, wiretest.Client{Application: "admin", Address: "10.0.0.6"}, wiretest.Client{MidStream: true}
	across := func(opener, reader wiretest.Client, pause time.Duration) func(*wiretest.Script) {
		return func(s *wiretest.Script) {
			open(s.Connect(opener))
			s.Wait(pause)
			lose(s.Connect(reader), 7)
		}
	}
	killedBy := func(killer wiretest.Client, command string) func(*wiretest.Script) {
		return func(s *wiretest.Script) {
			c := open(s.Connect(app))
			s.Connect(killer).Send("%s", command).Reply(`{}`)
			s.Wait(5 * time.Second)
			lose(c, 7)
		}
	}
	const kill = `{"killCursors": "orders", "cursors": [{"$numberLong": "7"}]}`
	ruletest.Check(t, "cursor-lost", []ruletest.Scenario{
		{Name: "timeout", Play: across(app, app, 11*time.Minute), Want: "warning 1 timeout", Says: "unread for 11 min"},
		{Name: "a short timeout", Play: across(router(1, first), router(1, first), 5*time.Second), Want: "warning 1 timeout", Says: "cursorTimeoutMillis"},
		{Name: "opened before the capture", Want: "warning 1 timeout", Says: "before the input", Play: func(s *wiretest.Script) { lose(s.Connect(joined), 7) }},
		{Name: "some opened before the capture", Want: "warning 2 timeout", Play: func(s *wiretest.Script) {
			c := s.Connect(joined)
			lose(c, 6)
			more(c, 7).Batch(7, `{}`)
			s.Wait(time.Minute)
			lose(c, 7)
		}},
		{Name: "a client that is named later", Want: "warning 2 timeout", Says: "2 reads of shop.orders by 10.0.0.5 (export)", Play: func(s *wiretest.Script) {
			c := s.Connect(joined)
			lose(c, 6)
			more(c, 7).Batch(7, `{}`)
			s.Wait(time.Minute)
			lose(c, 7)
			open(s.Connect(wiretest.Client{Application: "export"}))
		}},
		{Name: "a timeout on both sides of a proxy", Want: "warning 1 timeout", Play: func(s *wiretest.Script) {
			inner := open(s.Connect(wiretest.Client{MidStream: true, Address: "10.0.0.9"}))
			outer := open(s.Connect(wiretest.Client{MidStream: true, Server: balancer}))
			s.Wait(time.Minute)
			lose(inner, 7)
			lose(outer, 7)
		}},

		{Name: "before a balancer", Play: across(router(1, balancer), router(2, balancer), 5*time.Second), Want: "warning 1 other-server"},
		{Name: "before a balancer, without handshakes", Play: across(joined, joined, 0), Want: "warning 1 other-server"},
		{Name: "behind a balancer", Play: across(joined, wiretest.Client{MidStream: true, Server: second}, 5*time.Second), Want: "warning 1 other-server"},
		{Name: "at one mongos", Want: "warning 3 other-server", Play: func(s *wiretest.Script) {
			c := s.Connect(router(1, first))
			for id := range int64(3) {
				lose(c, 7+id)
			}
		}},

		{Name: "killed", Play: killedBy(admin, kill), Want: "warning 1 killed", Says: "10.0.0.6 (admin) ended the first with killCursors"},
		{Name: "all sessions killed", Play: killedBy(admin, `{"killAllSessions": []}`), Want: "warning 1 killed", Says: "killAllSessions"},
		{Name: "its session killed", Play: killedBy(admin, `{"killSessions": [`+session[len(`"lsid": `):]+`]}`), Want: "warning 1 killed"},
		{Name: "killed unseen", Want: "warning 1 killed", Says: "does not show", Play: func(s *wiretest.Script) {
			c := open(s.Connect(app))
			for range 5 {
				s.Wait(2 * time.Second)
				more(c, 7).Batch(7, `{}`)
			}
			s.Wait(2 * time.Second)
			lose(c, 7)
		}},
		{Name: "restart", Want: "warning 1 killed", Says: "restarted", Play: func(s *wiretest.Script) {
			open(s.Connect(ruletest.StartedAt(wiretest.Epoch.Add(-time.Hour)))).Close(wire.Server)
			s.Wait(10 * time.Second)
			lose(s.Connect(ruletest.StartedAt(s.Now())), 7)
		}},
		{Name: "a change stream", Want: "info 1 timeout", Play: func(s *wiretest.Script) {
			c := ruletest.Watch(s.Connect(app), 7, ruletest.PlainStream)
			s.Wait(time.Hour)
			lose(c, 7)
		}},

		{Name: "killed by its own client", Play: killedBy(app, kill), Status: analyze.Checked},
		{Name: "interrupted", Play: func(s *wiretest.Script) { more(open(s.Connect(app)), 7).Fail(237, "killed") }},
		{Name: "a member's cursor", Play: across(wiretest.Client{Internal: true}, wiretest.Client{Internal: true}, time.Hour)},
	})
}
