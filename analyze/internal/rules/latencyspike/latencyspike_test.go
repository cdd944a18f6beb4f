package latencyspike_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

const (
	byRef  = `{"find": "orders", "filter": {"ref": 1}}`
	byID   = `{"find": "orders", "filter": {"_id": 1}}`
	report = `{"aggregate": "events", "pipeline": [{"$group": {"_id": "$day"}}]}`
	fast   = 2 * time.Millisecond
	slow   = 400 * time.Millisecond
)

var other = wiretest.Client{Application: "ops", Address: "10.0.0.9"}

// ask sends a request a number of times, with a short pause after each reply.
func ask(s *wiretest.Script, c *wiretest.Conn, request string, times int, spent wire.Split) {
	for range times {
		c.Send("%s", request)
		s.Wait(spent.Total())
		c.Reply(`{"n": 1}`).Last.Split = spent
		s.Wait(50 * time.Millisecond)
	}
}

func server(d time.Duration) wire.Split { return wire.Split{Server: d} }

// spike has fast operations before and after some others.
func spike(before, during, after int, spent wire.Split) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		c := s.Connect(ruletest.App)
		ask(s, c, byRef, before, server(fast))
		ask(s, c, byRef, during, spent)
		ask(s, c, byRef, after, server(fast))
	}
}

// turns is traffic without keys: fast requests of one size, and then slow ones after a pause each.
func turns(pause time.Duration) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		c := s.Connect(wiretest.Client{Encrypted: true})
		for i := range 60 {
			took := fast
			if i >= 40 {
				took = time.Second
			}
			c.Turn(200, server(took))
			s.Wait(pause)
		}
	}
}

// leftOut is a spike in a redacted capture, whose original showed a trouble with each slow operation.
func leftOut(kind wire.TroubleKind, spent wire.Split) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		c := s.Connect(wiretest.Client{Redacted: wire.ValuesRedacted})
		ask(s, c, byRef, 20, server(fast))
		for range 15 {
			c.Send(byRef)
			c.Trouble(wire.Trouble{Kind: wire.LeftOut, Of: kind, Side: wire.Client, Synthetic: true}, spent.Total())
			c.Reply(`{"n": 1}`).Last.Split = spent
		}
	}
}

func TestLatencySpike(t *testing.T) {
	ruletest.Check(t, "latency-spike", []ruletest.Scenario{
		{Name: "server", Play: spike(3, 15, 20, server(slow)), Want: "warning 15 server",
			Says: "15 operations from 10.0.0.5 (shop) took 400 ms on average and up to 400 ms, against the usual 2.0 ms: shop.orders find {ref: ?}."},
		{Name: "network", Play: spike(20, 15, 20, wire.Split{Server: fast, Network: slow}), Want: "warning 15 network"},
		{Name: "client", Play: spike(20, 15, 20, wire.Split{Server: fast, Client: slow}), Want: "warning 15 client"},
		{Name: "short", Play: spike(20, 10, 20, server(200*time.Millisecond)), Want: "info 10 server"},
		{Name: "the usual comes afterwards", Play: spike(0, 15, 20, server(slow)), Want: "warning 15 server", Says: "the usual 2.0 ms"},
		{Name: "reads by _id that are slow throughout", Want: "warning 20 server",
			Play: func(s *wiretest.Script) { ask(s, s.Connect(ruletest.App), byID, 20, server(slow)) }},
		{Name: "one long stall", Play: spike(20, 1, 20, server(8*time.Second)), Want: "warning 1 server"},
		{Name: "a stall that outlasts the input", Want: "warning 1 server", Says: "had no reply after 9.0 s", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App)
			ask(s, c, byRef, 20, server(fast))
			c.Send(byRef)
			s.Wait(9 * time.Second)
		}},
		{Name: "an fsync lock", Want: "warning 1 blocked", Says: "fsync from 10.0.0.9 (ops) locks 10.0.0.1:27017", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App)
			ask(s, c, ruletest.Order, 20, server(fast))
			s.Connect(other).Send(`{"fsync": 1, "lock": true, "$db": "admin"}`).Reply(`{}`)
			ask(s, c, ruletest.Order, 1, server(8*time.Second))
		}},
		{Name: "long after a lock whose release was not seen", Want: "warning 1 server", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App)
			s.Connect(other).Send(`{"fsync": 1, "lock": true, "$db": "admin"}`).Reply(`{}`)
			ask(s, c, ruletest.Order, 300, server(fast))
			ask(s, c, ruletest.Order, 1, server(8*time.Second))
		}},
		{Name: "a document that an unseen client holds", Want: "warning 3 blocked", Says: "the one document that they write", Play: func(s *wiretest.Script) {
			const update = `{"update": "orders", "updates": [{"q": {"_id": %d}, "u": {"$inc": {"n": 1}}}]}`
			c := s.Connect(ruletest.App)
			ask(s, c, fmt.Sprintf(update, 2), 20, server(fast))
			var waiters []*wiretest.Conn
			for range 3 {
				waiters = append(waiters, s.Connect(ruletest.App).Send(update, 1))
			}
			ask(s, c, fmt.Sprintf(update, 2), 150, server(fast))
			for _, waiter := range waiters {
				waiter.Reply(`{"n": 1}`)
			}
		}},
		{Name: "during an index build", Want: "warning 15 server", Says: `createIndexes from 10.0.0.9 (ops) builds the index {"ref": 1, "at": -1}`,
			Play: func(s *wiretest.Script) {
				s.Connect(other).Send(`{"createIndexes": "orders", "indexes": [%s]}`, ruletest.RefIndex)
				spike(20, 15, 0, server(slow))(s)
			}},
		{Name: "beside heavy work", Want: "warning 15 server", Says: "10.0.0.9 (ops) began heavy work: shop.events aggregate", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App)
			ask(s, c, byRef, 20, server(fast))
			heavy := s.Connect(other).Send(report)
			ask(s, c, byRef, 15, server(slow))
			heavy.Batch(0, "")
		}},
		{Name: "beside a flood", Want: "warning 15 server", Says: "10.0.0.9 (ops) sent ", Play: func(s *wiretest.Script) {
			c, flood := s.Connect(ruletest.App), s.Connect(other)
			ask(s, c, byRef, 100, server(fast))
			for range 15 {
				for range 300 {
					ruletest.Work(flood)
				}
				ask(s, c, byRef, 1, server(slow))
			}
		}},
		{Name: "a slow shard", Want: "warning 1 server", Says: "waited for the shard at 10.0.0.3:27018", Play: func(s *wiretest.Script) {
			c := s.Connect(wiretest.Client{Hello: `{"isWritablePrimary": true, "msg": "isdbgrid"}`})
			relay := s.Connect(wiretest.Client{Address: "10.0.0.1", Server: "10.0.0.3:27018", Internal: true})
			for i := range 21 {
				c.Send(byRef)
				ask(s, relay, byRef, 1, server(fast+time.Duration(i/20)*8*time.Second))
				c.Batch(0, "")
			}
		}},
		{Name: "on the new connections of an older pool", Want: "warning 15 server", Play: func(s *wiretest.Script) {
			ask(s, s.Connect(wiretest.Client{MidStream: true}), byRef, 20, server(fast))
			ask(s, s.Connect(ruletest.App), byRef, 15, server(slow))
		}},
		{Name: "replies that are delayed beyond the capture", Want: "warning 15 network", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App)
			ask(s, c, byRef, 20, server(fast))
			for range 15 {
				ask(s, c, byRef, 1, server(fast))
				c.Trouble(wire.Trouble{Kind: wire.Delayed, Side: wire.Server, Usual: time.Millisecond}, slow)
			}
		}},
		{Name: "TLS without keys", Play: turns(100 * time.Millisecond), Want: "warning 20 server", Status: analyze.Checked},
		{Name: "redacted: a slow server beside loss", Play: leftOut(wire.Retransmitted, server(slow)), Want: "warning 15 server", Status: analyze.Partial},

		{Name: "redacted: loss", Play: leftOut(wire.Retransmitted, wire.Split{Network: slow}), Status: analyze.Partial},
		{Name: "redacted: a slow reader", Play: leftOut(wire.ZeroWindow, wire.Split{Client: slow}), Status: analyze.Partial},
		{Name: "a stream that falls idle under TLS", Play: turns(time.Millisecond)},
		{Name: "one slow operation", Play: spike(20, 1, 20, server(2*time.Second)), Status: analyze.Checked},
		{Name: "always slow", Play: spike(0, 30, 0, server(slow))},
		{Name: "always some slow", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App)
			for range 60 {
				ask(s, c, byRef, 9, server(fast))
				ask(s, c, byRef, 1, server(slow))
			}
		}},
		{Name: "a slow report among fast queries", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App)
			ask(s, c, byRef, 20, server(fast))
			ask(s, c, report, 3, server(8*time.Second))
		}},
		{Name: "awaited getMore", Play: func(s *wiretest.Script) {
			c := ruletest.Watch(s.Connect(ruletest.App), 1, ruletest.PlainStream)
			for range 20 {
				ruletest.Await(c, 1)
				s.Wait(time.Second)
				c.Batch(1, "")
			}
		}},
		{Name: "no baseline", Play: spike(1, 0, 0, wire.Split{}), Status: analyze.Unchecked},
	})
}
