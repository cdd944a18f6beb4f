// Package recorded reads the files in which mongod and mongos record their own traffic.
//
// A file has no header. It is a row of records, whose numbers are little-endian:
//
//	uint32   the size, which counts itself
//	uint8    the event, in the releases that record opens and closes
//	uint64   the server's number for the connection
//	cstring  { remote: "ip:port", local: "ip:port" }; up to 7.0 two strings, local and remote
//	uint64   Unix milliseconds, or microseconds since the recording started
//	uint64   the order, from 1, which goes on from one file of a recording to the next
//	         a message, unless the event is an open or a close
//
// 8.3 names each file of a recording for the time at which it began it, and the records have only offsets. A file that
// is renamed or piped in is dated by a hello reply in its first 16 MiB or else, to about ten seconds, by cluster times.
// With neither, its times count from 1970 and the warning unknown-date says so.
//
// As 8.3 stops recording, it writes a close for every open connection. So closes in the last 100 ms are passed over,
// unless an open follows them.
//
// 8.3 records a request together with its reply, so replay takes requests on different connections to race if their
// replies are up to 250 ms apart. It does not say which side closed a connection. A client on a Unix socket shows as
// 0.0.0.0, and one behind a load balancer under the balancer's address.
package recorded

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

const (
	// maxHeader leaves room for two host names of 255 bytes.
	maxHeader = 640
	// minMillis is in 2017, before any server could record, and maxMillis in the year 2248.
	minMillis = 1_500_000_000_000
	maxMillis = 1 << 43
	lastEvent = 3

	peersTag = `{ remote: "`
)

// layout says which fields the records of a file have.
type layout struct {
	events bool
	// tagged is set if the two addresses are one string.
	tagged bool
}

var layouts = []layout{{events: true, tagged: true}, {tagged: true}, {}}

// header is a record up to its message.
type header struct {
	event        byte
	conn         Conn
	stamp, order uint64
	// size is that of the header, and rest that of the message.
	size, rest int
}

// Conn identifies a connection.
type Conn struct {
	number uint64
	peers  string
}

// Ends returns the addresses of the client and of the server.
func (c Conn) Ends() (client, server netip.AddrPort) {
	local, remote, apart := strings.Cut(c.peers, "\x00")
	if !apart {
		local, remote = quoted(c.peers, "local"), quoted(c.peers, "remote")
	}
	return wire.ParseAddress(remote), wire.ParseAddress(local)
}

func quoted(peers, name string) string {
	_, text, _ := strings.Cut(peers, " "+name+`: "`)
	text, _, _ = strings.Cut(text, `"`)
	return text
}

// Recognize reports whether head begins a recording. It needs the first record up to the length of its message.
func Recognize(head []byte) bool {
	_, ok := layoutOf(head)
	return ok
}

func layoutOf(head []byte) (layout, bool) {
	for _, l := range layouts {
		h, ok := l.parse(head)
		if ok && !l.tagged { // Without the tag, it takes more to rule out chance.
			message := head[h.size:]
			ok = isMillis(h.stamp) && len(message) >= 4 && int(binary.LittleEndian.Uint32(message)) == h.rest
		}
		if ok {
			return l, true
		}
	}
	return layout{}, false
}

func isMillis(stamp uint64) bool { return stamp >= minMillis && stamp <= maxMillis }

// parse reads the header with which data begins, and reports false if that is none or is incomplete.
func (l layout) parse(data []byte) (h header, ok bool) {
	const minHeader = 4 + 1 + 8
	if len(data) < minHeader {
		return h, false
	}
	size, start := int64(binary.LittleEndian.Uint32(data)), 4
	if l.events {
		h.event, start = data[start], start+1
	}
	peers := data[start+8 : min(len(data), maxHeader)]
	end := textEnd(peers, 0)
	if l.tagged && !bytes.HasPrefix(peers, []byte(peersTag)) {
		return h, false
	} else if !l.tagged && end > 0 {
		end = textEnd(peers, end+1)
	}
	if end < 0 || len(peers) < end+1+16 {
		return h, false
	}
	h.conn = Conn{binary.LittleEndian.Uint64(data[start:]), string(peers[:end])}
	h.stamp, h.order = binary.LittleEndian.Uint64(peers[end+1:]), binary.LittleEndian.Uint64(peers[end+9:])
	h.size = start + 8 + end + 1 + 16
	rest := size - int64(h.size)
	h.rest = int(rest)
	switch {
	case h.event > lastEvent:
		return h, false
	case rest == 0:
		return h, h.event > 0
	}
	return h, h.event <= 1 && rest >= wire.HeaderSize && rest <= wire.MaxMessageSize
}

// textEnd returns the place of the zero that ends the text at start, or -1 if there is no text.
func textEnd(data []byte, start int) int {
	length := slices.IndexFunc(data[start:], func(b byte) bool { return b < ' ' })
	if length <= 0 || data[start+length] != 0 {
		return -1
	}
	return start + length
}
