package connectionleak_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

var (
	encrypted = wiretest.Client{Encrypted: true}
	logged    = wiretest.Client{Source: wire.FromLog}
)

// open makes a connection that logs in and works once.
func open(s *wiretest.Script, client wiretest.Client) *wiretest.Conn {
	c := s.Connect(client)
	if client.Source == wire.FromLog {
		return c.Send(`{%s}`, ruletest.FirstStep("app")).Reply(`{}`)
	}
	work(c)
	return c
}

func work(c *wiretest.Conn) {
	if c.Encrypted {
		c.Turn(100, wire.Split{})
	} else if !c.Logged() {
		ruletest.Work(c)
	}
}

// grow adds a working connection and its monitors every two seconds. With inUse, the earlier ones go on working.
func grow(s *wiretest.Script, client wiretest.Client, steps, monitors int, inUse bool) (all []*wiretest.Conn) {
	var working []*wiretest.Conn
	for range steps {
		for range monitors {
			all = append(all, s.Connect(client))
		}
		for _, c := range working {
			work(c)
		}
		c := open(s, client)
		if all = append(all, c); inUse {
			working = append(working, c)
		}
		s.Wait(2 * time.Second)
	}
	return all
}

func TestConnectionLeak(t *testing.T) {
	play := func(client wiretest.Client, steps, monitors int, inUse bool) func(*wiretest.Script) {
		return func(s *wiretest.Script) { grow(s, client, steps, monitors, inUse) }
	}
	ruletest.Check(t, "connection-leak", []ruletest.Scenario{
		{Name: "new clients", Play: play(ruletest.App, 40, 2, false), Want: "warning 120 new-client", Says: "climbed by 120 in 78.0 s"},
		{Name: "without monitors", Play: play(ruletest.App, 40, 0, false), Want: "warning 40"},
		{Name: "under TLS", Play: play(encrypted, 40, 2, false), Want: "warning 120", Status: analyze.Checked},
		{Name: "in a log", Play: play(logged, 35, 2, false), Want: "warning 105 new-client", Status: analyze.Checked},
		{Name: "in use, without end", Play: play(ruletest.App, 310, 1, true), Want: "warning 620 new-client"},
		{Name: "until each process ends", Want: "warning 120 new-client", Says: "as when a process ends", Play: func(s *wiretest.Script) {
			for range 2 {
				for _, c := range grow(s, ruletest.App, 20, 2, false) {
					c.Close(wire.Client)
				}
				s.Wait(5 * time.Minute)
			}
		}},
		{Name: "long after its pool filled", Want: "warning 60 new-client", Play: func(s *wiretest.Script) {
			grow(s, ruletest.App, 5, 0, true)
			s.Wait(time.Hour)
			grow(s, ruletest.App, 20, 2, false)
		}},
		{Name: "up to the server's limit", Want: "warning 60 new-client", Says: "turned new connections away", Play: func(s *wiretest.Script) {
			c := grow(s, ruletest.App, 20, 2, false)[0]
			s.Wait(time.Minute)
			s.Emit(wire.Event{Kind: wire.Troubled, Trouble: &wire.Trouble{Kind: wire.ClosedEarly, Client: c.Client, Server: c.Server}})
		}},

		{Name: "a pool fills", Play: play(ruletest.App, 60, 0, true), Status: analyze.Checked},
		{Name: "a pool fills under TLS", Play: play(encrypted, 60, 0, true)},
		{Name: "a pool fills in a log", Play: play(logged, 100, 0, true)},
		{Name: "a fleet at one address", Play: play(ruletest.App, 40, 2, true)},
		{Name: "a fleet under TLS", Play: play(encrypted, 40, 2, true)},
		{Name: "a fleet that has started", Play: func(s *wiretest.Script) {
			grow(s, logged, 40, 2, false)
			s.Wait(time.Minute)
		}},
		{Name: "a fleet of hosts", Play: func(s *wiretest.Script) {
			for i := range 60 {
				grow(s, wiretest.Client{Address: fmt.Sprint("10.0.1.", i)}, 1, 2, false)
			}
		}},
		{Name: "all at once", Play: func(s *wiretest.Script) {
			grow(s, ruletest.App, 1, 100, false)
			s.Wait(time.Minute)
			open(s, ruletest.App)
		}},
		{Name: "closed after a minute", Play: func(s *wiretest.Script) {
			var conns []*wiretest.Conn
			for range 100 {
				if conns = append(conns, grow(s, ruletest.App, 1, 1, false)...); len(conns) > 60 {
					conns[0].Close(wire.Client)
					conns[1].Close(wire.Client)
					conns = conns[2:]
				}
			}
		}},
		{Name: "replacing older connections", Play: func(s *wiretest.Script) {
			for range 60 {
				s.Dial(wiretest.Client{MidStream: true}).Close(wire.Client)
				grow(s, ruletest.App, 1, 0, false)
			}
		}},
		{Name: "a member of the set", Play: play(wiretest.Client{Internal: true}, 40, 2, false)},
	})
}
