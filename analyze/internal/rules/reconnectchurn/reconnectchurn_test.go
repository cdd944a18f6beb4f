package reconnectchurn_test

import (
	"math"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func fill(s *wiretest.Script, who wiretest.Client, size int) []*wiretest.Conn {
	pool := make([]*wiretest.Conn, size)
	for i := range pool {
		pool[i] = s.Connect(who)
	}
	return pool
}

func drain(pool []*wiretest.Conn, by wire.Side) {
	for _, c := range pool {
		c.Close(by)
	}
}

// sweep replaces a whole pool, time after time.
func sweep(who wiretest.Client, size, times int, every time.Duration, by wire.Side) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		pool := fill(s, who, size)
		for range times {
			s.Wait(every)
			drain(pool, by)
			pool = fill(s, who, size)
		}
	}
}

func shortLived(pauses ...time.Duration) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		for _, pause := range pauses {
			pool := fill(s, ruletest.App, 2)
			ruletest.Work(pool[0])
			drain(pool, wire.Client)
			s.Wait(pause)
		}
	}
}

func bursts(times int) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		fill(s, ruletest.App, 2)
		for range times {
			var burst []*wiretest.Conn
			for range 20 {
				burst = append(burst, s.Connect(ruletest.App))
				ruletest.Work(burst[len(burst)-1])
			}
			s.Wait(10 * time.Second)
			drain(burst, wire.Client)
			s.Wait(15 * time.Second)
		}
	}
}

// outage is a server that shuts down while a monitor tries it twice a second.
func outage(who wiretest.Client) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		pool := fill(s, who, 10)
		s.Wait(20 * time.Second)
		drain(pool, wire.Server)
		for range 30 {
			monitor := s.Dial(who)
			if !who.Encrypted {
				monitor.Send(`{"hello": 1, "client": {"application": {"name": "shop"}, "driver": {"name": "test"}}}`).Fail(91, "quiesce mode")
			}
			monitor.Close(wire.Client)
			s.Wait(500 * time.Millisecond)
		}
		fill(s, who, 10)
		s.Wait(time.Minute)
	}
}

func TestReconnectChurn(t *testing.T) {
	tls := wiretest.Client{Encrypted: true}
	ruletest.Check(t, "reconnect-churn", []ruletest.Scenario{
		{Name: "idle sweep", Play: sweep(ruletest.App, 9, 4, 10*time.Second, wire.Client), Want: "warning 36 idle-sweep", Says: "9 connections ÷ 10.0 s is 0.90 a second"},
		{Name: "one slow client", Play: sweep(ruletest.App, 1, 5, 20*time.Second, wire.Client), Want: "warning 5 idle-sweep"},
		{Name: "one chain", Play: sweep(ruletest.App, 1, 3, 20*time.Second, wire.Client), Want: "warning 3 idle-sweep"},
		{Name: "refilled by a slow timer", Want: "warning 6 idle-sweep", Play: func(s *wiretest.Script) {
			for range 4 {
				pool := fill(s, ruletest.App, 2)
				s.Wait(30 * time.Second)
				drain(pool, wire.Client)
				s.Wait(5 * time.Second)
			}
		}},
		{Name: "too slow to matter", Play: sweep(ruletest.App, 1, 5, 10*time.Minute, wire.Client), Want: "info 5 idle-sweep"},
		{Name: "TLS without keys", Play: sweep(tls, 4, 5, 10*time.Second, wire.Client), Want: "warning 20 idle-sweep", Status: analyze.Checked},
		{Name: "server log", Play: sweep(wiretest.Client{Source: wire.FromLog}, 4, 5, 10*time.Second, wire.Neither), Want: "warning 20 idle-sweep", Status: analyze.Checked},
		{Name: "closes by the server", Play: sweep(ruletest.App, 3, 6, 15*time.Second, wire.Server), Want: "warning 18 server-closes", Says: "About every 15.0 s"},
		{Name: "probe", Play: shortLived(10*time.Second, 10*time.Second, 10*time.Second, 10*time.Second, 10*time.Second, 10*time.Second), Want: "warning 10 new-client", Says: "One starts every 10.0 s"},
		{Name: "client per request", Play: shortLived(300*time.Millisecond, 10*time.Millisecond, 700*time.Millisecond, time.Millisecond, time.Millisecond, 90*time.Millisecond, 400*time.Millisecond, 5*time.Millisecond, 60*time.Millisecond, 200*time.Millisecond, time.Millisecond), Want: "warning 20 new-client"},
		{Name: "pool that empties between bursts", Play: bursts(8), Want: "warning 140 idle-timeout"},
		{Name: "a member", Play: sweep(wiretest.Client{Internal: true}, 2, 5, 5*time.Second, wire.Client), Want: "warning 10 member", Says: "Read that member's log"},
		{Name: "short lifetime", Want: "info 5 max-lifetime", Play: func(s *wiretest.Script) {
			for range 6 {
				c := s.Connect(ruletest.App)
				s.Wait(time.Minute)
				ruletest.Work(c)
				c.Close(wire.Client)
			}
		}},
		{Name: "socket timeouts", Want: "warning 9 abandoned-requests", Play: func(s *wiretest.Script) {
			for range 10 {
				c := s.Connect(ruletest.App).Send(`{"find": "items"}`)
				s.Wait(5 * time.Second)
				c.Close(wire.Client)
			}
		}},

		{Name: "staggered start-up behind one address", Status: analyze.Checked, Play: func(s *wiretest.Script) {
			for range 30 {
				s.Connect(ruletest.App).Close(wire.Client) // the seed, before the driver learns the server's own name
				fill(s, ruletest.App, 4)
				s.Wait(2 * time.Second)
			}
		}},
		{Name: "one chain, unread", Play: sweep(tls, 1, 3, 20*time.Second, wire.Client), Status: analyze.Partial},
		{Name: "new clients in a log too short to tell", Status: analyze.Partial, Play: func(s *wiretest.Script) {
			for range 20 {
				drain(fill(s, wiretest.Client{Source: wire.FromLog}, 2), wire.Neither)
				s.Wait(500 * time.Millisecond)
			}
		}},
		{Name: "too short to tell", Play: sweep(ruletest.App, 4, 1, 40*time.Second, wire.Client), Status: analyze.Partial},
		{Name: "replaced once, long ago", Status: analyze.Checked, Play: func(s *wiretest.Script) {
			sweep(ruletest.App, 4, 1, 40*time.Second, wire.Client)(s)
			s.Wait(2 * time.Minute)
		}},
		{Name: "bursts that grow and shrink a pool", Play: bursts(3)},
		{Name: "one failover", Play: outage(ruletest.App)},
		{Name: "one failover under TLS", Play: outage(tls), Status: analyze.Checked},
		{Name: "rolling deployment behind one address", Play: func(s *wiretest.Script) {
			old := fill(s, ruletest.App, 60)
			s.Wait(time.Minute)
			for i := 0; i < len(old); i += 3 {
				drain(old[i:i+3], wire.Client)
				fill(s, ruletest.App, 3)
				s.Wait(3 * time.Second)
			}
		}},
		{Name: "a tool run a few times", Play: shortLived(4*time.Second, 30*time.Second, 9*time.Second, 70*time.Second, 2*time.Second)},
		{Name: "a failover a day", Play: sweep(ruletest.App, 10, 10, 24*time.Hour, wire.Server)},
		{Name: "server recording", Play: sweep(wiretest.Client{Source: wire.FromRecording}, 4, 5, 10*time.Second, wire.Client), Status: analyze.Unchecked},
	})
}

func TestChurnRateIsNotDilutedByCalm(t *testing.T) {
	report := ruletest.Analyzed(t, analyze.Config{}, func(s *wiretest.Script) {
		s.Connect(wiretest.Client{Application: "other"})
		s.Wait(time.Hour)
		sweep(ruletest.App, 9, 10, 10*time.Second, wire.Client)(s)
	})
	f := ruletest.FindingsOf(report, "reconnect-churn")[0]
	if got := f.Metrics["per_second"]; math.Abs(got-0.9) > 0.01 {
		t.Errorf("per_second is %v, want 0.9", got)
	}
	if f.Period == nil || math.Round(f.Period.Seconds) != 10 {
		t.Errorf("period is %+v, want 10 s", f.Period)
	}
}
