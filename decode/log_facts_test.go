package decode

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func TestLoggedWork(t *testing.T) {
	log := logSlow(1, 1, `"type":"update","ns":"a.b","command":{"q":{},"u":{}},"planSummary":"IXSCAN { a: 1 }","keysExamined":9,"docsExamined":8,`+
		`"hasSortStage":true,"nMatched":7,"nModified":6,"writeConflicts":5,"prepareConflictDurationMillis":1,"remoteOpWaitMillis":4,`+
		`"locks":{"Global":{"acquireCount":{"w":2},"timeAcquiringMicros":{"r":1000,"w":2000}},"Collection":{"timeAcquiringMicros":{"W":3000}}},`+
		`"flowControl":{"acquireCount":1,"timeAcquiringMicros":2000},"waitForWriteConcernDurationMillis":30`)
	want := &wire.Work{
		Plan: "IXSCAN { a: 1 }", KeysExamined: 9, DocsExamined: 8, Returned: 7, Sorted: true, WriteConflicts: 5,
		LockWait: 7 * time.Millisecond, RemoteWait: 4 * time.Millisecond, ReplicationWait: 32 * time.Millisecond,
	}
	if diff := cmp.Diff(want, readLogs(t, "mongod.log", log).events[2].Exchange.Work); diff != "" {
		t.Error(diff)
	}
}

func TestWorkIsLentToItsStatement(t *testing.T) {
	s := wiretest.New(t)
	c := s.Dial(wiretest.Client{})
	exchange := func(request string, took time.Duration, work *wire.Work) *wire.Exchange {
		c.Send("%s", request)
		s.Wait(took)
		c.Reply(`{}`).Last.Work = work
		return c.Last
	}
	var slow slowOps
	slow.add(exchange(`{"update": "b", "updates": [{"q": {"k": 1}, "u": {}}]}`, time.Second, &wire.Work{Plan: "COLLSCAN"}))
	const bulk = `{"bulkWrite": 1, "ops": [{"insert": 0, "document": {}}, {"update": 0, "filter": {"%s": 2}}], "nsInfo": [{"ns": "shop.b"}]}`
	other, fast := exchange(fmt.Sprintf(bulk, "x"), time.Second, nil), exchange(fmt.Sprintf(bulk, "k"), 0, nil)
	same, again := exchange(fmt.Sprintf(bulk, "k"), time.Second, nil), exchange(fmt.Sprintf(bulk, "k"), time.Second, nil)
	var got []*wire.Work
	for _, x := range []*wire.Exchange{other, fast, same, again} {
		slow.lend(x)
		got = append(got, x.Work)
	}
	if diff := cmp.Diff([]*wire.Work{nil, nil, {Plan: "COLLSCAN", Statement: 1}, nil}, got); diff != "" {
		t.Error(diff)
	}
}

func TestLoggedAbortNamesItsSession(t *testing.T) {
	const uuid = `{"$uuid":"84573620-34e5-4dca-b422-05848f230ce9"}`
	want := mongo.SessionOf(bsonx.Get(wiretest.Doc(t, `{"lsid": {"id": %s}}`, uuid), "lsid"))
	got := readLogs(t, "mongod.log", logLine(1, 20707, 0, `"sessionId":{"uuid":`+uuid+`}`)).events[0].Notice
	if got.Kind != wire.TransactionAborted || got.Session != want {
		t.Errorf("got %+v, want session %d", got, want)
	}
}

func TestLoggedConnectionsThatFail(t *testing.T) {
	failed := func(conn int, name, text string) string {
		return logLine(1, 22988, conn, fmt.Sprintf(`"error":{"codeName":%q,"errmsg":%q},%s`, name, text, logRemote(conn)))
	}
	got := readLogs(t, "mongod.log", logLine(1, 22942, 0, logRemote(1))+
		failed(2, "SSLHandshakeFailed", "The server is configured to only allow SSL connections")+
		failed(3, "SocketException", "tlsv1 alert unknown ca")+
		failed(4, "ProtocolError", "Client sent an HTTP request over a native MongoDB connection"))
	var told []string
	for _, e := range got.events {
		told = append(told, fmt.Sprint(e.Trouble.Client.Port(), e.Trouble.Kind == wire.OverLimit, " ", e.Trouble.Reason))
	}
	const want = "5001 true , 5002 false the client does not use TLS, 5003 false unknown certificate authority"
	if diff := cmp.Diff(want, strings.Join(told, ", ")); diff != "" || got.codes() != "" {
		t.Error(diff, got.Warnings)
	}
}

func TestFailedConnectionInALogAndACapture(t *testing.T) {
	var got []wire.Trouble
	o := newOverlap(new(tally), func(e wire.Event) { got = append(got, *e.Trouble) })
	first, second := netip.MustParseAddrPort("10.0.0.5:1"), netip.MustParseAddrPort("10.0.0.5:2")
	named, server := wire.NamedServer("db1", 27017), netip.MustParseAddrPort("10.0.0.1:27017")
	for _, trouble := range []wire.Trouble{
		{Kind: wire.OverLimit, Client: first, Server: named, Logged: true},
		{Kind: wire.ClosedEarly, Client: first, Server: server},
		{Kind: wire.OverLimit, Client: second, Server: named, Logged: true},
	} {
		o.take(wire.Event{Kind: wire.Troubled, Trouble: &trouble})
	}
	o.flush()
	want := []wire.Trouble{{Kind: wire.OverLimit, Client: first, Server: server}, {Kind: wire.OverLimit, Client: second, Server: server, Logged: true}}
	if len(got) != 2 || got[0] != want[0] || got[1] != want[1] || len(o.failures)+len(o.told) > 0 {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestLoggedFailures(t *testing.T) {
	entry := func(second float64, severity string, id int, thread, message, attr string) string {
		return strings.NewReplacer(`"I"`, `"`+severity+`"`, "conn0", thread, `"m"`, `"`+message+`"`).Replace(logLine(second, id, 0, attr))
	}
	born := func(second float64) string { return entry(second, "I", 23285, "main", "m", "") }
	exit := func(second float64, code int) string {
		return logLine(second, 23138, 0, fmt.Sprint(`"exitCode":`, code))
	}
	keyFile := func(second float64) string {
		return born(second) + entry(second, "I", 20254, "main", "Read security file failed", `"error":{"errmsg":"permissions on /k are too open"}`) +
			entry(second, "F", 20575, "main", "Error creating service context", `"error":"Unable to acquire security key[s]"`)
	}
	restart := func(second float64) string {
		return logLine(second, 4615611, 0, `"port":27017,"host":"db1"`) + logLine(second, 22271, 0, "") + logLine(second, 23016, 0, `"port":27017`)
	}
	noCertificate := entry(4, "E", 23255, "conn4", "No SSL certificate provided by peer", "")
	crash := entry(5, "F", 6384300, "conn5", "Writing fatal message", `"message":"Invalid access at address: 0"`) +
		entry(5, "F", 6384300, "conn5", "Writing fatal message", `"message":"Got signal: 11"`)
	const open = "a cannot start: " + wire.OpenKeyFile
	for name, c := range map[string]struct {
		files []string
		want  []string
	}{
		"a crash loop":       {[]string{"a.log", keyFile(1) + keyFile(2)}, []string{open, open}},
		"a log and its copy": {[]string{"a.log", keyFile(1), "b.log", keyFile(1)}, []string{open}},
		"in a journal": {
			[]string{"a.log", prefixed("a m[1]: ", keyFile(1)) + prefixed("a m[2]: ", keyFile(2))},
			[]string{"a m[1] cannot start: " + wire.OpenKeyFile, "a m[1] cannot start: " + wire.OpenKeyFile},
		},
		"nothing but fatal entries": {
			[]string{"a.log", entry(1, "F", 7, "main", "No luck", "") + entry(2, "F", 7, "main", "No luck", "")},
			[]string{"a cannot start: No luck", "a cannot start: No luck"},
		},
		"a port in use": {
			[]string{"a.log", born(1) + entry(1, "E", 20568, "initandlisten", "m", `"error":{"errmsg":"Address already in use"}`) + exit(30, 48)},
			[]string{"a cannot start: " + wire.PortInUse},
		},
		"an exit code alone": {[]string{"a.log", logStart(0) + exit(1, 14)}, []string{"db1:27017 dies: exit code 14"}},
		"a full disk": {
			[]string{"a.log", logStart(0) + entry(5, "E", 22435, "Checkpointer", "m", `"error":28,"message":{"msg":"pwrite","error_str":"No space left on device"}`) +
				entry(5, "F", 23089, "Checkpointer", "Fatal assertion", `"msgid":50853`) + crash + restart(9)},
			[]string{"db1:27017 dies: " + wire.DiskFull},
		},
		"a crash, and later a kill": {
			[]string{"a.log", logStart(0) + noCertificate + crash + restart(9) + restart(20)},
			[]string{"db1:27017 dies: " + wire.FatalSignal, "db1:27017 dies: " + wire.Killed},
		},
		"a shutdown cut short": {
			[]string{"a.log", logStart(0) + logLine(1, 23377, 0, `"signal":15`) + restart(20)}, []string{"db1:27017 dies: " + wire.KilledStopping},
		},
		"a clean restart": {[]string{"a.log", logStart(0) + noCertificate + exit(5, 0) + logStart(9)}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			read := readLogs(t, c.files...)
			for _, e := range read.events {
				if n := e.Notice; n != nil && n.Kind == wire.Failed {
					got = append(got, wire.ServerName(n.Server)+map[bool]string{true: " cannot start: ", false: " dies: "}[n.Starting]+n.Reason)
				}
			}
			if diff := cmp.Diff(c.want, got); diff != "" || len(got) > 0 && read.codes() != "" {
				t.Error(diff, read.Warnings)
			}
		})
	}
}
