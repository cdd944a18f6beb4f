package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/internal/testutil/packettest"
)

func safetyCase(name string) string { return filepath.Join("../../testdata/cases/safety", name+".zst") }

func recorded(name string) string { return filepath.Join("../../testdata/corpus", name+".pcap.zst") }

// gist is what a report says of the traffic, whoever saw it and by whatever clock.
type gist struct {
	Operations, Inserts, Connections int64
	Findings                         map[string]int64
	Warnings                         []string
	Replay                           analyze.Verdicts
}

func gistOf(t *testing.T, args ...string) gist {
	t.Helper()
	report := analyzed(t, args...)
	g := gist{Inserts: report.Commands["insert"], Connections: report.Capture.Connections, Findings: map[string]int64{}, Replay: report.Replay.Verdicts}
	for _, n := range report.Commands {
		g.Operations += n
	}
	for _, f := range report.Findings {
		g.Findings[fmt.Sprint(f.Severity, " ", f.Rule)] += f.Count
	}
	for _, w := range report.Warnings {
		g.Warnings = append(g.Warnings, w.Code)
	}
	return g
}

func (want gist) hold(t *testing.T, what string, got gist) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// holdInAnyOrder also holds with the arguments reversed.
func (want gist) holdInAnyOrder(t *testing.T, paths ...string) {
	t.Helper()
	for range 2 {
		want.hold(t, fmt.Sprint(paths), gistOf(t, paths...))
		slices.Reverse(paths)
	}
}

func TestBothSidesOfNAT(t *testing.T) {
	client, server := safetyCase("nat-client.pcap"), safetyCase("nat-server.pcap")
	alone := gistOf(t, client)
	if alone.Operations != 366 || alone.Findings["error duplicate-key-on-retry"] != 10 {
		t.Errorf("%+v", alone)
	}
	alone.holdInAnyOrder(t, client, server)
	stdoutOf(t, statusTripped, "analyze", client, server, "--fail-on", "error")
}

func TestOverlappingParts(t *testing.T) {
	whole := gistOf(t, recorded("replay-shop"))
	if whole.Operations != 1608 || len(whole.Warnings) > 0 {
		t.Errorf("%+v", whole)
	}
	whole.holdInAnyOrder(t, safetyCase("overlap-first.pcap"), safetyCase("overlap-second.pcap"))
}

func TestCaptureBesideRecordings(t *testing.T) {
	tcpdump, proxy, server := safetyCase("double-tcpdump.pcap"), safetyCase("double-proxy.pcapng"), safetyCase("double-server.bin")
	alone := gistOf(t, tcpdump)
	if alone.Inserts != 300 {
		t.Errorf("%+v", alone)
	}
	alone.holdInAnyOrder(t, tcpdump, server)
	alone.holdInAnyOrder(t, tcpdump, proxy)
	alone.holdInAnyOrder(t, tcpdump, proxy, server)
	gistOf(t, server).holdInAnyOrder(t, proxy, server)

	// Each $inc is followed by a find, whose reply would differ if it had been applied twice.
	replayed, err := analyze.ReadReport(bytes.NewReader(stdoutOf(t, statusDone, "replay", tcpdump, proxy, server, "--format", "json")))
	if err != nil || replayed.Commands["update"] != 300 || replayed.Replay.Matched != 961 || replayed.Replay.Differed != 0 {
		t.Errorf("replay: %+v, %v", replayed.Replay.Verdicts, err)
	}
}

func TestRunsOfOneProgramCountApart(t *testing.T) {
	runs := []string{recorded("form-zlib"), recorded("form-zstd"), recorded("form-snappy"), recorded("form-other-port"), recorded("form-midstream")}
	var sum int64
	for _, run := range runs {
		sum += gistOf(t, "--no-replay", run).Operations
	}
	if got := gistOf(t, append(runs, "--no-replay")...); got.Operations != sum {
		t.Errorf("%d operations, want %d", got.Operations, sum)
	}
}

func TestStepOfTheClock(t *testing.T) {
	want := gistOf(t, recorded("healthy-pymongo"))
	want.Warnings = []string{"clock-step"}
	want.hold(t, "300 s forwards", gistOf(t, safetyCase("clock-step.pcap")))
}

func TestSkewedCaptureBesideItsLog(t *testing.T) {
	const log = "../../testdata/corpus/log-scram.log.gz"
	want, packets := gistOf(t, "--no-replay", recorded("morphium-scram"), log), packettest.Load(t, recorded("morphium-scram"))
	for _, skew := range []time.Duration{-3 * time.Second, 5 * time.Minute} {
		skewed := packettest.File(t, "skewed", packettest.Pcap(packettest.Skewed(packets, skew)))
		want.hold(t, skew.String(), gistOf(t, "--no-replay", skewed, log))
	}
}

func TestObserversChangeNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 1))
	either := func(lengths ...time.Duration) time.Duration {
		return lengths[random.IntN(len(lengths))] * time.Duration(1-2*random.IntN(2))
	}
	for _, name := range []string{"healthy-pymongo", "fault-dupkey", "fault-churn-idle", "morphium-changestream"} {
		packets := packettest.Load(t, recorded(name))
		seen := func(parts ...[]packettest.Packet) gist {
			args := []string{"--no-replay"}
			for _, part := range parts {
				args = append(args, packettest.File(t, "part", packettest.Pcap(part)))
			}
			g := gistOf(t, args...)
			g.Warnings = slices.DeleteFunc(g.Warnings, func(code string) bool { return code == "clock-step" })
			return g
		}
		want := seen(packets)
		for round := range 2 {
			if round == 1 {
				packets = packettest.Unstamped(packets)
			}
			skew, step := either(0, 400*time.Millisecond, 3*time.Second, 40*time.Second), either(2*time.Second, 45*time.Second, time.Hour)
			from := 1 + random.IntN(len(packets)/2)
			to := from + 50 + random.IntN(len(packets)/3)
			skewed, stepped := packettest.Skewed(packets, skew), packettest.Stepped(packets, from, step)
			beyond := packettest.Translated(skewed, uint16(random.IntN(2)))
			lossy := slices.DeleteFunc(slices.Clone(beyond), func(packettest.Packet) bool { return random.IntN(30) == 0 })
			for what, parts := range map[string][][]packettest.Packet{
				"both sides of a NAT":      {packets, beyond},
				"one side with losses":     {packets, lossy},
				"one side for a while":     {packets, beyond[from:to]},
				"overlapping parts":        {packets[:to], skewed[from:]},
				"a part from each side":    {packets[:to], beyond[from:]},
				"both sides, rotated":      {packets[:from], packets[from:], beyond[:to], beyond[to:]},
				"a step":                   {stepped},
				"a step and a step back":   {packettest.Stepped(stepped, to, -step)},
				"a step between two files": {stepped[:from], stepped[from:]},
				"a step on one side":       {stepped, beyond},
			} {
				want.hold(t, fmt.Sprintf("%s, %s: skew %v, step %v, packets %d to %d", name, what, skew, step, from, to), seen(parts...))
			}
		}
	}
}
