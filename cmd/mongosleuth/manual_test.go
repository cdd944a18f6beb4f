package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
)

func TestEachRuleHasAnExample(t *testing.T) {
	for _, rule := range analyze.Rules(analyze.Config{}) {
		example, _ := filepath.Glob("../../examples/faults/" + rule.Name + ".*.zst")
		report := analyzed(t, example...)
		if !slices.ContainsFunc(report.Findings, func(f finding.Finding) bool { return f.Rule == rule.Name }) {
			t.Errorf("the example of %s does not show it", rule.Name)
		}
	}
}

var consoleBlock = regexp.MustCompile("(?s)```console\n\\$ (.*?)```")

// TestManualShowsRealOutput runs the commands in console blocks. What follows
// each must be in its output, in order, with … for anything left out.
func TestManualShowsRealOutput(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(filepath.Join(dir, "examples"), os.DirFS("../../examples")); err != nil {
		t.Fatal(err)
	}
	// The rehearsal builds its application, and so needs the module.
	for page, dir := range map[string]string{"README.md": dir, "docs/walkthrough.md": dir, "docs/rehearsal.md": "../.."} {
		blocks := consoleBlock.FindAllStringSubmatch(string(contentOf(t, filepath.Join("../..", page))), -1)
		if len(blocks) == 0 {
			t.Errorf("%s shows no command", page)
		}
		for _, block := range blocks {
			session, status, _ := strings.Cut(block[1], "$ echo $?\n")
			want, _ := strconv.Atoi(strings.TrimSpace(status))
			for step := range strings.SplitSeq(session, "\n$ ") {
				line, shown, _ := strings.Cut(step, "\n")
				args := strings.Fields(strings.Replace(line, "go run ./cmd/", "", 1))
				cmd := exec.Command(args[0], args[1:]...)
				cmd.Dir = dir
				if got, err := cmd.Output(); cmd.ProcessState.ExitCode() != want || !elided(shown).Match(got) {
					t.Errorf("%s: %s: %v, with this output:\n%s", page, line, err, got)
				}
			}
		}
	}
}

func elided(shown string) *regexp.Regexp {
	return regexp.MustCompile("(?s)^" + strings.NewReplacer("…\n", ".*", "…", ".*").Replace(regexp.QuoteMeta(shown)))
}

var localLink = regexp.MustCompile(`\]\(([^):#]+)[#)]`)

// codeBlock holds no links, although a call of a generic function looks like one.
var codeBlock = regexp.MustCompile("(?ms)^```.*?^```")

func TestManualLinksResolve(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	index := string(contentOf(t, "../../README.md"))
	for _, page := range pages {
		if !strings.Contains(index, "(docs/"+filepath.Base(page)+")") {
			t.Errorf("the README does not list %s", page)
		}
	}
	for _, page := range append(pages, "../../README.md", "../../examples/README.md") {
		for _, link := range localLink.FindAllStringSubmatch(codeBlock.ReplaceAllString(string(contentOf(t, page)), ""), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}

func TestEveryCommandHasExamples(t *testing.T) {
	for _, command := range []string{"analyze", "capture", "compare", "decode", "replay", "restore-check", "rules", "run", "serve"} {
		if _, examples, _ := strings.Cut(string(stdoutOf(t, statusDone, command, "--help")), "\nExamples:\n"); !strings.Contains(examples, "mongosleuth "+command) {
			t.Errorf("%s --help has no example", command)
		}
	}
}
