package analyze_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/feed"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestALongStreamOfInsertsIsReportedInBoundedMemory(t *testing.T) {
	const limit, inserts, size = 2_000_000, 400, 50_000
	before := liveHeap()
	pipeline, err := feed.NewAnalysis(nil, mongosleuth.AnalysisOptions{MaxMemory: limit})
	if err != nil {
		t.Fatal(err)
	}
	s := wiretest.New(t)
	conn, peak := s.Connect(shop), int64(0)
	conn.Send(`{"drop": "c"}`).Reply(`{}`)
	for id := range inserts {
		conn.Send(`{"insert": "c", "documents": [{"_id": %d, "pad": "%s"}]}`, id, strings.Repeat("x", size)).Reply(`{"n": 1}`)
		if pipeline.Feed(s.Take()); id%20 == 0 {
			peak = max(peak, liveHeap()-before)
		}
	}
	pipeline.Close()
	report := pipeline.Report(nil, decode.Summary{})
	if peak > 2*limit {
		t.Errorf("the heap grew by %d bytes under a limit of %d", peak, limit)
	}
	if r := report.Replay; report.Commands["insert"] != inserts || r.Matched < inserts || r.Stopped() != nil {
		t.Errorf("commands %v, replay %+v", report.Commands, r.Verdicts)
	}
	if w := report.Warnings; len(w) != 1 || w[0].Code != "replay-documents-forgotten" || !strings.Contains(w[0].Message, "raise --max-memory") {
		t.Errorf("warnings: %v", w)
	}
	if expected := report.Collections[0].Expected.Documents; expected == nil || !expected.Partial {
		t.Errorf("a replay that forgot documents expects %+v", expected)
	}
}
