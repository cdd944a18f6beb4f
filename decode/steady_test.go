package decode

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/packettest"
)

func (s scene) now() time.Time { return packettest.Epoch.Add(s.Elapsed) }

// greet is a hello, whose reply has the server's time.
func (s scene) greet(id int32) {
	s.c.Send(ask(id, "hello", "client", bson.D{}))
	s.s.Send(answer(id, "maxBsonObjectSize", 1<<24, "localTime", s.now()))
}

// write is an exchange whose reply has a cluster time.
func (s scene) write(id int32) {
	s.c.Send(ask(id, "insert"))
	s.s.Send(answer(id, "operationTime", bson.Timestamp{T: uint32(s.now().Unix()), I: uint32(id)}))
}

// witnessed has a scene for each clock that the peers may show, with an exchange every two seconds.
// In the middle the server takes so long over a find, whose request is the packet at the returned index.
func witnessed(witness string, stall time.Duration) (packets []packettest.Packet, stalled int) {
	trace := &packettest.Trace{Step: time.Millisecond, Stamps: witness == "TCP timestamps"}
	s := scene{Trace: trace}
	s.c, s.s = trace.Connect(clientAddr, serverAddr)
	for id := range int32(10) {
		switch s.Elapsed += 2 * time.Second; {
		case id == 5:
			stalled = len(s.Packets)
			s.c.Send(ask(id, "find"))
			s.Elapsed += stall
			s.s.Send(answer(id))
		case witness == "hellos":
			s.greet(id)
		case witness == "cluster times":
			s.write(id)
		default:
			s.exchange(id, "count")
		}
	}
	return s.Packets, stalled
}

func (r result) findLatency() time.Duration {
	at := slices.IndexFunc(r.events, func(e wire.Event) bool { return e.Kind == wire.Ended && e.Exchange.Request.Command == "find" })
	return r.events[at].Exchange.Took()
}

func TestStepsAreTakenOutAndStallsKept(t *testing.T) {
	for _, witness := range []string{"TCP timestamps", "hellos", "cluster times"} {
		for _, stall := range []time.Duration{0, 3 * time.Second, 5 * time.Minute} {
			for _, step := range []time.Duration{0, time.Minute, -time.Hour} {
				if witness == "cluster times" && step < 0 && stall > 0 {
					continue // they are too coarse to show a stall under a step back
				}
				packets, request := witnessed(witness, stall)
				got, codes := readPackets(t, packettest.Stepped(packets, request+1, step)), "clock-step"
				if step == 0 {
					codes = ""
				}
				if latency := got.findLatency(); (latency-stall).Abs() > time.Second || got.codes() != codes {
					t.Errorf("by %s, a stall of %v and a step of %v: took %v, %v", witness, stall, step, latency, got.Warnings)
				}
			}
		}
	}
}

func TestStepInBusyTraffic(t *testing.T) {
	s := scene{Trace: &packettest.Trace{Step: 50 * time.Microsecond, Stamps: true}}
	s.c, s.s = s.Connect(clientAddr, serverAddr)
	for id := range int32(2000) {
		s.c.Send(ask(id, "find", "padding", padding))
		s.s.Send(answer(id, "padding", padding))
	}
	for _, step := range []time.Duration{time.Minute, -2 * time.Second} {
		got := readPackets(t, packettest.Stepped(s.Packets, 3000, step))
		if got.want(t, 2000, "clock-step"); got.End.Sub(got.Start) > 250*time.Millisecond {
			t.Errorf("a step of %v: from %v to %v", step, got.Start, got.End)
		}
	}
}

func TestStepBackNeedsNoWitness(t *testing.T) {
	packets, request := witnessed("none", 0)
	readPackets(t, packettest.Stepped(packets, request, -time.Hour)).want(t, 10, "clock-step")
}

func TestMissedHeartbeatShowsAStep(t *testing.T) {
	s := newScene(serverAddr)
	monitor := scene{Trace: s.Trace}
	monitor.c, monitor.s = s.Connect("10.0.0.9:50000", serverAddr)
	monitor.greet(1)
	monitor.c.Send(ask(2, "hello", "topologyVersion", bson.D{}, "maxAwaitTimeMS", 10_000))
	s.exchange(1, "find")
	got := readPackets(t, packettest.Stepped(s.Packets, len(s.Packets)-1, 5*time.Minute))
	if got.want(t, 2, "clock-step"); got.findLatency() > time.Second {
		t.Errorf("took %v", got.findLatency())
	}
}

func TestStepInARecording(t *testing.T) {
	packets, request := witnessed("hellos", 0)
	got := read(t, Options{}, packettest.File(t, "r", recordingOf(packettest.Stepped(packets, request+1, time.Minute))))
	if got.want(t, 10, "clock-step"); got.findLatency() > time.Second {
		t.Errorf("took %v", got.findLatency())
	}
}

func TestFilesJoinedInTheWrongOrderAreNoStep(t *testing.T) {
	trace := &packettest.Trace{Step: time.Millisecond}
	for _, client := range []string{"10.0.0.5:40001", "10.0.0.5:40002"} {
		s := scene{Trace: trace}
		s.c, s.s = trace.Connect(client, serverAddr)
		s.greet(1)
		s.hangUp()
		s.Elapsed -= time.Hour
	}
	readPackets(t, trace.Packets).want(t, 2, "clock-jump")
}

func TestFollowedRotationKeepsAStepOut(t *testing.T) {
	t.Parallel()
	packets, request := witnessed("TCP timestamps", 0)
	packets = packettest.Stepped(packets, request+1, time.Hour)
	dir, last := t.TempDir(), len(packets)-2
	appendFile(t, filepath.Join(dir, "mongo.pcap1"), packettest.Pcap(packets[:last]))
	w := watch(t, Options{}, dir)
	w.awaitAnswered(9)
	appendFile(t, filepath.Join(dir, "mongo.pcap2"), packettest.Pcap(packets[last:]))
	w.awaitAnswered(10)
	if got := w.reader.Summary(); got.End.Sub(got.Start) > time.Minute {
		t.Errorf("from %v to %v", got.Start, got.End)
	}
}

// FuzzSeveralInputs reads two inputs as a run does: with their clocks tracked, surveyed and joined.
func FuzzSeveralInputs(f *testing.F) {
	for _, witness := range []string{"TCP timestamps", "hellos", "cluster times"} {
		packets, request := witnessed(witness, time.Second)
		f.Add(packettest.Pcap(packets), packettest.Pcap(packettest.Translated(packettest.Stepped(packets, request, time.Minute), 1)))
		f.Add(packettest.Pcap(packets[:request]), recordingOf(packets))
	}
	f.Fuzz(func(t *testing.T, a, b []byte) {
		if r, err := Open(t.Context(), []string{packettest.File(t, "a", a), packettest.File(t, "b", b)}, Options{}); err == nil {
			readRest(t, r)
		}
	})
}
