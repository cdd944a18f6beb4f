//go:build linux && integration

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// withBench runs steps on a benchmark of the smallest size.
func withBench(t *testing.T, steps func(*bench)) {
	t.Helper()
	err := attempt(func() {
		b := newBench(t.Context(), settings{only: allParts, operations: 160, runs: 1, shrink: 100})
		defer b.cleanUp()
		steps(b)
	})
	if err != nil {
		t.Fatal(err)
	}
}

// TestBenchmarkRuns checks that the tables can be made. It judges no time.
func TestBenchmarkRuns(t *testing.T) {
	var table strings.Builder
	withBench(t, func(b *bench) {
		b.against = b.binary
		b.print(&table)
	})
	for _, want := range []string{
		`a log of 1 MB .* \| mongosleuth: \d`, `×3 .* \| mongosleuth: \d`, `mid-life, where [1-9].* the time for each byte`,
		`\| tshark: \d`, `\| mongod: \d`, "packets recorded", "100 inserts reported", "every update answered",
	} {
		if !regexp.MustCompile(want).MatchString(table.String()) {
			t.Errorf("no %q in:\n%s", want, &table)
		}
	}
}

func TestEarlierBuildIsOfTheCommit(t *testing.T) {
	withBench(t, func(b *bench) {
		b.root, b.against = t.TempDir(), "HEAD"
		source := filepath.Join(b.root, "cmd/mongosleuth/main.go")
		printing := func(word string) []byte { return []byte(`package main; func main() { print("` + word + `") }`) }
		check(os.MkdirAll(filepath.Dir(source), 0o700))
		check(os.WriteFile(filepath.Join(b.root, "go.mod"), []byte("module example.com/m\n"), 0o600))
		check(os.WriteFile(source, printing("committed"), 0o600))
		for _, args := range []string{"init", "add .", "-c user.name=test -c user.email=test@example.com commit --no-gpg-sign -m first"} {
			b.run(exec.Command("git", append([]string{"-C", b.root}, strings.Fields(args)...)...))
		}
		check(os.WriteFile(source, printing("changed"), 0o600))
		if got := string(must(exec.Command(b.earlier()).CombinedOutput())); got != "committed" {
			t.Errorf("the earlier build prints %q", got)
		}
	})
}
