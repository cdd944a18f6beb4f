package wire

import (
	"net/netip"
	"time"
)

// Position says where in the input something was seen.
type Position struct {
	Time time.Time
	// File is the input as the user named it; it is empty for live traffic.
	File string
	// Frame is Wireshark's frame number within File, a record number in a
	// server recording, or a line number in a server log.
	Frame int64
}

// Source is the kind of input that a connection was seen in. It decides what
// can be known about the connection.
type Source uint8

// The sources.
const (
	// FromPackets is a packet capture: messages, opens and closes.
	FromPackets Source = iota
	// FromRecording is the server's own traffic recording: messages, and opens and closes only where [Conn.Lifecycle] is set.
	FromRecording
	// FromLog is a server log: opens, closes, client metadata, logins and slow operations only.
	FromLog
	// FromServer is the bundled server observing its own clients.
	FromServer
)

// Conn is one connection. It is not modified once its [Opened] event is out.
type Conn struct {
	// ID numbers the connections of a run from 1, and those of logs from 10^12.
	ID             uint64
	Client, Server netip.AddrPort
	// Start is the SYN, or the first packet seen when MidStream is set.
	Start  Position
	Source Source
	// MidStream is set when the connection is older than the input.
	MidStream bool
	// Lifecycle is set on a connection from a server's recording that has opens and closes.
	Lifecycle bool
	// Encrypted is set for TLS that could not be opened. Such a connection has no exchanges.
	// A connection from a log has it if a capture shows it so, and has exchanges all the same.
	Encrypted bool
	// Decrypted is set for TLS that a key log opened.
	Decrypted bool
	// Synthetic is set if its packets were made up from its messages, as in a recording by the proxy. They show nothing of the network.
	Synthetic bool
	// Redacted says what is pseudonyms in its messages. Those are equal where the originals were, and have no order or sum.
	Redacted Redaction
	// LeadIn is the start of the window that a cut declares. Before it the input has only what the cut carried over.
	LeadIn time.Time
	// Continued is set where a capture takes a connection over from a log, or hands it back.
	Continued bool
	// Log is set for a connection from a log.
	Log LogInfo
}

// Logged reports whether the connection is known from a server log.
func (c *Conn) Logged() bool { return c.Source == FromLog }

// ShowsClose reports whether the input would show the connection's close.
func (c *Conn) ShowsClose() bool { return c.Source != FromRecording || c.Lifecycle }

// Side is one end of a connection.
type Side uint8

// The sides. Neither stands for "not known" and for the end of the input.
const (
	Neither Side = iota
	Client
	Server
)

// Kind says what an [Event] reports.
type Kind uint8

// The kinds of event. Each connection has one Opened first and one Closed last.
const (
	// Tick only moves the clock, while nothing else happens. It has no Conn. Its
	// time is an estimate, so a writer that buffers can make the next event older.
	Tick Kind = iota
	// Opened is sent once a connection is recognised, which is later than Conn.Start.
	Opened
	// Requested announces a request. Until its Ended event arrives, only the
	// exchange's Conn, Request and Untimed may be read: the source is still writing the rest.
	Requested
	// Ended completes an exchange. Each Requested is followed by exactly one.
	// Continuations and replies without a request have no Requested before it.
	Ended
	// Damaged reports that bytes sent by Side were lost or unreadable, so
	// that messages may be missing here.
	Damaged
	// Closing is the first FIN or RST, sent by Side, which a log or a recording may not know. A late reply may still follow.
	Closing
	// Closed ends a connection. With no Closing before it, the input ended
	// (or the connection was forgotten) while it was still open.
	Closed
	// Noticed is a [Notice] from a server's log. It has no Conn.
	Noticed
	// Turned completes a [Turn] of an encrypted connection.
	Turned
	// Troubled reports a [Trouble]. It has no Conn for a connection that was never opened.
	Troubled
)

// Event is one thing that happened on a connection. Sources hand events out in
// batches, in capture-time order. Receivers may keep a batch but not change it.
type Event struct {
	Kind Kind
	// Side is set for Damaged and Closing.
	Side Side
	// Reset is set on a Closing by RST.
	Reset bool
	At    Position
	Conn  *Conn
	// Exchange is set for Requested and Ended.
	Exchange *Exchange
	// Notice is set for Noticed.
	Notice *Notice
	// Turn is set for Turned, and Trouble for Troubled.
	Turn    *Turn
	Trouble *Trouble
	// Prepared is what the receiver has had read from the Exchange in advance, if anything.
	Prepared any
}
