package decode

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/packettest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

// line is a connection whose packets a test times one by one.
type line struct {
	packettest.Trace
	c, s           *packettest.End
	request, reply []byte
}

func newLine(t *testing.T) *line {
	t.Helper()
	l := &line{
		Trace:   packettest.Trace{Step: 10 * time.Microsecond, Stamps: true},
		request: wire.AppendMsg(nil, 1, 0, 0, wiretest.Doc(t, `{"find": "orders", "$db": "shop"}`)),
		reply:   wire.AppendMsg(nil, 2, 1, 0, wiretest.Doc(t, `{"ok": 1, "text": "some more bytes, to be cut in two"}`)),
	}
	l.c, l.s = l.Connect("10.0.0.1:40000", "10.0.0.2:27017")
	return l
}

func (l *line) wait(ms int) *line {
	l.Elapsed += time.Duration(ms) * time.Millisecond
	return l
}

func (l *line) ask() *line    { l.c.Send(l.request); return l }
func (l *line) answer() *line { l.s.Send(l.reply); return l }

// again repeats the latest bytes of one end.
func (l *line) again(e *packettest.End, data []byte) *line {
	e.Next -= uint32(len(data))
	e.Send(data)
	return l
}

// seal sends a TLS record of a type and a size, which begins with the given bytes.
func seal(e *packettest.End, kind byte, size int, start ...byte) {
	e.Send(slices.Concat([]byte{kind, 3, 3, byte(size >> 8), byte(size)}, start, make([]byte, size-len(start))))
}

func (l *line) hellos() *line {
	seal(l.c, 22, 300, 1)
	seal(l.s, 22, 100, 2)
	seal(l.s, 23, 900)
	return l
}

// transport lists the troubles and turns, and the exchanges that took a while, with their time as server/network/client.
func (r result) transport() string {
	names := []string{"", "refused", "unanswered", "tls", "limit", "closed", "resent", "unacknowledged", "full", "delayed"}
	split := func(s wire.Split) string {
		return fmt.Sprintf("%d/%d/%d", s.Server.Milliseconds(), s.Network.Milliseconds(), s.Client.Milliseconds())
	}
	var seen []string
	for _, e := range r.events {
		switch {
		case e.Trouble != nil:
			seen = append(seen, names[e.Trouble.Kind]+[]string{"", ">", "<"}[e.Trouble.Side]+e.Trouble.Reason)
		case e.Turn != nil:
			seen = append(seen, []string{wire.Unknown: "unknown", wire.Answered: "turn", wire.Lost: "lost"}[e.Turn.Ending]+" "+split(e.Turn.Split))
		case e.Kind == wire.Ended && e.Exchange.Split.Total() > 10*time.Millisecond:
			seen = append(seen, split(e.Exchange.Split))
		}
	}
	return strings.Join(seen, ", ")
}

func TestTransport(t *testing.T) {
	for name, tc := range map[string]struct {
		play func(*line)
		want string
	}{
		"slow server, delayed ack": {func(l *line) { l.ask().wait(40).s.Ack(); l.wait(260).answer() }, "300/0/0"},
		"path turns slow":          {func(l *line) { l.ask().answer().ask().wait(300).answer() }, "0/300/0"},
		"path recovers":            {func(l *line) { l.ask().wait(300).answer().ask().answer().ask().wait(30).answer() }, "0/300/0, 30/0/0"},
		"short delay, shown by timestamps": {func(l *line) {
			l.wait(200).ask().answer().ask().answer()
			l.Last().Time = l.Last().Time.Add(30 * time.Millisecond)
		}, "0/30/0"},
		"request lost": {func(l *line) { l.ask().wait(200).again(l.c, l.request).answer() }, "resent>, 0/200/0"},
		"reply lost beyond the capture": {func(l *line) { l.ask().answer().wait(200).again(l.s, l.reply).c.Ack() },
			"resent<"},
		"reply delayed beyond the capture": {func(l *line) { l.ask().answer().wait(150).c.Ack() }, "delayed<"},
		"hole filled late": {func(l *line) {
			l.ask().s.Send(l.reply[:30])
			l.Drop()
			l.s.Send(l.reply[30:])
			l.wait(200).s.Next -= uint32(len(l.reply))
			l.s.Send(l.reply[:30])
			l.s.Next += uint32(len(l.reply) - 30)
			l.c.Ack()
		}, "0/200/0, resent<"},
		"long transfer": {func(l *line) { l.ask().s.Send(l.reply[:30]); l.c.Ack(); l.wait(500).s.Send(l.reply[30:]) }, "0/500/0"},
		"client does not read": {func(l *line) {
			l.ask().s.Send(l.reply[:30])
			l.c.Full = true
			l.c.Ack()
			l.wait(900).c.Full = false
			l.c.Ack()
			l.s.Send(l.reply[30:])
		}, "full>, 0/0/900"},
		"never acknowledged": {func(l *line) {
			l.ask().answer().ask().wait(1000).again(l.c, l.request).wait(3000).again(l.c, l.request)
		}, "unacknowledged>, 0/4000/0"},
		"in flight at the end": {func(l *line) { l.ask().answer().ask().wait(200).again(l.c, l.request) }, "0/200/0"},
		"late copy by the capture": {func(l *line) {
			copied := *l.ask().answer().Last()
			copied.Time = copied.Time.Add(300 * time.Millisecond)
			l.c.Ack()
			l.Packets = append(l.Packets, copied)
		}, ""},
		"drop by the capture": {func(l *line) { l.ask().answer().ask().answer().Drop(); l.ask().answer().c.Ack() }, ""},
		"keep-alive":          {func(l *line) { l.ask().answer().c.Ack(); l.wait(9000).again(l.c, []byte{0}).s.Ack() }, ""},

		"refused":            {func(l *line) { l.Packets = l.Packets[:1]; l.s.Reset() }, "refused<"},
		"unanswered":         {func(l *line) { l.Packets = l.Packets[:1]; l.wait(5000).Connect("10.0.0.1:1", "10.0.0.3:80") }, "unanswered<"},
		"closed at once":     {func(l *line) { l.ask().s.Close(); l.c.Close() }, "closed<"},
		"health check":       {func(l *line) { l.c.Close(); l.s.Close() }, ""},
		"another protocol":   {func(l *line) { l.c.Send([]byte("GET / HTTP/1.1\r\nHost: db\r\n\r\n")); l.s.Close(); l.c.Close() }, ""},
		"TLS alert":          {func(l *line) { seal(l.hellos().c, 21, 2, 2, 48); l.c.Close(); l.s.Close() }, "tls>unknown certificate authority"},
		"TLS, then no words": {func(l *line) { seal(l.hellos().c, 23, 69); l.c.Close(); l.s.Close() }, "tls>"},
		"TLS turns": {func(l *line) {
			seal(l.hellos().c, 23, 69) // Finished
			seal(l.s, 23, 250)         // a session ticket
			seal(l.c, 23, 400)
			l.s.Ack()
			seal(l.wait(70).s, 23, 16401)
			seal(l.wait(20).s, 23, 300)
			l.c.Ack()
			seal(l.wait(1000).s, 23, 300) // a streamed reply
			seal(l.c, 23, 400)
			l.s.Ack()
			l.wait(2000).c.Close()
		}, "turn 70/20/0, lost 2000/0/0"},
		"TLS in mid-life": {func(l *line) { l.Packets = nil; seal(l.c, 23, 400); l.s.Ack(); seal(l.wait(70).s, 23, 300) }, "turn 70/0/0"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLine(t)
			tc.play(l)
			if got := read(t, Options{}, packettest.File(t, "a.pcap", packettest.Pcap(l.Packets))).transport(); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestRefusalsAloneAreTraffic(t *testing.T) {
	l := newLine(t)
	l.Packets = l.Packets[:1]
	l.s.Reset()
	if got := read(t, Options{}, packettest.File(t, "a.pcap", packettest.Pcap(l.Packets))); len(got.Warnings) > 0 {
		t.Error(got.Warnings)
	}
}

func TestRefusalByICMP(t *testing.T) {
	syn := newLine(t).Packets[0]
	icmp := packettest.Serialize(
		&layers.IPv4{Version: 4, Protocol: layers.IPProtocolICMPv4, SrcIP: []byte{10, 0, 0, 9}, DstIP: syn.From.AsSlice()},
		&layers.ICMPv4{TypeCode: layers.CreateICMPv4TypeCode(layers.ICMPv4TypeDestinationUnreachable, layers.ICMPv4CodeHost)},
		gopacket.Payload(syn.IP()[:28]))
	var got []capture.Attempt
	a := capture.NewAssembler(nil)
	a.OnFailure = func(attempt capture.Attempt) { got = append(got, attempt) }
	for _, data := range [][]byte{syn.IP(), icmp, icmp} {
		a.Add(&capture.Packet{At: wire.Position{Time: syn.Time}, Link: layers.LinkTypeRaw, Data: data, Length: len(data)})
	}
	if a.Close(); len(got) != 1 || got[0].Reason != "ICMP host unreachable" || got[0].Server != netip.MustParseAddrPort("10.0.0.2:27017") {
		t.Errorf("%+v", got)
	}
}

// Two observers of the same packets give each event once, whatever their clocks say.
func TestTransportInTwoViews(t *testing.T) {
	for _, name := range []string{"network-loss", "slow-reader", "dead-connection", "connect-failure"} {
		packets := packettest.Load(t, "../examples/faults/"+name+".pcap.zst")
		first := packettest.File(t, "a.pcap", packettest.Pcap(packets))
		second := packettest.File(t, "b.pcap", packettest.Pcap(packettest.Skewed(packettest.Translated(packets, 0), 3*time.Second)))
		count := func(paths ...string) int {
			return len(slices.DeleteFunc(read(t, Options{}, paths...).events, func(e wire.Event) bool { return e.Trouble == nil }))
		}
		if one, two := count(first), count(first, second); one == 0 || one != two {
			t.Errorf("%s: %d troubles in one view, and %d in two", name, one, two)
		}
	}
}

func TestAConnectionFirstSeenLateWasIdleSinceTheCaptureBegan(t *testing.T) {
	l := newLine(t)
	opening := len(l.Packets)
	older, _ := l.Connect("10.0.0.1:40001", "10.0.0.2:27017")
	l.Packets = l.Packets[:opening]
	l.ask().answer().wait(9000)
	older.Send(l.request)
	l.wait(1000).again(older, l.request).wait(3000).again(older, l.request)
	var idle time.Duration
	for _, e := range read(t, Options{}, packettest.File(t, "a.pcap", packettest.Pcap(l.Packets))).events {
		if e.Trouble != nil && e.Trouble.Kind == wire.Unacknowledged {
			idle = e.Trouble.Idle
		}
	}
	if idle.Round(time.Second) != 9*time.Second {
		t.Errorf("idle for %s, want 9 s", idle)
	}
}
