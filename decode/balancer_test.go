package decode

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"net/netip"
	"slices"
	"testing"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/packettest"
)

func binaryProxy(command, family byte, body ...[]byte) string {
	joined := slices.Concat(body...)
	return string(slices.Concat([]byte(proxySignature), []byte{command, family}, binary.BigEndian.AppendUint16(nil, uint16(len(joined))), joined))
}

func proxyEnds(client, server string) []byte {
	return slices.Concat(netip.MustParseAddr(client).AsSlice(), netip.MustParseAddr(server).AsSlice(), []byte{0x13, 0x88, 0x69, 0x89})
}

// proxyHeaders gives the client that each names. The balancer is at clientAddr.
var proxyHeaders = map[string]string{
	"PROXY TCP4 192.0.2.1 192.0.2.2 5000 27017\r\n":            "192.0.2.1:5000",
	"PROXY TCP6 2001:db8::1 2001:db8::2 5000 27017\r\n":        "[2001:db8::1]:5000",
	"PROXY TCP6 ::ffff:192.0.2.1 ::ffff:192.0.2.2 5000 80\r\n": "192.0.2.1:5000",
	"PROXY UNKNOWN\r\n": clientAddr,
	"PROXY UNKNOWN 192.0.2.1 192.0.2.2 5000 27017\r\n": clientAddr,
	"PROXY TCP4 192.0.2.1 192.0.2.2 70000 27017\r\n":   clientAddr,

	"PROXY TCP4 192.0.2.9 192.0.2.2 1 2\r\n" + binaryProxy(0x21, 0x11, proxyEnds("192.0.2.1", "192.0.2.9")): "192.0.2.1:5000",

	binaryProxy(0x21, 0x11, proxyEnds("192.0.2.1", "192.0.2.2")):                                       "192.0.2.1:5000",
	binaryProxy(0x21, 0x21, proxyEnds("2001:db8::1", "2001:db8::2")):                                   "[2001:db8::1]:5000",
	binaryProxy(0x21, 0x11, proxyEnds("192.0.2.1", "192.0.2.2"), []byte{4, 1, 0}, make([]byte, 0x100)): "192.0.2.1:5000",
	binaryProxy(0x20, 0x11, proxyEnds("192.0.2.1", "192.0.2.2")):                                       clientAddr,
	binaryProxy(0x20, 0):                       clientAddr,
	binaryProxy(0x21, 0x31, make([]byte, 216)): clientAddr,
	binaryProxy(0x21, 0x21, make([]byte, 12)):  clientAddr,
}

func TestClientBehindBalancer(t *testing.T) {
	for header, want := range proxyHeaders {
		for _, mss := range []int{1, 17, 0} {
			s := newScene(oddAddr)
			s.MSS = mss
			s.c.Send(append([]byte(header), ask(1, "ping")...))
			s.s.Send(answer(1))
			got := readPackets(t, s.Packets)
			if got.exchanges() != "ping:answered" || got.codes() != "" {
				t.Fatalf("%q in segments of %d: %s %v", header, mss, got.exchanges(), got.Warnings)
			}
			if conn := got.events[0].Conn; conn.Client.String() != want || conn.Server.String() != oddAddr {
				t.Errorf("%q in segments of %d: %v to %v", header, mss, conn.Client, conn.Server)
			}
		}
	}
}

func TestClientBehindBalancerWithTLS(t *testing.T) {
	const header = "PROXY TCP4 192.0.2.1 192.0.2.2 5000 27017\r\n"
	lab := newTLSLab(t, tls.VersionTLS13)
	lab.opening = []byte(header)
	lab.converse(t, serverAddr)
	for keyLog, want := range map[string]string{lab.keyLog.String(): conversed, "": ""} {
		got := lab.read(t, []byte(keyLog))
		if conn := got.events[0].Conn; got.exchanges() != want || conn.Client.String() != "192.0.2.1:5000" || conn.Encrypted != (want == "") {
			t.Errorf("%s on %+v", got.exchanges(), conn)
		}
	}
}

func TestBothSidesOfBalancerCountOnce(t *testing.T) {
	var files []string
	for _, side := range []struct{ from, to, header string }{
		{"192.0.2.1:5000", "192.0.2.2:27017", ""},
		{clientAddr, serverAddr, "PROXY TCP4 192.0.2.1 192.0.2.2 5000 27017\r\n"},
	} {
		trace := &packettest.Trace{Step: 1e6}
		c, s := trace.Connect(side.from, side.to)
		c.Send([]byte(side.header))
		for id := range int32(10) {
			c.Send(ask(id+1, "find", "lsid", map[string]int32{"id": id}))
			s.Send(answer(id + 1))
		}
		files = append(files, packettest.File(t, "side", packettest.Pcap(trace.Packets)))
	}
	got := read(t, Options{}, files...)
	if conn := got.events[0].Conn; got.Connections != 1 || got.commands()["find"] != 10 || conn.Client.String() != "192.0.2.1:5000" {
		t.Errorf("%d connections, %v, from %v", got.Connections, got.commands(), conn.Client)
	}
}

func FuzzProxyHeader(f *testing.F) {
	for header := range proxyHeaders {
		f.Add([]byte(header+"and what follows"), 20)
	}
	f.Fuzz(func(t *testing.T, data []byte, cut int) {
		if cut < 0 || cut > len(data) {
			return
		}
		var whole, split tcpStream
		want, got := whole.open(data), bytes.Clone(split.open(data[:cut]))
		if split.opened {
			got = append(got, data[cut:]...)
		} else {
			got = split.open(data[cut:])
		}
		if !bytes.Equal(got, want) || whole.info.Ends != split.info.Ends || whole.opened && len(want) < wire.HeaderSize {
			t.Fatalf("whole: %q from %v; cut at %d: %q from %v", want, whole.info.Ends[0], cut, got, split.info.Ends[0])
		}
	})
}
