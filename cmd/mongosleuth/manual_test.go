package main

import (
	"bufio"
	"io/fs"
	"os"
	"os/exec"
	"path"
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

const top = "../.."

// manual gives the text of each Markdown page, by its path from the top of the repository.
func manual(t *testing.T) map[string]string {
	t.Helper()
	pages := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*.md"} {
		names, err := fs.Glob(os.DirFS(top), pattern)
		if err != nil || len(names) == 0 {
			t.Fatalf("no page is like %s: %v", pattern, err)
		}
		for _, name := range names {
			pages[name] = strings.ReplaceAll(string(contentOf(t, filepath.Join(top, name))), "\r\n", "\n")
		}
	}
	return pages
}

var consoleBlock = regexp.MustCompile("(?s)```console\n\\$ (.*?)```")

// TestManualShowsRealOutput runs the commands in each page's console blocks, in order and in a fresh copy of
// the examples. What follows a command must be in its output, with … for anything left out.
func TestManualShowsRealOutput(t *testing.T) {
	pages := manual(t)
	for _, name := range []string{"README.md", "docs/explain-an-incident.md", "docs/replay-a-capture.md", "docs/gate-a-change.md"} {
		if !consoleBlock.MatchString(pages[name]) {
			t.Errorf("%s shows no command", name)
		}
	}
	for name, page := range pages {
		if blocks := consoleBlock.FindAllStringSubmatch(page, -1); blocks != nil {
			t.Run(name, func(t *testing.T) {
				r := newReader(t)
				for _, block := range blocks {
					r.follow(block[1])
				}
			})
		}
	}
}

// reader types what a page shows.
type reader struct {
	t   *testing.T
	dir string
	// addresses has each address that the page gives a server, followed by the free one that the server got.
	addresses []string
}

func newReader(t *testing.T) *reader {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(filepath.Join(dir, "examples"), os.DirFS(filepath.Join(top, "examples"))); err != nil {
		t.Fatal(err)
	}
	// A guide builds an example application, and so needs the module.
	for _, name := range []string{"go.mod", "go.sum"} {
		if err := os.WriteFile(filepath.Join(dir, name), contentOf(t, filepath.Join(top, name)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return &reader{t: t, dir: dir}
}

func (r *reader) follow(block string) {
	block = strings.NewReplacer(r.addresses...).Replace(strings.ReplaceAll(block, "\\\n", ""))
	block, status, _ := strings.Cut(block, "$ echo $?\n")
	want, _ := strconv.Atoi(strings.TrimSpace(status))
	for step := range strings.SplitSeq(block, "\n$ ") {
		line, shown, _ := strings.Cut(step, "\n")
		if server, ok := strings.CutSuffix(line, " &"); ok {
			r.serve(server)
			continue
		}
		cmd := r.command(line)
		if got, err := cmd.Output(); cmd.ProcessState.ExitCode() != want || !elided(shown).Match(got) {
			r.t.Errorf("%s: %v, with this output:\n%s", line, err, got)
		}
	}
}

func (r *reader) command(line string) *exec.Cmd {
	args := strings.Fields(strings.Replace(line, "go run ./cmd/", "", 1))
	cmd := exec.CommandContext(r.t.Context(), args[0], args[1:]...)
	cmd.Dir = r.dir
	return cmd
}

var loopbackAddress = regexp.MustCompile(`127\.0\.0\.1:\d+`)

// serve starts a server that lasts until the end of the page.
func (r *reader) serve(line string) {
	cmd := r.command(loopbackAddress.ReplaceAllString(line, "127.0.0.1:0"))
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = cmd.Wait() })
	uri, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		r.t.Fatalf("%s: %v", line, err)
	}
	r.addresses = append(r.addresses, loopbackAddress.FindString(line), loopbackAddress.FindString(uri))
}

func elided(shown string) *regexp.Regexp {
	return regexp.MustCompile("(?s)^" + strings.NewReplacer("…\n", ".*", "…", ".*").Replace(regexp.QuoteMeta(shown)))
}

var (
	localLink = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.*)`)
	// codeBlock holds no links or headings, although a call of a generic function and a comment look like them.
	codeBlock   = regexp.MustCompile("(?ms)^```.*?^```")
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors gives the names by which GitHub knows a page's headings.
func anchors(page string) (names []string) {
	for _, h := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		names = append(names, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-"))
	}
	return names
}

func TestManualLinksResolve(t *testing.T) {
	pages := manual(t)
	for name, page := range pages {
		if path.Dir(name) == "docs" && !strings.Contains(pages["README.md"], "("+name+")") {
			t.Errorf("the README does not list %s", name)
		}
		for _, link := range localLink.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
			target, anchor := name, link[2]
			if link[1] != "" {
				target = path.Join(path.Dir(name), link[1])
			}
			if _, err := os.Stat(filepath.Join(top, target)); err != nil {
				t.Errorf("%s: %v", name, err)
			} else if anchor != "" && !slices.Contains(anchors(pages[target]), anchor) {
				t.Errorf("%s: %s has no heading #%s", name, target, anchor)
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
