package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/output"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// reporting has a line for each command that ends by itself, and its status when nothing gets in its way.
var reporting = map[string]int{
	"analyze $CORPUS/fault-dupkey.pcap.zst --no-replay":                            statusDone,
	"analyze $CORPUS/fault-dupkey.pcap.zst --no-replay --fail-on error":            statusTripped,
	"analyze --follow - --fail-on error":                                           statusTripped,
	"decode $CORPUS/form-pcapng.pcapng":                                            statusDone,
	"replay $CORPUS/form-pcapng.pcapng":                                            statusDone,
	"compare $CORPUS/form-pcapng.pcapng $CORPUS/fault-dupkey.pcap.zst --no-replay": statusTripped,
	"restore-check $CORPUS/restore-dump":                                           statusDone,
	"capture --listen 0 --upstream mongodb://127.0.0.1:1 --analyze --duration 1ms": statusDone,
	"rules": statusDone,
}

// shell prepares a line for sh, so that signals and limits act on a real process.
func shell(t *testing.T, line string) *exec.Cmd {
	t.Helper()
	corpus, err := filepath.Abs(corpusDir)
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "sh", "-c", line)
	cmd.Dir, cmd.Env, cmd.Stderr = t.TempDir(), append(os.Environ(), "CORPUS="+corpus), new(transcript)
	return cmd
}

// expectEnd waits for a started command, and checks its status and its standard error.
func expectEnd(t *testing.T, cmd *exec.Cmd, status int, message string) {
	t.Helper()
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != status || !strings.Contains(fmt.Sprint(cmd.Stderr), message) {
		t.Errorf("%s: %v, want status %d and %q in:\n%s", cmd.Args[2], err, status, message, cmd.Stderr)
	}
}

func launch(t *testing.T, cmd *exec.Cmd) *exec.Cmd {
	t.Helper()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return cmd
}

const faultOnStdin = " <$CORPUS/fault-dupkey.pcap.zst"

func TestClosedPipeLeavesTheStatusToTheJob(t *testing.T) {
	t.Parallel()
	reader, closed, err := os.Pipe()
	if err != nil || reader.Close() != nil {
		t.Fatal(err)
	}
	defer closed.Close()
	expect := func(line string, status int) {
		cmd := shell(t, "exec mongosleuth "+line+faultOnStdin)
		cmd.Stdout = closed
		if expectEnd(t, launch(t, cmd), status, ""); strings.Contains(fmt.Sprint(cmd.Stderr), "broken pipe") {
			t.Errorf("%s complains: %s", line, cmd.Stderr)
		}
	}
	for line, status := range reporting {
		expect(line, status)
	}
	// A file that is followed never ends, so the closed pipe must end the watch.
	expect("analyze --follow $CORPUS/fault-dupkey.pcap.zst", statusDone)
	expect("decode - -w -", statusDone)
	expect("replay $CORPUS/form-pcapng.pcapng -w - -o report.json", statusDone)
}

func TestFullDiskLeavesNoHalfReport(t *testing.T) {
	t.Parallel()
	for line := range reporting {
		expectEnd(t, launch(t, shell(t, "exec mongosleuth "+line+faultOnStdin+" >/dev/full")), statusFailed, "no space left")

		// The limit lets the first block of the report through.
		cmd := shell(t, "echo earlier >report.json; ulimit -f 1; exec mongosleuth "+line+" -o report.json"+faultOnStdin)
		expectEnd(t, launch(t, cmd), statusFailed, "file too large")
		files, _ := os.ReadDir(cmd.Dir)
		if text, _ := os.ReadFile(filepath.Join(cmd.Dir, "report.json")); string(text) != "earlier\n" || len(files) != 1 {
			t.Errorf("%s left %v, and the report %q", line, files, text)
		}
	}
	cmd := shell(t, "ulimit -f 1; exec mongosleuth decode - -w cut.pcapng"+faultOnStdin)
	expectEnd(t, launch(t, cmd), statusFailed, "file too large")
	if files, _ := os.ReadDir(cmd.Dir); len(files) > 0 {
		t.Errorf("decode -w left %v", files)
	}
}

// longCapture is healthy traffic that is long enough for a progress bar, and for no pipe to hold.
func longCapture(t *testing.T) []byte {
	t.Helper()
	var file bytes.Buffer
	w, at := capture.NewWriter(&file), time.Date(2026, 8, 14, 9, 0, 0, 0, time.UTC)
	requests, replies := w.Connect(at, netip.MustParseAddrPort("10.0.0.2:40000"), netip.MustParseAddrPort("10.0.0.1:27017"))
	for id := int32(1); file.Len() <= output.LongInput; id++ {
		order := new(bsonx.Builder).Add("_id", bsonx.Int32(id)).Add("filler", bsonx.String(strings.Repeat("x", 50_000))).Document()
		insert := new(bsonx.Builder).Add("insert", bsonx.String("orders")).Add("documents", bsonx.Array(order)).Add("$db", bsonx.String("shop"))
		at = at.Add(time.Second)
		requests.Send(at, wire.AppendMsg(nil, id, 0, 0, insert.Doc()))
		replies.Send(at, wire.AppendMsg(nil, id, id, 0, new(bsonx.Builder).Add("n", bsonx.Int32(1)).Add("ok", bsonx.Int32(1)).Doc()))
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestInterruptReportsOnWhatWasRead(t *testing.T) {
	t.Parallel()
	traffic := longCapture(t)
	for _, c := range []struct {
		line   string
		status int
		// reported is part of the result, or empty if there is to be none.
		reported string
	}{
		{"analyze -", statusDone, `"insert": `},
		{"analyze - --fail-on error", statusFailed, `"insert": `},
		{"analyze --follow - --fail-on error", statusDone, `"insert": `},
		{"decode -", statusDone, `"command":"insert"`},
		{"replay -", statusDone, `"insert"`},
		{"replay - --fail-on-diff", statusFailed, `"insert"`},
		{"compare $CORPUS/form-pcapng.pcapng -", statusFailed, ""},
		{"restore-check -", statusFailed, `"shop.orders"`},
		{"restore-check $CORPUS/restore-dump -", statusFailed, ""},
	} {
		cmd := shell(t, "exec mongosleuth "+c.line+" -o result.json")
		stdin, err := cmd.StdinPipe()
		if err != nil {
			t.Fatal(err)
		}
		launch(t, cmd)
		if _, err := io.Copy(stdin, bytes.NewReader(traffic)); err != nil {
			t.Fatal(c.line, err, cmd.Stderr)
		}
		_ = cmd.Process.Signal(os.Interrupt)
		message := ""
		if c.status == statusFailed {
			message = "interrupted"
		}
		expectEnd(t, cmd, c.status, message)
		result, _ := os.ReadFile(filepath.Join(cmd.Dir, "result.json"))
		if files, _ := os.ReadDir(cmd.Dir); c.reported == "" && len(files) > 0 {
			t.Errorf("%s left %v", c.line, files)
		} else if c.reported != "" && (len(files) != 1 || !json.Valid(result) || !bytes.Contains(result, []byte(c.reported))) {
			t.Errorf("%s left %v, and the result %.500s", c.line, files, result)
		}
	}
}

func TestInterruptEndsAServerWithItsReport(t *testing.T) {
	t.Parallel()
	for _, line := range []string{
		"serve --listen 127.0.0.1:0 -w traffic.pcapng --format json",
		"capture --listen 0 --upstream mongodb://127.0.0.1:1 -w traffic.pcapng --analyze --format json",
	} {
		var report bytes.Buffer
		cmd := shell(t, "exec mongosleuth "+line)
		cmd.Stdout = &report
		await(t, launch(t, cmd).Stderr.(*transcript).String, "Ctrl-C stops")
		// The command timeout signals a process, and then its group.
		for range 100 {
			_ = cmd.Process.Signal(os.Interrupt)
		}
		if expectEnd(t, cmd, statusDone, ""); !json.Valid(report.Bytes()) {
			t.Errorf("%s reports %s", line, &report)
		}
		stdoutOf(t, statusDone, "decode", filepath.Join(cmd.Dir, "traffic.pcapng"))
	}
}

func TestOutputGoesThroughASymbolicLink(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"-o", "--force -w"} {
		cmd := shell(t, "touch real && ln -s real link && mongosleuth decode - "+flag+" link"+faultOnStdin+" && test -L link && test -s real")
		expectEnd(t, launch(t, cmd), statusDone, "")
	}
}
