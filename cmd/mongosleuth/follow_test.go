package main

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
)

// transcript is output that a test reads while the command writes it.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// backgroundRun is a command that runs until it is interrupted.
type backgroundRun struct {
	stdout, stderr transcript
	// interrupt is Ctrl-C. It waits for the end, and expects status 0.
	interrupt func()
}

func runInBackground(t *testing.T, args ...string) *backgroundRun {
	b, status := &backgroundRun{}, make(chan int, 1)
	ctx, cancel := context.WithCancel(t.Context())
	go func() { status <- run(ctx, args, strings.NewReader(""), &b.stdout, &b.stderr) }()
	b.interrupt = sync.OnceFunc(func() {
		if cancel(); <-status != statusDone {
			t.Errorf("%v failed:\n%s", args, &b.stderr)
		}
	})
	t.Cleanup(b.interrupt)
	return b
}

// await polls until what text returns matches pattern, and returns the last group.
func await(t *testing.T, text func() string, pattern string) string {
	t.Helper()
	wanted := regexp.MustCompile(pattern)
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if groups := wanted.FindStringSubmatch(text()); groups != nil {
			return groups[len(groups)-1]
		}
	}
	t.Fatalf("gave up waiting for %s in:\n%s", pattern, text())
	return ""
}

func TestFollowGrowingFile(t *testing.T) {
	traffic := stdoutOf(t, statusDone, "decode", corpusDir+"/fault-dupkey.pcap.zst", "-w", "-")
	dir := t.TempDir()
	growing, err := os.Create(filepath.Join(dir, "growing.pcapng"))
	if err != nil {
		t.Fatal(err)
	}
	defer growing.Close()
	grow := func(data []byte) {
		if _, err := growing.Write(data); err != nil {
			t.Fatal(err)
		}
	}
	reportPath := filepath.Join(dir, "report.json")
	report := func() string {
		text, _ := os.ReadFile(reportPath)
		return string(text)
	}

	grow(traffic[:1001]) // in the middle of a packet
	watcher := runInBackground(t, "analyze", "--follow", growing.Name(), "-o", reportPath, "--interval", "10ms", "--metrics", "0")
	url := await(t, watcher.stderr.String, `metrics at (http://127\.0\.0\.1:\S+)`)
	await(t, report, `"findings": \[\]`)

	grow(traffic[1001:])
	await(t, watcher.stdout.String, `error +duplicate-key-on-retry`)
	await(t, report, `"id": "duplicate-key-on-retry`)
	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if metrics, _ := io.ReadAll(response.Body); !regexp.MustCompile(`finding_cases\{rule="duplicate-key-on-retry"\} [1-9]`).Match(metrics) {
		t.Errorf("the finding is not in the metrics:\n%s", metrics)
	}
}
