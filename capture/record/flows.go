// Package record writes wire messages as a capture, with their secrets blanked,
// and redacted if the capture is to be.
//
// [Recorder] serves live connections, which must never wait for a disk.
// [Events] serves what has been decoded.
package record

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/secrets"
)

// flows are the two directions of a connection in the capture.
type flows struct {
	// sides is by the side that sends.
	sides [wire.Server + 1]*capture.Flow
	// clean makes a message fit to be written.
	clean func(at time.Time, from wire.Side, message []byte) ([]byte, error)
}

func openFlows(w *capture.Writer, at time.Time, client, server netip.AddrPort, midStream bool) (f flows) {
	if midStream {
		f.sides[wire.Client], f.sides[wire.Server] = w.Join(client, server)
	} else {
		f.sides[wire.Client], f.sides[wire.Server] = w.Connect(at, client, server)
	}
	if f.clean = blank; w.Redacts() {
		f.clean = w.RedactConn()
	}
	return f
}

func blank(_ time.Time, _ wire.Side, message []byte) ([]byte, error) { return secrets.Blank(message) }

// send writes a message. It leaves a gap and reports false for one that cannot be cleaned.
func (f flows) send(at time.Time, from wire.Side, message []byte) bool {
	cleaned, err := f.clean(at, from, message)
	if err != nil {
		f.sides[from].Skip(at, int64(max(len(message), wire.HeaderSize)))
		return false
	}
	f.sides[from].Send(at, cleaned)
	return true
}

// close writes the first FIN or RST. One by an unknown side is written as the client's.
func (f flows) close(at time.Time, by wire.Side, reset bool) {
	if by = cmp.Or(by, wire.Client); reset {
		f.sides[by].Reset(at)
	} else {
		f.sides[by].Close(at)
	}
}

// finish closes whichever side has not.
func (f flows) finish(at time.Time) {
	f.sides[wire.Client].Close(at)
	f.sides[wire.Server].Close(at)
}
