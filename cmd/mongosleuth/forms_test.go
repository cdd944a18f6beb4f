package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/restore"
	"github.com/mongosleuth/mongosleuth/internal/testutil/archivetest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/packettest"
)

func formCase(name string) string { return filepath.Join("../../testdata/cases/forms", name) }

func textOf(t *testing.T, path string) string { return string(contentOf(t, path)) }

func fileOf(t *testing.T, name, content string) string {
	return packettest.File(t, name, []byte(content))
}

// piped runs a command line with text on standard input, and returns what it printed if it has the given status.
func piped(t *testing.T, status int, stdin string, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errOut bytes.Buffer
	if got := run(t.Context(), args, strings.NewReader(stdin), &out, &errOut); got != status {
		t.Fatalf("%v: status %d, want %d\n%s%s", args, got, status, &out, &errOut)
	}
	return out.String(), errOut.String()
}

// placeless is a report in JSON without the files and lines that things were found in.
func placeless(t *testing.T, report string) (tree any) {
	t.Helper()
	if err := json.Unmarshal([]byte(regexp.MustCompile(`(line|frame) \d+`).ReplaceAllString(report, "there")), &tree); err != nil {
		t.Fatal(err)
	}
	var prune func(any)
	prune = func(v any) {
		list, _ := v.([]any)
		if object, ok := v.(map[string]any); ok {
			for key, member := range object {
				if list = append(list, member); slices.Contains([]string{"file", "files", "frame", "decode"}, key) {
					delete(object, key)
				}
			}
		}
		for _, member := range list {
			prune(member)
		}
	}
	prune(tree)
	return tree
}

// expectSameReport analyzes a file, and the same on standard input.
func expectSameReport(t *testing.T, plain, other string) {
	t.Helper()
	want, _ := piped(t, statusDone, "", "analyze", "--format", "json", plain)
	for _, path := range []string{other, "-"} {
		got, _ := piped(t, statusDone, textOf(t, other), "analyze", "--format", "json", path)
		if diff := cmp.Diff(placeless(t, want), placeless(t, got)); diff != "" {
			t.Errorf("%s as %s:\n%s", other, path, diff)
		}
	}
}

func TestFormsOfALog(t *testing.T) {
	base, split := formCase("logs/base.log.zst"), formCase("logs/cri-split-16k.log.zst")
	gist{Operations: 6, Connections: 57, Findings: map[string]int64{"warning reconnect-churn": 49, "warning collection-scan": 6}}.hold(t, base, gistOf(t, base))
	for name := range strings.FieldsSeq(`sorted-keys.log newest-first.log array-lines.json cloudwatch-text.log getlog-mongosh.txt array-pretty.json
		cloudwatch-cli.json cloudwatch-console.csv gcp-sink.jsonl getlog.json grafana-download.json logcli-jsonl.log`) {
		expectSameReport(t, base, formCase("logs/"+name+".zst"))
		gistOf(t, base).hold(t, name+" beside the log", gistOf(t, base, formCase("logs/"+name+".zst")))
	}
	expectSameReport(t, base, formCase("logs/log.tar.gz"))

	report := analyzed(t, split)
	scans := slices.DeleteFunc(report.Findings, func(f finding.Finding) bool { return f.Rule != "collection-scan" })
	if report.Commands["find"] != 12 || len(scans) != 2 || len(report.Warnings) > 0 {
		t.Errorf("%d finds, %d scans, %v", report.Commands["find"], len(scans), report.Warnings)
	}
	expectSameReport(t, split, formCase("logs/docker-split-16k.log.zst"))
	expectSameReport(t, split, formCase("logs/compose-late.log.zst"))

	short := gistOf(t, formCase("logs/newest-first-short.log.zst"))
	gist{Connections: 135, Findings: map[string]int64{"warning reconnect-churn": 102}}.hold(t, "under a minute", short)
	if found := analyzed(t, formCase("logs/bulkwrite.log.zst")).Findings; len(found) != 1 || found[0].Rule != "collection-scan" || found[0].Subject != "shop.c, by bw" {
		t.Errorf("bulkWrite: %+v", found)
	}
}

func TestPackedCaptures(t *testing.T) {
	if g := gistOf(t, recorded("form-zlib")); g.Connections != 4 || g.Operations != 146 {
		t.Errorf("%+v", g)
	}
	for _, name := range []string{"capture.tar.gz", "capture.zip", "capture.pcap.xz"} {
		path := formCase("packed/" + name)
		expectSameReport(t, recorded("form-zlib"), path)
		if rows, _ := piped(t, statusDone, textOf(t, path), "decode", "--format", "jsonl", "--redact", "-"); strings.Count(rows, "\n") < 146 {
			t.Errorf("%s: decode lists %d rows", name, strings.Count(rows, "\n"))
		}
		stdoutOf(t, statusDone, "replay", "--fail-on-diff", path)
		stdoutOf(t, statusDone, "compare", recorded("form-zlib"), path)
	}
	rotated := corpusDir + "/form-rotated"
	expectSameReport(t, rotated, fileOf(t, "ring.zip", archivetest.Zip(archivetest.Folder(t, rotated, "ring")...)))
}

func TestPackedDumps(t *testing.T) {
	for _, name := range []string{"a.archive", "dump.tar.gz", "dump.zip", "a.archive.xz", "a.archive.zst"} {
		path := formCase("packed/" + name)
		for _, side := range []string{path, "-"} {
			var result restore.Result
			text, _ := piped(t, statusDone, textOf(t, path), "restore-check", "--format", "json", side)
			if err := json.Unmarshal([]byte(text), &result); err != nil || len(result.Collections) != 1 {
				t.Fatal(err, text)
			}
			if c := result.Collections[0]; *c.Actual.Documents != 5 || *c.Actual.Indexes != 1 {
				t.Errorf("%s: %s", name, text)
			}
		}
	}
}

func TestAPackedDumpToStartFrom(t *testing.T) {
	capture, plain := recorded("replay-midlife"), corpusDir+"/replay-midlife.archive.gz"
	bundle := archivetest.Zip("case/notes.txt", "hello", "case/backup/latest", textOf(t, plain))
	for _, command := range []string{"analyze", "replay"} {
		want := stdoutOf(t, statusDone, command, "--format", "json", capture, "--dump", plain)
		for _, path := range []string{fileOf(t, "case.zip", bundle), "-"} {
			got, _ := piped(t, statusDone, bundle, command, "--format", "json", capture, "--dump", path)
			wanted, _ := analyze.ReadReport(bytes.NewReader(want))
			if report, _ := analyze.ReadReport(strings.NewReader(got)); report.Replay.Verdicts != wanted.Replay.Verdicts || report.Replay.Matched == 0 {
				t.Errorf("%s with %s: %+v, want %+v", command, path, report.Replay.Verdicts, wanted.Replay.Verdicts)
			}
		}
	}
	piped(t, statusDone, bundle, "compare", capture, capture, "--dump", "-")
	if _, message := piped(t, statusFailed, bundle, "analyze", "-", "--dump", "-"); !strings.Contains(message, "cannot be both") {
		t.Error(message)
	}
}

func TestASupportBundle(t *testing.T) {
	log, capture := formCase("logs/base.log.zst"), corpusDir+"/form-tls13.pcap.zst"
	want := gistOf(t, log, capture, "--keylog", corpusDir+"/form-tls13.keylog")
	want.Warnings = []string{"skipped-file"}
	files := []string{
		"case/README.md", "What we saw", "case/db1/mongod.conf", "net:\n  port: 27017\n", "case/db1/buildInfo.json", `{"version":"8.0.23"}`,
		"case/db1/diagnostic.data/metrics.1", "\x10\x00\x00\x00\x09", "case/db1/mongodb-mms-agent.log", "started",
		"case/db1/logs.tar", archivetest.Tar("var/log/mongod.log.1.zst", textOf(t, log), "var/log/mongod.log", ""),
		"case/app/keys.txt", textOf(t, corpusDir+"/form-tls13.keylog"), "case/app/tls.pcap.zst", textOf(t, capture),
		"case/app/tls.pcap.sha256", "00ff", "__MACOSX/case/app/._tls.pcap.zst", "\x00\x05\x16\x07",
	}
	dir := t.TempDir()
	for file := range slices.Chunk(files, 2) {
		path := filepath.Join(dir, file[0])
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(file[1]), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for _, path := range []string{dir, fileOf(t, "case.zip", archivetest.Zip(files...)), fileOf(t, "case.tgz", archivetest.Gzip(archivetest.Tar(files...)))} {
		want.hold(t, path, gistOf(t, path))
		stdoutOf(t, statusDone, "analyze", "--fail-on", "error", path)
		stdoutOf(t, statusDone, "compare", path, path)
		stdoutOf(t, statusDone, "decode", path)
	}
	stdoutOf(t, statusDone, "compare", filepath.Join(dir, "case/db1"), log)
	if _, message := piped(t, statusFailed, "", "analyze", dir, "-o", filepath.Join(dir, "case/app/keys.txt")); !strings.Contains(message, "one of the inputs") {
		t.Error(message)
	}
}

func TestNoGatePassesWithoutEvidenceThatWasSkipped(t *testing.T) {
	capture := textOf(t, recorded("form-zlib"))
	whole := archivetest.Tar("a.pcap.zst", capture, "notes", strings.Repeat("x", 5000), "b.pcap.zst", capture)
	for says, bundle := range map[string]string{
		"b: compressed with lz4":    archivetest.Tar("a.pcap.zst", capture, "b", "\x04\x22\x4d\x18\x00"),
		"b.pcap: a web page":        archivetest.Tar("a.pcap.zst", capture, "b.pcap", "<html>"),
		"b.pcap3: not a pcap":       archivetest.Tar("a.pcap.zst", capture, "b.pcap3", "\x01\x00\x02"),
		"b.pcapng: a link":          archivetest.Tar("a.pcap.zst", capture, "b.pcapng", "-> /var/b.pcapng"),
		"b.gz: the file is cut off": archivetest.Tar("a.pcap.zst", capture, "b.gz", "\x1f\x8b\x08"),
		"b.tar: the archive is cut": whole[:len(capture)+3000],
	} {
		path := fileOf(t, "b.tar", bundle)
		if _, warning := piped(t, statusDone, "", "analyze", path); !strings.Contains(warning, says) {
			t.Errorf("%s lacks %q", warning, says)
		}
		for _, gate := range [][]string{
			{"analyze", "--fail-on", "error", path}, {"analyze", "--require", "reconnect-churn", path}, {"replay", "--fail-on-diff", path},
			{"compare", recorded("form-zlib"), path}, {"compare", path, recorded("form-zlib")},
		} {
			if _, message := piped(t, statusFailed, "", gate...); !strings.Contains(message, "no verdict: a file that may hold evidence") {
				t.Errorf("%v: %s", gate, message)
			}
		}
	}
	const old = "2020-03-01T12:00:00.000+0000 I  NETWORK  [listener] connection accepted\n"
	path := fileOf(t, "b.zip", archivetest.Zip("a.pcap.zst", capture, "server.txt", old))
	stdoutOf(t, statusFailed, "analyze", "--fail-on", "error", path)
	stdoutOf(t, statusDone, "replay", "--fail-on-diff", path) // which reads no logs
	path = fileOf(t, "b.zip", archivetest.Zip("a.log", textOf(t, formCase("logs/base.log.zst")), "mongod.log.1", "Access denied"))
	stdoutOf(t, statusFailed, "analyze", "--fail-on", "error", path)
	stdoutOf(t, statusTripped, "analyze", "--fail-on", "warning", path)
}
