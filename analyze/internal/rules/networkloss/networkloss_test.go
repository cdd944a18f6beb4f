package networkloss_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

// lossy has so many losses, each after a number of healthy exchanges.
func lossy(client wiretest.Client, losses, between int, lasts time.Duration, needless bool) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		c := s.Connect(client)
		for range losses {
			for range between {
				ruletest.Work(c)
			}
			c.Trouble(wire.Trouble{Kind: wire.Retransmitted, Side: wire.Server, Count: 2, Needless: needless}, lasts)
		}
	}
}

func TestNetworkLoss(t *testing.T) {
	const timeout = 210 * time.Millisecond
	ruletest.Check(t, "network-loss", []ruletest.Scenario{
		{Name: "one in ten", Want: "warning 16", Says: "10.0.0.5 (shop)", Play: lossy(ruletest.App, 8, 10, timeout, false)},
		{Name: "over long ago", Want: "warning 16", Play: func(s *wiretest.Script) {
			lossy(ruletest.App, 8, 10, timeout, false)(s)
			s.Wait(time.Minute)
			lossy(ruletest.App, 1, 10, timeout, false)(s)
		}},
		{Name: "blackout", Want: "warning 2", Says: "carried nothing", Play: lossy(ruletest.App, 1, 1, 7*time.Second, false)},

		{Name: "rare", Status: analyze.Checked, Play: lossy(ruletest.App, 12, 200, timeout, false)},
		{Name: "a few", Play: lossy(ruletest.App, 4, 1, timeout, false)},
		{Name: "repaired at once", Play: lossy(ruletest.App, 30, 1, 5*time.Millisecond, false)},
		{Name: "only acknowledgements", Play: lossy(ruletest.App, 30, 1, timeout, true)},
		{Name: "between members", Play: lossy(wiretest.Client{Internal: true}, 30, 1, timeout, false)},
		{Name: "through the proxy", Status: analyze.Unchecked, Play: func(s *wiretest.Script) { s.Connect(wiretest.Client{Synthetic: true}) }},
	})
}
