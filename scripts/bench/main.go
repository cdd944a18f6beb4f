//go:build linux

// Command bench measures mongosleuth beside an earlier build and beside the peers
// that are installed, and prints the tables of docs/benchmarks.md:
//
//	go run ./scripts/bench -against COMMIT
//
// It looks on PATH for tshark, mongoreplay and mongod. All traffic stays on loopback.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const allParts = "inputs,release,scale,peers,replay,memory"

type settings struct {
	against, base, inputs, oldMongod, only string
	operations, runs                       int
	// shrink divides the sizes of the log and of the memory table.
	shrink int
}

func main() {
	log.SetFlags(0)
	s := settings{shrink: 1}
	flag.StringVar(&s.against, "against", "", "compare with this earlier `commit`, or with the binary at this path")
	flag.StringVar(&s.base, "base", "", "repeat this `capture` of the database shop on port 27017, instead of recording a workload")
	flag.StringVar(&s.inputs, "inputs", "", "keep the inputs in this `folder`, and use those that it has")
	flag.StringVar(&s.oldMongod, "old-mongod", "", "`path` of a mongod 4.2, the newest that mongoreplay can play to")
	flag.StringVar(&s.only, "only", allParts, "run these `parts`")
	flag.IntVar(&s.operations, "operations", 30_000, "operations in the recorded workload")
	flag.IntVar(&s.runs, "runs", 5, "runs of each command, of which the median counts")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := attempt(func() {
		b := newBench(ctx, s)
		defer b.cleanUp()
		b.print(os.Stdout)
	})
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// failure is the panic by which any step ends the benchmark.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// attempt returns the failure that ended the steps, if one did.
func attempt(steps func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			err = r.error
		default:
			panic(r)
		}
	}()
	steps()
	return nil
}

// bench is one run of the benchmark.
type bench struct {
	settings
	ctx context.Context
	// root is the top of the repository, and dir a temporary folder.
	root, dir string
	// binary is the build of the working tree.
	binary string
	// daemons are all that have been started.
	daemons []*exec.Cmd
}

func newBench(ctx context.Context, s settings) *bench {
	for part := range strings.SplitSeq(s.only, ",") {
		if !slices.Contains(strings.Split(allParts, ","), part) {
			check(fmt.Errorf("-only: %q is none of %s", part, allParts))
		}
	}
	root := strings.TrimSpace(string(must(exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}").Output())))
	b := &bench{settings: s, ctx: ctx, root: root, dir: must(os.MkdirTemp("", "mongosleuth-bench"))}
	b.binary, b.inputs = b.path("mongosleuth"), cmp.Or(s.inputs, b.dir)
	return b
}

func (b *bench) wants(part string) bool { return slices.Contains(strings.Split(b.only, ","), part) }

// print measures the parts that are wanted.
func (b *bench) print(out io.Writer) {
	check(os.MkdirAll(b.inputs, 0o700))
	b.build(b.root, b.binary)
	if b.wants("inputs") {
		log.Println("inputs:", b.tiled(10), b.midLife(), b.inserts(), b.serverLog(), b.tiled(servedCopies), b.tiled(100))
	}
	header := "| job | mongosleuth | beside | result |\n|---|---|---|---|\n"
	for _, part := range []struct {
		name string
		rows func() []row
	}{{"release", b.release}, {"scale", b.scale}, {"peers", b.peers}, {"replay", b.replaying}} {
		if b.wants(part.name) {
			for _, r := range part.rows() {
				fmt.Fprintf(out, "%s| %s | %s | %s | %s |\n", header, r.job, r.ours, r.beside, r.result)
				header = ""
			}
		}
	}
	// This comes last, since Linux counts the memory that a parent has taken towards the peak of its child.
	if b.wants("memory") {
		fmt.Fprintln(out, "\n| past the limit | time, peak | result |\n|---|---|---|\n"+strings.Join(b.memory(), "\n"))
	}
}

func (b *bench) path(name string) string { return filepath.Join(b.dir, name) }

func (b *bench) cleanUp() {
	for _, cmd := range b.daemons {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	_ = os.RemoveAll(b.dir)
}
