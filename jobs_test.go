package mongosleuth_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/render"
	"github.com/mongosleuth/mongosleuth/selection"
)

const churn = "examples/faults/reconnect-churn.pcap.zst"

func TestAnInterruptedJobSaysSo(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	report, analyzeErr := mongosleuth.Analyze(ctx, []string{churn}, mongosleuth.AnalysisOptions{})
	_, replayErr := mongosleuth.Replay(ctx, []string{churn}, mongosleuth.ReplayOptions{})
	_, compareErr := mongosleuth.Compare(ctx, churn, churn, mongosleuth.CompareOptions{})
	_, restoreErr := mongosleuth.CheckRestore(ctx, "", "examples/backup.archive.gz", mongosleuth.RestoreOptions{})
	for i, err := range []error{analyzeErr, replayErr, compareErr, restoreErr} {
		if report == nil || !errors.Is(err, mongosleuth.ErrInterrupted) {
			t.Errorf("job %d: %v", i, err)
		}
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
