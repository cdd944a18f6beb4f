package watch

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/output"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

var epoch = time.Date(2026, 8, 14, 9, 0, 0, 0, time.UTC)

// app writes the traffic of one client on a clock of its own.
type app struct {
	w                 *capture.Writer
	now               time.Time
	port              uint16
	id                int32
	requests, replies *capture.Flow
}

func document(pairs ...any) bsonx.Value {
	var b bsonx.Builder
	for pair := range slices.Chunk(pairs, 2) {
		switch value := pair[1].(type) {
		case string:
			b.Add(pair[0].(string), bsonx.String(value))
		case int:
			b.Add(pair[0].(string), bsonx.Integer(int64(value)))
		default:
			b.Add(pair[0].(string), value.(bsonx.Value))
		}
	}
	return b.Document()
}

func (a *app) tick() time.Time {
	a.now = a.now.Add(5 * time.Millisecond)
	return a.now
}

func (a *app) connect() {
	a.port++
	client := netip.AddrPortFrom(netip.MustParseAddr("10.0.0.2"), 32768+a.port%28000)
	a.requests, a.replies = a.w.Connect(a.tick(), client, netip.MustParseAddrPort("10.0.0.1:27017"))
	a.call(document("hello", 1, "client", document("application", document("name", "billing")), "$db", "admin"),
		document("isWritablePrimary", bsonx.Bool(true), "ok", 1))
}

func (a *app) disconnect() {
	a.requests.Close(a.tick())
	a.replies.Close(a.tick())
}

func (a *app) send(request bsonx.Value) {
	a.id++
	a.requests.Send(a.tick(), wire.AppendMsg(nil, a.id, 0, 0, request.Data))
}

func (a *app) call(request, reply bsonx.Value) {
	a.send(request)
	a.replies.Send(a.tick(), wire.AppendMsg(nil, a.id, a.id, 0, reply.Data))
}

func insert(id string) bsonx.Value {
	return document("insert", "orders", "documents", bsonx.Array(document("_id", id, "total", 12)), "$db", "shop")
}

func (a *app) work(operations int) {
	for range operations {
		a.call(insert(fmt.Sprint("order-", a.id)), document("n", 1, "ok", 1))
	}
}

// loseReplyAndRetry stores a document, loses the connection before the reply, and sends it again.
func (a *app) loseReplyAndRetry() {
	id := fmt.Sprint("order-", a.id)
	a.send(insert(id))
	a.replies.Reset(a.tick())
	a.connect()
	a.call(insert(id), document("n", 0, "writeErrors", bsonx.Array(document("index", 0, "code", 11000,
		"errmsg", "E11000 duplicate key error collection: shop.orders index: _id_",
		"keyPattern", document("_id", 1), "keyValue", document("_id", id))), "ok", 1))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// start begins a watch that prints nothing.
func start(analysis mongosleuth.AnalysisOptions) (*Watcher, error) {
	return Start(Options{Analysis: analysis, Changes: output.Result{Console: output.Console{Stdout: io.Discard}}})
}

// tap feeds watcher with what w writes.
func tap(t *testing.T, watcher *Watcher, w *capture.Writer) (finish func() error) {
	t.Helper()
	tee, finish, err := watcher.Tap(nil)
	if err != nil {
		t.Fatal(err)
	}
	w.Tee(tee)
	return finish
}

func counts(report *analyze.Report) map[string]int64 {
	byRule := map[string]int64{}
	for _, f := range report.Findings {
		byRule[f.Rule] += f.Count
	}
	return byRule
}

func analyzed(t *testing.T, path string) *analyze.Report {
	t.Helper()
	return must(mongosleuth.Analyze(t.Context(), []string{path}, mongosleuth.AnalysisOptions{NoReplay: true}))
}

func TestLiveAnalysisAgreesWithTheWrittenFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "live.pcapng")
	watcher, w := must(start(mongosleuth.AnalysisOptions{})), must(capture.Create(path, capture.WriterOptions{}))
	finish := tap(t, watcher, w)
	a := &app{w: w, now: epoch}
	a.connect()
	a.work(3000)
	w.WriteDrops(a.now, 2)
	a.loseReplyAndRetry()
	w.WriteDrops(a.now, 7)
	if w.Close() != nil || finish() != nil {
		t.Fatal("the recording failed")
	}
	// places has the figures, warnings, frames and connections of a report.
	places := func(r *analyze.Report) []any {
		r.Capture.Files = nil
		all := []any{r.Capture, r.Warnings}
		for _, f := range r.Findings {
			for _, e := range f.Evidence {
				all = append(all, f.Rule, e.Time, e.Frame, e.Connection)
			}
		}
		return all
	}
	live, read := watcher.report(), analyzed(t, path)
	if len(live.Findings) != 2 || len(live.Warnings) != 1 || !reflect.DeepEqual(places(live), places(read)) {
		t.Errorf("live: %v\nfrom the file: %v", places(live), places(read))
	}
}

func TestKeptFilesReproduceTheFinding(t *testing.T) {
	ring, kept := t.TempDir(), t.TempDir()
	path := filepath.Join(ring, "mongo.pcapng")
	keeper := must(NewKeeper(KeeperOptions{Severity: finding.Error, Ring: path, RingFiles: 3, Dir: kept, MaxBytes: 1 << 20, Log: func(string) {}}))
	watcher := must(start(mongosleuth.AnalysisOptions{OnChange: func(change analyze.Change) { keeper.Notice(change.Finding) }}))
	rotations := 0
	w := must(capture.Create(path, capture.WriterOptions{Rotation: capture.Rotation{Size: 8000, Files: 3, Finished: func(file capture.WrittenFile) {
		rotations++
		keeper.Rotated(file, watcher)
	}}}))
	finish := tap(t, watcher, w)

	a := &app{w: w, now: epoch}
	a.connect()
	a.work(1000)
	if files := must(os.ReadDir(kept)); rotations < 20 || len(files) > 0 {
		t.Fatalf("%d rotations of healthy traffic kept %d files", rotations, len(files))
	}
	a.loseReplyAndRetry()
	a.work(1000)
	if w.Close() != nil || finish() != nil {
		t.Fatal("the recording failed")
	}

	if got := counts(analyzed(t, ring)); len(got) > 0 || len(must(os.ReadDir(ring))) != 3 {
		t.Errorf("the ring should be three files that have moved past the fault, but shows %v", got)
	}
	live, replayed := counts(watcher.report()), counts(analyzed(t, kept))
	if live["duplicate-key-on-retry"] != 1 || live["lost-reply"] != 1 || fmt.Sprint(live) != fmt.Sprint(replayed) {
		t.Errorf("the watcher found %v, and the kept files show %v", live, replayed)
	}
	if n := len(must(os.ReadDir(kept))); n > 6 {
		t.Errorf("%d files were kept", n)
	}
}

func TestKeeperBounds(t *testing.T) {
	ring, dir := t.TempDir(), t.TempDir()
	options := KeeperOptions{Severity: finding.Warning, Ring: filepath.Join(ring, "m.pcapng"), RingFiles: 1, Dir: dir, MaxBytes: 50, Log: func(string) {}}
	keeper, minute := must(NewKeeper(options)), 0
	// step completes one file, a minute later, in which f has one more case.
	step := func(f *finding.Finding) {
		minute++
		at, path := epoch.Add(time.Duration(minute)*time.Minute), filepath.Join(ring, fmt.Sprintf("m-%02d.pcapng", minute))
		if err := os.WriteFile(path, make([]byte, 10), 0o600); err != nil {
			t.Fatal(err)
		}
		if keeper.add(capture.WrittenFile{Path: path, Size: 10, First: at}); f != nil {
			f.Count, f.Last = f.Count+1, at
			keeper.Review([]finding.Finding{*f})
		}
	}
	expect := func(when, want string) {
		t.Helper()
		var got []string
		for _, entry := range must(os.ReadDir(dir)) {
			got = append(got, strings.TrimSuffix(entry.Name()[strings.LastIndex(entry.Name(), "-")+1:], ".pcapng"))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: kept %v, want %s", when, got, want)
		}
	}
	step(&finding.Finding{ID: "mild", Severity: finding.Info})
	step(&finding.Finding{ID: "known", Severity: finding.Error, Accepted: true})
	expect("below the severity", "")

	churn := &finding.Finding{ID: "churn", Severity: finding.Warning}
	for range 20 {
		step(churn)
	}
	expect("a fault that goes on", "03 04 05 06")
	for range 10 {
		step(nil)
	}
	step(churn)
	expect("a new episode", "03 04 05 06 33")

	if err := os.WriteFile(filepath.Join(dir, "notes"), make([]byte, 100), 0o600); err != nil {
		t.Fatal(err)
	}
	keeper = must(NewKeeper(options))
	step(churn)
	expect("past the limit, after a restart", "04 05 06 33 34 notes")
}

func TestMetrics(t *testing.T) {
	watcher, w := must(start(mongosleuth.AnalysisOptions{})), capture.NewWriter(io.Discard)
	finish := tap(t, watcher, w)
	a := &app{w: w, now: epoch}
	a.connect()
	a.loseReplyAndRetry()
	if w.Close() != nil || finish() != nil {
		t.Fatal("the recording failed")
	}
	response := httptest.NewRecorder()
	watcher.metrics(func() Drops { return Drops{Kernel: 7} }).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, line := range []string{
		`findings{rule="duplicate-key-on-retry",severity="error"} 1`, `findings{rule="reconnect-churn",severity="warning"} 0`,
		`finding_cases{rule="lost-reply"} 1`, "connections_opened_total 2", "logins_total 0", "operations_total 4",
		`capture_dropped_total{cause="kernel"} 7`,
	} {
		if !strings.Contains(response.Body.String(), "\nmongosleuth_"+line+"\n") {
			t.Errorf("no %s", line)
		}
	}
	if strings.Contains(response.Body.String(), "billing") {
		t.Error("a label comes from the traffic")
	}
}

// rush fills the bounded memories of recent connections, writes and cursors, which would otherwise take weeks.
func (a *app) rush() {
	for conn := range 17_000 {
		a.connect()
		var docs bsonx.Builder
		for i := range 7 {
			docs.Push(document("_id", conn*7+i))
		}
		a.call(document("insert", "orders", "documents", docs.Array(), "$db", "shop"), document("n", 7, "ok", 1))
		a.call(document("find", "orders", "filter", document("total", conn), "$db", "shop"),
			document("cursor", document("firstBatch", bsonx.Array(), "id", bsonx.Int64(int64(-1-conn)), "ns", "shop.orders"), "ok", 1))
		a.disconnect()
	}
}

// A week in which every other minute has a new connection, a login, new ids and
// a cursor that is never closed, and every hour a lost reply.
func TestMemoryStaysLevelForAWeek(t *testing.T) {
	var arose, ended int
	watcher, w := must(start(mongosleuth.AnalysisOptions{OnChange: func(change analyze.Change) {
		switch {
		case change.Finding.Rule != "duplicate-key-on-retry":
		case change.Ended:
			ended++
		default:
			arose++
		}
	}})), capture.NewWriter(io.Discard)
	finish := tap(t, watcher, w)
	a := &app{w: w, now: epoch}
	a.rush()
	start := a.now
	var heap []uint64
	for minute := 2; minute <= 7*24*60; minute += 2 {
		a.connect()
		a.call(document("saslStart", 1, "mechanism", "PLAIN", "$db", "admin"), document("conversationId", 1, "done", bsonx.Bool(true), "ok", 1))
		a.work(16)
		a.call(document("find", "orders", "filter", document("total", minute), "$db", "shop"),
			document("cursor", document("firstBatch", bsonx.Array(document("_id", minute)), "id", bsonx.Int64(int64(minute)), "ns", "shop.orders"), "ok", 1))
		if minute%60 == 0 {
			a.loseReplyAndRetry()
		}
		a.disconnect()
		if minute%(24*60) == 0 {
			w.Flush()
			watcher.await(a.now.Add(-time.Minute), time.Minute)
			runtime.GC()
			runtime.GC() // the second empties the pools
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			heap = append(heap, stats.HeapAlloc>>10)
		}
		a.now = start.Add(time.Duration(minute) * time.Minute)
	}
	if w.Close() != nil || finish() != nil {
		t.Fatal("the recording failed")
	}
	if got := counts(watcher.report())["duplicate-key-on-retry"]; got != 7*24 {
		t.Errorf("found %d of the week's %d retries", got, 7*24)
	}
	// Once it is known to be hourly, an hour's calm is not its end.
	if ended < 2 || arose != ended+1 {
		t.Errorf("the finding arose %d times and ended %d times", arose, ended)
	}
	// Keeping 20 bytes for each operation would add a megabyte over the last four days.
	if t.Logf("heap in KiB after each day: %d", heap); heap[6] > max(heap[1], heap[2])+1024 {
		t.Error("the heap grows")
	}
}
