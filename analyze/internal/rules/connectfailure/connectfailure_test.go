package connectfailure_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

const (
	second = "10.0.0.2:27017"
	retry  = 500 * time.Millisecond
)

var refusal = wire.Trouble{Kind: wire.Refused, Side: wire.Server}

// fail has so many attempts fail at a pace. Each time, the given connections do some work.
func fail(s *wiretest.Script, t wire.Trouble, server string, times int, pace time.Duration, working ...*wiretest.Conn) {
	t.Client, t.Server = netip.MustParseAddrPort(wiretest.DefaultAddress+":40000"), netip.MustParseAddrPort(server)
	for range times {
		told := t
		told.Began.Time = s.Now()
		s.Emit(wire.Event{Kind: wire.Troubled, Trouble: &told})
		s.Wait(pace)
		for _, c := range working {
			if c.Encrypted {
				c.Turn(300, wire.Split{})
			} else {
				ruletest.Work(c)
			}
		}
	}
}

func only(t wire.Trouble, times int, pace time.Duration) func(*wiretest.Script) {
	return func(s *wiretest.Script) { fail(s, t, wiretest.DefaultServer, times, pace) }
}

func TestConnectFailure(t *testing.T) {
	closed := wire.Trouble{Kind: wire.ClosedEarly, Side: wire.Server}
	left := wire.Trouble{Kind: wire.TLSFailed, Side: wire.Client}
	ruletest.Check(t, "connect-failure", []ruletest.Scenario{
		{Name: "down", Want: "warning 20 refused", Says: "No later connection", Play: only(refusal, 20, retry)},
		{Name: "comes back", Want: "warning 20 refused", Says: "New connections work from 12:00:10", Play: func(s *wiretest.Script) {
			only(refusal, 20, retry)(s)
			s.Connect(ruletest.App)
		}},
		{Name: "firewall", Want: "warning 1 timeout", Play: only(wire.Trouble{Kind: wire.Unanswered, Side: wire.Server, Count: 1}, 1, retry)},
		{Name: "distrust", Want: "warning 9 tls", Says: "tlsCAFile", Play: only(left, 9, retry)},
		{Name: "closed", Want: "warning 9 closed", Play: only(closed, 9, retry)},
		{Name: "closed while others work", Want: "warning 9 limit", Play: func(s *wiretest.Script) {
			fail(s, closed, wiretest.DefaultServer, 9, retry, s.Connect(ruletest.App))
		}},
		{Name: "closed while TLS works", Want: "warning 9 tls", Says: "Add tls=true", Play: func(s *wiretest.Script) {
			fail(s, closed, wiretest.DefaultServer, 9, retry, s.Connect(wiretest.Client{Encrypted: true}))
		}},
		{Name: "in a log", Want: "warning 9 limit", Status: analyze.Partial, Play: func(s *wiretest.Script) {
			s.Dial(wiretest.Client{Source: wire.FromLog})
			only(wire.Trouble{Kind: wire.OverLimit, Logged: true}, 9, retry)(s)
		}},
		{Name: "primary down", Want: "warning 20 refused", Play: func(s *wiretest.Script) {
			s.Connect(ruletest.Member(second, "primary"))
			fail(s, refusal, second, 20, retry)
		}},
		{Name: "one member restarts", Want: "info 40 refused", Play: func(s *wiretest.Script) {
			s.Connect(ruletest.Member(second, "secondary"))
			fail(s, refusal, second, 40, retry, s.Connect(ruletest.Member(wiretest.DefaultServer, "primary")))
		}},
		{Name: "a moment early", Want: "info 3 refused", Play: func(s *wiretest.Script) {
			only(refusal, 3, retry)(s)
			s.Connect(ruletest.App)
		}},

		{Name: "port probe", Play: only(refusal, 2, time.Second)},
		{Name: "scan of a filtered port", Play: only(wire.Trouble{Kind: wire.Unanswered, Side: wire.Server}, 4, retry)},
		{Name: "TLS health check", Play: only(left, 30, 2*time.Second)},
		{Name: "health check of an unused port", Play: func(s *wiretest.Script) {
			fail(s, refusal, second, 30, 5*time.Second, s.Connect(wiretest.Client{Address: "10.0.0.9"}))
		}},
		{Name: "between members", Play: func(s *wiretest.Script) {
			s.Connect(wiretest.Client{Internal: true})
			fail(s, refusal, second, 20, retry)
		}},
		{Name: "under serve", Status: analyze.Unchecked, Play: func(s *wiretest.Script) { s.Connect(wiretest.Client{Source: wire.FromServer}) }},
	})
}
