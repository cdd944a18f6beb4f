package poolsaturation_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

const (
	report = `{"aggregate": "orders", "pipeline": [{"$match": {"uid": 1}}]}`
	lookup = `{"find": "items", "filter": {"_id": 1}}`
	update = `{"update": "quota", "updates": [{"q": {"_id": 1}, "u": {}}]`
)

type pool struct {
	*wiretest.Script
	conns []*wiretest.Conn
	// meanwhile is called ten times a second while the pool is held.
	meanwhile func()
}

func connect(s *wiretest.Script, size int) *pool {
	p := &pool{Script: s, meanwhile: func() {}}
	s.Connect(ruletest.App).Send(`{"hello": 1, "maxAwaitTimeMS": 10000, "topologyVersion": {}}`)
	s.Connect(ruletest.App)
	for i := range size {
		p.conns = append(p.conns, s.Connect(wiretest.Client{Application: "shop", MidStream: i%2 == 1}))
	}
	return p
}

// work sends ten quick queries a second for five seconds.
func (p *pool) work() *pool {
	for i := range 50 {
		ruletest.Work(p.conns[i%len(p.conns)])
		p.Wait(100 * time.Millisecond)
	}
	return p
}

// hold keeps every connection busy, round after round.
func (p *pool) hold(request string, rounds int, each time.Duration) *pool {
	for range rounds {
		for _, c := range p.conns {
			c.Send("%s", request)
		}
		for left := each; left > 0; left -= 100 * time.Millisecond {
			p.Wait(min(left, 100*time.Millisecond))
			p.meanwhile()
		}
		for _, c := range p.conns {
			c.Batch(0, "")
		}
	}
	return p
}

func TestPoolSaturation(t *testing.T) {
	held := func(size int, request string, rounds int, each time.Duration) func(*wiretest.Script) {
		return func(s *wiretest.Script) { connect(s, size).work().hold(request, rounds, each).work() }
	}
	ruletest.Check(t, "pool-saturation", []ruletest.Scenario{
		{Name: "five", Play: held(5, report, 3, 2*time.Second), Want: "warning 1 slow-shape", Says: "shop.orders aggregate [{$match: {uid: ?}}] held them"},
		{Name: "two", Play: held(2, report, 3, 2*time.Second), Want: "warning 1 slow-shape", Says: "All 2 connections of 10.0.0.5 (shop)"},
		{Name: "fifty", Play: held(50, report, 12, 500*time.Millisecond), Want: "warning 1 slow-shape"},
		{Name: "twice", Want: "warning 2 slow-shape", Play: func(s *wiretest.Script) {
			connect(s, 3).work().hold(report, 1, 6*time.Second).work().hold(report, 1, 6*time.Second)
		}},
		{Name: "from the start", Want: "warning 1 slow-shape", Play: func(s *wiretest.Script) { connect(s, 3).hold(report, 3, 2*time.Second).work() }},
		{Name: "with nothing else to do", Want: "info 1 slow-shape", Play: func(s *wiretest.Script) { connect(s, 3).hold(report, 10, 2*time.Second) }},
		{Name: "an everyday query turns slow", Want: "warning 1 slow-shape", Play: func(s *wiretest.Script) {
			p, other := connect(s, 3).work(), s.Connect(wiretest.Client{Address: "10.0.0.6"})
			p.meanwhile = func() { other.Send(report).Batch(0, "") }
			p.hold(lookup, 3, 2*time.Second)
		}},
		{Name: "behind a transaction", Want: "warning 1 blocked", Says: "a transaction of 10.0.0.9", Play: func(s *wiretest.Script) {
			p := connect(s, 3).work()
			s.Connect(wiretest.Client{Address: "10.0.0.9"}).
				Send(`%s, "lsid": {"id": 1}, "txnNumber": 1, "autocommit": false, "startTransaction": true}`, update).Reply(`{"n": 1, "nModified": 1}`)
			p.hold(update+"}", 1, 6*time.Second)
		}},
		{Name: "the server stalls", Play: held(5, lookup, 1, 6*time.Second), Want: "info 1 stalled", Says: "Neither the pool nor any one query"},
		{Name: "its requests vanish while others are served", Want: "info 1 stalled", Says: "the server or the network", Play: func(s *wiretest.Script) {
			p, other := connect(s, 3).work(), s.Connect(wiretest.Client{Address: "10.0.0.6"})
			for _, c := range p.conns {
				c.Send(lookup)
			}
			for range 50 {
				ruletest.Work(other)
				s.Wait(100 * time.Millisecond)
			}
			connect(s, 3).hold(lookup, 1, 300*time.Millisecond).work()
		}},
		{Name: "the network stalls", Want: "info 1 stalled", Says: "the network held up", Play: func(s *wiretest.Script) {
			p := connect(s, 3).work()
			p.meanwhile = func() {
				for _, c := range p.conns {
					c.Last.Split = wire.Split{Network: 2 * time.Second}
				}
			}
			p.hold(report, 3, 2*time.Second)
		}},

		{Name: "fast operations", Play: held(5, report, 300, 20*time.Millisecond), Status: analyze.Checked},
		{Name: "briefly", Play: held(5, report, 1, 2*time.Second)},
		{Name: "one connection", Play: held(1, report, 5, 2*time.Second)},
		{Name: "one is free", Play: func(s *wiretest.Script) {
			p := connect(s, 10).work()
			free := p.conns[0]
			p.conns, p.meanwhile = p.conns[1:], func() { ruletest.Work(free) }
			p.hold(report, 3, 2*time.Second)
		}},
		{Name: "it grows", Play: func(s *wiretest.Script) {
			for _, c := range connect(s, 2).work().conns {
				c.Send(report)
			}
			for range 10 {
				s.Connect(ruletest.App).Send(report)
				s.Wait(time.Second)
			}
		}},
		{Name: "change streams and one slow thing", Play: func(s *wiretest.Script) {
			p := connect(s, 3).work()
			for i, c := range p.conns[1:] {
				ruletest.Await(ruletest.Watch(c, int64(i+1), ruletest.PlainStream), int64(i+1))
			}
			p.conns = p.conns[:1]
			p.hold(report, 5, 2*time.Second)
		}},
	})
}
