package decode

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/packettest"
)

const pcapHeaderSize = 24

// watcher follows inputs while a test writes to them.
type watcher struct {
	t      *testing.T
	reader *Reader
	ctx    context.Context
	stop   func()
	result
	scene
}

func watch(t *testing.T, options Options, paths ...string) *watcher {
	options.Follow = true
	r, err := Open(t.Context(), paths, options)
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(func() { stop(); r.Close() })
	return &watcher{t: t, reader: r, ctx: ctx, stop: stop, scene: newScene(serverAddr)}
}

// traffic returns a pcap of one more exchange.
func (w *watcher) traffic() []byte {
	w.exchange(1, "find")
	file := packettest.Pcap(w.scene.Packets)
	w.scene.Packets = nil
	return file
}

func (w *watcher) await(done func() bool) {
	w.t.Helper()
	for !done() {
		events, err := w.reader.Next(w.ctx)
		if err != nil {
			w.t.Fatalf("%v after %s", err, w.exchanges())
		}
		w.events = append(w.events, events...)
	}
}

func (w *watcher) awaitAnswered(n int) {
	w.t.Helper()
	w.await(func() bool { return w.endings()[wire.Answered] >= n })
}

func (w *watcher) finish(answered int) {
	w.t.Helper()
	w.awaitAnswered(answered)
	w.stop()
	readUntilEOF(w.ctx, w.t, w.reader, w.events).want(w.t, answered, "")
}

func TestFollowPipe(t *testing.T) {
	t.Parallel()
	stdin, feed := io.Pipe()
	defer feed.Close()
	w := watch(t, Options{Stdin: stdin}, "-")
	if _, err := feed.Write(w.traffic()); err != nil {
		t.Fatal(err)
	}
	w.await(func() bool {
		return slices.ContainsFunc(w.events, func(e wire.Event) bool { return e.Kind == wire.Tick })
	})
	w.finish(1)
}

func TestFollowEndsWithItsPipe(t *testing.T) {
	stdin, feed := io.Pipe()
	w := watch(t, Options{Stdin: stdin}, "-")
	if _, err := feed.Write(w.traffic()); err != nil {
		t.Fatal(err)
	}
	feed.Close()
	if readUntilEOF(w.ctx, t, w.reader, nil).want(t, 1, ""); w.ctx.Err() != nil {
		t.Error("it went on until the deadline")
	}
}

func TestFollowDoesNotHoldPacketsBack(t *testing.T) {
	t.Parallel()
	path := packettest.File(t, "f", nil)
	w := watch(t, Options{}, path)
	w.scene.Packets = nil // mid-stream, so the handshake is looked for
	appendFile(t, path, w.traffic())
	w.awaitAnswered(1)
}

func TestFollowGrowingFile(t *testing.T) {
	t.Parallel()
	path := packettest.File(t, "f", nil)
	w := watch(t, Options{}, path)
	first, second := w.traffic(), w.traffic()[pcapHeaderSize:]
	appendFile(t, path, append(first, second[:30]...))
	w.awaitAnswered(1)
	appendFile(t, path, second[30:])
	w.awaitAnswered(2)
	if err := os.WriteFile(path, w.traffic(), 0o600); err != nil { // a ring comes round
		t.Fatal(err)
	}
	w.finish(3)
}

func TestFollowRotation(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	name := func(i int) string {
		return filepath.Join(dir, "mongo.pcap"+string(rune('a'+i/26))+string(rune('a'+i%26)))
	}
	w := watch(t, Options{}, dir)
	const files = maxIdleFiles + 8
	var last []byte
	for i := range files {
		last = w.traffic()
		appendFile(t, name(i), last)
	}
	w.awaitAnswered(files)
	packets := w.reader.Summary().Packets
	_ = os.Remove(name(files - 1)) // Windows refuses while the file is open
	appendFile(t, name(files-1)+".gz", gzipped(last))
	appendFile(t, name(files), w.traffic())
	w.finish(files + 1)
	if more := w.reader.Summary().Packets - packets; more != 2 {
		t.Errorf("%d more packets: the compressed copy was read again", more)
	}
}
