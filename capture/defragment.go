package capture

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/gopacket/gopacket/layers"

	"github.com/mongosleuth/mongosleuth/internal/bounded"
)

// The bounds on IP fragments. A datagram that is given up on shows as a gap in
// its TCP connection, and is reported as one.
const (
	maxDatagrams     = 256
	maxFragments     = 256
	maxDatagramBytes = 128 << 10 // twice the largest, to allow for overlaps
	fragmentLifetime = 30 * time.Second
)

type datagramKey struct {
	from, to [16]byte
	id       uint32
	protocol layers.IPProtocol
	view     int32
}

type fragment struct {
	offset int
	span
}

type datagram struct {
	began     time.Time
	fragments []fragment // by offset
	bytes     int
	// size is known once the last fragment has come.
	size int
}

// fragment takes part of an IPv4 or IPv6 datagram, and reads on in the whole if that completes it.
func (d *dissector) fragment(protocol layers.IPProtocol, id uint32, offset int, more bool, s span) bool {
	key, f := datagramKey{d.segment.from.ip, d.segment.to.ip, id, protocol, d.segment.view}, fragment{offset, s}
	if d.datagrams == nil {
		d.datagrams = bounded.New[datagramKey, *datagram](maxDatagrams)
	}
	g, now := d.datagrams.Peek(key), d.segment.at.Time
	if g == nil || now.Sub(g.began) > fragmentLifetime {
		g = &datagram{began: now}
		d.datagrams.Put(key, g)
	}
	at, repeated := slices.BinarySearchFunc(g.fragments, f, func(a, b fragment) int {
		return cmp.Or(a.offset-b.offset, a.size()-b.size())
	})
	if repeated || len(g.fragments) == maxFragments || g.bytes+len(f.data) > maxDatagramBytes {
		return false
	}
	f.data = bytes.Clone(f.data)
	g.fragments, g.bytes = slices.Insert(g.fragments, at, f), g.bytes+len(f.data)
	if !more {
		g.size = f.offset + f.size()
	}
	if !g.complete() {
		return false
	}
	d.datagrams.Delete(key)
	return d.transport(protocol, g.join())
}

func (g *datagram) complete() bool {
	covered := 0
	for _, f := range g.fragments {
		if f.offset > covered {
			return false
		}
		covered = max(covered, f.offset+f.size())
	}
	return g.size > 0 && covered >= g.size
}

// join keeps the bytes up to the first that the snap length cut.
func (g *datagram) join() span {
	data := make([]byte, 0, g.bytes)
	for _, f := range g.fragments {
		if f.offset <= len(data) {
			data = append(data, f.from(len(data)-f.offset).data...)
		}
	}
	return span{data: data}.upTo(g.size)
}
