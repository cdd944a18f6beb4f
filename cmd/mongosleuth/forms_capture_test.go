package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/internal/testutil/packettest"
)

const captureForms = "../../testdata/cases/forms/"

// rulesWith lists the rules of a report that have a status.
func rulesWith(report *analyze.Report, status analyze.Status) (rules []string) {
	for _, r := range report.Rules {
		if r.Status == status {
			rules = append(rules, r.Rule)
		}
	}
	return rules
}

func TestRecordingOfEachRelease(t *testing.T) {
	for name, want := range map[string]struct {
		inserts int64
		start   string
	}{
		"4.2.bin": {1, "10:25:45.521"}, "6.0.bin": {1, "10:27:16.567"}, "7.0.bin": {1, "10:28:33.964"}, "8.0.bin": {2, "10:27:18.036"},
		"8.3/1798539943010.bin": {1, "10:25:43.010"},
	} {
		file, cut := captureForms+"recordings/"+name, filepath.Join(t.TempDir(), "cut.pcapng")
		report := analyzed(t, file)
		if report.Commands["insert"] != want.inserts || report.Commands["find"] != want.inserts || len(report.Findings)+len(report.Warnings) > 0 ||
			report.Capture.Start.Format("15:04:05.000") != want.start || report.Replay.Matched < 2*want.inserts {
			t.Errorf("%s: %v from %v, %v %v, %+v", name, report.Commands, report.Capture.Start, report.Findings, report.Warnings, report.Replay.Verdicts)
		}
		// The connection that starts and stops the recording casts no doubt.
		if partial := rulesWith(report, analyze.Partial); !slices.Equal(partial, []string{"duplicate-key-on-retry"}) {
			t.Errorf("%s: partly checked: %v", name, partial)
		}
		stdoutOf(t, 0, "decode", file, "-w", cut)
		if copied := analyzed(t, cut); copied.Commands["insert"] != want.inserts || len(copied.Findings) > 0 {
			t.Errorf("%s, cut: %v %v", name, copied.Commands, copied.Findings)
		}
	}
}

func TestRulesThatARecordingCanServe(t *testing.T) {
	older, newest, cut := captureForms+"recordings/8.0.bin", captureForms+"recordings/8.3", filepath.Join(t.TempDir(), "cut.pcapng")
	stdoutOf(t, 0, "decode", newest, "-w", cut)
	byCloses := []string{"reconnect-churn", "connection-leak"}
	byWhatNewestLacks := []string{"stale-read", "pool-saturation", "blocking-transaction", "login-failure", "redundant-scram"}
	for file, want := range map[string]struct{ checked, unchecked []string }{
		older: {byWhatNewestLacks, byCloses}, newest: {byCloses, byWhatNewestLacks}, cut: {byCloses, byWhatNewestLacks},
	} {
		report := analyzed(t, file)
		for status, rules := range map[analyze.Status][]string{
			analyze.Checked: want.checked, analyze.Unchecked: append([]string{"lost-reply", "write-applied-twice"}, want.unchecked...),
		} {
			for _, rule := range rules {
				if !slices.Contains(rulesWith(report, status), rule) {
					t.Errorf("%s: %s is not %s", file, rule, status)
				}
			}
		}
		for _, shape := range report.Shapes {
			if file != older && shape.Latency.Samples > 0 {
				t.Errorf("%s gives a latency for %s", file, shape.Shape)
			}
		}
	}
}

func TestCutOfUnixSockets(t *testing.T) {
	// Each address gives way to a name of the same length.
	addresses := regexp.MustCompile(`127\.0\.0\.1:\d{5}\x00`)
	content := addresses.ReplaceAllLiteral(contentOf(t, captureForms+"recordings/7.0.bin"), []byte("/tmp/mongo.sock\x00"))
	file, cut := packettest.File(t, "sockets", content), filepath.Join(t.TempDir(), "cut.pcapng")
	stdoutOf(t, 0, "decode", file, "-w", cut)
	want, got := gistOf(t, file), gistOf(t, cut)
	got.Warnings = nil // Its connections began before it.
	want.hold(t, "the cut", got)
}

func TestRenamedRecordingKeepsItsDate(t *testing.T) {
	file := captureForms + "recordings/8.3/1798539943010.bin"
	named, renamed := analyzed(t, file), analyzed(t, packettest.File(t, "123.bin", contentOf(t, file)))
	if apart := renamed.Capture.Start.Sub(named.Capture.Start); apart.Abs().Milliseconds() > 20 || len(renamed.Warnings) > 0 {
		t.Errorf("%v apart, with %v", apart, renamed.Warnings)
	}
}

func TestFormsOfPcapng(t *testing.T) {
	for _, name := range []string{"pcapng-binary-time.pcapng", "pcapng-minor2.pcapng"} {
		row := string(stdoutOf(t, 0, "decode", captureForms+name, "--frame", "21"))
		if !strings.Contains(row, "10:33:20.122533Z") || !strings.Contains(row, " 104.0") {
			t.Errorf("%s:\n%s", name, row)
		}
	}
}

func TestJavaAgentsKeyLogIsAccepted(t *testing.T) {
	report := analyzed(t, recorded("form-tls12"), "--keylog", captureForms+"java-agent.keylog")
	if len(report.Warnings) != 1 || !strings.Contains(report.Warnings[0].Message, "has no secrets for them") {
		t.Error(report.Warnings)
	}
}

func TestLoginsHaveOneFigure(t *testing.T) {
	report := analyzed(t, captureForms+"login.pcap")
	var inSeries int64
	for _, n := range report.Series.Logins {
		inSeries += n
	}
	if inSeries != 1 || len(report.Clients) != 1 || report.Clients[0].Logins != 1 {
		t.Errorf("%d in the series, and %+v", inSeries, report.Clients)
	}
}

func TestClientsBehindBalancer(t *testing.T) {
	// Each connection of a capture is given a header, which names one of two clients in turn.
	direct := packettest.Load(t, recorded("form-zlib"))
	var packets []packettest.Packet
	headers := map[uint16]string{}
	for _, p := range direct {
		from, to := uint16(p.TCP.SrcPort), uint16(p.TCP.DstPort)
		if p.TCP.SYN && !p.TCP.ACK {
			headers[from] = fmt.Sprintf("PROXY TCP6 2001:db8::%d ::1 %d %d\r\n", 1+len(headers)%2, from, to)
			p.TCP.Seq -= uint32(len(headers[from]))
		} else if p.TCP.SYN {
			p.TCP.Ack -= uint32(len(headers[to]))
			header := packets[slices.IndexFunc(packets, func(p packettest.Packet) bool { return uint16(p.TCP.SrcPort) == to })]
			header.Time, header.Payload = p.Time, []byte(headers[to])
			header.TCP.SYN, header.TCP.ACK, header.TCP.Seq, header.TCP.Ack = false, true, p.TCP.Ack, p.TCP.Seq+1
			packets, p = append(packets, p), header
		}
		packets = append(packets, p)
	}
	file, cut := packettest.File(t, "balanced", packettest.Pcap(packets)), filepath.Join(t.TempDir(), "cut.pcapng")
	gistOf(t, recorded("form-zlib")).hold(t, "behind a balancer", gistOf(t, file))
	clientsOf := func(args ...string) string {
		var addresses []string
		for _, c := range analyzed(t, args...).Clients {
			addresses = append(addresses, fmt.Sprint(c.Address))
		}
		slices.Sort(addresses)
		return strings.Join(slices.Compact(addresses), " ")
	}
	stdoutOf(t, 0, "decode", file, "--client", "2001:db8::2", "-w", cut)
	if all, picked := clientsOf(file), clientsOf(cut); all != "2001:db8::1 2001:db8::2" || picked != "2001:db8::2" {
		t.Errorf("the clients are %s, and in a cut %s", all, picked)
	}
	stdoutOf(t, 0, "decode", file, "--redact-names", "--force", "-w", cut)
	if hidden := clientsOf(cut); len(strings.Fields(hidden)) != 2 || slices.Contains(strings.Fields(hidden), "2001:db8::1") ||
		strings.Contains(string(contentOf(t, cut)), "PROXY") {
		t.Errorf("redacted, the clients are %s", hidden)
	}
}
