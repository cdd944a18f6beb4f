package align

import (
	"bytes"
	"hash/maphash"
	"net/netip"
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/internal/clock"
	"github.com/mongosleuth/mongosleuth/decode/internal/tlsread"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

const (
	// packetPrefix and messagePrefix are short enough to survive a snap length.
	packetPrefix  = 24
	messagePrefix = 40
	// EchoRecords is how far into a file it is searched for exchanges that it shows twice.
	EchoRecords = 4096
	// maxEcho is how far apart the two may be.
	maxEcho = 10 * time.Second
)

// markKind says what a mark is made of, and so what it proves.
type markKind uint8

const (
	// dated is a hello reply, or an exchange whose reply has a cluster time. No other run has it.
	dated markKind = iota
	// stamped is a packet with its TCP timestamp, and ciphered the start of a TLS record. No other run has them either.
	stamped
	ciphered
	// session is an exchange in a session, whose id is random unless a client fixes it.
	session
	// plain is any other exchange, and lone the start of a message.
	plain
	lone
	// placed is a packet's sequence number and size, and opener is the same for a SYN.
	placed
	opener
	// The rest are a client's address: at a TLS connection that cannot be read, at a
	// handshake that can, and at any other first message.
	sealedAddress
	freshAddress
	otherAddress
	markKinds
)

type mark struct {
	key  uint64
	kind markKind
	// whole is set on an address whose connection was seen to open, and on a message that is all there.
	whole bool
	file  int
	at    time.Duration
	// took is an exchange's latency, whose middle is at.
	took time.Duration
	// conn is a hash of the addresses and ports. value is one of a packet's bytes, or else of the server's address.
	conn, value uint64
}

// match is one mark as two files have it.
type match struct{ a, b mark }

var seed = maphash.MakeSeed()

func keyOf(kind markKind, a, b uint64) uint64 {
	return maphash.Comparable(seed, [3]uint64{uint64(kind), a, b})
}

func sumOf(data []byte) uint64 { return maphash.Bytes(seed, data) }

// Record takes a packet or a recorded message, and what was added to its time.
func (f *File) Record(s *clock.Sample, shift time.Duration) {
	at := s.At + shift
	if f.records++; f.records == 1 {
		f.first = at
	}
	f.last = at
	if s.LocalTime != 0 && !f.greeted {
		f.skew, f.greeted = s.LocalTime-at, true
	}
	if n, room := len(f.opening), f.survey.quota/32+8; n < room/2 || n < room && (s.LocalTime != 0 || s.At-f.opening[n-1].At >= openingStep) {
		f.opening = append(f.opening, *s)
		f.opening[n].Payload = nil
	}
	if f.source == wire.FromRecording || s.Size == 0 && !s.Opens {
		return
	}
	f.stamped = f.stamped || s.Timestamp != 0
	if _, _, tls := tlsread.Starts(s.Payload); tls && len(s.Payload) >= packetPrefix {
		f.add(mark{key: keyOf(ciphered, 0, sumOf(s.Payload[:packetPrefix])), kind: ciphered, at: at, conn: s.Conn})
	}
	if s.Timestamp != 0 {
		start := s.Payload[:min(len(s.Payload), packetPrefix)]
		if s.Opens { // two hosts' clocks may well agree once, and their first sequence numbers too would not
			start = []byte{byte(s.Seq), byte(s.Seq >> 8), byte(s.Seq >> 16), byte(s.Seq >> 24)}
		}
		if len(start) >= 4 {
			f.add(mark{key: keyOf(stamped, uint64(s.Timestamp), sumOf(start)), kind: stamped, at: at, conn: s.Conn})
		}
	}
	kind := placed
	if s.Opens {
		kind = opener
	}
	f.add(mark{key: keyOf(kind, uint64(s.Seq), uint64(s.Size)), kind: kind, at: at, conn: s.Conn,
		value: sumOf(s.Payload), whole: len(s.Payload) == int(s.Size)})
}

// Conn takes the messages of one connection.
type Conn struct {
	file       *File
	info       *wire.Conn
	id, server uint64
	spoke      bool
	// request is the latest, until it is answered.
	request struct {
		id             int32
		sum            uint64
		at             time.Duration
		session, whole bool
	}
}

// Open takes a connection as it is recognised.
func (f *File) Open(info *wire.Conn, at time.Time) *Conn {
	c := &Conn{
		file: f, info: info, server: maphash.Comparable(seed, info.Server),
		id: maphash.Comparable(seed, [2]netip.AddrPort{info.Client, info.Server}),
	}
	if info.Encrypted {
		f.sealed = true
		c.address(sealedAddress, capture.ClockOf(at))
	}
	return c
}

func (c *Conn) address(kind markKind, at time.Duration) {
	if c.info.Client.Port() != 0 {
		c.file.add(mark{key: maphash.Comparable(seed, c.info.Client), kind: kind, at: at, conn: c.id, value: c.server, whole: !c.info.MidStream})
	}
}

// Lose notes that some of the connection's bytes are missing.
func (c *Conn) Lose() { c.file.gaps = c.file.gaps || c.spoke }

var (
	sessionField = []byte("\x03lsid\x00")
	clientField  = []byte("\x03client\x00")
)

// InSession reports whether a request names a session.
func InSession(request []byte) bool { return bytes.Contains(request, sessionField) }

// Message takes a message, which may be cut short.
func (c *Conn) Message(from wire.Side, message []byte, when time.Time) {
	f, header, at := c.file, wire.ParseHeader(message), capture.ClockOf(when)
	whole := len(message) == int(header.Length)
	if f.messages++; !whole {
		f.partial++
	}
	if !c.spoke && from == wire.Client && bytes.Contains(message, clientField) {
		c.address(freshAddress, at)
	} else if !c.spoke {
		c.address(otherAddress, at)
	}
	c.spoke = true
	m := mark{kind: lone, at: at, conn: c.id, value: c.server}
	m.key = keyOf(lone, 0, sumOf(message[:min(len(message), messagePrefix)]))
	f.add(m)
	r := &c.request
	if from == wire.Client {
		r.id, r.sum, r.at, r.session, r.whole = header.ID, sumOf(message), at, InSession(message), whole
		return
	}
	answers := r.whole && r.id == header.ResponseTo
	if answers {
		f.exchanges++
		m.took, m.whole, r.whole = at-r.at, true, false
		m.at -= m.took / 2
	}
	if greeting, _, ok := GreetingOf(message); ok {
		// A heartbeat's request is far older than its reply, and may have been missed.
		m.kind, m.at, m.whole = dated, at, false
		m.key = keyOf(dated, uint64(header.ID)<<32^uint64(header.ResponseTo), greeting)
	} else if answers && whole {
		switch m.kind, m.key = plain, keyOf(plain, r.sum, sumOf(message)); {
		case clock.ClusterTime(message) != 0:
			m.kind = dated
		case r.session:
			m.kind = session
		}
	} else {
		return
	}
	f.add(m)
	f.listen(m)
}

// listen looks for an exchange that the file shows on two connections, as on both sides of a proxy.
func (f *File) listen(m mark) {
	if f.records > EchoRecords || m.kind == plain {
		return
	}
	if first, ok := f.early[m.key]; !ok {
		f.early[m.key] = m
	} else if first.conn != m.conn && (m.at-first.at).Abs() < maxEcho {
		f.echoes = true
	}
}
