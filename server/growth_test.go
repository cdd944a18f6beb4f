package server_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/testutil/growthtest"
	"github.com/mongosleuth/mongosleuth/server"
)

// grown is a server on a clock that the benchmark moves.
type grown struct {
	*server.Server
	b   *testing.B
	now time.Time
}

func newGrown(b *testing.B) *grown {
	g := &grown{b: b, now: time.Unix(1_700_000_000, 0)}
	g.Server = server.New(server.Options{Clock: func() time.Time { return g.now }})
	return g
}

func field(name string, value bsonx.Value) *bsonx.Builder { return new(bsonx.Builder).Add(name, value) }

func number(n int) bsonx.Value { return bsonx.Int32(int32(n)) }

// list is an array of n documents.
func list(n int, element func(i int) *bsonx.Builder) bsonx.Value {
	var all bsonx.Builder
	for i := range n {
		all.Push(element(i).Document())
	}
	return all.Array()
}

// run runs a command in the database "d", and checks one number in its reply.
func (g *grown) run(command *bsonx.Builder, counted string, want int) {
	reply := g.Run(server.Request{Body: command.Add("$db", bsonx.String("d")).Doc()}).Reply
	if got, _ := bsonx.Int(bsonx.Path(reply, counted)); got != int64(want) {
		g.b.Fatalf("%s is not %d in %.300s", counted, want, reply)
	}
}

func (g *grown) do(format string, args ...any) bson.Raw {
	return do(g.b, g.Server, `{`+fmt.Sprintf(format, args...)+`, "$db": "d"}`)
}

const growthIndexes = `[{"key": {"at": 1}, "name": "ttl", "expireAfterSeconds": 0}, {"key": {"customer": 1, "at": -1}, "name": "a"}, {"key": {"tag": 1}, "name": "b"}]`

// fill stores documents whose keys come in no order, and of which one expires each second.
func (g *grown) fill(size int) {
	const batch = 1000
	g.do(`"createIndexes": "c", "indexes": %s`, growthIndexes)
	for from := 0; from < size; from += batch {
		g.run(field("insert", bsonx.String("c")).Add("documents", list(batch, func(i int) *bsonx.Builder {
			scattered := (from + i) * 7919 % size
			return field("_id", number(from+i)).Add("at", bsonx.Date(g.now.UnixMilli()+int64(scattered)*1000)).
				Add("customer", number(scattered/5)).Add("tag", bsonx.String("tag-"+strconv.Itoa(scattered)))
		})), "n", batch)
	}
}

// spread makes collections that each have a TTL index, and a document that expires in an hour.
func (g *grown) spread(size int) {
	indexes := bsonx.Get(parse(g.b, `{"v": [{"key": {"at": 1}, "name": "ttl", "expireAfterSeconds": 3600}]}`), "v")
	for i := range size {
		g.now = g.now.Add(time.Second)
		name := bsonx.String("c" + strconv.Itoa(i))
		g.run(field("createIndexes", name).Add("indexes", indexes), "ok", 1)
		g.run(field("insert", name).Add("documents", bsonx.Array(field("at", bsonx.Date(g.now.UnixMilli())).Document())), "n", 1)
	}
}

// Documents under a TTL index and two others are inserted, counted by a key, updated, and left to expire.
func BenchmarkGrowthDocuments(b *testing.B) {
	growthtest.Run(b, 1_000_000, func(b *testing.B, size int) {
		for b.Loop() {
			g := newGrown(b)
			g.fill(size)
			for customer := range size / 5 {
				g.run(field("count", bsonx.String("c")).Add("query", field("customer", number(customer)).Document()), "n", 5)
			}
			g.do(`"update": "c", "updates": [{"q": {}, "u": {"$inc": {"customer": 1}}, "multi": true}]`)
			for range size/60 + 2 {
				g.now = g.now.Add(time.Minute)
				g.run(field("ping", number(1)), "ok", 1)
			}
			g.run(field("count", bsonx.String("c")), "n", 0)
		}
	})
}

// A collection is made each second, so the TTL monitor passes more often over more of them.
func BenchmarkGrowthNamespaces(b *testing.B) {
	growthtest.Run(b, 100_000, func(b *testing.B, size int) {
		for b.Loop() {
			g := newGrown(b)
			g.spread(size)
			g.do(`"listCollections": 1`)
			g.run(field("dbStats", number(1)), "collections", size)
			g.do(`"dropDatabase": 1`)
		}
	})
}

// The data is saved, saved again after one write, and loaded by another server.
func BenchmarkGrowthDataDirectory(b *testing.B) {
	restart := func(stock func(*grown, int)) func(*testing.B, int) {
		return func(b *testing.B, size int) {
			for b.Loop() {
				g, next, dir := newGrown(b), newGrown(b), b.TempDir()
				data := openData(b, g.Server, dir)
				stock(g, size)
				check(b, data.Save())
				g.do(`"insert": "late", "documents": [{}]`)
				check(b, data.Save())
				check(b, data.Close())
				next.now = g.now
				openData(b, next.Server, dir)
				next.run(field("count", bsonx.String("late")), "n", 1)
			}
		}
	}
	b.Run("documents", func(b *testing.B) { growthtest.Run(b, 1_000_000, restart((*grown).fill)) })
	b.Run("namespaces", func(b *testing.B) { growthtest.Run(b, 100_000, restart((*grown).spread)) })
}

// Eight documents, each mostly one indexed array, are inserted, updated, read and watched.
func BenchmarkGrowthLargeDocuments(b *testing.B) {
	const count, elementSize = 8, 1024
	growthtest.Run(b, bsonx.MaxSize, func(b *testing.B, size int) {
		items := list(size/elementSize-1, func(i int) *bsonx.Builder {
			return field("n", number(i)).Add("pad", bsonx.String(fmt.Sprintf("%*d", elementSize-30, i)))
		})
		for b.Loop() {
			g := newGrown(b)
			g.do(`"createIndexes": "c", "indexes": [{"key": {"items.n": 1}, "name": "n"}]`)
			stream := g.do(`"aggregate": "c", "pipeline": [{"$changeStream": {}}], "cursor": {}`).Lookup("cursor", "id")
			for id := range count {
				g.run(field("insert", bsonx.String("c")).Add("documents", bsonx.Array(field("_id", number(id)).Add("items", items).Document())), "n", 1)
				g.do(`"update": "c", "updates": [{"q": {"_id": %d}, "u": {"$inc": {"items.$[].n": 1}}}]`, id)
				g.do(`"find": "c", "filter": {"items.n": 7}, "limit": 1`)
				for range 2 { // The two events may not fit into one batch.
					g.do(`"getMore": %v, "collection": "c"`, stream)
				}
			}
		}
	})
}

// One batch each of inserts, duplicates, updates and deletes, as retryable writes and in a transaction.
func BenchmarkGrowthBatches(b *testing.B) {
	session := field("id", bsonx.Get(parse(b, `{"v": {"$uuid": "00000000-0000-4000-8000-000000000000"}}`), "v")).Document()
	growthtest.Run(b, 100_000, func(b *testing.B, size int) {
		id := func(i int) *bsonx.Builder { return field("_id", number(i)) }
		documents := list(size, id)
		updates := list(size, func(i int) *bsonx.Builder {
			return field("q", id(i).Document()).Add("u", field("$set", field("tag", number(i)).Document()).Document())
		})
		deletes := list(size, func(i int) *bsonx.Builder { return field("q", id(i).Document()).Add("limit", number(1)) })
		batch := func(name, list string, statements bsonx.Value, txnNumber int64) *bsonx.Builder {
			return field(name, bsonx.String("c")).Add(list, statements).Add("ordered", bsonx.Bool(false)).
				Add("lsid", session).Add("txnNumber", bsonx.Int64(txnNumber))
		}
		for b.Loop() {
			g := newGrown(b)
			g.do(`"createIndexes": "c", "indexes": %s`, growthIndexes)
			g.run(batch("insert", "documents", documents, 1), "n", size)
			g.run(batch("insert", "documents", documents, 2), "n", 0)
			g.run(batch("update", "updates", updates, 3), "nModified", size)
			g.run(batch("delete", "deletes", deletes, 4).Add("startTransaction", bsonx.Bool(true)).Add("autocommit", bsonx.Bool(false)), "n", size)
			do(b, g.Server, fmt.Sprintf(`{"commitTransaction": 1, "lsid": %v, "txnNumber": {"$numberLong": "4"}, "autocommit": false, "$db": "admin"}`, session))
			g.run(field("count", bsonx.String("c")), "n", 0)
		}
	})
}

// Connections are opened, and each writes twice while all are open. Both ends
// are in this process, which needs twice as many file descriptors.
func BenchmarkGrowthConnections(b *testing.B) {
	insert := wire.AppendMsg(nil, 1, 0, 0, parse(b, `{"insert": "c", "documents": [{}], "$db": "d"}`))
	growthtest.Run(b, 9000, func(b *testing.B, size int) {
		for b.Loop() {
			l := listen(b, server.New(server.Options{}), server.ListenOptions{Observe: func([]wire.Event) {}})
			peers := make([]peer, size)
			for i := range peers {
				peers[i] = dial(b, l)
			}
			for _, p := range append(peers, peers...) {
				if p.write(insert); !p.read().OK {
					b.Fatal("an insert failed")
				}
			}
			check(b, l.Close())
		}
	})
}
