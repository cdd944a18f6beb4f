package decode

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// A server's own recording (startRecordingTraffic) is a series of records:
// uint32 size, uint64 connection, the C string { remote: "ip:port", local: "ip:port" },
// uint64 Unix milliseconds, uint64 order, and one message.
const (
	recordPrefix     = 12
	recordTimes      = 16
	recordSessionTag = `{ remote: "`
)

var errRecord = errors.New("a record's length does not fit its message")

func isRecording(head []byte) bool {
	return len(head) > recordPrefix && bytes.HasPrefix(head[recordPrefix:], []byte(recordSessionTag))
}

// recording is one such file.
type recording struct {
	d       *decoder
	in      *bufio.Reader
	at      wire.Position
	key     recordedConn
	order   uint64
	message []byte
}

type recordedConn struct {
	number  uint64
	session string
	view    int32
}

func openRecording(d *decoder, in *bufio.Reader, name string) records {
	return &recording{d: d, in: in, at: wire.Position{File: name}}
}

func (r *recording) next() (wire.Position, error) {
	if _, err := r.in.Peek(1); err != nil {
		return r.at, err
	}
	err := r.read()
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return r.at, err
}

func (r *recording) read() error {
	var fixed [recordTimes]byte
	if _, err := io.ReadFull(r.in, fixed[:recordPrefix]); err != nil {
		return err
	}
	size := int64(binary.LittleEndian.Uint32(fixed[:]))
	session, err := r.in.ReadSlice(0)
	if errors.Is(err, bufio.ErrBufferFull) || err == nil && !bytes.HasPrefix(session, []byte(recordSessionTag)) {
		return errors.New("a record does not name its connection")
	} else if err != nil {
		return err
	}
	r.key = recordedConn{number: binary.LittleEndian.Uint64(fixed[4:]), session: string(session)}
	if _, err := io.ReadFull(r.in, fixed[:]); err != nil {
		return err
	}
	size -= int64(recordPrefix + len(r.key.session) + recordTimes)
	if size < wire.HeaderSize || size > wire.MaxMessageSize {
		return errRecord
	}
	// Memory grows as bytes come, since the size may be a lie.
	message := bytes.NewBuffer(make([]byte, 0, min(size, 1<<20)+bytes.MinRead))
	if _, err := io.CopyN(message, r.in, size); err != nil {
		return err
	}
	millis := binary.LittleEndian.Uint64(fixed[:])
	r.order = binary.LittleEndian.Uint64(fixed[8:])
	if r.message = message.Bytes(); millis > maxRecordMillis {
		return fmt.Errorf("a record's time, %d, is not in milliseconds", millis)
	}
	r.at.Time, r.at.Frame = time.UnixMilli(int64(millis)).UTC(), r.at.Frame+1
	return nil
}

// maxRecordMillis is in the year 2248.
const maxRecordMillis = 1 << 43

func (r *recording) apply() {
	talk := r.d.recordings.track(r.d, r.key, r.at)
	from, err := sender(r.message), errRecord
	if isWhole(r.message) && from != wire.Neither {
		talk.see(sighting{kind: sawMessage, side: from, raw: r.message, at: r.at})
		return
	}
	if from == wire.Neither {
		err = cmp.Or(r.d.parser.Request(r.message, &wire.Request{}), err)
	}
	talk.see(sighting{kind: sawLoss, side: wire.Client, at: r.at})
	talk.see(sighting{kind: sawLoss, side: wire.Server, at: r.at})
	damage := incident{at: r.at, bytes: int64(len(r.message)), detail: err.Error()}
	talk.see(sighting{kind: sawIncident, at: r.at, damage: &earlyIncident{kind: malformed, incident: damage}})
}

// recordings holds the connections of all recordings. These show no closes, so
// a connection lasts until the input ends, or until there are too many.
type recordings struct {
	open  map[recordedConn]*recordedTalk
	count int
}

type recordedTalk struct {
	*track
	number int
	last   wire.Position
}

func (r *recordings) track(d *decoder, key recordedConn, at wire.Position) *track {
	talk := r.open[key]
	if talk == nil {
		if r.open == nil {
			r.open = map[recordedConn]*recordedTalk{}
		}
		if len(r.open) == capture.MaxConnections {
			d.tally.note(overflow, incident{at: at, detail: tooManyConnections})
			r.closeIdlest(r.all(), len(r.open)/8, at)
		}
		r.count++
		talk = &recordedTalk{number: r.count, track: d.newTrack(&wire.Conn{
			Client: sessionAddress(key.session, "remote"), Server: sessionAddress(key.session, "local"),
			Start: at, Source: wire.FromRecording, MidStream: true,
		}, key.view, at)}
		r.open[key] = talk
	}
	talk.last = at
	return talk.track
}

func sessionAddress(session, end string) netip.AddrPort {
	_, text, _ := strings.Cut(session, end+`: "`)
	text, _, _ = strings.Cut(text, `"`)
	return wire.ParseAddress(text)
}

func (r *recordings) closeIdlest(keys []recordedConn, count int, at wire.Position) {
	slices.SortFunc(keys, func(a, b recordedConn) int {
		x, y := r.open[a], r.open[b]
		return cmp.Or(x.last.Time.Compare(y.last.Time), x.number-y.number)
	})
	for _, key := range keys[:count] {
		talk := r.open[key]
		talk.last.Time = at.Time
		talk.see(sighting{kind: sawEnd, ending: wire.Unknown, at: talk.last})
		delete(r.open, key)
	}
}

func (r *recordings) all() []recordedConn { return slices.Collect(maps.Keys(r.open)) }

func (r *recordings) closeView(view int32, at wire.Position) {
	keys := slices.DeleteFunc(r.all(), func(key recordedConn) bool { return key.view != view })
	r.closeIdlest(keys, len(keys), at)
}

func (r *recordings) close(d *decoder) {
	r.closeIdlest(r.all(), len(r.open), wire.Position{Time: d.tally.End})
}
