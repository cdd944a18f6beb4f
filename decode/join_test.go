package decode

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/packettest"
)

// recordingOf is the server's recording of one connection, on which each packet is one message.
func recordingOf(packets []packettest.Packet) (file []byte) {
	for order, p := range packets {
		if len(p.Payload) > 0 {
			file = append(file, record(1, p.Time.Sub(packettest.Epoch).Milliseconds(), p.Payload)...)
			binary.LittleEndian.PutUint64(file[len(file)-len(p.Payload)-8:], uint64(order))
		}
	}
	return file
}

func readParts(t *testing.T, parts ...[]packettest.Packet) result {
	t.Helper()
	var paths []string
	for _, part := range parts {
		paths = append(paths, packettest.File(t, "part", packettest.Pcap(part)))
	}
	return read(t, Options{}, paths...)
}

func (r result) wantOnce(t *testing.T, answered int, connections int64) {
	t.Helper()
	if r.want(t, answered, ""); r.Connections != connections || len(r.endings()) != 1 {
		t.Errorf("%d connections, want %d: %s", r.Connections, connections, r.exchanges())
	}
}

// program is a run that sends the same bytes from the same port each time: a hello and twenty writes.
func program(start time.Duration, stamps bool) []packettest.Packet {
	s := scene{Trace: &packettest.Trace{Elapsed: start, Step: time.Millisecond, Stamps: stamps}}
	s.c, s.s = s.Connect(clientAddr, serverAddr)
	s.greet(100)
	for id := range int32(20) {
		s.Elapsed += 100 * time.Millisecond
		s.exchange(id+1, "update")
	}
	s.hangUp()
	return s.Packets
}

func TestRunsWithTheSameBytesCountApart(t *testing.T) {
	for _, stamps := range []bool{false, true} {
		for _, later := range []time.Duration{500 * time.Millisecond, 3 * time.Second, time.Hour} {
			first, second := program(0, stamps), program(later, stamps)
			readParts(t, first, second).wantOnce(t, 42, 2)
			readParts(t, first, packettest.Translated(second, 0)).wantOnce(t, 42, 2)
			read(t, Options{}, packettest.File(t, "p", packettest.Pcap(first)), packettest.File(t, "r", recordingOf(second))).wantOnce(t, 42, 2)
		}
	}
}

func TestCaptureAndRecordingOverlap(t *testing.T) {
	packets := program(0, true)
	for _, skew := range []time.Duration{0, 3 * time.Second, -time.Minute} {
		for _, end := range []int{len(packets), 25} {
			captured := packettest.File(t, "p", packettest.Pcap(packets[:end]))
			read(t, Options{}, captured, packettest.File(t, "r", recordingOf(packettest.Skewed(packets, skew)))).wantOnce(t, 21, 1)
		}
	}
}

func TestPipeBesideAFile(t *testing.T) {
	packets := program(0, true)
	piped := packettest.Pcap(packettest.Translated(packettest.Skewed(packets, -4*time.Second), 7))
	read(t, Options{Stdin: bytes.NewReader(piped)}, "-", packettest.File(t, "p", packettest.Pcap(packets))).wantOnce(t, 21, 1)
}

func TestEachSideMendsTheOther(t *testing.T) {
	packets := program(0, true)
	beyond := packettest.Translated(packettest.Skewed(packets, 2*time.Second), 7)
	readParts(t, slices.Delete(slices.Clone(packets), 9, 12), slices.Delete(beyond, 20, 22)).wantOnce(t, 21, 1)
}

func TestLossOnBothSidesProvesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	packets, _ := idling()
	lossy := func(packets []packettest.Packet) []packettest.Packet {
		return slices.DeleteFunc(slices.Clone(packets), func(p packettest.Packet) bool { return len(p.Payload) > 0 && random.IntN(6) == 0 })
	}
	for round := range 100 {
		got := readParts(t, lossy(packets), lossy(packettest.Translated(packettest.Skewed(packets, 3*time.Second), 7)))
		if endings := got.endings(); endings[wire.Lost]+endings[wire.Unrequested] > 0 || got.commands()["insert"] > 10 {
			t.Errorf("round %d: %v of %v", round, endings, got.commands())
		}
	}
}

// relayed is a connection through a proxy. The reply to the last request never leaves the proxy if lose is set.
func relayed(lose bool) (both, outer, inner []packettest.Packet) {
	const proxy = "10.0.0.77"
	trace := &packettest.Trace{Step: time.Millisecond}
	client, front := trace.Connect(clientAddr, proxy+":27017")
	back, server := trace.Connect(proxy+":45000", serverAddr)
	for id := range int32(5) {
		request, reply := ask(id, "insert", "lsid", bson.D{{Key: "id", Value: 7}}), answer(id)
		client.Send(request)
		back.Send(request)
		if server.Send(reply); id < 4 || !lose {
			front.Send(reply)
		}
	}
	for _, end := range []*packettest.End{front, client, back, server} {
		end.Close()
	}
	for _, p := range trace.Packets {
		if addr := netip.MustParseAddrPort(clientAddr).Addr(); p.From == addr || p.To == addr {
			outer = append(outer, p)
		} else {
			inner = append(inner, p)
		}
	}
	return trace.Packets, outer, inner
}

func TestBothSidesOfAProxy(t *testing.T) {
	both, outer, inner := relayed(false)
	readParts(t, both).wantOnce(t, 5, 1)
	readParts(t, outer, packettest.Skewed(inner, -3*time.Second)).wantOnce(t, 5, 1)
}

func TestReplyThatOnlyTheServersSideSawIsLost(t *testing.T) {
	both, outer, inner := relayed(true)
	for _, got := range []result{readParts(t, both), readParts(t, outer, packettest.Skewed(inner, 3*time.Second))} {
		if endings := got.endings(); endings[wire.Answered] != 4 || endings[wire.Lost] != 1 || len(endings) != 2 {
			t.Error(got.exchanges())
		}
	}
}

func TestResentPacketAcrossARotationIsNoOverlap(t *testing.T) {
	for _, stamps := range []bool{false, true} {
		s := scene{Trace: &packettest.Trace{Step: time.Millisecond, Stamps: stamps}}
		s.c, s.s = s.Connect(clientAddr, serverAddr)
		s.exchange(1, "count")
		request, rotation := ask(2, "find"), len(s.Packets)+1
		s.c.Send(request)
		s.Elapsed, s.c.Next = s.Elapsed+3*time.Second, s.c.Next-uint32(len(request))
		s.c.Send(request)
		s.s.Send(answer(2))
		got := readParts(t, s.Packets[:rotation], s.Packets[rotation:])
		if got.wantOnce(t, 2, 1); got.findLatency() < 3*time.Second {
			t.Errorf("took %v", got.findLatency())
		}
	}
}

func TestSealedConnectionCountsOnce(t *testing.T) {
	lab := newTLSLab(t, 0)
	lab.converse(t, serverAddr)
	sealed := lab.trace.Packets
	got := readParts(t, sealed, packettest.Translated(packettest.Skewed(sealed, 3*time.Second), 7))
	if got.Encrypted != 1 || got.Connections != 0 {
		t.Errorf("on both sides of a NAT: %+v", got.Summary)
	}

	// The server records in plain text what the capture has in TLS.
	s := newScene(serverAddr)
	s.greet(1)
	s.exchange(2, "find")
	session := fmt.Sprintf(`{ remote: %q, local: %q }`, clientAddr, serverAddr)
	var recording []byte
	for _, p := range s.Packets[3:] {
		recording = append(recording, recordIn(session, 1, p.Time.Sub(packettest.Epoch).Milliseconds()+2000, p.Payload)...)
	}
	read(t, Options{}, packettest.File(t, "p", packettest.Pcap(sealed)), packettest.File(t, "r", recording)).wantOnce(t, 2, 1)
}

// idling is a connection with a hello and five writes, a minute of silence, and five more writes.
// Another connection greets the server every second.
func idling() (packets []packettest.Packet, silence int) {
	trace := &packettest.Trace{Step: time.Millisecond, Stamps: true}
	idle, monitor := scene{Trace: trace}, scene{Trace: trace}
	idle.c, idle.s = trace.Connect(clientAddr, serverAddr)
	monitor.c, monitor.s = trace.Connect(netip.MustParseAddrPort(clientAddr).Addr().String()+":50001", serverAddr)
	idle.greet(100)
	for id := range int32(70) {
		if trace.Elapsed += time.Second; id < 5 || id >= 65 {
			idle.write(id + 1)
		} else {
			monitor.greet(id)
		}
		if id == 35 {
			silence = len(trace.Packets)
		}
	}
	idle.hangUp()
	return trace.Packets, silence
}

func TestIdleConnectionGoesOnInTheNextView(t *testing.T) {
	packets, silence := idling()
	first, rest := packets[:silence+10], packettest.Translated(packettest.Skewed(packets[silence:], 3*time.Second), 0)
	readParts(t, first, rest).wantOnce(t, 71, 2)
	// A firewall may give a connection other sequence numbers and no timestamps.
	rest = packettest.Unstamped(rest)
	for i := range rest {
		rest[i].TCP.Seq, rest[i].TCP.Ack = rest[i].TCP.Seq+1<<30, rest[i].TCP.Ack+1<<30
	}
	got := readParts(t, first, rest)
	if got.endings()[wire.Answered] != 71 || got.Connections != 2 {
		t.Errorf("%d connections: %s", got.Connections, got.exchanges())
	}
}

func TestRequestHeldUpOnTheWayCountsOnce(t *testing.T) {
	near := program(0, true)
	const request = 11
	// The far side sees the request, and both see all after it, 15 s late.
	far := packettest.Translated(packettest.Unstamped(packettest.Stepped(near, request, 15*time.Second)), 0)
	near = packettest.Unstamped(packettest.Stepped(near, request+1, 15*time.Second))
	readParts(t, near, far).wantOnce(t, 21, 1)
}

// followBoth follows two views of the same traffic. Both show its start. Then the far one lags,
// by half of the traffic at a time, since a lag of a minute would be taken for a jump of its clock.
func followBoth(t *testing.T, start time.Duration) result {
	t.Helper()
	packets, half := idling()
	translated := packettest.Translated(packets, 7)
	both := slices.IndexFunc(packets, func(p packettest.Packet) bool { return p.Time.Sub(packettest.Epoch) >= start })
	near, far := packettest.File(t, "near", nil), packettest.File(t, "far", nil)
	w := watch(t, Options{}, near, far)
	appendFile(t, near, packettest.Pcap(nil))
	appendFile(t, far, packettest.Pcap(nil))
	var written int64
	write := func(path string, more []packettest.Packet) {
		appendFile(t, path, packettest.Pcap(more)[pcapHeaderSize:])
		written += int64(len(more))
	}
	allRead := func() bool { return w.reader.Summary().Packets == written }
	write(near, packets[:both])
	write(far, translated[:both])
	w.await(allRead)
	for _, part := range [][2]int{{both, half}, {half, len(packets)}} {
		write(near, packets[part[0]:part[1]])
		w.await(allRead)
		write(far, translated[part[0]:part[1]])
		w.await(allRead)
	}
	w.stop()
	return readUntilEOF(w.ctx, t, w.reader, w.events)
}

func TestFollowedViewsCountOnce(t *testing.T) {
	t.Parallel()
	followBoth(t, 7*time.Second).wantOnce(t, 71, 2)
}

func TestAFollowedViewThatBeginsTooLateIsReported(t *testing.T) {
	t.Parallel()
	if got := followBoth(t, 0); got.codes() != "limit-reached" || !strings.Contains(got.Warnings[0].Message, "counts twice") {
		t.Errorf("%d answered, with %v", got.endings()[wire.Answered], got.Warnings)
	}
}
