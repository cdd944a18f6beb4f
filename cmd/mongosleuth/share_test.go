package main

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/server"
)

var (
	redactFlags = []string{"--redact", "--redact-names"}
	packetRules = []string{"connect-failure", "dead-connection", "network-loss", "slow-reader"}
)

func countsOf(r *analyze.Report) map[string]int64 {
	counts := map[string]int64{}
	for _, f := range r.Findings {
		counts[f.Rule] += f.Count
	}
	return counts
}

// expectSameFindings holds the report on a redacted capture against that on its original.
func expectSameFindings(t *testing.T, original, redacted *analyze.Report) {
	t.Helper()
	want, got := countsOf(original), countsOf(redacted)
	for i, r := range redacted.Rules {
		switch {
		case slices.Contains(packetRules, r.Rule):
			if r.Status != analyze.Unchecked {
				t.Errorf("%s is %s on synthetic TCP", r.Rule, r.Status)
			}
		case r.Status == analyze.Checked && got[r.Rule] != want[r.Rule], got[r.Rule] > want[r.Rule]:
			t.Errorf("%s counts %d, and %d in the original", r.Rule, got[r.Rule], want[r.Rule])
		// latency-spike leaves to the rules on packets what those explain.
		case r.Status != original.Rules[i].Status && r.Rule != "latency-spike":
			t.Errorf("%s is %s, and %s in the original: %s", r.Rule, r.Status, original.Rules[i].Status, r.Reason)
		}
	}
	if redacted.Replay.Differed > original.Replay.Differed {
		t.Errorf("%d replies differ, and %d in the original", redacted.Replay.Differed, original.Replay.Differed)
	}
}

func TestRedactedCopyGivesTheSameFindings(t *testing.T) {
	files, err := filepath.Glob("../../examples/faults/*.pcap.zst")
	if err != nil || len(files) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	// These take half of the time, and their rules read no values.
	files = slices.DeleteFunc(files, func(file string) bool {
		return strings.Contains(file, "connection-leak") || strings.Contains(file, "slow-reader")
	})
	for _, name := range []string{"replay-jobs", "form-legacy-opcodes", "form-tls-nokeys"} {
		files = append(files, recorded(name))
	}
	// This one has writes, indexes and options whose effect depends on the order of values, as recorded on mongod 8.0.
	files = append(files, "../../testdata/cases/replay/ordered-values.pcapng.zst")
	for i, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			expectSameFindings(t, analyzed(t, file), analyzed(t, cutOf(t, file, redactFlags[i%2])))
		})
	}
}

func TestRedactedCutStandsAlone(t *testing.T) {
	t.Parallel()
	args := []string{recorded("morphium-scram"), "--since", "12s", "--until", "48s"}
	want := analyzed(t, append(args, "--no-replay")...)
	cut := cutOf(t, append(args, "--redact")...)
	if got := analyzed(t, cut, "--no-replay"); !slices.Equal(essentials(got), essentials(want)) || len(got.Findings) == 0 {
		t.Errorf("%q, want %q", essentials(got), essentials(want))
	}
	nameless := cutOf(t, append(args, "--redact-names")...)
	expectSameFindings(t, analyzed(t, cutOf(t, args...)), analyzed(t, nameless))
	checkShown(t, "the cut", contentOf(t, nameless), []string{"shop", "n=app,", want.Clients[0].Address}, []string{"Morphium"})
}

func TestRedactedCaptureStaysMarkedWhenCutAgain(t *testing.T) {
	t.Parallel()
	replay := analyzed(t, cutOf(t, cutOf(t, recorded("form-zstd"), "--redact"))).Replay
	if replay.Differed > 0 || replay.Matched == 0 || replay.Unverifiable == 0 {
		t.Errorf("%+v", replay.Verdicts)
	}
}

func TestRedactedTLSIsPlainAndHasNoSecrets(t *testing.T) {
	t.Parallel()
	args := []string{recorded("form-tls13"), "--keylog", corpusDir + "/form-tls13.keylog"}
	file := cutOf(t, append(args, "--redact")...)
	if got, want := analyzed(t, file).Capture.Messages, analyzed(t, args...).Capture.Messages; got != want {
		t.Errorf("%d messages, want %d", got, want)
	}
	secrets := regexp.MustCompile(`[0-9a-f]{64,}`).FindAllString(string(contentOf(t, args[2])), -1)
	if len(secrets) == 0 {
		t.Fatal("the key log is empty")
	}
	checkShown(t, "the copy", contentOf(t, file), secrets, nil)
}

func TestBytesThatCannotBeDecodedAreLeftOut(t *testing.T) {
	c := newConversation(t)
	c.connect(50000)
	c.exchange(`"find": "orders"`, `{"ok": 1}`)
	c.client.Send(c.now, []byte(strings.Repeat(marker, 20)))
	checkShown(t, "the copy", contentOf(t, cutOf(t, c.end(), "--redact")), []string{marker}, []string{"orders"})
}

func contentOf(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

// markedWork stores a marked document and reads it back.
func markedWork(s served, orders *mongo.Collection) {
	s.t.Helper()
	_, err := orders.InsertOne(s.t.Context(), bson.M{"_id": marker, "acl": bson.M{"bob@" + marker: marker}})
	s.check(err)
	s.check(orders.FindOne(s.t.Context(), bson.M{"_id": marker}).Err())
}

// expectRedactedWork checks a recording of markedWork.
func expectRedactedWork(t *testing.T, file, flag string) {
	t.Helper()
	hidden, shown := []string{marker}, []string{"shop", "orders", "acl"}
	if flag == "--redact-names" {
		hidden, shown = []string{marker, "shop\x00", "orders", "\x7f\x00\x00\x01"}, nil
	}
	checkShown(t, flag, contentOf(t, file), hidden, shown)
	if r := analyzed(t, file); r.Commands["insert"] != 1 || r.Commands["find"] != 1 || r.Replay.Matched < 2 {
		t.Errorf("%s: %v, %+v", flag, r.Commands, r.Replay.Verdicts)
	}
}

func TestEveryCommandRedactsItsCapture(t *testing.T) {
	plain := filepath.Join(t.TempDir(), "plain.pcapng")
	reportOfServe(t, markedWork, "-w", plain)
	for name, write := range map[string]func(t *testing.T, flags ...string){
		"serve":  func(t *testing.T, flags ...string) { reportOfServe(t, markedWork, flags...) },
		"replay": func(t *testing.T, flags ...string) { stdoutOf(t, statusDone, append(flags, "replay", plain)...) },
		"decode from a pipe": func(t *testing.T, flags ...string) {
			if status := run(t.Context(), append(flags, "decode", "-"), bytes.NewReader(contentOf(t, plain)), io.Discard, os.Stderr); status != statusDone {
				t.Fatal(status)
			}
		},
		"capture": func(t *testing.T, flags ...string) {
			upstream, err := server.New(server.Options{}).Listen(server.ListenOptions{})
			if err != nil {
				t.Fatal(err)
			}
			defer upstream.Close()
			capturing := runInBackground(t, append(flags, "capture", "--listen", "0", "--upstream", upstream.URI())...)
			s := attach(t, strings.NewReader(await(t, capturing.stderr.String, `connect clients to (\S+)`)), options.Client())
			markedWork(s, s.client.Database("shop").Collection("orders"))
			s.disconnect()
			capturing.interrupt()
		},
	} {
		for _, flag := range redactFlags {
			t.Run(name+" "+flag, func(t *testing.T) {
				t.Parallel()
				file := filepath.Join(t.TempDir(), "shared.pcapng")
				write(t, flag+"=true", "--write="+file)
				expectRedactedWork(t, file, flag)
			})
		}
	}
}

func TestRedactionThatCannotWorkIsRefused(t *testing.T) {
	file := filepath.Join(t.TempDir(), "shared.pcapng")
	for want, args := range map[string][]string{
		"--redact-names needs -w": {"decode", recorded("form-zstd"), "--redact-names"},
		"--show-values":           {"replay", recorded("form-zstd"), "--redact-names", "--show-values", "-w", file},
		"decode --redact -w":      {"run", "--upstream", "mongodb://127.0.0.1:1", "--redact", "-w", file, "--", "true"},
	} {
		var stderr bytes.Buffer
		if status := run(t.Context(), args, nil, io.Discard, &stderr); status != statusFailed || !strings.Contains(stderr.String(), want) {
			t.Errorf("%v: status %d: %s", args, status, &stderr)
		}
	}
}
