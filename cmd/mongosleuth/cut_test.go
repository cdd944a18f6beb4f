package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/mongosleuth/mongosleuth/analyze"
)

func cutOf(t *testing.T, args ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "cut.pcapng")
	stdoutOf(t, statusDone, append([]string{"decode", "-w", path}, args...)...)
	return path
}

// essentials are who did how much, and what was found.
func essentials(r *analyze.Report) (lines []string) {
	for _, c := range r.Clients {
		lines = append(lines, fmt.Sprint(c.Address, " ", c.Application, " ", c.Driver, " ", c.Operations, c.NewConnections, c.Logins))
	}
	for _, f := range r.Findings {
		lines = append(lines, fmt.Sprint(f.ID, " ", f.Severity, " ", f.Count))
	}
	slices.Sort(lines)
	return lines
}

func TestCutGivesTheFindingsOfItsWindow(t *testing.T) {
	for _, c := range [][]string{
		{"morphium-scram", "12s", "48s"},
		{"morphium-churn", "21s", "84s"},
		{"morphium-dupkey", "11080ms", "44323ms"},
		{"fault-stream-restart", "10s", "40s"},
		{"form-zstd", "100ms", "250ms"},
		{"form-tls13", "500ms", "1s", "--keylog", corpusDir + "/form-tls13.keylog"},
	} {
		t.Run(c[0], func(t *testing.T) {
			t.Parallel()
			args := append([]string{corpusDir + "/" + c[0] + ".pcap.zst", "--since", c[1], "--until", c[2]}, c[3:]...)
			cut := cutOf(t, args...)
			want := analyzed(t, append(args, "--no-replay")...)
			for _, path := range []string{cut, cutOf(t, cut)} {
				got := analyzed(t, path, "--no-replay")
				if diff := cmp.Diff(essentials(want), essentials(got)); diff != "" || len(want.Clients) == 0 || len(got.Warnings) > 0 {
					t.Error(diff, got.Warnings)
				}
				since, _ := time.ParseDuration(c[1])
				until, _ := time.ParseDuration(c[2])
				if span := got.Capture; !span.Start.Equal(want.Capture.Start.Add(since)) || span.End.After(want.Capture.Start.Add(until)) {
					t.Errorf("the cut spans %v to %v", span.Start, span.End)
				}
			}
		})
	}
}

func TestReplayOfACutAllowsForWhatItsLeadInLacks(t *testing.T) {
	const batch = `{"cursor": {"id": {"$numberLong": "%d"}, "ns": "shop.c", %q: [%s]}, "ok": 1}`
	c := newConversation(t)
	find := func(value int) {
		c.exchange(`"find": "c", "filter": {"_id": 1}`, fmt.Sprintf(batch, 0, "firstBatch", fmt.Sprintf(`{"_id": 1, "a": %d}`, value)))
	}
	next := func(id int) {
		c.exchange(`"getMore": {"$numberLong": "7"}, "collection": "c", "batchSize": 1`, fmt.Sprintf(batch, 7, "nextBatch", fmt.Sprintf(`{"_id": %d}`, id)))
	}
	c.connect(50000)
	c.exchange(`"find": "c", "sort": {"_id": 1}, "batchSize": 1`, fmt.Sprintf(batch, 7, "firstBatch", `{"_id": 1, "a": 1}`))
	next(2)
	c.exchange(`"update": "c", "updates": [{"q": {"_id": 1}, "u": {"$set": {"a": 2}}}]`, `{"n": 1, "nModified": 1, "ok": 1}`)
	c.now = c.now.Add(2 * time.Second)
	next(3)
	find(2)
	find(2)
	find(3) // No write explains this one.
	whole := c.end()
	for _, flags := range [][]string{nil, {"--redact"}} {
		if got := analyzed(t, cutOf(t, append(flags, whole, "--since", "1s")...)).Replay; got.Differed != 1 || got.Matched != 1 {
			t.Errorf("%v: %+v", flags, got.Verdicts)
		}
	}
}

func TestCutKeepsNames(t *testing.T) {
	file := corpusDir + "/morphium-scram.pcap.zst"
	whole := analyzed(t, file, "--no-replay")
	content, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	piped := filepath.Join(t.TempDir(), "piped.pcapng")
	if status := run(t.Context(), []string{"decode", "-", "--since", "30s", "-w", piped}, bytes.NewReader(content), os.Stdout, os.Stderr); status != statusDone {
		t.Fatal(status)
	}
	for _, cut := range []string{piped, cutOf(t, file, "--ns", "shop.orders"), cutOf(t, file, "--frame", "600-700"), cutOf(t, file, "--command", "saslStart", "--since", "30s")} {
		got := analyzed(t, cut, "--no-replay")
		for _, c := range got.Clients {
			if c.Driver == "" || !slices.ContainsFunc(whole.Clients, func(w analyze.Client) bool { return w.Application == c.Application }) {
				t.Errorf("%s has the client %+v", cut, c)
			}
		}
		if len(got.Clients) == 0 {
			t.Errorf("%s has no clients", cut)
		}
	}
}

func TestWindowOfACut(t *testing.T) {
	file := corpusDir + "/morphium-scram.pcap.zst"
	rows := func(args ...string) int {
		return strings.Count(string(stdoutOf(t, statusDone, append([]string{"decode", "--format", "jsonl"}, args...)...)), "\n")
	}
	early, late := cutOf(t, file, "--since", "10s", "--until", "20s"), cutOf(t, file, "--since", "30s")
	inside, all := rows(late), rows(late, "--since", "2000-01-01")
	if want := rows(file, "--since", "30s"); inside != want || all <= inside || rows(late, "--frame", "1") != 1 {
		t.Errorf("%d rows, and %d with the lead-in; want %d", inside, all, want)
	}
	first, _ := os.ReadFile(early)
	second, _ := os.ReadFile(late)
	joined := filepath.Join(t.TempDir(), "joined.pcapng")
	if err := os.WriteFile(joined, append(first, second...), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, both := range [][]string{{early, late}, {joined}} {
		if got := rows(both...); got < rows(early)+inside {
			t.Errorf("%v: %d rows, but the two have %d and %d", both, got, rows(early), inside)
		}
	}
}
