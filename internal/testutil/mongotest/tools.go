//go:build integration

package mongotest

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"
	"time"
)

// Run runs a program, such as mongodump, to its end and returns its standard output.
func Run(t testing.TB, program string, args ...string) []byte {
	t.Helper()
	return run(t, nil, program, args...)
}

func run(t testing.TB, env []string, program string, args ...string) []byte {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	var stderr bytes.Buffer
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", program, err, out, &stderr)
	}
	return out
}

// shellConfig leaves mongosh no address but the server's. It has to be the
// user's own file, because the global one cannot turn snippets off.
const shellConfig = `{"enableTelemetry": false, "telemetryEndpoint": "", "updateURL": "", "snippetIndexSourceURLs": ""}`

// outsideRequest matches what mongosh logs when it turns to the web. It logs
// "Sending telemetry event" even with no endpoint, where the event is discarded.
var outsideRequest = regexp.MustCompile(`.*("msg":"Fetching |"c":"MONGOSH-SNIPPETS"|https://[a-z.-]*mongodb\.com).*`)

// Shell runs mongosh on a --file or an --eval, and returns its standard output.
// It fails the test if mongosh tries to reach anything but the server.
func Shell(t testing.TB, args ...string) []byte {
	t.Helper()
	home := t.TempDir()
	dir := filepath.Join(home, ".mongodb", "mongosh")
	if err := os.CopyFS(dir, fstest.MapFS{"config": {Data: []byte(shellConfig)}}); err != nil {
		t.Fatal(err)
	}
	module := filepath.Dir(strings.TrimSpace(string(Run(t, "go", "env", "GOMOD"))))
	program := filepath.Join(module, "server", "testdata", "drivers", "node_modules", ".bin", "mongosh")
	out := run(t, []string{"HOME=" + home, "MONGOSH_TELEMETRY_ENDPOINT="}, program, append([]string{"--quiet", "--norc"}, args...)...)

	logs, _ := filepath.Glob(filepath.Join(dir, "*_log"))
	if len(logs) != 1 {
		t.Fatalf("mongosh left the logs %q, want one", logs)
	}
	log, err := os.ReadFile(logs[0])
	if err != nil {
		t.Fatal(err)
	}
	if line := outsideRequest.Find(log); line != nil {
		t.Errorf("mongosh turned to the web: %s", line)
	}
	return out
}
