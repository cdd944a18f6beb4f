//go:build integration

package differential

import (
	"bytes"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
	"github.com/mongosleuth/mongosleuth/server"
)

// pair is a real mongod and the bundled server, which are sent the same commands.
type pair struct {
	t    *testing.T
	conn net.Conn
	ours *server.Server
	// docs and indexes are those of the collection "c", for the report of a difference.
	docs    bson.A
	indexes []bson.D
	// anyFieldOrder is for after an upsert, whose fields from the filter mongod puts in random order.
	anyFieldOrder bool
	// sent counts the commands that were compared, and refused those that mongod refused.
	sent, refused int
}

func newPair(t *testing.T, mongod *mongotest.Process) *pair {
	conn, err := net.Dial("tcp", mongod.Addr)
	if err != nil {
		t.Fatal(err)
	}
	p := &pair{t: t, conn: conn, ours: server.New(server.Options{})}
	t.Cleanup(func() {
		conn.Close()
		t.Logf("compared %d commands, of which mongod refused %d", p.sent, p.refused)
	})
	return p
}

// rounds calls play n times, or more with -scale, each time with its own generator.
func rounds(n int, play func(g *gen)) {
	for round := range n * *scale {
		play(newGen(round))
	}
}

func (p *pair) real(body bsonx.Doc) bsonx.Doc {
	var reply wire.Reply
	_, err := p.conn.Write(wire.AppendMsg(nil, 1, 0, 0, body))
	if err != nil {
		p.t.Fatal(err)
	}
	message, err := wire.Read(p.conn)
	if err == nil {
		err = new(wire.Parser).Reply(message, nil, &reply)
	}
	if err != nil {
		p.t.Fatalf("%s: %v", show(body), err)
	}
	return reply.Body
}

// both runs a command on each server. Ours is given the ids that mongod generated.
func (p *pair) both(command bson.D) (want, got bsonx.Doc) {
	body := encode(p.t, command)
	want = p.real(body)
	ids := map[int]bsonx.Value{}
	for upserted, query := range map[string]string{"upserted.0._id": "updates.0.q", "lastErrorObject.upserted": "query"} {
		if id := bsonx.Path(want, upserted); id.Type != bsonx.TypeMissing {
			filter := bsonx.Path(body, query).Data
			first, _ := bsonx.First(filter)
			ids[0], p.anyFieldOrder = id, bsonx.Len(filter) > 1 || strings.HasPrefix(first, "$")
		}
	}
	return want, p.ours.Run(server.Request{Body: body, IDs: ids}).Reply
}

// load makes the collection "c" anew. An index that both servers refuse is left out.
func (p *pair) load(docs bson.A, indexes ...bson.D) {
	p.both(doc("drop", "c"))
	p.indexes = nil
	p.fill(docs)
	for _, index := range indexes {
		if p.same(doc("createIndexes", "c", "indexes", bson.A{index})) {
			p.indexes = append(p.indexes, index)
		} else {
			p.both(doc("dropIndexes", "c", "index", index[0].Value))
		}
	}
}

// fill replaces the documents of "c", which is much quicker than load.
func (p *pair) fill(docs bson.A) {
	p.docs, p.anyFieldOrder = docs, false
	p.both(doc("delete", "c", "deletes", bson.A{doc("q", doc(), "limit", 0)}))
	p.same(doc("insert", "c", "documents", docs, "ordered", false))
}

// same requires equal replies, and reports whether they were.
func (p *pair) same(command bson.D) bool { return p.compare(command, nil) }

// sameEffect is same for a write, and also requires equal documents afterwards.
func (p *pair) sameEffect(command bson.D) bool {
	return p.same(command) && p.compare(doc("find", "c", "batchSize", wholeBatch), command)
}

func (p *pair) compare(command bson.D, cause bson.D) bool {
	wantReply, gotReply := p.both(command)
	want, got := essence(wantReply, false), essence(gotReply, false)
	if p.anyFieldOrder {
		want, got = sortFields(bsonx.Document(want)).Data, sortFields(bsonx.Document(got)).Data
	}
	p.count(wantReply)
	if bytes.Equal(want, got) || bytes.Equal(unwrapExtremes(bsonx.Document(want)).Data, got) ||
		isInternalCode(command, wantReply) && errorText(gotReply) != "" || isCollatedSymbol(command, wantReply) {
		return true
	}
	if cause != nil {
		command = cause
	}
	p.t.Errorf("the replies differ\ncommand: %s\n%s\nmessages: %s / %s\nindexes: %s", show(encode(p.t, command)),
		p.difference(want, got), errorText(wantReply), errorText(gotReply), fmt.Sprint(p.indexes))
	return false
}

func (p *pair) count(reply bsonx.Doc) {
	if p.sent++; errorText(reply) != "" {
		p.refused++
	}
}

func sortFields(v bsonx.Value) bsonx.Value {
	if bsonx.Nested(v) == nil {
		return v
	}
	fields := map[string]bsonx.Value{}
	for name, field := range bsonx.Fields(v.Data) {
		fields[name] = sortFields(field)
	}
	var b bsonx.Builder
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		b.Add(name, fields[name])
	}
	return bsonx.Value{Type: v.Type, Data: b.Doc()}
}

func errorText(reply bsonx.Doc) string {
	return bsonx.Text(bsonx.Get(reply, "errmsg")) + bsonx.Text(bsonx.Path(reply, "writeErrors.0.errmsg"))
}

// difference shows the first document that only one server found, with the
// stored one of that _id. Where there is none it shows both replies.
func (p *pair) difference(want, got bsonx.Doc) string {
	wantDocs, gotDocs := bsonx.Get(want, "found"), bsonx.Get(got, "found")
	wantOnly, gotOnly := firstExtra(wantDocs, gotDocs), firstExtra(gotDocs, wantDocs)
	if wantDocs.Type != gotDocs.Type || wantOnly == nil && gotOnly == nil {
		wantOnly, gotOnly = want, got
	}
	var report strings.Builder
	for _, side := range []struct {
		name string
		doc  bsonx.Doc
	}{{"mongod", wantOnly}, {"ours", gotOnly}} {
		if side.doc != nil {
			fmt.Fprintf(&report, "%s: %s\n", side.name, show(side.doc))
		}
	}
	for _, stored := range p.docs {
		raw, _ := bson.Marshal(stored) // It was sent before.
		id := bsonx.Get(raw, "_id")
		if len(p.docs) == 1 || bsonx.Identical(id, bsonx.Get(wantOnly, "_id")) || bsonx.Identical(id, bsonx.Get(gotOnly, "_id")) {
			fmt.Fprintf(&report, "stored: %s\n", show(raw))
		}
	}
	return strings.TrimSpace(report.String())
}

func firstExtra(these, those bsonx.Value) bsonx.Doc {
	others := bsonx.Values(those.Data)
	for _, v := range bsonx.Fields(these.Data) {
		if !slices.ContainsFunc(others, func(other bsonx.Value) bool { return bsonx.Identical(v, other) }) {
			return v.Data
		}
	}
	return nil
}
