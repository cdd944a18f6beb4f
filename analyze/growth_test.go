package analyze_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/testutil/growthtest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

// flood writes events straight into an analyzer. Unlike a [wiretest.Script] it
// keeps none of them and parses no JSON, so it can make millions.
type flood struct {
	tb       testing.TB
	analyzer *analyze.Analyzer
	history  *history.History
	parser   wire.Parser
	at       wire.Position
	conns    uint64
	// hello, welcome and done are a handshake, its reply, and the reply to a write.
	hello, welcome, done bsoncore.Document
}

func newFlood(tb testing.TB) *flood {
	tb.Helper()
	analyzer, err := analyze.New(analyze.Options{})
	if err != nil {
		tb.Fatal(err)
	}
	return &flood{
		tb: tb, analyzer: analyzer, history: history.New(analyzer.Observe), at: wire.Position{Time: wiretest.Epoch, File: "flood.pcap"},
		hello:   wiretest.Doc(tb, `{"hello": 1, "client": {"application": {"name": "shop"}, "driver": {"name": "test"}}, "$db": "admin"}`),
		welcome: wiretest.Doc(tb, `{"isWritablePrimary": true, "ok": 1}`),
		done:    wiretest.Doc(tb, `{"n": 1, "ok": 1}`),
	}
}

func (f *flood) wait(d time.Duration) { f.at.Time = f.at.Time.Add(d) }

func (f *flood) emit(event wire.Event) {
	event.At = f.at
	f.history.Feed([]wire.Event{event})
	f.at.Frame++
	f.wait(50 * time.Microsecond)
}

// connect opens a connection from the host of that number.
func (f *flood) connect(host int) *wire.Conn {
	f.conns++
	address := netip.AddrFrom4([4]byte{10, byte(host >> 16), byte(host >> 8), byte(host)})
	c := &wire.Conn{ID: f.conns, Client: netip.AddrPortFrom(address, uint16(f.conns)), Server: netip.MustParseAddrPort(wiretest.DefaultServer), Start: f.at}
	f.emit(wire.Event{Kind: wire.Opened, Conn: c})
	f.exchange(c, f.hello, f.welcome)
	return c
}

// exchange sends a request and its reply. A nil reply is lost with the connection.
func (f *flood) exchange(c *wire.Conn, request, reply bsoncore.Document) {
	x := &wire.Exchange{Conn: c, Ending: wire.Answered}
	if err := f.parser.Request(wire.AppendMsg(nil, 1, 0, 0, request), &x.Request); err != nil {
		f.tb.Fatal(err)
	}
	x.Request.At = f.at
	f.emit(wire.Event{Kind: wire.Requested, Conn: c, Exchange: x})
	if reply == nil {
		x.Ending = wire.Lost
		f.emit(wire.Event{Kind: wire.Closing, Side: wire.Server, Conn: c})
	} else if err := f.parser.Reply(wire.AppendMsg(nil, 2, 1, 0, reply), &x.Request, &x.Reply); err != nil {
		f.tb.Fatal(err)
	}
	x.Reply.At = f.at
	f.emit(wire.Event{Kind: wire.Ended, Conn: c, Exchange: x})
}

func (f *flood) close(c *wire.Conn) {
	f.emit(wire.Event{Kind: wire.Closing, Side: wire.Client, Conn: c})
	f.emit(wire.Event{Kind: wire.Closed, Conn: c})
}

func (f *flood) report() *analyze.Report { return f.analyzer.Report(analyze.Capture{}, nil) }

func insert(collection string, firstID, documents int) bsoncore.Document {
	batch := bsoncore.NewArrayBuilder()
	for id := firstID; id < firstID+documents; id++ {
		batch.AppendDocument(bsoncore.NewDocumentBuilder().AppendInt64("_id", int64(id)).AppendInt64("total", int64(id)).Build())
	}
	return bsoncore.NewDocumentBuilder().AppendString("insert", collection).AppendArray("documents", batch.Build()).
		AppendBoolean("ordered", false).AppendString("$db", wiretest.DefaultDB).Build()
}

func shortConnections(f *flood, n int) {
	for i := range n {
		c := f.connect(i % 100)
		f.exchange(c, insert("orders", i, 1), f.done)
		f.close(c)
	}
}

// openAtOnce has n connections, from as many hosts, make twenty writes each.
func openAtOnce(f *flood, n int) {
	conns := make([]*wire.Conn, n)
	for i := range conns {
		conns[i] = f.connect(i)
	}
	for i := range 20 * n {
		f.exchange(conns[i%n], insert("orders", i, 1), f.done)
	}
	for _, c := range conns {
		f.close(c)
	}
}

func distinctShapes(f *flood, n int) {
	c := f.connect(0)
	for i := range n {
		// Few names in many combinations, since many names would be the keys of a map, and one shape.
		const names = 30
		filter := bsoncore.NewDocumentBuilder().AppendInt32(fmt.Sprint("a", i%names), 1).AppendInt32(fmt.Sprint("b", i/names%names), 1).
			AppendInt32(fmt.Sprint("c", i/names/names%names), 1).AppendInt32(fmt.Sprint("d", i/names/names/names), 1).Build()
		f.exchange(c, bsoncore.NewDocumentBuilder().AppendString("count", "orders").AppendDocument("query", filter).AppendString("$db", wiretest.DefaultDB).Build(), f.done)
	}
}

func distinctNamespaces(f *flood, n int) {
	c := f.connect(0)
	for i := range n {
		f.exchange(c, insert(fmt.Sprint("tenant", i), i, 1), f.done)
	}
}

// passingDatabases is a test suite that makes and drops a database for each case.
func passingDatabases(f *flood, n int) {
	c := f.connect(0)
	for i := range n {
		db := fmt.Sprint("case", i)
		f.exchange(c, bsoncore.NewDocumentBuilder().AppendString("create", "orders").AppendString("$db", db).Build(), f.done)
		f.exchange(c, bsoncore.NewDocumentBuilder().AppendInt32("dropDatabase", 1).AppendString("$db", db).Build(), f.done)
	}
}

// longCapture has, in each second, a write that a change stream delivers, and in each minute a lost reply and a pool's churn.
func longCapture(f *flood, seconds int) {
	const cursor = `{"cursor": {"id": {"$numberLong": "7"}, "%s": [%s]}, "ok": 1}`
	getMore := wiretest.Doc(f.tb, `{"getMore": {"$numberLong": "7"}, "collection": "orders", "maxTimeMS": 1000, "$db": "shop"}`)
	event := wiretest.Doc(f.tb, cursor, "nextBatch", `{"_id": {"_data": "01"}, "operationType": "insert"}`)
	c, idle := f.connect(0), f.connect(1)
	f.exchange(c, wiretest.Doc(f.tb, `{"aggregate": "orders", "pipeline": [{"$changeStream": {}}], "$db": "shop"}`), wiretest.Doc(f.tb, cursor, "firstBatch", ""))
	for i := range seconds {
		f.wait(time.Second)
		f.exchange(c, insert("orders", i, 1), f.done)
		f.exchange(c, getMore, event)
		if i%60 == 59 {
			cut := f.connect(2)
			f.exchange(cut, insert("payments", i, 1), nil)
			f.close(cut)
			f.close(idle)
			idle = f.connect(1)
		}
	}
}

// largeBatches sends ten batches, of which the last collides.
func largeBatches(f *flood, writes int) {
	c := f.connect(0)
	for i := range 9 {
		f.exchange(c, insert("orders", i*writes, writes), f.done)
	}
	collidingBatch(f, 9*writes, writes)
}

// collidingBatch loses the reply to a batch, and has each write of its retry collide.
func collidingBatch(f *flood, firstID, writes int) {
	c := f.connect(0)
	batch, failures := insert("orders", firstID, writes), bsoncore.NewArrayBuilder()
	for i := range writes {
		failures.AppendDocument(bsoncore.NewDocumentBuilder().AppendInt32("index", int32(i)).AppendInt32("code", 11000).Build())
	}
	f.exchange(c, batch, nil)
	f.close(c)
	f.exchange(f.connect(0), batch, bsoncore.NewDocumentBuilder().AppendInt32("n", 0).AppendArray("writeErrors", failures.Build()).AppendInt32("ok", 1).Build())
}

// growth times a job, report included.
func growth(b *testing.B, full int, job func(*flood, int)) {
	growthtest.Run(b, full, func(b *testing.B, size int) {
		for b.Loop() {
			f := newFlood(b)
			job(f, size)
			f.report()
		}
	})
}

func BenchmarkGrowthShortConnections(b *testing.B) { growth(b, 1_000_000, shortConnections) }
func BenchmarkGrowthOpenAtOnce(b *testing.B)       { growth(b, 10_000, openAtOnce) }
func BenchmarkGrowthShapes(b *testing.B)           { growth(b, 100_000, distinctShapes) }
func BenchmarkGrowthNamespaces(b *testing.B)       { growth(b, 100_000, distinctNamespaces) }
func BenchmarkGrowthDatabases(b *testing.B)        { growth(b, 100_000, passingDatabases) }
func BenchmarkGrowthThreeDays(b *testing.B)        { growth(b, 3*24*3600, longCapture) }
func BenchmarkGrowthBatches(b *testing.B)          { growth(b, 100_000, largeBatches) }
