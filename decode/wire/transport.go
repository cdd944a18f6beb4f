package wire

import (
	"net/netip"
	"time"
)

// Split is the time from the first byte of a request to the last byte of its reply, by where it went.
type Split struct {
	// Server is what the other two leave.
	Server time.Duration
	// Network is the round trip between the capture and the server, and the time that retransmissions and a slow path took.
	Network time.Duration
	// Client is the time in which the client held up its own request, or did not take the reply.
	Client time.Duration
}

// Total is the sum of the parts.
func (s Split) Total() time.Duration { return s.Server + s.Network + s.Client }

// Plus adds up two splits, part by part.
func (s Split) Plus(t Split) Split {
	return Split{Server: s.Server + t.Server, Network: s.Network + t.Network, Client: s.Client + t.Client}
}

// Turn is what stands for an exchange on an encrypted connection: application
// data from the client, and then the application data with which the server answers.
type Turn struct {
	// Asked is the packet that completed the request, and Replied the one that completed the reply.
	Asked, Replied Position
	// Ending is Answered, Lost or Unknown. Without a reply, Split reaches to the end of the connection.
	Ending Ending
	// RequestSize and ReplySize count the bytes of the records.
	RequestSize, ReplySize int
	Split                  Split
}

// TroubleKind says what a [Trouble] reports.
type TroubleKind uint8

// The kinds of trouble. The first five are connections that never came to work.
const (
	// Refused is an attempt to connect that a RST or an ICMP error answered.
	Refused TroubleKind = iota + 1
	// Unanswered is an attempt to connect that nothing answered for seconds. Its Side is Client if the
	// server accepted the connection, and the client gave up waiting for the first reply.
	Unanswered
	// TLSFailed is a TLS handshake that Side broke off, or a connection on which only one side spoke TLS.
	TLSFailed
	// OverLimit is a connection that a server's log says was refused because too many were open.
	OverLimit
	// ClosedEarly is a connection that its server closed before it had answered anything.
	ClosedEarly
	// Retransmitted is data that Side had to send again. Copies that the capture itself made are not.
	// It is reported when the data is acknowledged, and lasts to the last repeat.
	Retransmitted
	// Unacknowledged is data that Side sent again and again, and that was not acknowledged in half a minute or by
	// the connection's end. Its Count is 0 if the data never came as far as the capture.
	Unacknowledged
	// ZeroWindow is a time in which Side took no more data. It is reported when it ends, and every few seconds until then.
	ZeroWindow
	// Delayed is a reply whose acknowledgement took far longer than is usual on its connection.
	Delayed
	// LeftOut is one of the last four that the original of a redacted capture showed. Only Of, Side, Lasted and the time of Began are known.
	LeftOut
)

// Trouble is something that went wrong below MongoDB's messages. It needs no TLS keys to be seen.
type Trouble struct {
	Kind TroubleKind
	// Of is the kind of a trouble that was LeftOut.
	Of   TroubleKind
	Side Side
	// Client and Server are set where the event has no Conn.
	Client, Server netip.AddrPort
	// Logged is set if a server's log shows it.
	Logged bool
	// Synthetic is set in a redacted capture, which does not show why an attempt to connect failed.
	Synthetic bool
	// Began is the first SYN, the first transmission or the first zero window. The event may come well after the trouble is over.
	Began  Position
	Lasted time.Duration
	// Count is how many segments were sent again, and Size the bytes of the largest. A SYN that was sent again counts once.
	Count, Size int
	// Needless is set if the data had arrived, and only its acknowledgement was lost. Lasted is then the time before Began.
	Needless bool
	// TLS is set if the client of a connection that never came to work began with a TLS handshake.
	TLS bool
	// Idle is how long the connection had been silent before data that was lost, as far back as the capture goes.
	Idle time.Duration
	// Usual is the time that an acknowledgement takes otherwise, for Delayed.
	Usual time.Duration
	// Reason says more in a few words, such as the name of a TLS alert. It holds no captured value.
	Reason string
}

// Is reports whether the trouble is of a kind, or stands for one of that kind which was [LeftOut].
func (t *Trouble) Is(kind TroubleKind) bool { return t.Kind == kind || t.Of == kind }
