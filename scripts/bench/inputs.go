//go:build linux

package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/gopacket/gopacket/layers"

	"github.com/mongosleuth/mongosleuth/internal/packed"
)

// input returns the path of an input, which it writes unless it is there.
func (b *bench) input(name string, write func(io.Writer)) string {
	path := filepath.Join(b.inputs, name)
	if _, err := os.Stat(path); err == nil {
		return path
	}
	file := must(os.Create(path + ".part"))
	out := bufio.NewWriterSize(file, 1<<20)
	write(out)
	// Writing back now keeps the disk quiet while commands are timed.
	check(errors.Join(out.Flush(), file.Sync(), file.Close()))
	check(os.Rename(file.Name(), path))
	return path
}

// workload is the capture of -base, or else one that is recorded now.
func (b *bench) workload() base {
	if b.base != "" {
		return base{b.base, serverPort}
	}
	return base{b.input("workload.pcap", func(out io.Writer) {
		recording := b.path("workload.pcapng")
		server := b.serve("--standalone", "-w", recording)
		runShop(b.ctx, server.uri(), b.operations)
		server.stop()
		base{recording, layers.TCPPort(server.port)}.tile(1, out)
	}), serverPort}
}

func (b *bench) tiled(copies int) string {
	return b.input(fmt.Sprintf("x%d.pcap", copies), func(out io.Writer) { b.workload().tile(copies, out) })
}

// midLife is about as large as the ×10 capture.
func (b *bench) midLife() string {
	return b.input("midlife.pcap", func(out io.Writer) { b.workload().midLife(20, out) })
}

// inserts is about as large as the ×10 capture.
func (b *bench) inserts() string {
	return b.input("inserts.pcapng", func(out io.Writer) { check(stream{200, 1000, int(sizeOf(b.tiled(10)))}.record(out)) })
}

func (b *bench) serverLog() string {
	return b.input("server.log", func(out io.Writer) {
		repeatLog(filepath.Join(b.root, "testdata/corpus/log-bus.log.gz"), 100e6/b.shrink, out)
	})
}

func sizeOf(path string) int64 { return must(os.Stat(path)).Size() }

// unpack opens a file that may be compressed.
func unpack(path string) (content io.Reader, release func()) {
	file := must(os.Open(path))
	reader := must(packed.NewReader(file))
	return reader, func() {
		reader.Close()
		check(file.Close())
	}
}
