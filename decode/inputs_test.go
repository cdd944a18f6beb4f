package decode

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/archivetest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/packettest"
)

// busyScene has n finds, each in several packets.
func busyScene(n int32) scene {
	s := newScene(serverAddr)
	s.MSS = 30
	for id := range n {
		s.exchange(id, "find")
	}
	s.hangUp()
	return s
}

func (r result) want(t *testing.T, answered int, codes string) {
	t.Helper()
	if got := r.endings()[wire.Answered]; got != answered || r.codes() != codes {
		t.Errorf("%d answered and %v, want %d and [%s]", got, r.Warnings, answered, codes)
	}
}

func gzipped(data []byte) []byte { return []byte(archivetest.Gzip(string(data))) }

func TestCompressedFilesAndPipes(t *testing.T) {
	plain := packettest.Pcap(busyScene(200).Packets)
	encoder, _ := zstd.NewWriter(nil)
	defer encoder.Close()
	half := len(plain) / 2
	for name, content := range map[string][]byte{
		"plain": plain, "gzip": gzipped(plain),
		"zstd in two frames": encoder.EncodeAll(plain[half:], encoder.EncodeAll(plain[:half], nil)),
	} {
		t.Run(name, func(t *testing.T) {
			read(t, Options{}, packettest.File(t, "no-extension", content)).want(t, 200, "")
			read(t, Options{Stdin: iotest.HalfReader(bytes.NewReader(content))}, "-").want(t, 200, "")
			cut := read(t, Options{}, packettest.File(t, "cut", content[:len(content)-25]))
			if cut.codes() != "truncated-file" || cut.endings()[wire.Answered] < 90 {
				t.Errorf("cut off: %v %v", cut.endings(), cut.Warnings)
			}
		})
	}
}

func TestRefusedInputs(t *testing.T) {
	for want, path := range map[string]string{
		"absent.pcap: ":                filepath.Join(t.TempDir(), "absent.pcap"),
		"notes.txt: not a pcap":        packettest.File(t, "notes.txt", gzipped([]byte("hello"))),
		"empty: the file is empty":     packettest.File(t, "empty", nil),
		"a.lz4: compressed with lz4":   packettest.File(t, "a.lz4", []byte("\x04\x22\x4d\x18\x00")),
		"a.7z: a 7z or RAR":            packettest.File(t, "a.7z", []byte("7z\xbc\xaf\x27\x1c\x00")),
		"a.pcap: a web page":           packettest.File(t, "a.pcap", []byte("<html>403</html>")),
		"b.pcap: a capture mixed with": packettest.File(t, "b.pcap", append([]byte("Welcome to db1\n"), packettest.Pcap(busyScene(1).Packets)...)),
		"c.pcap: a listing of packets": packettest.File(t, "c.pcap", []byte("12:00:00.000001 IP 10.0.0.1.5 > 10.0.0.2.27017: Flags [S]\n")),
		"keys: a TLS key log":          packettest.File(t, "keys", []byte("CLIENT_RANDOM "+strings.Repeat("0", 64)+" "+strings.Repeat("0", 96))),
		"a.gz: the file is cut off":    packettest.File(t, "a.gz", []byte("\x1f\x8b\x08")),
		": it holds no files":          t.TempDir(),
	} {
		if _, err := Open(t.Context(), []string{path}, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	r, err := Open(t.Context(), []string{"-"}, Options{Stdin: strings.NewReader("hello")})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	if _, err := r.Next(t.Context()); err == nil || !strings.Contains(err.Error(), "standard input: not a pcap") {
		t.Error(err)
	}
}

func TestCorruptTail(t *testing.T) {
	file := append(packettest.Pcap(busyScene(3).Packets), bytes.Repeat([]byte{0x7f}, 99)...)
	read(t, Options{}, packettest.File(t, "f", file)).want(t, 3, "corrupt-file")
}

func TestRotatedFiles(t *testing.T) {
	dir := t.TempDir()
	var paths []string
	for part := range slices.Chunk(busyScene(maxOpenInputs).Packets, 3) { // more files than may be open
		paths = append(paths, filepath.Join(dir, fmt.Sprint("ring", (len(paths)+100)%(2*maxOpenInputs))))
		appendFile(t, paths[len(paths)-1], packettest.Pcap(part))
	}
	appendFile(t, filepath.Join(dir, "just-opened"), nil)
	byDirectory := read(t, Options{}, dir)
	byDirectory.want(t, maxOpenInputs, "")
	slices.Reverse(paths)
	if diff := cmp.Diff(byDirectory.stories(), read(t, Options{}, paths...).stories()); diff != "" {
		t.Error(diff)
	}
	appendFile(t, filepath.Join(dir, "README"), []byte("taken on db1"))
	read(t, Options{}, dir).want(t, maxOpenInputs, "skipped-file")
	if got := read(t, Options{}, slices.Delete(paths, 50, 51)...); got.codes() != "packet-loss" {
		t.Errorf("with one file missing: %v", got.Warnings)
	}
}

func TestSeveralHosts(t *testing.T) {
	packets := busyScene(20).Packets
	for _, skew := range []time.Duration{0, 300 * time.Microsecond, -4 * time.Millisecond, 90 * time.Second} {
		other := slices.Clone(packets)
		for i := range other {
			other[i].Time = other[i].Time.Add(skew)
		}
		own := packets
		if skew < time.Second { // one host's loss is made good by the other
			own = slices.Delete(slices.Clone(packets), 20, 22)
		}
		got := read(t, Options{}, packettest.File(t, "a", packettest.Pcap(own)), packettest.File(t, "b", packettest.Pcap(other)))
		if got.want(t, 20, ""); got.Connections != 1 {
			t.Errorf("skew %v: %d connections", skew, got.Connections)
		}
	}
}

func TestInterruptEndsEverything(t *testing.T) {
	r, err := Open(t.Context(), []string{packettest.File(t, "long", packettest.Pcap(busyScene(10_000).Packets))}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	first, _ := r.Next(ctx)
	cancel()
	got := readUntilEOF(ctx, t, r, first)
	if n := got.endings()[wire.Answered]; got.codes() != "interrupted" || n == 0 || n == 10_000 {
		t.Errorf("%d answered, %v", n, got.Warnings)
	}
}

func record(conn uint64, millis int64, message []byte) []byte {
	return recordIn(`{ remote: "[::1]:50000", local: "[::1]:27017" }`, conn, millis, message)
}

func recordIn(session string, conn uint64, millis int64, message []byte) []byte {
	session += "\x00"
	le := func(n uint64, size int) []byte { return binary.LittleEndian.AppendUint64(nil, n)[:size] }
	size := uint64(12 + len(session) + 16 + len(message))
	return slices.Concat(le(size, 4), le(conn, 8), []byte(session), le(uint64(packettest.Epoch.UnixMilli()+millis), 8), le(0, 8), message)
}

var smallRecording = slices.Concat(
	record(1, 0, answer(9)), record(1, 1, ask(1, "count")), record(2, 2, ask(1, "insert")), record(1, 30, answer(1)),
)

func TestRecording(t *testing.T) {
	const want = ":request-unseen count:answered insert:unknown"
	got := read(t, Options{}, packettest.File(t, "r", smallRecording))
	if conn := got.events[0].Conn; got.exchanges() != want || got.codes() != "" || conn.Client.Port() != 50000 || conn.Source != wire.FromRecording {
		t.Errorf("%s %v on %+v", got.exchanges(), got.Warnings, conn)
	}
	for codes, tail := range map[string][]byte{
		"truncated-file":    smallRecording[:30],
		"corrupt-file":      withLength(record(3, 31, answer(1)), 1<<30),
		"malformed-message": record(3, 31, withLength(answer(1), 20)),
	} {
		if got := read(t, Options{}, packettest.File(t, "r", slices.Concat(smallRecording, tail))); got.exchanges() != want || got.codes() != codes {
			t.Errorf("%s %v, want %s", got.exchanges(), got.Warnings, codes)
		}
	}
}

func TestFormatsMergeByTime(t *testing.T) {
	s := busyScene(2)
	s.Packets = s.Packets[3:] // a mid-stream start makes the assembler hold packets back
	got := read(t, Options{}, packettest.File(t, "r", smallRecording), packettest.File(t, "p", packettest.Pcap(s.Packets)))
	if want := ":request-unseen find:answered find:answered count:answered insert:unknown"; got.exchanges() != want {
		t.Error(got.exchanges())
	}
}

// decodeNow runs a format over content on the caller's goroutine.
func decodeNow(t *testing.T, open func(*decoder, *bufio.Reader, string) records, content []byte) {
	var got result
	d := newDecoder(Options{}, func(b batch) { got.events, got.Warnings = append(got.events, b.events...), b.tally.warnings() })
	in := open(d, bufio.NewReader(bytes.NewReader(content)), "fuzz")
	for at, err := in.next(); err == nil; at, err = in.next() {
		d.step(in, 0, at)
	}
	d.finish()
	if got.checkPromises(t); d.buffered != 0 {
		t.Fatalf("%d bytes still count as buffered", d.buffered)
	}
}

func FuzzRecording(f *testing.F) {
	f.Add(smallRecording)
	f.Fuzz(func(t *testing.T, content []byte) { decodeNow(t, openRecording, content) })
}

func FuzzCapture(f *testing.F) {
	for _, tc := range damageCases {
		s := newScene(serverAddr)
		tc.play(s)
		f.Add(packettest.Pcap(s.Packets))
	}
	secure, err := os.ReadFile(filepath.Join(corpus, "form-tls13.pcap.zst"))
	unpacker, _ := zstd.NewReader(bytes.NewReader(secure))
	defer unpacker.Close()
	if secure, _ = io.ReadAll(io.LimitReader(unpacker, 6000)); err != nil {
		f.Fatal(err)
	}
	f.Add(secure)
	f.Fuzz(func(t *testing.T, content []byte) { decodeNow(t, openPackets, content) })
}
