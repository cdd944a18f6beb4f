package capture

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket/layers"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/packettest"
)

// transcript records what streams are told, one word for each call. > is the
// direction of the end that opened, and ? marks a mid-stream start.
type transcript []string

func (t *transcript) open(c Conn) Stream {
	*t = append(*t, map[bool]string{false: "open", true: "open?"}[c.MidStream])
	return t
}

func (t *transcript) add(dir Direction, text string) { *t = append(*t, "><"[dir:dir+1]+text) }

func (t *transcript) Data(dir Direction, data []byte, _ wire.Position) { t.add(dir, string(data)) }

func (t *transcript) Gap(dir Direction, size int, cause Cause, _ wire.Position) {
	t.add(dir, fmt.Sprintf("%s(%d)", [...]string{"dropped", "snapped", "oneway"}[cause], size))
}

func (t *transcript) Finish(dir Direction, reset bool, _ wire.Position) {
	t.add(dir, map[bool]string{false: "FIN", true: "RST"}[reset])
}

func (t *transcript) Trouble(Direction, wire.Trouble, wire.Position) {}

func (t *transcript) End([2]bool, wire.Position) { *t = append(*t, "end") }

func (t *transcript) String() string { return strings.Join(*t, " ") }

func feed(a *Assembler, packets []packettest.Packet) {
	for i, p := range packets {
		data, length := p.Captured()
		a.Add(&Packet{At: wire.Position{Time: p.Time, Frame: int64(i + 1)}, Link: layers.LinkTypeRaw, Data: data, Length: length})
	}
}

const testClient, testServer = "10.0.0.1:40000", "10.0.0.2:27017"

func say(e *packettest.End, words ...string) {
	for _, word := range words {
		e.Send([]byte(word))
	}
}

func TestReassembly(t *testing.T) {
	type trace = packettest.Trace
	type end = packettest.End
	for name, tc := range map[string]struct {
		play func(t *trace, c, s *end)
		want string
	}{
		"in order": {func(_ *trace, c, s *end) { say(c, "a"); say(s, "b"); c.Close(); s.Close(); c.Ack() },
			"open >a <b >FIN <FIN end"},
		"nothing sent":     {func(_ *trace, _, s *end) { s.Reset() }, ""},
		"swapped segments": {func(t *trace, c, _ *end) { say(c, "a", "b"); t.Swap() }, "open >a >b end"},
		"reply before its request": {func(t *trace, c, s *end) { say(c, "aa"); say(s, "b"); t.Swap() },
			"open >aa <b end"},
		"data before the handshake": {func(t *trace, c, _ *end) { say(c, "a"); slices.Reverse(t.Packets) }, "open >a end"},
		"swapped closes": {func(t *trace, c, s *end) { say(c, "a"); c.Close(); s.Close(); t.Swap() },
			"open >a >FIN <FIN end"},
		"FIN before the data": {func(t *trace, c, _ *end) { say(c, "a"); c.Close(); t.Swap() }, "open >a >FIN end"},
		"RST before the data": {func(t *trace, _, s *end) { say(s, "aa"); s.Reset(); t.Swap() }, "open <aa <RST end"},
		"reply crosses a RST": {func(_ *trace, c, s *end) { say(c, "a"); c.Reset(); say(s, "b") }, "open >a >RST <b end"},
		"overlapping retransmission": {func(_ *trace, c, _ *end) { say(c, "abc"); c.Next -= 2; say(c, "bcde") },
			"open >abc >de end"},
		"late retransmission": {func(t *trace, c, _ *end) {
			say(c, "aa")
			lost := *t.Last()
			t.Drop()
			say(c, "b")
			lost.Time = lost.Time.Add(time.Minute)
			t.Packets = append(t.Packets, lost)
		}, "open >aa >b end"},
		"hole that the peer acknowledges": {func(t *trace, c, s *end) { say(c, "aa"); t.Drop(); say(c, "b"); say(s, "c") },
			"open >dropped(2) >b <c end"},
		"hole at the end of the input": {func(t *trace, c, _ *end) { say(c, "aa"); t.Drop(); say(c, "b") },
			"open >dropped(2) >b end"},
		"missed FIN is no gap": {func(t *trace, c, s *end) { say(c, "a"); s.Close(); t.Drop(); c.Close() },
			"open >a >FIN end"},
		"keep-alive": {func(_ *trace, c, s *end) { say(c, "a"); c.Next--; say(c, "x"); s.Ack(); say(c, "b") },
			"open >a >b end"},
		"snap length": {func(t *trace, c, _ *end) { say(c, "abcde"); t.Last().Snap = 2; say(c, "f") },
			"open >ab >snapped(3) >f end"},
		"one direction": {func(t *trace, c, s *end) {
			t.Packets = slices.Delete(t.Packets, 1, 2)
			say(c, "a")
			say(s, "bb")
			t.Drop()
			say(c, "c")
		}, "open >a <oneway(2) >c end"},
		"mid-stream": {func(t *trace, c, s *end) { t.Packets = nil; say(s, "a"); say(c, "b") }, "open? >a <b end"},
		"sequence wrap": {func(t *trace, c, _ *end) {
			t.Packets, c.Next = nil, 1<<32-3
			c.Open()
			say(c, "aa", "bb", "cc")
			t.Swap()
		}, "open >aa >bb >cc end"},
		"port reuse without a close": {func(t *trace, c, _ *end) {
			say(c, "a")
			again, _ := t.Connect(testClient, testServer)
			say(again, "b")
		}, "open >a end open >b end"},
		"whole connection seen twice, its ports reused in between": {func(t *trace, c, s *end) {
			say(c, "a")
			c.Close()
			s.Close()
			first := slices.Clone(t.Packets)
			again, _ := t.Connect(testClient, testServer)
			t.Packets = append(t.Packets, first...)
			say(again, "b")
		}, "open >a >FIN <FIN end open >b end"},
		"half-closed connection expires": {func(t *trace, c, _ *end) {
			say(c, "a")
			c.Close()
			t.Elapsed += lingering + time.Second
			other, _ := t.Connect("10.0.0.1:40001", testServer)
			say(other, "b")
		}, "open >a >FIN end open >b end"},
	} {
		t.Run(name, func(t *testing.T) {
			trace := &packettest.Trace{Step: time.Millisecond}
			c, s := trace.Connect(testClient, testServer)
			tc.play(trace, c, s)
			var got transcript
			a := NewAssembler(got.open)
			feed(a, trace.Packets)
			if a.Close(); got.String() != tc.want {
				t.Errorf("got  %s\nwant %s", &got, tc.want)
			}
		})
	}
}

func TestBothSidesOfNAT(t *testing.T) {
	stamp := []layers.TCPOption{{OptionType: layers.TCPOptionKindTimestamps, OptionData: []byte{0, 0, 0, 9, 0, 0, 0, 0}}}
	view := func(client, server string, ttl uint8) []packettest.Packet {
		var trace packettest.Trace
		c, _ := trace.Connect(client, server)
		trace.Packets[0].TCP.Options, trace.Packets[0].TTL = stamp, ttl
		say(c, "a")
		return trace.Packets
	}
	for name, tc := range map[string]struct {
		second []packettest.Packet
		want   string
	}{
		"published port": {view(testClient, "172.17.0.2:27017", 63), "open >a end"},
		"masquerade":     {view("192.0.2.1:40000", testServer, 63), "open >a end"},
		"another client": {view("10.0.0.9:40000", testServer, 64), "open >a open >a end end"},
	} {
		var got transcript
		a := NewAssembler(got.open)
		feed(a, append(view(testClient, testServer, 64), tc.second...))
		if a.Close(); got.String() != tc.want {
			t.Errorf("%s: got %s, want %s", name, &got, tc.want)
		}
	}
}

// counter is a Stream that keeps only totals.
type counter struct{ bytes, gaps, ends int }

func (c *counter) open(Conn) Stream                               { return c }
func (c *counter) Data(_ Direction, data []byte, _ wire.Position) { c.bytes += len(data) }
func (c *counter) Gap(Direction, int, Cause, wire.Position)       { c.gaps++ }
func (c *counter) Finish(Direction, bool, wire.Position)          {}
func (*counter) Trouble(Direction, wire.Trouble, wire.Position)   {}
func (c *counter) End([2]bool, wire.Position)                     { c.ends++ }

func TestHoleHoldsBoundedMemory(t *testing.T) {
	var trace packettest.Trace
	c, _ := trace.Connect(testClient, testServer)
	say(c, "never captured")
	trace.Drop()
	const size = maxHeldBytes + 1<<20
	c.Send(make([]byte, size))
	var got counter
	a := NewAssembler(got.open)
	if feed(a, trace.Packets); got.gaps != 1 || got.bytes != size || a.heldBytes != 0 {
		t.Errorf("before the end of the input: %+v, with %d bytes held", got, a.heldBytes)
	}
}

func TestConnectionTablesAreBounded(t *testing.T) {
	var got counter
	a := NewAssembler(got.open)
	const total = MaxConnections + 2*maxEnded
	for i := range total {
		s := segment{flags: flagSYN, payload: span{data: []byte("a")}}
		s.from.setIPv4([]byte{10, byte(i >> 16), byte(i >> 8), byte(i)})
		a.apply(nil, &s)
	}
	if forgotten := a.Stats().Forgotten; forgotten < total-MaxConnections || forgotten != int64(got.ends) {
		t.Errorf("%d connections count as forgotten, and %d were ended", forgotten, got.ends)
	}
	if len(a.connections) > MaxConnections+maxEnded {
		t.Errorf("the table has %d entries", len(a.connections))
	}
	if a.Close(); got.ends != total {
		t.Errorf("%d of %d connections were ended", got.ends, total)
	}
}
