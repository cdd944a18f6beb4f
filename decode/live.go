package decode

import (
	"bytes"
	"sync/atomic"
	"time"

	"github.com/gopacket/gopacket/layers"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/internal/input"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// liveBatches is how many flushes may wait for the decoder before Flush blocks.
const liveBatches = 16

// Live is the input of a [Reader] whose packets this process captures. It is a
// [capture.Tap], and numbers frames from 1 as the written file does.
type Live struct {
	inputs  *input.Group
	batches chan []capture.Packet
	// closed is closed once the decoder takes no more packets.
	closed  chan struct{}
	dropped atomic.Int64

	// These belong to the goroutine that writes.
	pending []capture.Packet
	frames  int64

	// These belong to the decoder.
	tally  *tally
	unread []capture.Packet
}

// OpenLive returns a following Reader of the packets that are written to live. To end
// it, flush live and then end the context of [Reader.Each]: no flushed packet is lost.
func OpenLive(options Options) (r *Reader, live *Live, err error) {
	options.Follow = true
	live = &Live{batches: make(chan []capture.Packet, liveBatches), closed: make(chan struct{})}
	r, err = start(options, nil, func(m *merger) error {
		live.inputs, live.tally = m.inputs, &m.d.tally
		m.queued = []*source{{path: "-", pipe: true, records: &packets{read: live.next}, cancel: func() { close(live.closed) }}}
		return nil
	})
	return r, live, err
}

// WritePacket copies an IP packet that had length bytes on the wire.
func (l *Live) WritePacket(at time.Time, packet []byte, length int) {
	l.frames++
	l.pending = append(l.pending, capture.Packet{
		At: wire.Position{Time: at.UTC(), File: "-", Frame: l.frames}, Link: layers.LinkTypeRaw, Data: bytes.Clone(packet), Length: max(length, len(packet)),
	})
}

// WriteDrops takes the number of packets that the capture has missed so far.
func (l *Live) WriteDrops(_ time.Time, dropped int64) { l.dropped.Store(dropped) }

// Flush hands the packets so far to the decoder.
func (l *Live) Flush() {
	if len(l.pending) == 0 {
		return
	}
	select {
	case l.batches <- l.pending:
		l.inputs.Signal()
	case <-l.closed:
	}
	l.pending = nil
}

// next is the decoder's end of the queue.
func (l *Live) next() (*capture.Packet, error) {
	if len(l.unread) == 0 {
		// Asking before the receive ensures that a flush just before the stop is read.
		stopped := l.inputs.Stopped()
		l.tally.dropped = l.dropped.Load()
		select {
		case l.unread = <-l.batches:
		default:
			if stopped {
				return nil, input.ErrStopped
			}
			return nil, errNotYet
		}
	}
	packet := &l.unread[0]
	l.unread = l.unread[1:]
	return packet, nil
}
