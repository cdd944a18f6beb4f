//go:build linux

// Command bench measures mongosleuth beside the peers that are installed, and
// prints the tables of docs/benchmarks.md. Run it from the top of the repository:
//
//	go run ./scripts/bench
//
// It looks on PATH for tshark, mongoreplay and mongod. All traffic stays on loopback.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
)

type settings struct {
	base, oldMongod  string
	operations, runs int
	// shrink divides the sizes of the memory table.
	shrink     int
	onlyMemory bool
}

func main() {
	log.SetFlags(0)
	s := settings{shrink: 1}
	flag.StringVar(&s.base, "base", "", "repeat this uncompressed `capture` of a server on port 27017, instead of recording a workload")
	flag.StringVar(&s.oldMongod, "old-mongod", "", "`path` of a mongod 4.2, the newest that mongoreplay can play to")
	flag.IntVar(&s.operations, "operations", 30_000, "operations in the recorded workload")
	flag.IntVar(&s.runs, "runs", 3, "runs of each command, of which the median counts")
	flag.BoolVar(&s.onlyMemory, "only-memory", false, "leave out the table of speeds")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := benchmark(ctx, s, os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// bench is one run of the benchmark.
type bench struct {
	settings
	ctx         context.Context
	dir, binary string
	x10, x100   string
	// daemons are all that have been started.
	daemons []*exec.Cmd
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

func benchmark(ctx context.Context, s settings, out io.Writer) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			err = r.error
		default:
			panic(r)
		}
	}()
	b := &bench{settings: s, ctx: ctx, dir: must(os.MkdirTemp("", "mongosleuth-bench"))}
	defer b.cleanUp()
	b.binary, b.x10, b.x100 = b.path("mongosleuth"), b.path("x10.pcap"), b.path("x100.pcap")
	b.once("go", "build", "-o", b.binary, "github.com/mongosleuth/mongosleuth/cmd/mongosleuth")
	if !s.onlyMemory {
		b.makeCaptures()
		rows := b.rows()
		fmt.Fprintln(out, "| on the ×10 capture | mongosleuth | beside | result | target |\n|---|---|---|---|---|")
		for _, r := range rows {
			fmt.Fprintf(out, "| %s | %s | %s | %s | %s |\n", r.job, r.ours, r.beside, r.result, r.target)
		}
		fmt.Fprintln(out)
	}
	// This comes last, since Linux counts the memory that a parent has taken towards the peak of its child.
	rows := b.memory()
	fmt.Fprintln(out, "| past the limit | time, peak | result | target |\n|---|---|---|---|\n"+strings.Join(rows, "\n"))
	return nil
}

func (b *bench) path(name string) string { return filepath.Join(b.dir, name) }

func (b *bench) cleanUp() {
	for _, cmd := range b.daemons {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	_ = os.RemoveAll(b.dir)
}

func (b *bench) makeCaptures() {
	base, port := b.base, serverPort
	if base == "" {
		base = b.path("workload.pcapng")
		server := b.serve("--standalone", "-w", base)
		port = server.port
		runShop(b.ctx, server.uri(), b.operations)
		server.stop()
	}
	tile(base, port, 10, b.x10)
	tile(base, port, 100, b.x100)
}
