package decode

import (
	"bytes"
	"slices"
	"testing"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// frames is a frameSink that keeps what it is given.
type frames struct {
	messages [][]byte
	bytes    int
}

func (f *frames) message(raw []byte) { f.messages, f.bytes = append(f.messages, raw), f.bytes+len(raw) }
func (f *frames) derailed(error)     {}
func (f *frames) skipped(size int)   { f.bytes += size }
func (f *frames) wary() bool         { return false }

// However bytes are split, a framer that is in step finds the messages that wire.Read does.
func FuzzFraming(f *testing.F) {
	f.Add(slices.Concat(ask(1, "find"), answer(1), wire.AppendCompressed(nil, ask(2, "ping"), wire.Snappy)), uint8(6))
	f.Fuzz(func(t *testing.T, stream []byte, step uint8) {
		var got frames
		framer := framer{sink: &got, stock: new(stock), synced: true}
		for part := range slices.Chunk(stream, int(step)+1) {
			framer.write(part)
		}
		if got.bytes+len(framer.buf) != len(stream) {
			t.Fatalf("%d of %d bytes are accounted for", got.bytes+len(framer.buf), len(stream))
		}
		for i, in := 0, bytes.NewReader(stream); ; i++ {
			want, err := wire.Read(in)
			if err != nil {
				return
			}
			if i >= len(got.messages) || !bytes.Equal(got.messages[i], want) {
				t.Fatalf("message %d differs", i)
			}
		}
	})
}

// After any bytes and a gap, a message that fills its packet is found.
func FuzzResync(f *testing.F) {
	f.Add(ask(1, "find")[:30], answer(1)[7:], uint16(3))
	f.Add(wire.AppendReply(nil, 1, 2, document("ok", 1)), wire.AppendQuery(nil, 1, "d", document("ping", 1))[:40], uint16(900))
	f.Fuzz(func(t *testing.T, before, after []byte, gap uint16) {
		var got frames
		framer := framer{sink: &got, stock: new(stock)}
		framer.write(before)
		framer.gap(int(gap) + 1)
		framer.write(after)
		if framer.synced && framer.midMessage() {
			framer.gap(unknownSize) // inside a message, it is right to read on
		}
		message := ask(5, "ping")
		if framer.write(message); len(got.messages) == 0 || !bytes.Equal(got.messages[len(got.messages)-1], message) {
			t.Fatal("the message was not found")
		}
	})
}
