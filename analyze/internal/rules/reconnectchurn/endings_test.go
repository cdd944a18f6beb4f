package reconnectchurn_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

const awaitedHello = `{"hello": 1, "maxAwaitTimeMS": 10000}`

// jobs gives each of twelve jobs a client with two monitors and one pooled connection.
func jobs(who wiretest.Client, life, pause time.Duration) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		for range 12 {
			pool := fill(s, who, 3)
			if !who.Encrypted && who.Source != wire.FromLog {
				pool[0].Send(awaitedHello)
				ruletest.Work(pool[1])
			}
			s.Wait(life)
			drain([]*wiretest.Conn{pool[1], pool[2], pool[0]}, wire.Client)
			s.Wait(pause)
		}
	}
}

// briefIdleTime is one client whose pool closes a connection soon after each request.
func briefIdleTime(monitor func(*wiretest.Script)) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		monitor(s)
		for range 30 {
			c := s.Connect(ruletest.App)
			ruletest.Work(c)
			s.Wait(400 * time.Millisecond)
			c.Close(wire.Client)
			s.Wait(time.Second)
		}
	}
}

func TestTheCauseIsToldByTheOtherConnections(t *testing.T) {
	tls, logged := wiretest.Client{Encrypted: true}, wiretest.Client{Source: wire.FromLog}
	ruletest.Check(t, "reconnect-churn", []ruletest.Scenario{
		{Name: "jobs in a row", Play: jobs(ruletest.App, 1300*time.Millisecond, 0), Want: "warning 33 new-client"},
		{Name: "long jobs", Play: jobs(ruletest.App, 40*time.Second, 5*time.Second), Want: "warning 33 new-client"},
		{Name: "jobs in a row under TLS", Play: jobs(tls, 1300*time.Millisecond, 0), Want: "warning 33 new-client"},
		{Name: "jobs in a log", Play: jobs(logged, 5*time.Second, 3*time.Second), Want: "warning 33 new-client"},
		{Name: "brief lives beside older connections, in a log", Want: "warning 39 new-client", Says: "very short idle time", Play: func(s *wiretest.Script) {
			s.Connect(logged)
			for range 40 {
				c := s.Connect(logged)
				s.Wait(400 * time.Millisecond)
				c.Close(wire.Client)
				s.Wait(time.Second)
			}
		}},
		{Name: "brief idle time", Want: "warning 29 idle-timeout", Play: briefIdleTime(func(s *wiretest.Script) { s.Connect(ruletest.App).Send(awaitedHello) })},
		{Name: "brief idle time, with an older monitor", Want: "warning 29 idle-timeout", Play: briefIdleTime(func(s *wiretest.Script) {
			s.Connect(wiretest.Client{MidStream: true}).Send(`{"hello": 1}`).Reply(`{}`)
		})},

		{Name: "a wrong password", Play: func(s *wiretest.Script) {
			for range 20 {
				monitor := s.Connect(ruletest.App).Send(awaitedHello)
				ruletest.BeginLogin(s.Connect(ruletest.App), "app").Fail(18, "failed").Close(wire.Client)
				monitor.Close(wire.Client)
				s.Wait(2 * time.Second)
			}
		}},
		{Name: "failing TLS handshakes", Play: func(s *wiretest.Script) {
			for range 100 {
				s.Connect(tls).Trouble(wire.Trouble{Kind: wire.TLSFailed}, 0).Close(wire.Client)
				s.Wait(500 * time.Millisecond)
			}
		}},
		{Name: "a server's own idle connections", Play: sweep(wiretest.Client{Internal: true}, 4, 6, 5*time.Minute, wire.Client)},
	})
}
