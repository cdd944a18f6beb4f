package slowreader_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

// stalls holds up so many replies, each with zero windows of the given lengths.
func stalls(client wiretest.Client, side wire.Side, replies int, windows ...time.Duration) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		c := s.Connect(client)
		for range replies {
			if !client.Encrypted {
				c.Send(`{"find": "items"}`)
			}
			for _, lasts := range windows {
				c.Trouble(wire.Trouble{Kind: wire.ZeroWindow, Side: side}, lasts)
			}
			if client.Encrypted {
				c.Turn(300, wire.Split{})
			} else {
				c.Batch(0, "")
			}
		}
	}
}

func TestSlowReader(t *testing.T) {
	const short = 200 * time.Millisecond
	ruletest.Check(t, "slow-reader", []ruletest.Scenario{
		{Name: "long stalls", Want: "warning 3", Says: "the reply to find", Play: stalls(ruletest.App, wire.Client, 3, time.Second)},
		{Name: "a trickle", Want: "warning 4", Says: "up to 800 ms", Play: stalls(ruletest.App, wire.Client, 4, short, short, short, short)},
		{Name: "over TLS", Want: "warning 3", Status: analyze.Checked, Play: stalls(wiretest.Client{Encrypted: true}, wire.Client, 3, time.Second)},
		{Name: "once", Want: "info 1", Play: stalls(ruletest.App, wire.Client, 1, time.Second)},

		{Name: "read at speed", Play: stalls(ruletest.App, wire.Client, 50, short)},
		{Name: "the server's window", Play: stalls(ruletest.App, wire.Server, 3, time.Second)},
		{Name: "another member", Play: stalls(wiretest.Client{Internal: true}, wire.Client, 3, time.Second)},
		{Name: "through the proxy", Status: analyze.Unchecked, Play: stalls(wiretest.Client{Synthetic: true}, wire.Client, 1)},
		{Name: "under serve", Status: analyze.Unchecked, Play: stalls(wiretest.Client{Source: wire.FromServer}, wire.Client, 1)},
	})
}
