package decode

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/internal/clock"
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

func openRecording(_ *decoder, in *bufio.Reader, name string) records {
	return &recording{in: in, at: wire.Position{File: name}}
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

func (r *recording) apply(d *decoder, view int32, at wire.Position) {
	r.key.view = view
	talk, from := d.recordings.track(d, r.key, at), sender(r.message)
	if isWhole(r.message) && from != wire.Neither {
		talk.see(sighting{kind: sawMessage, side: from, raw: r.message, at: at})
		return
	}
	err := errRecord
	if from == wire.Neither {
		err = cmp.Or(d.parser.Request(r.message, &wire.Request{}), err)
	}
	talk.see(sighting{kind: sawLoss, side: wire.Client, at: at})
	talk.see(sighting{kind: sawLoss, side: wire.Server, at: at})
	damage := incident{at: at, bytes: int64(len(r.message)), detail: err.Error()}
	talk.see(sighting{kind: sawIncident, at: at, damage: &earlyIncident{kind: malformed, incident: damage}})
}

// sample lets the order of the records stand for sequence numbers.
func (r *recording) sample(_ *capture.Peeker, s *clock.Sample) {
	conn := maphash.String(seed, r.key.session)
	s.Header = capture.Header{Conn: conn + r.key.number, From: 1, Seq: uint32(r.order), Size: 1}
	s.Read(r.message)
}

func (r *recording) keep() traffic { return new(*r) }

func (r *recording) size() int { return max(len(r.message), wire.HeaderSize) }

// recordings holds the connections of all recordings. These show no closes, so
// a connection lasts until the input ends, or until there are too many.
type recordings struct {
	open  map[recordedConn]*recordedTalk
	count int
}

type recordedTalk struct {
	track
	number int
	last   wire.Position
}

func (r *recordings) track(d *decoder, key recordedConn, at wire.Position) track {
	talk := r.open[key]
	if talk == nil {
		if len(r.open) == capture.MaxConnections {
			d.tally.note(overflow, incident{at: at, detail: tooManyConnections})
			r.close(r.idlest()[:len(r.open)/8], at.Time)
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

// idlest lists the open connections, beginning with the one that has been silent longest.
func (r *recordings) idlest() []recordedConn {
	return slices.SortedFunc(maps.Keys(r.open), func(a, b recordedConn) int {
		x, y := r.open[a], r.open[b]
		return cmp.Or(x.last.Time.Compare(y.last.Time), x.number-y.number)
	})
}

func (r *recordings) close(keys []recordedConn, now time.Time) {
	for _, key := range keys {
		talk := r.open[key]
		talk.last.Time = now
		talk.see(sighting{kind: sawEnd, ending: wire.Unknown, at: talk.last})
		delete(r.open, key)
	}
}
