package deadconnection_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

// dies leaves something unacknowledged on a connection, which has done work or only heartbeats.
func dies(t wire.Trouble, works, reconnects bool) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		c := s.Connect(ruletest.App)
		if works {
			c.Send(ruletest.Order)
		}
		t.Kind, t.Count = wire.Unacknowledged, 5
		c.Trouble(t, 6*time.Second)
		if reconnects {
			s.Connect(ruletest.App)
		}
	}
}

func TestDeadConnection(t *testing.T) {
	idle := wire.Trouble{Side: wire.Client, Size: 200, Idle: 5 * time.Minute}
	reply := wire.Trouble{Side: wire.Server, Size: 300}
	ruletest.Check(t, "dead-connection", []ruletest.Scenario{
		{Name: "forgotten by a NAT", Want: "warning 1 idle", Says: "idle for 300 s", Play: dies(idle, true, true)},
		{Name: "host down", Want: "warning 1 path", Says: "the network to it is down", Play: dies(idle, true, false)},
		{Name: "full-size packets", Want: "warning 1 mtu", Play: dies(wire.Trouble{Side: wire.Server, Size: 1448}, true, true)},
		{Name: "blackhole seen at the server", Want: "warning 1 path", Says: "heartbeat reply", Play: dies(reply, false, true)},
		{Name: "client gone", Want: "info 1 path", Play: dies(reply, false, false)},
		{Name: "heartbeats to the other members die too", Want: "warning 1 idle", Play: func(s *wiretest.Script) {
			dies(idle, true, true)(s)
			s.Connect(wiretest.Client{Server: "10.0.1.2:27017"}).Trouble(wire.Trouble{Kind: wire.Unacknowledged, Side: wire.Client, Count: 5}, 6*time.Second)
		}},
		{Name: "a request and a heartbeat under TLS", Want: "warning 1 path", Play: func(s *wiretest.Script) {
			for _, size := range []int{100, 300} {
				s.Connect(wiretest.Client{Encrypted: true}).Trouble(wire.Trouble{Kind: wire.Unacknowledged, Side: wire.Client, Count: 5, Size: size}, 0)
			}
		}},

		{Name: "a monitor on the host of a member that is cut off", Play: func(s *wiretest.Script) {
			s.Connect(wiretest.Client{Internal: true})
			dies(reply, false, true)(s)
		}},
		{Name: "the capture ends", Status: analyze.Checked, Play: func(s *wiretest.Script) { s.Connect(ruletest.App).Send(ruletest.Order) }},
		{Name: "gets through", Play: func(s *wiretest.Script) {
			s.Connect(ruletest.App).Trouble(wire.Trouble{Kind: wire.Retransmitted, Side: wire.Client, Count: 5}, 6*time.Second)
		}},
		{Name: "a server's recording", Status: analyze.Unchecked, Play: func(s *wiretest.Script) { s.Connect(wiretest.Client{Source: wire.FromRecording}) }},
	})
}
