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
	output := must(os.CreateTemp(b.dir, "log"))
	defer output.Close()
	d := &daemon{b: b, cmd: exec.CommandContext(b.ctx, program, args...), log: output.Name(), port: port, began: time.Now()}
	d.cmd.Stdout, d.cmd.Stderr = output, output
	check(d.cmd.Start())
	b.daemons = append(b.daemons, d.cmd)
	for !isReady(d) {
		check(b.ctx.Err())
		if time.Since(d.began) > time.Minute {
			check(fmt.Errorf("%s did not start:\n%s", d.cmd, d.output()))
		}
		time.Sleep(time.Millisecond)
	}
	d.ready = time.Since(d.began)
	return d
}

func (b *bench) serve(args ...string) *daemon { return b.serveWith(b.binary, args...) }

func (b *bench) serveWith(binary string, args ...string) *daemon {
	port := freePort()
	return b.start((*daemon).listens, port, binary, append([]string{"serve", "--listen", address(port)}, args...)...)
}

func (b *bench) mongod(program string) *daemon {
	dir, port := must(os.MkdirTemp(b.dir, "db")), freePort()
	return b.start((*daemon).listens, port, program,
		"--dbpath", dir, "--bind_ip", "127.0.0.1", "--port", strconv.Itoa(port), "--nounixsocket", "--wiredTigerCacheSizeGB", "0.25")
}

func freePort() int {
	listener := must(net.Listen("tcp", address(0)))
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

func address(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func (d *daemon) uri() string { return "mongodb://" + address(d.port) + "/?directConnection=true" }

func (d *daemon) listens() bool {
	conn, err := net.Dial("tcp", address(d.port))
	return err == nil && conn.Close() == nil
}

func (d *daemon) output() string { return string(must(os.ReadFile(d.log))) }

func (d *daemon) stop() cost {
	if err := errors.Join(d.cmd.Process.Signal(os.Interrupt), d.cmd.Wait()); err != nil {
		check(fmt.Errorf("%s: %w\n%s", d.cmd, err, d.output()))
	}
	return d.b.costOf(d.cmd, d.began)
}
