package render

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/olekukonko/tablewriter/pkg/twwidth"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
)

// crowded is a report with n of everything, all named name.
func crowded(n int, name string) *analyze.Report {
	r := &analyze.Report{Capture: analyze.Capture{Files: []string{name}}}
	for i := range n {
		name := fmt.Sprint(name, i)
		r.Findings = append(r.Findings, finding.Finding{
			ID: name, Rule: "duplicate-key-on-retry", Severity: finding.Warning, Subject: name, Summary: name, Advice: name, Count: 1e12,
			Evidence: slices.Repeat([]finding.Evidence{{File: name, Frame: 1, Note: name}}, 5),
			Decode:   "mongosleuth decode " + strings.Repeat("folder/", 30) + "a.pcap --frame 1,2,3",
		})
		r.Clients = append(r.Clients, analyze.Client{Address: "2001:db8:85a3:8d3:1319:8a2e:370:7348", Application: name, Driver: name})
		r.Shapes = append(r.Shapes, analyze.Shape{Namespace: name, Shape: name, Count: 1e9})
		r.ClientErrors = append(r.ClientErrors, analyze.ClientError{ErrorCount: analyze.ErrorCount{Name: name, Command: name, Namespace: name}, Application: name})
		r.Incidents = append(r.Incidents, analyze.Incident{Text: name, Finding: name})
		r.Collections = append(r.Collections, analyze.Collection{Namespace: name})
	}
	return r
}

func rendered(t *testing.T, r *analyze.Report, style Style) string {
	t.Helper()
	var out bytes.Buffer
	if err := Write(&out, r, style); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestTerminalReportFits80Columns(t *testing.T) {
	for _, name := range []string{"a", strings.Repeat("long", 60), strings.Repeat("注文 ", 50), strings.Repeat("\x1b\t", 50)} {
		for line := range strings.Lines(rendered(t, crowded(3, name), Style{}) + rendered(t, crowded(3, name), Style{Full: true})) {
			if twwidth.Width(strings.TrimSuffix(line, "\n")) > terminalWidth {
				t.Errorf("too wide: %q", line)
			}
		}
	}
}

func TestFullReportListsEveryFinding(t *testing.T) {
	if n := strings.Count(rendered(t, crowded(3*textRoom, "a"), Style{Full: true}), "\nduplicate-key-on-retry: "); n != 3*textRoom {
		t.Errorf("%d findings shown", n)
	}
}

func TestHTMLReportStaysSmall(t *testing.T) {
	page := rendered(t, crowded(1200, strings.Repeat("<", 100)), Style{Format: HTML})
	if len(page) >= maxHTMLSize || !strings.Contains(page, "more: --format json has all") {
		t.Errorf("%d bytes, or no word of what was left out", len(page))
	}
}

func TestFoldedCommandMeansTheSame(t *testing.T) {
	long := strings.Repeat("x", 70)
	for text, want := range map[string]string{
		"decode " + long[:60] + " --frame 1,2,3,4,5,6": "decode " + long[:60] + " \\\n  --frame 1,2,3,4,5,6",
		"decode 'a b " + long + " c' --frame 1":        "decode \\\n  'a b " + long + " c' \\\n  --frame 1",
		"decode " + long + long:                        "decode \\\n  " + long + long[:6] + "\\\n" + long[6:],
		"'" + long + "a'\\''b c " + long + "'":         "'" + long + "a'\\'\\\n'b c " + long + "'",
	} {
		if got := foldShell(text, ""); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}

func TestAnEndedFindingCountsInItsUnit(t *testing.T) {
	for want, f := range map[string]finding.Finding{
		"1 index in":   {Count: 1, Unit: "indexes"},
		"1 reply in":   {Count: 1, Unit: "replies"},
		"1 cursor in":  {Count: 1, Unit: "cursors"},
		"2 replies in": {Count: 2, Unit: "replies"},
	} {
		var line strings.Builder
		if err := Write(&line, analyze.Change{Finding: f, Ended: true}, Style{}); err != nil || !strings.Contains(line.String(), want) {
			t.Errorf("got %q and %v, want %q in it", line.String(), err, want)
		}
	}
}
