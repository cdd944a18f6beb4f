package analyze_test

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/feed"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/testutil/packettest"
)

func recording(name string) string {
	return filepath.Join("..", "testdata", "corpus", name+".pcap.zst")
}

func readEvents(t *testing.T, paths ...string) ([]wire.Event, decode.Summary) {
	t.Helper()
	var all []wire.Event
	r, err := decode.Open(t.Context(), paths, decode.Options{Logs: true, KeepRaw: true})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	for err == nil {
		var events []wire.Event
		events, err = r.Next(t.Context())
		all = append(all, events...)
	}
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	return all, r.Summary()
}

// reportOn runs the whole job, replay included.
func reportOn(t *testing.T, paths ...string) *analyze.Report {
	t.Helper()
	events, summary := readEvents(t, paths...)
	p, err := feed.NewAnalysis(nil, mongosleuth.AnalysisOptions{})
	if err != nil {
		t.Fatal(err)
	}
	p.Feed(events)
	p.Close()
	return p.Report(paths, summary)
}

func countsByRule(r *analyze.Report) map[string]int64 {
	counts := map[string]int64{}
	for _, f := range r.Findings {
		counts[f.Rule] += f.Count
	}
	return counts
}

// logOf writes what MongoDB 8.0 logs of captured connections. see can change how the server saw a client.
func logOf(events []wire.Event, skew time.Duration, see func(netip.AddrPort) netip.AddrPort) string {
	var log strings.Builder
	numbers, users := map[*wire.Conn]int64{}, map[*wire.Conn]bool{}
	for _, e := range events {
		if e.Kind == wire.Ended && numbers[e.Conn] == 0 && e.Exchange.Request.IsHello() {
			numbers[e.Conn], _ = bsonx.Int(bsonx.Get(e.Exchange.Reply.Body, "connectionId"))
		}
	}
	for _, e := range events {
		if numbers[e.Conn] == 0 {
			numbers[e.Conn] = 1e6 + int64(e.Conn.ID)
		}
		write := func(id int, attr string) {
			fmt.Fprintf(&log, `%s | {"t":{"$date":"%s"},"s":"I","id":%d,"ctx":"conn%d","attr":{"remote":"%s","connectionId":%[4]d%[6]s}}`+"\n",
				e.Conn.Server, e.At.Time.Add(skew).Format("2006-01-02T15:04:05.000Z07:00"), id, numbers[e.Conn], see(e.Conn.Client), attr)
		}
		switch x := e.Exchange; e.Kind {
		case wire.Opened:
			if write(22943, ""); e.Conn.Encrypted {
				write(51800, `,"doc":{"application":{"name":"sealed"}}`)
			}
		case wire.Requested:
			if said := bsonx.Nested(bsonx.Get(x.Request.Body, "client")); x.Request.IsHello() && said != nil {
				client := mongo.ReadClientInfo(said)
				write(51800, fmt.Sprintf(`,"doc":{"application":{"name":%q},"driver":{"name":%q}}`, client.Application, client.Driver))
			}
		case wire.Ended:
			users[e.Conn] = users[e.Conn] && x.Request.Command != "logout"
			if bsonx.Truthy(bsonx.Get(x.Reply.Body, "done")) {
				if users[e.Conn] {
					write(5626700, "")
				}
				users[e.Conn] = true
				write(5286306, `,"mechanism":"SCRAM-SHA-256","user":"app","db":"admin"`)
			}
		case wire.Closing:
			write(22944, "")
		}
	}
	return log.String()
}

func asCaptured(client netip.AddrPort) netip.AddrPort { return client }

func saveLog(t *testing.T, log string) string { return packettest.File(t, "mongod.log", []byte(log)) }

func TestLogShowsWhatItsCaptureShows(t *testing.T) {
	all, _ := filepath.Glob(recording("*"))
	for _, path := range all {
		name := strings.TrimSuffix(filepath.Base(path), ".pcap.zst")
		if strings.HasPrefix(name, "form-") || strings.HasPrefix(name, "replay-") {
			continue
		}
		t.Run(name, func(t *testing.T) {
			events, _ := readEvents(t, path)
			captured, logged := reportOn(t, path), reportOn(t, saveLog(t, logOf(events, 0, asCaptured)))
			for _, rule := range []string{"reconnect-churn", "redundant-scram"} {
				if want, got := countsByRule(captured)[rule], countsByRule(logged)[rule]; got*10 < want*9 || got*10 > want*11 {
					t.Errorf("%s: %d in the log, %d in the capture", rule, got, want)
				}
			}
			for _, f := range logged.Findings {
				if e := f.Evidence[0]; !e.Logged || strings.Contains(e.Note, "frame") || f.Decode != "" {
					t.Errorf("the evidence does not point to lines: %+v", e)
				}
			}
		})
	}
}

// totals is what must not grow when one thing is seen twice.
func totals(r *analyze.Report) any {
	var connections, logins int64
	for _, c := range r.Clients {
		connections, logins = connections+c.Connections, logins+c.Logins
	}
	return []any{countsByRule(r), r.Commands, r.Capture.Connections, connections, logins, len(r.Servers), r.Replay.Matched}
}

func TestLogBesideItsCaptureAddsNothing(t *testing.T) {
	translated := func(client netip.AddrPort) netip.AddrPort {
		return netip.AddrPortFrom(netip.MustParseAddr("192.0.2.1"), ^client.Port())
	}
	for _, c := range []struct {
		capture string
		skew    time.Duration
		see     func(netip.AddrPort) netip.AddrPort
	}{
		{"morphium-scram", 0, asCaptured},
		{"morphium-churn", -3 * time.Second, asCaptured},
		{"fault-churn-per-request", 3 * time.Second, asCaptured},
		{"fault-churn-idle", 0, translated},
		{"fault-stream-restart", 0, asCaptured},
		{"healthy-go", 0, asCaptured},
	} {
		t.Run(c.capture, func(t *testing.T) {
			path := recording(c.capture)
			events, summary := readEvents(t, path)
			// The log goes on for a day, in which nothing can be said of cursors and requests.
			log := logOf(events, c.skew, c.see) + fmt.Sprintf(`{"t":{"$date":"%s"},"id":1}`, summary.End.Add(24*time.Hour).Format(time.RFC3339))
			if diff := cmp.Diff(totals(reportOn(t, path)), totals(reportOn(t, path, saveLog(t, log)))); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestLogAroundAShorterCapture(t *testing.T) {
	whole := recording("morphium-scram")
	events, summary := readEvents(t, whole)
	third := summary.End.Sub(summary.Start) / 3
	var middle []packettest.Packet
	for _, p := range packettest.Scramble(events, seeded(1)) {
		if since := p.Time.Sub(summary.Start); since > third && since < 2*third {
			middle = append(middle, p)
		}
	}
	want := reportOn(t, whole)
	got := reportOn(t, packettest.File(t, "middle.pcap", packettest.Pcap(middle)), saveLog(t, logOf(events, 0, asCaptured)))
	// Each change of hands hides that a connection was logged in, until its next login.
	most := countsByRule(want)["redundant-scram"]
	if n := countsByRule(got)["redundant-scram"]; n > most || n < most-2*want.Capture.Connections || got.Capture.Connections != want.Capture.Connections {
		t.Errorf("%d logins on %d connections, want about %d on %d", n, got.Capture.Connections, most, want.Capture.Connections)
	}
}

func TestLogNamesWhatTLSHides(t *testing.T) {
	path := recording("form-tls-nokeys")
	events, summary := readEvents(t, path)
	r := reportOn(t, path, saveLog(t, logOf(events, 0, asCaptured)))
	if len(r.Clients) != 1 || r.Clients[0].Application != "sealed" || r.Clients[0].Connections != summary.Encrypted {
		t.Errorf("%d connections, and the clients are %+v", summary.Encrypted, r.Clients)
	}
}
