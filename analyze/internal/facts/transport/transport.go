// Package transport knows what the packets below MongoDB's messages show of the network, and where there are none.
package transport

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Fact is the transport of the input so far.
var Fact = &rule.Fact[*Transport]{Name: "transport", Start: start}

// HeartbeatSize is the most that a driver's hello takes over TLS, after the first. An operation's session and cluster time make it larger.
const HeartbeatSize = 200

// Delay is a reply that the network held up after it had passed the capture. In a capture
// at the server, the operation has ended by then, and its time does not include the delay.
type Delay struct {
	// Conn is a stand-in without a slot where a server's log speaks for the connection.
	Conn *history.Conn
	// At is the reply's packet.
	At wire.Position
	// Took is the time to its acknowledgement, and Usual what that is otherwise on this connection.
	Took, Usual time.Duration
}

// Transport is the state of [Fact].
type Transport struct {
	onDelay []func(Delay)
	hosts   *bounded.Table[netip.Addr, *host]
	reached *bounded.Table[Path, time.Time]
	// measured counts the connections whose own packets the input has, and unmeasured the others that carry messages.
	measured, unmeasured int64
	// attempts is set once packets have shown an attempt to connect that failed.
	attempts bool
}

func start(p *rule.Pass) *Transport {
	t := &Transport{hosts: bounded.New[netip.Addr, *host](MaxHosts), reached: bounded.New[Path, time.Time](MaxHosts)}
	rule.On(p, rule.Identified, t.identified)
	rule.On(p, rule.Opened, t.opened)
	rule.On(p, rule.Troubled, t.troubled)
	return t
}

// measured reports whether the input has a connection's own packets.
func measured(conn *history.Conn) bool {
	raw := conn.Wire()
	return (raw.Source == wire.FromPackets || raw.Encrypted) && !raw.Synthetic
}

func (t *Transport) opened(conn *history.Conn) {
	if measured(conn) {
		t.measured++
	} else if !conn.Logged() {
		t.unmeasured++
	}
}

func (t *Transport) troubled(e history.Event) {
	t.attempts = t.attempts || !e.Logged && !e.Trouble.Synthetic
	if e.Trouble.Kind != wire.Delayed {
		return
	}
	for _, handle := range t.onDelay {
		handle(Delay{e.Conn, e.Trouble.Began, e.Trouble.Lasted, e.Trouble.Usual})
	}
}

// OnDelay subscribes to the replies whose acknowledgement takes far longer than usual, although nothing was sent again.
func (t *Transport) OnDelay(handle func(Delay)) { t.onDelay = append(t.onDelay, handle) }

// Gap is that of a rule which reads TCP's headers.
func (t *Transport) Gap() rule.Gap {
	const remedy = "Capture the packets at the client or the server: mongosleuth capture -i any --port 27017 -w mongo.pcapng"
	switch {
	case t.measured == 0 && !t.attempts:
		return rule.Unchecked("The input holds none of the network's own packets.", remedy)
	case t.unmeasured > 0:
		return rule.Partial(fmt.Sprintf("The input lacks the network's own packets for %s.", words.Counted(t.unmeasured, "connection")), remedy)
	}
	return rule.Gap{}
}
