package latencyspike

import (
	"net/netip"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
)

// packetRules report each kind of trouble on the original of a redacted capture.
var packetRules = map[wire.TroubleKind]string{
	wire.Retransmitted: "network-loss", wire.Unacknowledged: "dead-connection", wire.ZeroWindow: "slow-reader",
}

type clientTrouble struct {
	client netip.Addr
	kind   wire.TroubleKind
}

// troubled keeps a stand-in for the finding that a trouble would give, had redaction not left out its packets.
// Without one, the wait on a dead connection would be laid at the server's door.
func (c *checker) troubled(e history.Event) {
	t := e.Trouble
	brief, busyServer := t.Lasted < c.floor && t.Of != wire.Unacknowledged, t.Of == wire.ZeroWindow && t.Side == wire.Server
	if packetRules[t.Of] == "" || brief || busyServer {
		return
	}
	client := e.Conn.Client().Address()
	f := c.leftOut.Ensure(clientTrouble{client, t.Of}, func() *finding.Finding {
		return &finding.Finding{Rule: packetRules[t.Of], Where: finding.Where{Client: client.String()}, First: t.Began.Time}
	})
	if t.Began.Time.Before(f.First) {
		f.First = t.Began.Time
	}
	f.Last = rule.Later(f.Last, t.Began.Time.Add(t.Lasted))
}
