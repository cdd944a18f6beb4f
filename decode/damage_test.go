package decode

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/packettest"
)

const (
	clientAddr = "10.0.0.1:40000"
	serverAddr = "10.0.0.2:27017"
	oddAddr    = "10.0.0.2:31415"
)

// document takes names and values in turn.
func document(pairs ...any) []byte {
	var doc bson.D
	for pair := range slices.Chunk(pairs, 2) {
		doc = append(doc, bson.E{Key: pair[0].(string), Value: pair[1]})
	}
	raw, err := bson.Marshal(doc)
	if err != nil {
		panic(err)
	}
	return raw
}

func ask(id int32, command string, more ...any) []byte {
	return wire.AppendMsg(nil, id, 0, 0, document(slices.Concat([]any{command, "c"}, more, []any{"$db", "d"})...))
}

func answer(to int32, more ...any) []byte {
	return wire.AppendMsg(nil, 1000+to, to, 0, document(append(more, "ok", 1.0)...))
}

func withFlags(message []byte, flags wire.Flags) []byte {
	binary.LittleEndian.PutUint32(message[wire.HeaderSize:], uint32(flags))
	return message
}

func withLength(message []byte, length int32) []byte {
	binary.LittleEndian.PutUint32(message, uint32(length))
	return message
}

// scene is a connection on which one exchange has already gone well.
type scene struct {
	*packettest.Trace
	c, s *packettest.End
}

func newScene(server string) scene {
	trace := &packettest.Trace{Step: time.Millisecond}
	c, s := trace.Connect(clientAddr, server)
	return scene{trace, c, s}
}

func (s scene) exchange(id int32, command string) {
	s.c.Send(ask(id, command))
	s.s.Send(answer(id))
}

func (s scene) hangUp() {
	s.c.Close()
	s.s.Close()
}

// later lets the capture go on with other traffic.
func (s scene) later() {
	s.Elapsed += 10 * time.Second
	s.Connect("10.0.0.9:50000", "10.0.0.9:22")
}

var padding = bytes.Repeat([]byte{'x'}, 200)

var damageCases = map[string]struct {
	play           func(scene)
	want, warnings string
}{
	"server closes instead of answering": {func(s scene) { s.c.Send(ask(2, "insert")); s.s.Close() }, "insert:lost", ""},
	"server resets":                      {func(s scene) { s.c.Send(ask(2, "insert")); s.s.Reset() }, "insert:lost", ""},
	"request crosses the server's close": {func(s scene) { s.s.Close(); s.c.Send(ask(2, "insert")) }, "insert:lost", ""},
	"client gives up":                    {func(s scene) { s.c.Send(ask(2, "insert")); s.c.Close(); s.s.Ack(); s.later() }, "insert:lost", ""},
	"reply is cut off by a close":        {func(s scene) { s.c.Send(ask(2, "insert")); s.s.Send(answer(2)[:20]); s.s.Close() }, "insert:lost", ""},
	"input ends at the client's close":   {func(s scene) { s.c.Send(ask(2, "insert")); s.c.Close() }, "insert:unknown", ""},
	"input ends first":                   {func(s scene) { s.c.Send(ask(2, "insert")); s.later() }, "insert:unknown", ""},
	"reply after the client's close":     {func(s scene) { s.c.Send(ask(2, "find")); s.c.Close(); s.s.Send(answer(2)) }, "find:answered+late", ""},
	"no reply is wanted, and one comes": {func(s scene) {
		s.c.Send(withFlags(ask(2, "insert"), wire.MoreToCome))
		s.s.Send(answer(2))
	}, "insert:not-asked :unrequested", ""},
	"reply to nothing": {func(s scene) { s.s.Send(answer(77)) }, ":unrequested", ""},
	"pipelined in one packet": {func(s scene) {
		s.c.Send(append(ask(2, "find"), ask(3, "count")...))
		s.s.Send(append(answer(3), answer(2)...))
	}, "count:answered find:answered", ""},
	"exhaust stream": {func(s scene) {
		s.c.Send(withFlags(ask(2, "hello"), wire.ExhaustAllowed))
		s.s.Send(withFlags(answer(2), wire.MoreToCome))
		s.s.Send(answer(1002))
		s.s.Send(answer(2002))
	}, "hello:answered+awaited hello:answered+more+awaited :unrequested", ""},
	"exhaust stream with a link missing": {func(s scene) {
		s.c.Send(withFlags(ask(2, "hello"), wire.ExhaustAllowed))
		s.s.Send(withFlags(answer(2), wire.MoreToCome))
		s.s.Send(withFlags(answer(1002), wire.MoreToCome))
		s.Drop()
		s.s.Send(withFlags(answer(2002), wire.MoreToCome))
	}, "hello:answered+awaited hello:answered+more+awaited", "packet-loss"},
	"reply not captured": {func(s scene) { s.exchange(2, "insert"); s.Drop(); s.hangUp() }, "insert:unknown", "packet-loss"},
	"reply not captured before a reset": {func(s scene) { s.exchange(2, "insert"); s.Drop(); s.s.Reset() },
		"insert:unknown", "packet-loss"},
	"request not captured": {func(s scene) { s.c.Send(ask(2, "insert")); s.Drop(); s.s.Send(answer(2)) },
		":request-unseen", "packet-loss"},
	"a real loss after a gap is still seen": {func(s scene) {
		s.exchange(2, "find")
		s.Drop()
		s.exchange(3, "count")
		s.s.Send(answer(77))
		s.c.Send(ask(4, "insert"))
		s.s.Close()
	}, "find:unknown count:answered :unrequested insert:lost", "packet-loss"},
	"gap inside a message": {func(s scene) {
		message := ask(2, "insert", "padding", padding)
		s.c.Send(message[:60])
		s.c.Send(message[60:100])
		s.Drop()
		s.c.Send(message[100:])
		s.s.Send(answer(2))
	}, "insert:answered+partial", "packet-loss"},
	"message stored in a document is not taken for one": {func(s scene) {
		decoy := ask(9, "drop")
		message := ask(2, "insert", "file", slices.Concat(decoy, decoy, padding))
		start := bytes.Index(message, decoy)
		s.c.Send(message[:start])
		s.Drop()
		s.c.Send(message[start:])
		s.s.Send(answer(2))
		s.exchange(3, "find")
	}, ":request-unseen find:answered", "packet-loss"},
	"false start that claims much is not waited for": {func(s scene) {
		s.c.Send(padding)
		s.Drop()
		s.c.Send(withLength(ask(9, "drop"), 1<<20))
		s.s.Ack()
		s.exchange(3, "find")
	}, "find:answered", "packet-loss"},
	"snap length": {func(s scene) {
		s.c.Send(ask(2, "insert", "padding", padding))
		s.Last().Snap = 50
		s.s.Send(answer(2, "padding", padding))
		s.Last().Snap = 30
	}, "insert:answered+partial", "snap-length"},
	"snap length inside the header": {func(s scene) { s.exchange(2, "insert"); s.Last().Snap = 9; s.hangUp() },
		"insert:unknown", "snap-length"},
	"malformed request": {func(s scene) {
		message := ask(2, "insert")
		message[25] = 0x77
		s.c.Send(message)
		s.s.Send(answer(2))
		s.exchange(3, "find")
	}, ":request-unseen find:answered", "malformed-message"},
	"reply of impossible length": {func(s scene) {
		s.c.Send(ask(2, "insert"))
		s.s.Send(withLength(answer(2), -1))
		s.exchange(3, "find")
		s.hangUp()
	}, "insert:unknown find:answered", "malformed-message"},
	"reply whose length swallows the next": {func(s scene) {
		s.c.Send(ask(2, "insert"))
		s.s.Send(withLength(answer(2), 1<<20))
		s.exchange(3, "find")
		s.exchange(4, "find")
		s.hangUp()
	}, "insert:unknown find:unknown find:unknown", "malformed-message"},
}

func TestEndings(t *testing.T) {
	for name, tc := range damageCases {
		t.Run(name, func(t *testing.T) {
			s := newScene(serverAddr)
			s.exchange(1, "ping")
			tc.play(s)
			got := readPackets(t, s.Packets)
			if want := "ping:answered " + tc.want; got.exchanges() != want || got.codes() != tc.warnings {
				t.Errorf("got  %s [%s]\nwant %s [%s]", got.exchanges(), got.codes(), want, tc.warnings)
			}
			damaged := slices.ContainsFunc(got.events, func(e wire.Event) bool { return e.Kind == wire.Damaged })
			if damaged != (tc.warnings != "") {
				t.Errorf("Damaged event: %v", damaged)
			}
		})
	}
}

func TestRecognition(t *testing.T) {
	only := func(s scene, port uint16) {
		s.Packets = slices.DeleteFunc(s.Packets, func(p packettest.Packet) bool { return uint16(p.TCP.SrcPort) != port })
	}
	for name, tc := range map[string]struct {
		server         string
		play           func(scene)
		want, warnings string
	}{
		"any port, a byte at a time": {oddAddr, func(s scene) { s.MSS = 1; s.exchange(1, "ping") }, "ping:answered", ""},
		"after a PROXY line": {oddAddr, func(s scene) {
			s.MSS = 7
			s.c.Send([]byte("PROXY TCP4 192.0.2.1 192.0.2.2 5000 27017\r\n"))
			s.exchange(1, "ping")
		}, "ping:answered", ""},
		"after a binary PROXY header": {serverAddr, func(s scene) {
			s.c.Send(append([]byte("\r\n\r\n\x00\r\nQUIT\n\x21\x11\x00\x0c123456789012"), ask(1, "ping")...))
		}, "ping:unknown", ""},
		"mid-stream, from a reply": {oddAddr, func(s scene) { s.Packets = nil; s.s.Send(answer(1)); s.exchange(2, "ping") },
			":request-unseen ping:answered", "mid-stream"},
		"mid-stream, in the packet that ends another message": {serverAddr, func(s scene) {
			s.Packets = nil
			s.c.Send(slices.Concat(padding, ask(2, "ping")))
			s.s.Send(answer(2))
		}, "ping:answered", "mid-stream"},
		"requests only": {oddAddr, func(s scene) { s.exchange(1, "ping"); s.c.Send(ask(2, "find")); s.c.Reset(); only(s, 40000) },
			"ping:unknown find:unknown", "one-direction"},
		"replies only": {oddAddr, func(s scene) { s.exchange(1, "ping"); s.exchange(2, "find"); only(s, 31415) },
			":request-unseen :request-unseen", "one-direction"},
		"a message sent as an HTTP body": {oddAddr, func(s scene) {
			s.c.Send(append([]byte("POST /upload HTTP/1.1\r\n\r\n"), ask(1, "ping")...))
		}, "", "no-mongodb-traffic"},
		"HTTP on MongoDB's port": {serverAddr, func(s scene) { s.c.Send([]byte("GET /health HTTP/1.1\r\n\r\n")) },
			"", "malformed-message no-mongodb-traffic"},
		"headers only": {oddAddr, func(s scene) { s.c.Send(ask(1, "ping")); s.Last().Snap = 2 }, "", "snap-length no-mongodb-traffic"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(tc.server)
			tc.play(s)
			got := readPackets(t, s.Packets)
			if got.exchanges() != tc.want || got.codes() != tc.warnings {
				t.Errorf("got  %s [%s]\nwant %s [%s]", got.exchanges(), got.codes(), tc.want, tc.warnings)
			}
			if tc.want != "" && got.events[0].Conn.Server.String() != tc.server {
				t.Errorf("the server is %v", got.events[0].Conn.Server)
			}
		})
	}
}

func TestUnansweredRequestsAreBounded(t *testing.T) {
	s := newScene(serverAddr)
	for id := range int32(maxPending + 5) {
		s.c.Send(ask(id, "find"))
	}
	s.s.Send(answer(0))
	s.s.Close()
	got := readPackets(t, s.Packets)
	if e := got.endings(); e[wire.Unknown] != 5 || e[wire.Lost] != maxPending || e[wire.RequestUnseen] != 1 || got.codes() != "limit-reached" {
		t.Errorf("endings %v, warnings %v", e, got.Warnings)
	}
}

func TestMemoryReservedForUnfinishedMessagesIsBounded(t *testing.T) {
	const packet = 60000
	start := withLength(ask(2, "insert", "padding", make([]byte, 80*packet)), wire.MaxMessageSize)
	var trace packettest.Trace
	for i := range 20 { // a fifth of maxBuffered has come, and room is made for more than all of it
		client, server := trace.Connect(fmt.Sprint("10.0.0.1:", 40000+i), serverAddr)
		client.Send(ask(1, "ping"))
		server.Send(answer(1))
		client.Send(start)
	}
	if got := readPackets(t, trace.Packets); !got.warns("limit-reached") {
		t.Errorf("warnings %v", got.Warnings)
	}
}
