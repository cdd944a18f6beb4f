package redact_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/redact"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

// bodyOf reads a redacted message.
func bodyOf(t testing.TB, from wire.Side, message []byte) bsonx.Doc {
	t.Helper()
	var x wire.Exchange
	var err error
	if from == wire.Client {
		err = new(wire.Parser).Request(message, &x.Request)
	} else {
		err = new(wire.Parser).Reply(message, nil, &x.Reply)
		x.Request.Body = x.Reply.Body
	}
	if err != nil {
		t.Fatalf("%v in %x", err, message)
	}
	return x.Request.Body
}

func redacted(t *testing.T, c *redact.Conn, from wire.Side, message []byte) bsonx.Doc {
	t.Helper()
	message, err := c.Message(wiretest.Epoch, from, message)
	if err != nil {
		t.Fatal(err)
	}
	return bodyOf(t, from, message)
}

// played returns the redacted requests and replies of a script, one to a line.
func played(t *testing.T, level wire.Redaction, survey bool, play func(*wiretest.Conn)) []string {
	t.Helper()
	s := wiretest.New(t)
	play(s.Dial(wiretest.Client{}))
	events, r := s.Finish(), redact.New(level)
	if survey {
		known, _ := redact.Survey(func(show func([]wire.Event)) error { show(events); return nil })
		r.Know(known)
	}
	var lines []string
	c := r.Conn()
	for _, event := range events {
		switch x := event.Exchange; event.Kind {
		case wire.Requested:
			lines = append(lines, redacted(t, c, wire.Client, wire.AppendMsg(nil, x.Request.ID, 0, 0, x.Request.Body)).String())
		case wire.Ended:
			lines = append(lines, redacted(t, c, wire.Server, wire.AppendMsg(nil, 0, x.Request.ID, 0, x.Reply.Body)).String())
		}
	}
	return lines
}

func TestPseudonymsKeepTypeAndEquality(t *testing.T) {
	decimal := func(high, low uint64) bsonx.Value {
		return bsonx.Value{Type: bsonx.TypeDecimal, Data: bsoncore.AppendDecimal128(nil, high, low)}
	}
	const units, tenths = 0x3040000000000000, 0x303e000000000000
	values := append([]bsonx.Value{
		bsonx.Bool(true), bsonx.Bool(false), {Type: bsonx.TypeNull}, bsonx.String(""), bsonx.String("a"), bsonx.Binary(0, []byte{1}), bsonx.Binary(0, []byte{2}),
		bsonx.Double(0.5), decimal(tenths, 5), bsonx.Double(0.1), decimal(tenths, 1), bsonx.Double(math.NaN()), bsonx.Double(math.Inf(1)),
		bsonx.Double(math.Copysign(0, -1)), bsonx.Double(1e300),
	}, markers...)
	for _, n := range []int64{0, 1, 2, math.MaxInt32, math.MaxInt32 + 1, 1 << 53, 1<<53 + 1, math.MaxInt64} {
		values = append(values, bsonx.Integer(n), bsonx.Int64(n), bsonx.Double(float64(n)), decimal(units, uint64(n)), bsonx.Date(n))
	}
	request := wire.AppendMsg(nil, 1, 0, 0, inDatabase(bsonx.With(bsonx.Object("insert", bsonx.String("c")).Data, "documents", bsonx.Array(values...))))
	under := func(r *redact.Redactor) []bsonx.Value {
		return bsonx.Values(bsonx.Get(redacted(t, r.Conn(), wire.Client, request), "documents").Data)
	}
	r := redact.New(wire.ValuesRedacted)
	first, again := under(r), under(r)
	for i, a := range values {
		if first[i].Type != a.Type {
			t.Errorf("%v became %v", a, first[i])
		}
		for j, b := range values {
			if bsonx.Equal(a, b, nil) != bsonx.Equal(first[i], again[j], nil) {
				t.Errorf("%v and %v became %v and %v", a, b, first[i], again[j])
			}
		}
	}
	if other := under(redact.New(wire.ValuesRedacted)); bsonx.Equal(first[4], other[4], nil) {
		t.Errorf("two captures share the pseudonym %v", first[4])
	}
}

func TestOnlyTheDatesOfATTLIndexRemain(t *testing.T) {
	const index = `{"createIndexes": %q, "indexes": [{"key": {"meta.at": 1}, "name": "expiry", "expireAfterSeconds": 60}]}`
	date := wiretest.Epoch.AddDate(-30, 0, 0)
	for name, c := range map[string]struct {
		request, reply string
		remains        bool
	}{
		"insert":             {`"insert": "sessions", "documents": [{"meta": {"at": DATE}}]`, ``, true},
		"update":             {`"update": "sessions", "updates": [{"q": {}, "u": {"$set": {"meta.at": DATE}}}]`, ``, true},
		"read":               {`"find": "sessions"`, `"cursor": {"firstBatch": [{"meta": {"at": DATE}}]}`, true},
		"before a rename":    {`"insert": "staging", "documents": [{"meta": {"at": DATE}}]`, ``, true},
		"another field":      {`"insert": "sessions", "documents": [{"born": DATE}]`, ``, false},
		"another collection": {`"insert": "people", "documents": [{"meta": {"at": DATE}}]`, ``, false},
		"bulkWrite":          {`"bulkWrite": 1, "ops": [{"insert": 1, "document": {"meta": {"at": DATE}}}], "nsInfo": [{"ns": "shop.people"}, {"ns": "shop.sessions"}]`, ``, true},
		"bulkWrite beside":   {`"bulkWrite": 1, "ops": [{"insert": 0, "document": {"meta": {"at": DATE}}}], "nsInfo": [{"ns": "shop.people"}, {"ns": "shop.sessions"}]`, ``, false},
		"change event": {`"aggregate": 1, "pipeline": [{"$changeStream": {}}]`,
			`"cursor": {"firstBatch": [{"ns": {"db": "shop", "coll": "sessions"}, "fullDocument": {"meta": {"at": DATE}}}]}`, true},
	} {
		fields := strings.NewReplacer("DATE", fmt.Sprintf(`{"$date": {"$numberLong": "%d"}}`, date.UnixMilli())).Replace
		lines := played(t, wire.NamesRedacted, true, func(conn *wiretest.Conn) {
			conn.Send("{%s}", fields(c.request)).Reply("{%s}", fields(c.reply))
			conn.Send(`{"renameCollection": "shop.staging", "to": "shop.sessions"}`).Reply(`{}`)
			conn.Send(index, "sessions").Reply(`{}`)
		})
		if remains := strings.Contains(lines[0]+lines[1], fmt.Sprint(date.UnixMilli())); remains != c.remains {
			t.Errorf("%s: %s", name, lines[:2])
		}
	}
}

func TestKeysOfAMapAreHiddenFromTheFirst(t *testing.T) {
	for _, survey := range []bool{true, false} {
		text := strings.Join(played(t, wire.ValuesRedacted, survey, func(c *wiretest.Conn) {
			for letter := 'a'; letter <= 'z'; letter++ {
				c.Send(`{"insert": "plans", "documents": [{"tenants": {"globex%c": 1}, "address": {"city": 1}}]}`, letter).Reply(`{}`)
			}
			c.Send(`{"find": "plans", "filter": {"tenants.globexa": 1}, "hint": "tenants.globexa_1"}`).Batch(0, ``)
		}), "\n")
		// Only the whole input shows that address is no map.
		if strings.Contains(text, "globex") || !strings.Contains(text, `"tenants.`) || strings.Contains(text, `"city"`) != survey {
			t.Errorf("survey %v:\n%s", survey, text)
		}
	}
}

func TestEventsStayReadableBehindAPipelineThatLeavesTheirFields(t *testing.T) {
	lines := played(t, wire.ValuesRedacted, true, func(c *wiretest.Conn) {
		c.Send(`{"aggregate": "orders", "pipeline": [{"$changeStream": {}}, {"$match": {"operationType": "insert"}},
			{"$project": {"ns": 1, "txnNumber": true}}, {"$set": {"fullDocument.seen": 1, "source": "$ns.coll"}}]}`).
			Batch(0, `{"ns": {"db": "shop", "coll": "carts"}, "txnNumber": 4711}`)
	})
	if !strings.Contains(lines[1], `"carts"`) || !strings.Contains(lines[1], `"4711"`) {
		t.Error(lines[1])
	}
}

func TestOnlyPositionsRemainOfTheNumbersInAPath(t *testing.T) {
	for path, remains := range map[string]bool{"items.12": true, "grid.12.25": true, "hits.203.0.113.25": false, "days.2026.12.25": false} {
		request := played(t, wire.ValuesRedacted, true, func(c *wiretest.Conn) {
			c.Send(`{"update": "stats", "updates": [{"q": {}, "u": {"$inc": {%q: 1}}}]}`, path).Reply(`{}`)
		})[0]
		if end := path[strings.LastIndexByte(path, '.'):] + `"`; strings.Contains(request, end) != remains {
			t.Errorf("%s became %s", path, request)
		}
	}
}

func TestLegacyReplyWithoutItsRequestMayBeADocument(t *testing.T) {
	stored := wiretest.Doc(t, `{"ok": true, "primary": %q, "code": 1511506921}`, planted)
	body := redacted(t, redact.New(wire.ValuesRedacted).Conn(), wire.Server, wire.AppendReply(nil, 2, 1, stored))
	if found := markerIn(body, wire.ValuesRedacted); found != "" {
		t.Errorf("%s remains in %v", found, body)
	}
}

func TestHostsLeadToTheirConnections(t *testing.T) {
	r := redact.New(wire.NamesRedacted)
	for _, server := range []string{"10.1.2.3:27017", "[2001:db8::5]:27018"} {
		hello := wiretest.Doc(t, `{"me": %q, "ok": 1}`, server)
		me := bsonx.Text(bsonx.Get(redacted(t, r.Conn(), wire.Server, wire.AppendMsg(nil, 2, 1, 0, hello)), "me"))
		if want := r.Address(netip.MustParseAddrPort(server)).String(); me != want || me == server {
			t.Errorf("%s is %s in hello, and %s in packets", server, me, want)
		}
	}
}

// FuzzMessage checks that whatever is accepted comes out readable, and that names hide the planted text wherever it has moved.
func FuzzMessage(f *testing.F) {
	random := rand.New(rand.NewPCG(15, 3))
	for _, texts := range conversations {
		request, reply := filled(f, texts, func() bsonx.Value { return anyData(random, 1) })
		f.Add(wire.AppendMsg(nil, 1, 0, 0, request), wire.AppendMsg(nil, 2, 1, 0, reply))
	}
	hello := wiretest.Doc(f, `{"isMaster": 1}`)
	f.Add(wire.AppendQuery(nil, 1, "admin", hello), wire.AppendReply(nil, 2, 1, hello))
	f.Fuzz(func(t *testing.T, request, reply []byte) {
		c := redact.New(wire.NamesRedacted).Conn()
		for i, message := range [][]byte{request, reply} {
			from := []wire.Side{wire.Client, wire.Server}[i]
			if message, err := c.Message(wiretest.Epoch, from, message); err == nil && bytes.Contains(bodyOf(t, from, message), []byte(dataName)) {
				t.Errorf("%q", message)
			}
		}
	})
}
