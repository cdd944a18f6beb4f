//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

type row struct{ job, ours, beside, result string }

func faster(job string, ours series, peer string, theirs series) row {
	return row{job, ours.String(), peer + ": " + theirs.String(), ratio(theirs.median(), ours.median(), "as fast")}
}

// servedCopies is the size of the capture that loads the two builds' servers. A replay over sockets is slow.
const servedCopies = 3

// release compares the working tree with the build of -against.
func (b *bench) release() (rows []row) {
	if b.against == "" {
		log.Print("release: left out, since there is no -against")
		return nil
	}
	earlier, name := b.earlier(), filepath.Base(b.against)
	compare := func(label string, args ...string) {
		costs := b.inTurns(b.command(b.binary, args...), b.command(earlier, args...))
		rows = append(rows, faster(label, costs[0], name, costs[1]))
	}
	compare("`analyze --no-replay`, ×10", "analyze", "--no-replay", b.tiled(10))
	compare("`analyze`, ×10", "analyze", b.tiled(10))
	compare("`decode --format jsonl`, ×10", "decode", "--format", "jsonl", b.tiled(10))
	compare(fmt.Sprintf("`analyze`, a log of %d MB", sizeOf(b.serverLog())/1e6), "analyze", b.serverLog())
	served := b.inTurns(b.serving(b.binary), b.serving(earlier))
	label := fmt.Sprintf("`serve` under `replay --target`, ×%d", servedCopies)
	return append(rows, faster(label, served[0], name, served[1]), lessCPU("CPU of that `serve`", served[0], name, served[1]))
}

// serving is a replay by the working tree on a new server of a binary. Its time is the replay's, its CPU and memory the server's.
func (b *bench) serving(binary string) job {
	return func() cost {
		server := b.serveWith(binary)
		replay := b.replayOn(server, servedCopies)()
		c := server.stop()
		c.wall = replay.wall
		return c
	}
}

// scale holds other inputs against the ×10 capture.
func (b *bench) scale() []row {
	x10, midLife, inserts := b.tiled(10), b.midLife(), b.inserts()
	_, report := b.analyze(nil, midLife)
	seeded := report.Replay.Seeded
	if seeded == 0 {
		check(errors.New("replay seeded no documents from the mid-life capture"))
	}
	costs := b.inTurns(
		b.command(b.binary, "analyze", "--no-replay", x10),
		b.command(b.binary, "analyze", x10),
		b.command(b.binary, "analyze", midLife),
		b.command(b.binary, "analyze", inserts),
	)
	perByte := func(label, input string, ours, ofX10 series) row {
		times := ratio(ours.median().Seconds()/float64(sizeOf(input)), ofX10.median().Seconds()/float64(sizeOf(x10)), "the time for each byte")
		return row{fmt.Sprintf("%s (%d MB)", label, sizeOf(input)/1e6), ours.String(), "×10: " + ofX10.String(), times}
	}
	x100 := b.tiled(100)
	cache(x100)
	return []row{
		perByte("`analyze --no-replay`, ×100, one run", x100, series{b.once(b.binary, "analyze", "--no-replay", x100)}, costs[0]),
		perByte("`analyze`, ×100, one run", x100, series{b.once(b.binary, "analyze", x100)}, costs[1]),
		perByte(fmt.Sprintf("`analyze`, mid-life, where %d replies seed data", seeded), midLife, costs[2], costs[1]),
		perByte("`analyze`, inserts", inserts, costs[3], costs[1]),
	}
}

// cache reads a file, so that a single run does not time the disk.
func cache(path string) {
	file := must(os.Open(path))
	must(io.Copy(io.Discard, file))
	check(file.Close())
}

// peers compares the commands that only read a capture with other programs.
func (b *bench) peers() []row {
	x10 := b.tiled(10)
	costs := b.inTurns(
		b.command(b.binary, "analyze", "--no-replay", x10),
		b.command(b.binary, "analyze", x10),
		b.command("tshark", "-r", x10, "-d", "tcp.port==27017,mongo", "-Y", "mongo", "-T", "fields", "-e", "mongo.request_id", "-e", "mongo.opcode"),
		b.command("mongoreplay", "monitor", "-f", x10, "--paired", "--collect", "none"),
		b.command(b.binary, "decode", "--format", "jsonl", x10),
		b.command("mongoreplay", "monitor", "-f", x10, "--paired", "--collect", "json", "--report", os.DevNull),
	)
	wire, full, tshark, monitor, listing, monitorJSON := costs[0], costs[1], costs[2], costs[3], costs[4], costs[5]
	return []row{
		faster("`analyze --no-replay`, ×10", wire, "tshark", tshark),
		faster("`analyze --no-replay`, ×10", wire, "`mongoreplay monitor`", monitor),
		faster("`analyze`, ×10", full, "tshark", tshark),
		faster("`decode --format jsonl`, ×10", listing, "`mongoreplay monitor --collect json`", monitorJSON),
	}
}

// replayOn is a replay that fails if a reply is wrong, so that no wrong answer is timed.
func (b *bench) replayOn(server *daemon, copies int) job {
	return b.command(b.binary, "replay", b.tiled(copies), "--target", server.uri(), "--speed", "max", "--allow-writes", "--allow-drop", "--fail-on-diff")
}

// replaying compares replay with mongoreplay, and the bundled server with mongod.
func (b *bench) replaying() []row {
	x10 := b.tiled(10)
	bundled := b.inTurns(b.command(b.binary, "replay", x10, "--speed", "max", "--fail-on-diff"))[0]
	played, onMongod := series{{}}, series{{}}
	if installed("mongoreplay") && b.oldMongod != "" {
		b.once("mongoreplay", "record", "-f", x10, "-p", b.path("x10.play"))
		server := b.mongod(b.oldMongod)
		played = b.inTurns(b.command("mongoreplay", "play", "-p", b.path("x10.play"), "--host", "mongodb://"+address(server.port), "--fullSpeed"))[0]
		server.stop()
	}
	if installed("mongod") {
		server := b.mongod("mongod")
		onMongod = b.inTurns(b.replayOn(server, 10))[0]
		server.stop()
	}
	server := b.serve()
	onServe := b.inTurns(b.replayOn(server, 10))[0]
	server.stop()
	return []row{
		faster("`replay --speed max`, bundled server, ×10", bundled, "`mongoreplay play`", played),
		lessCPU("CPU of `replay --target` mongod, ×10", onMongod, "`mongoreplay play`", played),
		faster("`replay --target` on `serve`, ×10", onServe, "mongod", onMongod),
		{job: "`serve` is ready", ours: fmt.Sprintf("%d ms", server.ready.Milliseconds())},
		{job: "`serve --members 3` is ready", ours: fmt.Sprintf("%d ms", b.setReady().Milliseconds())},
		b.capturing(),
	}
}

func lessCPU(job string, ours series, peer string, theirs series) row {
	seconds := func(s series) string {
		if s.median() == 0 {
			return s.String()
		}
		return fmt.Sprintf("%.2f s", s.medianCPU().Seconds())
	}
	return row{job, seconds(ours), peer + ": " + seconds(theirs), ratio(theirs.medianCPU(), ours.medianCPU(), "as fast")}
}

func (b *bench) setReady() time.Duration {
	set := b.start(func(d *daemon) bool { return d.output() != "" }, 0, b.binary, "serve", "--members", "3", "--listen", address(0))
	set.stop()
	return set.ready
}

func (b *bench) capturing() row {
	r := row{job: "`capture -i` during that replay", ours: "needs root"}
	if os.Geteuid() != 0 {
		return r
	}
	server := b.serve()
	recorder := b.start(func(d *daemon) bool { return d.output() != "" }, 0,
		b.binary, "capture", "-i", "lo", "--port", strconv.Itoa(server.port), "-w", b.path("live.pcapng"))
	b.replayOn(server, 10)()
	recorder.stop()
	server.stop()
	for line := range strings.Lines(recorder.output()) {
		if strings.Contains(line, "packets recorded") {
			r.ours = strings.TrimSpace(line)
		}
	}
	return r
}
