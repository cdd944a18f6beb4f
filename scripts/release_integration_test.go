//go:build integration

package scripts_test

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// shell runs a script in dir, where $ROOT is the top of the repository.
func shell(t *testing.T, dir, script string) string {
	t.Helper()
	root, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", script)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "ROOT="+root, "OS="+runtime.GOOS, "ARCH="+runtime.GOARCH)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return string(out)
}

func TestReleaseArchiveRunsElsewhere(t *testing.T) {
	out := shell(t, t.TempDir(), `
		CGO_ENABLED=1 DIST=$PWD "$ROOT/scripts/release" 9.8.7 "$OS/$ARCH"
		shasum -c mongosleuth_9.8.7_checksums.txt
		tar xzf mongosleuth_9.8.7_*.tar.gz
		cd "mongosleuth_9.8.7_${OS}_$ARCH"
		test -s completions/mongosleuth.bash
		go version -m mongosleuth
		env -i ./mongosleuth --version
		env -i ./mongosleuth analyze examples/incident.pcap.zst`)
	for _, want := range []string{"CGO_ENABLED=0", "version 9.8.7", "reconnect-churn: "} {
		if !strings.Contains(out, want) {
			t.Errorf("no %q in:\n%s", want, out)
		}
	}
}

func TestInstallFromAClone(t *testing.T) {
	out := shell(t, t.TempDir(), `
		git clone -q "file://$ROOT" clone
		cp clone/examples/incident.pcap.zst .
		GOBIN=$PWD go -C clone install -buildvcs=auto ./cmd/mongosleuth
		commit=$(git -C clone rev-parse HEAD)
		rm -rf clone
		./mongosleuth --version | grep -F "(commit ${commit:0:12})"
		./mongosleuth analyze incident.pcap.zst`)
	if !strings.Contains(out, "reconnect-churn: ") {
		t.Errorf("no finding in:\n%s", out)
	}
}
