package decode

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/decode/internal/recorded"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/packettest"
)

// tape writes a recording with opens and closes, which began at [packettest.Epoch].
type tape struct {
	// codes are the events for a request, a reply, an open and a close.
	codes   [4]byte
	elapsed time.Duration
	order   uint64
	// file is what has been written since the last cut, and began its first time.
	file  []byte
	began time.Duration
}

func newTape() *tape { return &tape{codes: [...]byte{0, 1, 2, 3}} }

func (p *tape) write(event int, conn uint64, message []byte) *tape {
	if p.elapsed, p.order = p.elapsed+10*time.Microsecond, p.order+1; p.file == nil {
		p.began = p.elapsed
	}
	le := binary.LittleEndian
	body := le.AppendUint64([]byte{p.codes[event]}, conn)
	body = fmt.Appendf(body, "{ remote: \"10.0.0.1:%d\", local: \"10.0.0.2:27017\" }\x00", 40000+conn)
	body = append(le.AppendUint64(le.AppendUint64(body, uint64(p.elapsed.Microseconds())), p.order), message...)
	p.file = append(le.AppendUint32(p.file, uint32(4+len(body))), body...)
	return p
}

func (p *tape) open(conn uint64) *tape  { return p.write(2, conn, nil) }
func (p *tape) close(conn uint64) *tape { return p.write(3, conn, nil) }

func (p *tape) exchange(conn uint64, request, reply []byte) *tape {
	return p.write(0, conn, request).write(1, conn, reply)
}

func (p *tape) find(conn uint64) *tape {
	return p.exchange(conn, ask(int32(p.order), "find"), answer(int32(p.order)))
}

func (p *tape) greet(conn uint64) *tape {
	id := int32(p.order) + 1
	return p.exchange(conn, ask(id, "hello", "client", bson.D{}), answer(id, "maxBsonObjectSize", 1, "localTime", packettest.Epoch.Add(p.elapsed)))
}

func (p *tape) wait(d time.Duration) *tape {
	p.elapsed += d
	return p
}

// cut ends a file, and names it as the server would whose writing lags by that much.
func (p *tape) cut(t *testing.T, dir string, lag time.Duration) string {
	t.Helper()
	path := filepath.Join(dir, fmt.Sprint(packettest.Epoch.Add(p.began+lag).UnixMilli(), ".bin"))
	if err := os.WriteFile(path, p.file, 0o600); err != nil {
		t.Fatal(err)
	}
	p.file = nil
	return path
}

// lives tells of each connection by its client's port: "40001" if it is older than the input, and with < and > for its open and its close.
func (r result) lives() string {
	var lives []string
	places := map[*wire.Conn]int{}
	for _, e := range r.events {
		switch e.Kind {
		case wire.Opened:
			places[e.Conn], lives = len(lives), append(lives, fmt.Sprint(e.Conn.Client.Port()))
			if !e.Conn.MidStream {
				lives[len(lives)-1] = "<" + lives[len(lives)-1]
			}
		case wire.Closing:
			lives[places[e.Conn]] += ">"
		}
	}
	return strings.Join(lives, " ")
}

func readPiped(t *testing.T, content []byte) result {
	t.Helper()
	return read(t, Options{Stdin: iotest.OneByteReader(bytes.NewReader(content))}, "-")
}

func TestRecordedOpensAndCloses(t *testing.T) {
	for _, codes := range [][4]byte{{0, 1, 2, 3}, {0, 0, 1, 2}} {
		p := &tape{codes: codes}
		// 1 and 2 are older than the recording, and 5 is a probe of the port.
		p.open(1).open(2).open(3).greet(3).find(1).open(5).close(5).close(3).open(4).greet(4).wait(time.Second)
		p.open(6).find(6).close(6).wait(time.Second)
		// The server is still at work while it stops recording.
		p.close(1).find(4).find(1).close(2).close(4)
		got := readPiped(t, p.file)
		if got.lives() != "<40003> 40001 <40004 <40006>" || got.codes() != "" || got.endings()[wire.Answered] != 6 {
			t.Errorf("%v: %s: %s %v", codes, got.lives(), got.exchanges(), got.Warnings)
		}
		for _, e := range got.events {
			if e.Kind == wire.Ended && (e.Exchange.Untimed != (codes[3] == 3) || (e.Exchange.Took() == 0) != e.Exchange.Untimed) {
				t.Errorf("%v: %+v", codes, e.Exchange)
			}
		}
	}
}

func TestRecordingInSeveralFiles(t *testing.T) {
	p, dir := newTape(), t.TempDir()
	p.open(1).greet(1).open(2).greet(2).write(0, 1, ask(7, "count")).cut(t, dir, 0)
	p.write(1, 1, answer(7)).wait(time.Second).close(2).cut(t, dir, 400*time.Millisecond)
	middle := p.wait(time.Second).find(1).open(3).greet(3).cut(t, dir, 0)
	p.wait(time.Second).find(3).close(1).cut(t, dir, 0)
	p.close(3).cut(t, dir, 5*time.Millisecond)
	got := read(t, Options{}, dir)
	if got.lives() != "<40001 <40002> <40003" || got.codes() != "" || len(got.endings()) != 1 || got.End.Sub(packettest.Epoch.Add(p.elapsed)).Abs() > time.Millisecond {
		t.Errorf("%s: %s %v, until %v", got.lives(), got.exchanges(), got.Warnings, got.End)
	}
	if err := os.Remove(middle); err != nil {
		t.Fatal(err)
	}
	if got := read(t, Options{}, dir); got.codes() != "packet-loss" || !strings.Contains(got.Warnings[0].Message, "lacks 5 records") {
		t.Errorf("without a file: %v", got.Warnings)
	}
}

func TestFollowRecordingInSeveralFiles(t *testing.T) {
	t.Parallel()
	p, dir := newTape(), t.TempDir()
	p.open(1).greet(1).open(2).greet(2).close(2).find(1).write(0, 1, ask(99, "count")).cut(t, dir, 0)
	w := watch(t, Options{}, dir)
	w.awaitAnswered(3)
	p.write(1, 1, answer(99)).wait(time.Second).find(1).close(1).cut(t, dir, 5*time.Millisecond)
	w.awaitAnswered(5)
	w.stop()
	if got := readUntilEOF(w.ctx, t, w.reader, w.events); got.lives() != "<40001 <40002>" || got.codes() != "" || len(got.endings()) != 1 {
		t.Errorf("%s: %s %v", got.lives(), got.exchanges(), got.Warnings)
	}
}

func TestTwoRecordingsOfOneServer(t *testing.T) {
	first, second, dir := newTape(), newTape(), t.TempDir()
	first.open(1).greet(1).open(2).greet(2).close(1).close(2)
	second.open(1).exchange(1, ask(2, "hello"), answer(2, "maxBsonObjectSize", 1, "localTime", packettest.Epoch.Add(30*time.Second))).close(1)
	joined := slices.Concat(first.file, second.file)
	first.cut(t, dir, 0)
	second.cut(t, dir, 30*time.Second)
	for _, got := range []result{read(t, Options{}, dir), readPiped(t, joined)} {
		if got.lives() != "<40001 <40002 40001" || got.codes() != "" || got.End.Sub(got.Start).Round(time.Second) != 30*time.Second {
			t.Errorf("%s %v from %v to %v", got.lives(), got.Warnings, got.Start, got.End)
		}
	}
	// Up to 8.0, each begins with the reply to the command that started it.
	one := slices.Concat(record(1, 0, answer(1)), record(1, 1, ask(2, "find")), record(1, 2, answer(2)), record(1, 3, ask(3, "stopRecordingTraffic")))
	got := read(t, Options{}, packettest.File(t, "a", one), packettest.File(t, "b", slices.Concat(record(1, 5000, answer(4)), record(1, 5001, ask(5, "ping")))))
	if want := ":request-unseen find:answered :request-unseen stopRecordingTraffic:unknown ping:unknown"; got.exchanges() != want {
		t.Error(got.exchanges())
	}
}

func TestDateOfRecording(t *testing.T) {
	const elapsed = time.Hour
	when := packettest.Epoch.Add(elapsed)
	named := fmt.Sprint(when.UnixMilli(), ".bin.zst")
	clustered := func(p *tape) *tape {
		return p.exchange(1, ask(2, "find"), answer(2, "operationTime", bson.Timestamp{T: uint32(when.Unix() - 5)})).
			exchange(1, ask(3, "insert"), answer(3, "operationTime", bson.Timestamp{T: uint32(when.Unix())}))
	}
	for _, tc := range []struct {
		name, warning string
		tape          *tape
		want          time.Time
	}{
		{named, "", newTape().wait(elapsed).find(1), when},
		{named, "", newTape().wait(20 * 24 * time.Hour).find(1), when},
		{"123.bin", "", newTape().wait(elapsed).find(1).wait(9 * time.Second).greet(1), when},
		{"1700000000000.bin", "", newTape().wait(elapsed).greet(1), when},
		{"clustered.bin", "", clustered(newTape().wait(elapsed)), when},
		{"nothing.bin", "unknown-date", newTape().wait(elapsed).find(1), time.Unix(0, 0).Add(elapsed)},
	} {
		if got := read(t, Options{}, packettest.File(t, tc.name, tc.tape.file)); got.Start.Sub(tc.want).Abs() > time.Millisecond || got.codes() != tc.warning {
			t.Errorf("%s begins at %v, with %v", tc.name, got.Start, got.Warnings)
		}
	}
}

func TestRecordedStreamIsAsSent(t *testing.T) {
	getMore := func(id, to int32) []byte {
		return wire.AppendMsg(nil, id, to, wire.ExhaustAllowed, document("getMore", int64(5), "collection", "c", "$db", "d"))
	}
	batch := func(id, to int32, flags wire.Flags) []byte {
		return wire.AppendMsg(nil, id, to, flags, document("ok", 1.0))
	}
	first, second, last := batch(16, 7, wire.MoreToCome), batch(17, 16, wire.MoreToCome), batch(18, 17, 0)
	var older []byte
	for _, message := range [][]byte{ask(1, "find"), answer(1), getMore(7, 0), first, getMore(16, 7), second, getMore(17, 16), last} {
		older = append(older, record(1, 0, message)...)
	}
	newer := newTape().open(1).find(1).exchange(1, getMore(16, 7), first).exchange(1, getMore(17, 16), second).exchange(1, getMore(17, 16), last)
	for _, content := range [][]byte{older, newer.file} {
		if got := readPiped(t, content).exchanges(); got != "find:answered getMore:answered getMore:answered+more getMore:answered+more" {
			t.Error(got)
		}
	}
	begun := newTape().open(1).exchange(1, getMore(17, 16), second).exchange(1, getMore(17, 16), last)
	if got := readPiped(t, begun.file).exchanges(); got != ":request-unseen :request-unseen" {
		t.Errorf("a stream that is older than the recording: %s", got)
	}
}

func TestRecordedAddresses(t *testing.T) {
	for peers, want := range map[string]string{
		"10.0.0.2:27017\x0010.0.0.1:5000":                                             "10.0.0.1:5000 10.0.0.2:27017",
		"[fd00::2]:27017\x00[fd00::1]:5000":                                           "[fd00::1]:5000 [fd00::2]:27017",
		"/tmp/mongodb-27017.sock\x00anonymous unix socket:27017":                      "0.0.0.0:0 0.0.0.0:0",
		`{ remote: "[fe80::1%eth0]:5000", local: "[fd00::2]:27017" }`:                 "[fe80::1]:5000 [fd00::2]:27017",
		`{ remote: "anonymous unix socket:27017", local: "/tmp/mongodb-27017.sock" }`: "0.0.0.0:0 0.0.0.0:0",
	} {
		got := readPiped(t, slices.Concat(recordIn(peers, 1, 0, ask(1, "find")), recordIn(peers, 1, 4, answer(1))))
		if conn := got.events[0].Conn; fmt.Sprint(conn.Client, conn.Server) != want || got.exchanges() != "find:answered" {
			t.Errorf("%q: %s on %+v", peers, got.exchanges(), conn)
		}
	}
}

func TestOnlyRecordingsAreRecognised(t *testing.T) {
	const peers = "10.0.0.2:27017\x0010.0.0.1:5000"
	for name, content := range map[string][]byte{
		"zeros":                make([]byte, 4096),
		"a message":            ask(1, "find"),
		"a document":           document("remote", "10.0.0.1:5000", "local", "10.0.0.2:27017", "padding", make([]byte, 100)),
		"text":                 []byte(`connection  { remote: "10.0.0.1:5000", local: "10.0.0.2:27017" }` + strings.Repeat("\x00", 100)),
		"another length":       recordIn(peers, 1, 0, withLength(ask(1, "find"), 20)),
		"no date":              recordIn(peers, 1, -packettest.Epoch.UnixMilli(), ask(1, "find")),
		"an unknown event":     (&tape{codes: [4]byte{2: 9}}).open(1).file,
		"a message in an open": newTape().write(2, 1, ask(1, "find")).file,
	} {
		if recorded.Recognize(content) {
			t.Errorf("%s passes for a recording", name)
		}
	}
}

func FuzzRecordingWithEvents(f *testing.F) {
	f.Add(newTape().open(1).greet(1).close(1).wait(time.Second).open(2).find(2).close(2).file)
	f.Add((&tape{codes: [...]byte{0, 0, 1, 2}}).find(1).close(1).open(2).file)
	f.Add(recordIn("10.0.0.2:27017\x0010.0.0.1:5000", 1, 0, ask(1, "find")))
	f.Fuzz(func(t *testing.T, content []byte) { decodeNow(t, openRecording, content) })
}
