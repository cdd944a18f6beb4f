package mongosleuth_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/internal/testutil/archivetest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/packettest"
	"github.com/mongosleuth/mongosleuth/render"
	"github.com/mongosleuth/mongosleuth/selection"
)

const churn = "examples/faults/reconnect-churn.pcap.zst"

func TestAnInterruptedJobSaysSo(t *testing.T) {
	const backup = "examples/backup.archive.gz"
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	check := func(job string, err error) {
		t.Helper()
		if !errors.Is(err, mongosleuth.ErrInterrupted) {
			t.Errorf("%s: %v", job, err)
		}
	}
	packed := packettest.File(t, "case.tar", []byte(archivetest.Tar("notes", "text", "dump/shop/orders.bson", "")))
	for _, file := range []string{churn, packed} {
		report, err := mongosleuth.Analyze(ctx, []string{file}, mongosleuth.AnalysisOptions{})
		if check("analyze "+file, err); report == nil || len(report.Warnings) == 0 || report.Warnings[0].Code != "interrupted" {
			t.Errorf("the report on %s is %+v", file, report)
		}
	}
	for _, dump := range []string{"", backup, packed} {
		analysis := mongosleuth.AnalysisOptions{Dump: dump}
		_, err := mongosleuth.Analyze(ctx, []string{churn}, analysis)
		check("analyze from "+dump, err)
		_, err = mongosleuth.Compare(ctx, churn, churn, mongosleuth.CompareOptions{AnalysisOptions: analysis})
		check("compare from "+dump, err)
		for _, shards := range []int{1, 2} { // Shards read the input once beforehand.
			var options mongosleuth.ReplayOptions
			options.Dump, options.Shards = dump, shards
			_, err = mongosleuth.Replay(ctx, []string{churn}, options)
			check("replay from "+dump, err)
		}
	}
	for _, actual := range []string{backup, packed, churn} {
		_, err := mongosleuth.CheckRestore(ctx, "", actual, mongosleuth.RestoreOptions{})
		check("restore-check "+actual, err)
	}
}

func TestBadArgumentsAreRefused(t *testing.T) {
	var backwards mongosleuth.ReplayOptions
	backwards.MaxMemory = -1
	_, replayErr := mongosleuth.Replay(t.Context(), []string{churn}, backwards)
	for want, err := range map[string]error{
		"negative":  replayErr,
		"no result": mongosleuth.Render(io.Discard, (*analyze.Report)(nil), mongosleuth.RenderOptions{Format: render.JSON}),
		`"md"`:      mongosleuth.Render(io.Discard, new(analyze.Report), mongosleuth.RenderOptions{Format: "md"}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %s", err, want)
		}
	}
}

func TestASelectionServesSeveralJobs(t *testing.T) {
	var first selection.Selection
	if err := first.Until.Set("5s"); err != nil {
		t.Fatal(err)
	}
	report, err := mongosleuth.Analyze(t.Context(), []string{churn}, mongosleuth.AnalysisOptions{Input: mongosleuth.Input{Selection: &first}})
	if err != nil || report.Servers[0].Connections >= report.Capture.Connections {
		t.Fatalf("nothing was left out: %v", err)
	}
	if at, anchored := first.Until.Time(); anchored {
		t.Errorf("5s now means %v in every capture", at)
	}
}

func TestARestoreCheckIsRedactedOnlyIfPrepared(t *testing.T) {
	for _, prepared := range []bool{false, true} {
		result, err := mongosleuth.CheckRestore(t.Context(), "", "examples/backup.archive.gz", mongosleuth.RestoreOptions{Redactable: prepared})
		if err == nil {
			err = mongosleuth.Render(io.Discard, result, mongosleuth.RenderOptions{Format: render.HTML})
		}
		if (err == nil) != prepared {
			t.Errorf("prepared %v: %v", prepared, err)
		}
	}
}

func TestTheReportIsTheSameOnAnyNumberOfCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, file := range []string{"examples/incident.pcap.zst", "testdata/regressions/midlife.pcap.zst"} {
		var first string
		for _, cores := range []int{1, 2, 8} {
			runtime.GOMAXPROCS(cores)
			report, err := mongosleuth.Analyze(t.Context(), []string{file}, mongosleuth.AnalysisOptions{})
			var text strings.Builder
			if err != nil || mongosleuth.Render(&text, report, mongosleuth.RenderOptions{Format: render.JSON}) != nil {
				t.Fatalf("%s: %v", file, err)
			}
			if first = cmp.Or(first, text.String()); text.String() != first {
				t.Errorf("%s has another report on %d cores than on one", file, cores)
			}
		}
	}
}
