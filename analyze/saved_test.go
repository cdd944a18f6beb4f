package analyze_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func encoded(t *testing.T, report *analyze.Report) []byte {
	t.Helper()
	text, err := json.Marshal(report)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// The fixture is a report as version 1 first had it, so it must never be made anew.
func TestVersion1ReportStillOpens(t *testing.T) {
	saved, err := os.ReadFile("testdata/report-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(saved)
	for name, text := range map[string][]byte{"as saved": saved, "with a byte-order mark": append([]byte("\ufeff"), saved...), "as UTF-16": utf16} {
		t.Run(name, func(t *testing.T) {
			report, err := analyze.ReadReport(bytes.NewReader(text))
			if err != nil || !analyze.IsReport(text[:1000]) {
				t.Fatalf("not taken for a report: %v", err)
			}
			f := findingOf(t, report, "duplicate-key-on-retry")
			equal(t, "finding", []any{f.Count, f.Namespace, f.Evidence[0].Frame, f.Causes[0].Rule}, []any{int64(6), "shop.orders", int64(79), "lost-reply"})
			equal(t, "connections", report.Capture.Connections, 10)
			if len(report.Shapes[0].Latency.Histogram) == 0 || report.Replay.Matched == 0 {
				t.Errorf("lacks latencies or replay outcomes: %+v, %+v", report.Shapes[0], report.Replay)
			}
		})
	}
}

func TestNoFieldOfVersion1IsDropped(t *testing.T) {
	saved, err := os.Open("testdata/report-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	defer saved.Close()
	decoder := json.NewDecoder(saved)
	decoder.DisallowUnknownFields()
	fails(t, decoder.Decode(new(analyze.Report)), "")
}

func TestWhatIsNoReportIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{"version": 1, "capture": {`:    "not a whole report",
		`{"version": 2, "commands": {}}`: "upgrade mongosleuth",
		`{"version": 1, "before": {}}`:   "not a report of analyze or replay",
	} {
		_, err := analyze.ReadReport(strings.NewReader(text))
		fails(t, err, want)
	}
	equal(t, "a log line is a report", analyze.IsReport([]byte(`{"t": {"$date": "2026-01-01T00:00:00Z"}}`)), false)
}

func TestReportRoundTripsAndHasNoNullList(t *testing.T) {
	mayBeUnknown := regexp.MustCompile(`"(documents|overdue|expire_after_seconds)":null`)
	for _, play := range []func(*wiretest.Script){func(*wiretest.Script) {}, loseAndRetry(shop, 8)} {
		text := encoded(t, played(t, mongosleuth.AnalysisOptions{}, play))
		read, err := analyze.ReadReport(bytes.NewReader(text))
		fails(t, err, "")
		equal(t, "saved again", string(encoded(t, read)), string(text))
		if bytes.Contains(mayBeUnknown.ReplaceAll(text, nil), []byte("null")) {
			t.Errorf("null in %s", text)
		}
	}
}

func TestSameBytesOnAnyNumberOfCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, path := range []string{"../examples/incident.pcap.zst", recording("fault-restore-noindex")} {
		reports := map[string]bool{}
		for _, cores := range []int{1, 2, 8} {
			runtime.GOMAXPROCS(cores)
			reports[string(encoded(t, replayedFile(t, path)))] = true
		}
		equal(t, "different reports of "+path, len(reports), 1)
	}
}

func replayedFile(t *testing.T, path string) *analyze.Report {
	t.Helper()
	reader, err := decode.Open(t.Context(), []string{path}, decode.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	pipeline := newPipeline(t, mongosleuth.AnalysisOptions{})
	for {
		events, err := reader.Next(t.Context())
		if errors.Is(err, io.EOF) {
			break
		}
		fails(t, err, "")
		pipeline.Feed(events)
	}
	pipeline.Close()
	return pipeline.Report([]string{path}, reader.Summary())
}
