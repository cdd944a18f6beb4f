package send

import (
	"cmp"
	"net/netip"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/deployment"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
	"github.com/mongosleuth/mongosleuth/replay/settings"
	"github.com/mongosleuth/mongosleuth/server/servertest"
)

// bench is a target, and two recorded connections to send on.
type bench struct {
	*testing.T
	target Target
	a, b   *history.Conn
	tape   *counter
}

// counter is a Tape that counts for all connections.
type counter struct{ opened, messages, closed int }

func (c *counter) tap(_, _ netip.AddrPort) Tape { c.opened++; return c }
func (c *counter) Message(wire.Side, []byte)    { c.messages++ }
func (c *counter) Close(wire.Side, bool)        { c.closed++ }

var targets = map[string]func(t *testing.T, tap Tap) Target{
	"bundled": func(_ *testing.T, tap Tap) Target { return NewBundled(0, tap) },
	"deployment": func(t *testing.T, tap Tap) Target {
		s := servertest.NewServer()
		t.Cleanup(s.Close)
		uri, err := deployment.Parse(s.URI)
		if err != nil {
			t.Fatal(err)
		}
		topology, err := uri.Connect(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(topology.Close)
		remote := NewRemote(t.Context(), topology, settings.Settings{Timeout: time.Minute}, tap)
		t.Cleanup(func() {
			if err := remote.Close(nil); err != nil {
				t.Error(err)
			}
		})
		return remote
	},
}

// send runs a command on the database shop, unless it names another.
func (b bench) send(request Request, format string, args ...any) bsonx.Doc {
	b.Helper()
	request.Body, request.Conn = wiretest.Doc(b, format, args...), cmp.Or(request.Conn, b.a)
	if !bsonx.Has(request.Body, "$db") {
		request.Body = bsonx.With(request.Body, "$db", bsonx.String("shop"))
	}
	answer := b.target.Send(request)
	if answer.Reply == nil || answer.Missing != outcome.None || b.target.Err() != nil {
		b.Fatalf("%s: %s, %v", request.Body, answer.Missing, b.target.Err())
	}
	return answer.Reply
}

func (b bench) expectCount(query string, want int64) {
	b.Helper()
	if n, _ := bsonx.Int(bsonx.Get(b.send(Request{}, `{"count": "c", "query": {%s}}`, query), "n")); n != want {
		b.Errorf("{%s} matches %d documents, want %d", query, n, want)
	}
}

const numbered = `"lsid": {"id": {"$binary": {"base64": "AAAAAAAAQACAAAAAAAAAAQ==", "subType": "04"}}}, "txnNumber": {"$numberLong": "1"}`

// contract is what every Target does.
var contract = map[string]func(b bench){
	"an error is a reply": func(b bench) {
		b.send(Request{}, `{"insert": "c", "documents": [{"_id": 1}]}`)
		if reply := b.send(Request{}, `{"insert": "c", "documents": [{"_id": 1}]}`); mongo.CodeOf(reply) != mongo.DuplicateKey {
			b.Errorf("a duplicate key: %s", reply)
		}
		if reply := b.send(Request{}, `{"noSuchCommand": 1}`); mongo.CodeOf(reply) != mongo.CommandNotFound {
			b.Errorf("an unknown command: %s", reply)
		}
	},

	"upserts get the recorded ids": func(b bench) {
		b.send(Request{IDs: map[int]bsonx.Value{1: bsonx.ObjectID([12]byte{11: 1})}}, `{"update": "c", "updates": [
			{"q": {"k": 1}, "u": {"$set": {"n": 1}}, "upsert": true}, {"q": {"k": 2}, "u": {"$set": {"n": 1}}, "upsert": true}]}`)
		b.send(Request{IDs: map[int]bsonx.Value{0: bsonx.ObjectID([12]byte{11: 2})}}, `{"findAndModify": "c", "query": {"k": 3}, "update": {"k": 3}, "upsert": true}`)
		b.expectCount(`"k": 2, "_id": {"$oid": "000000000000000000000001"}`, 1)
		b.expectCount(`"k": 3, "_id": {"$oid": "000000000000000000000002"}`, 1)
	},

	"a retry on another connection is applied once": func(b bench) {
		for _, conn := range []*history.Conn{b.a, b.b} {
			b.send(Request{Conn: conn, Retryable: true}, `{"insert": "c", "documents": [{}], %s}`, numbered)
		}
		b.expectCount(``, 1)
	},

	"a transaction outlasts its connection": func(b bench) {
		b.send(Request{Conn: b.b, InTransaction: true}, `{"insert": "c", "documents": [{}], %s, "autocommit": false, "startTransaction": true}`, numbered)
		b.target.HangUp(b.b)
		b.expectCount(``, 0)
		b.send(Request{Conn: b.b, Spare: true, InTransaction: true}, `{"commitTransaction": 1, %s, "autocommit": false, "$db": "admin"}`, numbered)
		b.expectCount(``, 1)
	},

	"the recorded cluster time is not waited for": func(b bench) {
		const future = `{"$timestamp": {"t": 4000000000, "i": 1}}`
		b.send(Request{}, `{"insert": "c", "documents": [{}]}`)
		if reply := b.send(Request{}, `{"find": "c", "readConcern": {"afterClusterTime": %s}, "$clusterTime": {"clusterTime": %[1]s}}`, future); !mongo.OK(reply) {
			b.Error(reply)
		}
	},

	"the recorded wait of a getMore is not repeated": func(b bench) {
		stream := mongo.BatchOf(b.send(Request{}, `{"aggregate": "c", "pipeline": [{"$changeStream": {}}], "cursor": {}}`)).Cursor
		reply := b.send(Request{Conn: b.b, Awaits: true}, `{"getMore": {"$numberLong": "%d"}, "collection": "c", "maxTimeMS": 3600000}`, stream)
		if mongo.BatchOf(reply).Cursor != stream {
			b.Error(reply)
		}
	},

	"each connection has one tape": func(b bench) {
		for _, request := range []Request{{Conn: b.a}, {Conn: b.a}, {Conn: b.a, Untaped: true}, {Conn: b.b}} {
			b.send(request, `{"count": "c"}`)
		}
		b.target.HangUp(b.a)
		b.target.HangUp(b.a)
		if want := (counter{opened: 2, messages: 6, closed: 1}); *b.tape != want {
			b.Errorf("%+v, want %+v", *b.tape, want)
		}
	},
}

func TestTargets(t *testing.T) {
	script := wiretest.New(t)
	script.Dial(wiretest.Client{})
	script.Dial(wiretest.Client{})
	var conns []*history.Conn
	history.New(func(event history.Event) {
		if event.Kind == history.Opened {
			conns = append(conns, event.Conn)
		}
	}).Feed(script.Take())

	for kind, open := range targets {
		for name, check := range contract {
			t.Run(kind+"/"+name, func(t *testing.T) {
				tape := new(counter)
				check(bench{t, open(t, tape.tap), conns[0], conns[1], tape})
			})
		}
	}
}
