package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/serving"
)

// served is a running serve command and a client of it.
type served struct {
	t      *testing.T
	stdout *bufio.Scanner
	client *mongo.Client
}

var serveArgs = []string{"serve", "--listen", "127.0.0.1:0"}

// attach reads the URI from a server's output and connects to it.
func attach(t *testing.T, stdout io.Reader, settings *options.ClientOptions) served {
	t.Helper()
	s := served{t: t, stdout: bufio.NewScanner(stdout)}
	if !s.stdout.Scan() {
		t.Fatal("the server ended without printing its URI")
	}
	var err error
	s.client, err = mongo.Connect(settings.ApplyURI(s.stdout.Text()))
	s.check(err)
	t.Cleanup(s.disconnect)
	return s
}

func (s served) disconnect() {
	ctx, cancel := context.WithTimeout(context.Background(), 50*time.Millisecond)
	defer cancel()
	_ = s.client.Disconnect(ctx)
}

func (s served) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func TestServeReportsARetryAfterALostReply(t *testing.T) {
	const password = "not-to-be-printed"
	t.Setenv(serving.PasswordVariable, password)
	dir := t.TempDir()
	reportFile, captureFile := filepath.Join(dir, "report.json"), filepath.Join(dir, "traffic.pcapng")
	args := append(slices.Clone(serveArgs), "--user", "app", "--drop-reply", "2", "--report", reportFile, "-w", captureFile, "--data", filepath.Join(dir, "data"))
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	stdout, printed := io.Pipe()
	var stderr bytes.Buffer
	status := make(chan int, 1)
	go func() {
		status <- run(ctx, args, nil, printed, &stderr)
		printed.Close()
	}()
	s := attach(t, stdout, options.Client().SetRetryWrites(false).SetAuth(options.Credential{Username: "app", Password: password}))

	orders := s.client.Database("shop").Collection("orders")
	var errs []error
	for _, id := range []int{1, 2, 2} {
		_, err := orders.InsertOne(ctx, bson.M{"_id": id})
		errs = append(errs, err)
	}
	if errs[0] != nil || !mongo.IsNetworkError(errs[1]) || !mongo.IsDuplicateKeyError(errs[2]) {
		t.Fatalf("the inserts gave %v", errs)
	}
	const rule = "duplicate-key-on-retry"
	giveUp := time.AfterFunc(time.Minute, interrupt)
	for s.stdout.Scan() {
		if strings.Contains(s.stdout.Text(), rule) {
			break
		}
	}
	if !giveUp.Stop() {
		t.Error("the finding was not printed as it arose")
	}
	s.disconnect()
	interrupt()
	_, _ = io.Copy(io.Discard, stdout)
	if got := <-status; got != statusDone || strings.Contains(stderr.String(), password) {
		t.Fatalf("status %d\n%s", got, &stderr)
	}

	saved, err := os.ReadFile(reportFile)
	s.check(err)
	var replayed bytes.Buffer
	run(t.Context(), []string{"analyze", captureFile, "--format", "json"}, nil, &replayed, io.Discard)
	for name, text := range map[string][]byte{"the report": saved, "the report on the recording": replayed.Bytes()} {
		var report analyze.Report
		s.check(json.Unmarshal(text, &report))
		if !slices.ContainsFunc(report.Findings, func(f finding.Finding) bool { return f.Rule == rule && f.Count == 1 }) {
			t.Errorf("%s has %+v", name, report.Findings)
		}
	}
	if info, err := os.Stat(filepath.Join(dir, "data", "shop", "orders.bson")); err != nil || info.Size() == 0 {
		t.Errorf("the orders were not saved at exit: %v", err)
	}
}
