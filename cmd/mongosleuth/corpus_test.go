package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
)

const corpusDir = "../../testdata/corpus"

// truth is what is known of a recording from the programs that made it.
type truth struct {
	Capture, Keylog, Dump string
	Connections           *bounds
	Commands              map[string]bounds
	Warns                 *bool
	Findings              map[string]struct {
		Count, Refetches *bounds
		PerSecond        *bounds `json:"per_second"`
	}
	MayReport      []string `json:"may_report"`
	ReplaysExactly bool     `json:"replays_exactly"`
}

// bounds is an exact figure or a [low, high] range.
type bounds [2]float64

func (b *bounds) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return json.Unmarshal(data, (*[2]float64)(b))
	}
	err := json.Unmarshal(data, &b[0])
	b[1] = b[0]
	return err
}

func (b *bounds) hold(t *testing.T, what string, got float64) {
	t.Helper()
	if b != nil && (got < b[0] || got > b[1]) {
		t.Errorf("%s: %v, want %v to %v", what, got, b[0], b[1])
	}
}

func TestCorpus(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(corpusDir, "*.truth.json"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no truth files: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".truth.json"), func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			var want truth
			if err := json.Unmarshal(text, &want); err != nil {
				t.Fatal(err)
			}
			want.holdFindings(t, analyzed(t, append(want.arguments(), "--no-replay")...))
			report := analyzed(t, want.arguments()...)
			want.holdDecoding(t, report)
			want.holdFindings(t, report)
			want.holdReplay(t, report.Replay)
		})
	}
}

func (want *truth) arguments() []string {
	args := []string{filepath.Join(corpusDir, want.Capture)}
	if want.Keylog != "" {
		args = append(args, "--keylog", filepath.Join(corpusDir, want.Keylog))
	}
	if want.Dump != "" {
		args = append(args, "--dump", filepath.Join(corpusDir, want.Dump))
	}
	return args
}

// stdoutOf runs a command line in process, and returns its standard output if it has the given status.
func stdoutOf(t *testing.T, status int, args ...string) []byte {
	t.Helper()
	stdout, _ := piped(t, status, "", args...)
	return []byte(stdout)
}

func analyzed(t *testing.T, args ...string) *analyze.Report {
	t.Helper()
	report, err := analyze.ReadReport(bytes.NewReader(stdoutOf(t, statusDone, append([]string{"analyze", "--format", "json"}, args...)...)))
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func (want *truth) holdDecoding(t *testing.T, report *analyze.Report) {
	t.Helper()
	want.Connections.hold(t, "connections", float64(report.Capture.Connections))
	for name, count := range want.Commands {
		count.hold(t, name, float64(report.Commands[name]))
	}
	if want.Warns != nil && *want.Warns != (len(report.Warnings) > 0) {
		t.Errorf("warnings: %v", report.Warnings)
	}
}

func (want *truth) holdFindings(t *testing.T, report *analyze.Report) {
	t.Helper()
	for rule, figures := range want.Findings {
		var count, perSecond, refetches float64
		for _, f := range report.Findings {
			if f.Rule == rule {
				count, perSecond, refetches = count+float64(f.Count), perSecond+f.Metrics["per_second"], refetches+f.Metrics["refetches"]
			}
		}
		figures.Count.hold(t, rule, count)
		figures.PerSecond.hold(t, rule+" per second", perSecond)
		figures.Refetches.hold(t, rule+" refetches", refetches)
	}
	for _, f := range report.Findings {
		_, expected := want.Findings[f.Rule]
		passing := f.Rule == "latency-spike" && f.Severity == finding.Info // The recording machine had short stalls of its own.
		if !expected && !passing && !slices.Contains(want.MayReport, f.Rule) {
			t.Errorf("false alarm: %s: %s", f.Rule, f.Summary)
		}
		if len(f.Evidence) == 0 {
			t.Errorf("%s has no evidence", f.ID)
		}
	}
}

func (want *truth) holdReplay(t *testing.T, replay analyze.Replay) {
	t.Helper()
	for _, feature := range replay.UnsupportedFeatures {
		if feature.Reason != "$where" {
			t.Errorf("unsupported: %v", feature)
		}
	}
	if !want.ReplaysExactly {
		return
	}
	var requests float64
	for _, count := range want.Commands {
		requests += count[0]
	}
	if replay.Differed+replay.Unsupported+replay.Unverifiable > 0 || float64(replay.Matched) < requests {
		t.Errorf("replay of %v requests: %+v", requests, replay.Verdicts)
	}
}
