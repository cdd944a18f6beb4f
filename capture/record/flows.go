// Package record writes wire messages as a capture, with their secrets blanked.
//
// [Recorder] serves live connections, which must never wait for a disk.
// [Events] serves what has been decoded.
package record

import (
	"net/netip"
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/secrets"
)

// flows are the two directions of a connection in the capture, by the side that sends.
type flows [wire.Server + 1]*capture.Flow

func openFlows(w *capture.Writer, at time.Time, client, server netip.AddrPort, midStream bool) (f flows) {
	if midStream {
		f[wire.Client], f[wire.Server] = w.Join(client, server)
	} else {
		f[wire.Client], f[wire.Server] = w.Connect(at, client, server)
	}
	return f
}

// send writes a message. It leaves a gap and reports false for one that cannot be blanked.
func (f flows) send(at time.Time, from wire.Side, message []byte) bool {
	blanked, err := secrets.Blank(message)
	if err != nil {
		f[from].Skip(at, int64(max(len(message), wire.HeaderSize)))
		return false
	}
	f[from].Send(at, blanked)
	return true
}

func (f flows) close(at time.Time, by wire.Side, reset bool) {
	if reset {
		f[by].Reset(at)
	} else {
		f[by].Close(at)
	}
}

// finish closes whichever side has not.
func (f flows) finish(at time.Time) {
	f[wire.Client].Close(at)
	f[wire.Server].Close(at)
}
