package noprimary_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func inSet(play func(*ruletest.Set)) func(*wiretest.Script) {
	return func(s *wiretest.Script) { play(ruletest.NewSet(s)) }
}

func stepDown(busy bool, lasts time.Duration) func(*wiretest.Script) {
	return inSet(func(s *ruletest.Set) {
		if busy {
			ruletest.Work(s.Join("shop", 1))
		}
		ruletest.Log(s.Script, 1, wire.Notice{Kind: wire.SteppingDown, Why: wire.Asked, Asker: wire.ParseAddress("10.0.0.9:1").Addr(), Application: "ops"})
		s.Depose()
		s.Poll(lasts, 1, 2, 3)
		s.Elect()
	})
}

// search has a client try a primary that has crashed, 21 times. No other member is captured.
func search(pause time.Duration) func(*wiretest.Script) {
	return inSet(func(s *ruletest.Set) {
		c := s.Join("shop", 1)
		ruletest.Work(c)
		s.Crash()
		for range 21 {
			s.Emit(wire.Event{Kind: wire.Troubled, Trouble: &wire.Trouble{
				Kind: wire.Refused, Client: c.Last.Conn.Client, Server: c.Last.Conn.Server, Began: wire.Position{Time: s.Now()},
			}})
			s.Wait(pause)
		}
	})
}

func TestNoPrimary(t *testing.T) {
	crash := func(s *ruletest.Set) {
		s.Crash()
		s.Poll(10*time.Second, 2, 3)
	}
	ruletest.Check(t, "no-primary", []ruletest.Scenario{
		{Name: "a crash", Want: "warning 1 crash", Play: inSet(func(s *ruletest.Set) {
			crash(s)
			s.Elect()
			for range 8 {
				ruletest.Work(s.Join("shop", 2))
			}
		}), Says: "rs0 had no primary for 10.0 s after 10.0.0.1:27017 crashed or was killed. 10.0.0.2:27017 was elected. 10.0.0.5 (shop) had to wait, and then opened a burst of 8"},
		{Name: "the input ends first", Play: inSet(crash), Want: "warning 1 crash", Says: "at least 10.0 s"},
		{Name: "at the primary that crashes", Play: search(time.Second / 2), Want: "warning 1 crash", Says: "at least 10.0 s", Status: analyze.Partial},
		{Name: "a frozen primary", Want: "warning 1 unreachable", Says: "for 11.0 s after 10.0.0.1:27017 stopped answering", Play: inSet(func(s *ruletest.Set) {
			s.Join("shop", 1).Send(ruletest.Order)
			s.Wait(11 * time.Second)
			s.Streams = true
			s.Elect()
		})},
		{Name: "majority writes hang at a primary that is cut off", Want: "warning 1 cut-off", Says: "for 11.0 s", Play: inSet(func(s *ruletest.Set) {
			c := s.Join("shop", 1).Send(ruletest.Order)
			s.Members[1].Last.Increment++
			s.Wait(10 * time.Second)
			c.Reply(`{"n": 1, "writeConcernError": {"code": 189}}`)
			s.Depose()
			s.Poll(time.Second, 1, 2, 3)
			s.Elect()
		})},
		{Name: "a slow step-down", Play: stepDown(true, 8*time.Second), Want: "warning 1 step-down", Says: "at the request of 10.0.0.9 (ops)"},
		{Name: "one member's view", Want: "warning 1 step-down", Says: "10.0.0.1:27017 knew of no primary", Play: inSet(func(s *ruletest.Set) {
			s.Depose()
			s.Poll(5*time.Second, 1)
		})},

		{Name: "a monitor's routine look at a member that is down", Play: search(10 * time.Second)},
		{Name: "a quick step-down", Play: stepDown(true, time.Second/2), Status: analyze.Checked},
		{Name: "a new set's first election", Play: func(s *wiretest.Script) {
			ruletest.Log(s, 1, wire.Notice{Kind: wire.Elected, Term: 1})
			s.Wait(5 * time.Second)
			ruletest.Log(s, 1, wire.Notice{Kind: wire.Writable, Term: 1})
		}},
		{Name: "nobody waits", Play: stepDown(false, 8*time.Second)},
		{Name: "a monitor that looks every ten seconds", Play: inSet(func(s *ruletest.Set) {
			ruletest.Work(s.Join("shop", 1))
			s.Depose()
			s.Show(1, 2, 3)
			s.Wait(10 * time.Second)
			s.Elect()
		})},
		{Name: "a secondary is cut off", Play: inSet(func(s *ruletest.Set) {
			s.Members[3].Leader = 0
			s.Poll(20*time.Second, 1, 3)
		})},
		{Name: "only the primary is captured", Status: analyze.Partial, Play: inSet(func(s *ruletest.Set) {
			s.Crash()
			s.Wait(time.Minute)
		})},
		{Name: "a restart in one member's log", Play: func(s *wiretest.Script) {
			ruletest.Log(s, 1, wire.Notice{Kind: wire.Stopped})
			ruletest.Log(s, 1, wire.Notice{Kind: wire.SteppingDown})
			s.Wait(20 * time.Second)
			ruletest.Log(s, 1, wire.Notice{Kind: wire.Started, Again: true})
			ruletest.Log(s, 2, wire.Notice{Kind: wire.Elected, State: "PRIMARY", Witness: wire.ParseAddress(ruletest.Address(1))})
		}},
	})
}
