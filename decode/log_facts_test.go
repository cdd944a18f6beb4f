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
