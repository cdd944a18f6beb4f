//go:build linux

package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

type row struct{ job, ours, beside, result, target string }

func faster(job string, ours cost, peer string, theirs cost, target string) row {
	return row{job, ours.String(), peer + ": " + theirs.String(), ratio(theirs.wall, ours.wall), target}
}

func (b *bench) rows() []row { return slices.Concat(b.reading(), b.replaying(), []row{b.capturing()}) }

func (b *bench) reading() []row {
	costs := b.medians(
		[]string{b.binary, "analyze", "--no-replay", b.x10},
		[]string{b.binary, "analyze", b.x10},
		[]string{"tshark", "-r", b.x10, "-d", "tcp.port==27017,mongo", "-Y", "mongo", "-T", "fields", "-e", "mongo.request_id", "-e", "mongo.opcode"},
		[]string{"mongoreplay", "monitor", "-f", b.x10, "--paired", "--collect", "none"},
		[]string{b.binary, "decode", "--format", "jsonl", b.x10},
		[]string{"mongoreplay", "monitor", "-f", b.x10, "--paired", "--collect", "json", "--report", os.DevNull},
		[]string{b.binary, "analyze", "--no-replay", b.x100},
		[]string{b.binary, "analyze", b.x100},
	)
	wire, full, tshark, monitor := costs[0], costs[1], costs[2], costs[3]
	listing, monitorJSON, wire100, full100 := costs[4], costs[5], costs[6], costs[7]
	return []row{
		faster("`analyze --no-replay`", wire, "tshark", tshark, "25×"),
		faster("`analyze --no-replay`", wire, "`mongoreplay monitor`", monitor, "15×"),
		faster("`analyze`", full, "tshark", tshark, "8×"),
		faster("`decode --format jsonl`", listing, "`mongoreplay monitor --collect json`", monitorJSON, "10×"),
		{"`analyze --no-replay`, ×100", wire100.String(), "×10: " + wire.String(), ratio(wire100.wall, wire.wall), "at most 11×, under 100 MB"},
		{"`analyze`, ×100", full100.String(), "×10: " + full.String(), ratio(full100.wall, full.wall), "at most 11×"},
	}
}

// replayOn is a replay that fails if a reply is wrong, so that no wrong answer is timed.
func (b *bench) replayOn(server *daemon) []string {
	return []string{"replay", b.x10, "--target", server.uri(), "--speed", "max", "--allow-writes", "--allow-drop", "--fail-on-diff"}
}

func (b *bench) replaying() []row {
	bundled := b.median(b.binary, "replay", b.x10, "--speed", "max", "--fail-on-diff")
	var played, onMongod cost
	if installed("mongoreplay") && b.oldMongod != "" {
		b.once("mongoreplay", "record", "-f", b.x10, "-p", b.path("x10.play"))
		server := b.mongod(b.oldMongod)
		played = b.median("mongoreplay", "play", "-p", b.path("x10.play"), "--host", "mongodb://"+address(server.port), "--fullSpeed")
		server.stop()
	}
	if installed("mongod") {
		server := b.mongod("mongod")
		onMongod = b.median(b.binary, b.replayOn(server)...)
		server.stop()
	}
	server := b.serve()
	onServe := b.median(b.binary, b.replayOn(server)...)
	server.stop()
	seconds := func(d time.Duration) string {
		if d == 0 {
			return cost{}.String()
		}
		return fmt.Sprintf("%.2f s", d.Seconds())
	}
	return []row{
		faster("`replay --speed max`, bundled server", bundled, "`mongoreplay play`", played, "20×"),
		{"CPU of `replay --target` mongod", seconds(onMongod.cpu), "`mongoreplay play`: " + seconds(played.cpu), ratio(played.cpu, onMongod.cpu), "3×"},
		{"`serve` under `replay --target`", seconds(onServe.wall), "mongod: " + seconds(onMongod.wall), ratio(onMongod.wall, onServe.wall), "2×"},
		{"`serve` is ready", fmt.Sprintf("%d ms", server.ready.Milliseconds()), "", "", "under 100 ms"},
		{"`serve --members 3` is ready", fmt.Sprintf("%d ms", b.setReady().Milliseconds()), "", "", "under 200 ms"},
	}
}

func (b *bench) setReady() time.Duration {
	set := b.start(func(d *daemon) bool { return d.output() != "" }, 0, b.binary, "serve", "--members", "3", "--listen", address(0))
	set.stop()
	return set.ready
}

func (b *bench) capturing() row {
	r := row{job: "`capture -i` during that replay", ours: "needs root", target: "none dropped"}
	if os.Geteuid() != 0 {
		return r
	}
	server := b.serve()
	recorder := b.start(func(d *daemon) bool { return d.output() != "" }, 0,
		b.binary, "capture", "-i", "lo", "--port", strconv.Itoa(server.port), "-w", b.path("live.pcapng"))
	b.once(b.binary, b.replayOn(server)...)
	recorder.stop()
	server.stop()
	for line := range strings.Lines(recorder.output()) {
		if strings.Contains(line, "packets recorded") {
			r.ours = strings.TrimSpace(line)
		}
	}
	return r
}
