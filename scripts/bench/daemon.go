//go:build linux

package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"time"
)

// daemon is a program that runs in the background until it is stopped.
type daemon struct {
	b     *bench
	cmd   *exec.Cmd
	log   string
	port  int
	began time.Time
	// ready is how long it took to start.
	ready time.Duration
}

// start runs a program and waits until isReady says so.
func (b *bench) start(isReady func(*daemon) bool, port int, program string, args ...string) *daemon {
	d := &daemon{b: b, port: port}
	output, err := os.CreateTemp(b.dir, "log")
	if !b.ok(err) {
		return d
	}
	defer output.Close()
	cmd := exec.CommandContext(b.ctx, program, args...)
	cmd.Stdout, cmd.Stderr, d.log = output, output, output.Name()
	d.began = time.Now()
	if !b.ok(cmd.Start()) {
		return d
	}
	d.cmd = cmd
	for !isReady(d) && b.ok(b.ctx.Err()) {
		if time.Since(d.began) > time.Minute {
			b.ok(fmt.Errorf("%s did not start:\n%s", cmd, d.output()))
		}
		time.Sleep(time.Millisecond)
	}
	d.ready = time.Since(d.began)
	return d
}

func (b *bench) serve(args ...string) *daemon {
	port := b.freePort()
	return b.start((*daemon).listens, port, b.binary, append([]string{"serve", "--listen", address(port)}, args...)...)
}

func (b *bench) mongod(program string) *daemon {
	dir, err := os.MkdirTemp(b.dir, "db")
	b.ok(err)
	port := b.freePort()
	return b.start((*daemon).listens, port, program,
		"--dbpath", dir, "--bind_ip", "127.0.0.1", "--port", strconv.Itoa(port), "--nounixsocket", "--wiredTigerCacheSizeGB", "0.25")
}

func (b *bench) freePort() int {
	listener, err := net.Listen("tcp", address(0))
	if !b.ok(err) {
		return 0
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

func address(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func (d *daemon) uri() string { return "mongodb://" + address(d.port) + "/?directConnection=true" }

func (d *daemon) listens() bool {
	conn, err := net.Dial("tcp", address(d.port))
	return err == nil && conn.Close() == nil
}

func (d *daemon) output() string {
	text, err := os.ReadFile(d.log)
	d.b.ok(err)
	return string(text)
}

func (d *daemon) stop() cost {
	if d.cmd == nil {
		return cost{}
	}
	if err := errors.Join(d.cmd.Process.Signal(os.Interrupt), d.cmd.Wait()); err != nil {
		d.b.ok(fmt.Errorf("%s: %w\n%s", d.cmd, err, d.output()))
		return cost{}
	}
	return d.b.costOf(d.cmd, d.began)
}
