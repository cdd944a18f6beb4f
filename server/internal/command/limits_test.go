package command

import (
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// padded is a document of exactly size bytes.
func padded(id, size int) bsonx.Doc {
	build := func(n int) bsonx.Doc {
		return begin("_id", bsonx.Int32(int32(id))).Add("pad", bsonx.String(strings.Repeat("x", n))).Doc()
	}
	return build(size - len(build(0)))
}

func TestLargestDocuments(t *testing.T) {
	r := newRig(t, 0)
	r.succeed(insertBody(2, func(i int) bsonx.Doc { return padded(i, bsonx.MaxSize) }))
	r.expect(r.Run(Request{Body: insertBody(1, func(int) bsonx.Doc { return padded(2, bsonx.MaxSize+1) })}).Reply, "n", "0")
	r.expect(r.run(`{update: "c", updates: [{q: {}, u: {$set: {a: 1}}}]}`).Reply, "nModified", "0")

	first := r.must(`{find: "c"}`)
	second := r.must(`{getMore: %s, collection: "c"}`, cursorID(first))
	if len(first) > bsonx.MaxSize+maxOverhead || bsonx.Clamp(bsonx.Path(second, "cursor.nextBatch.0._id")) != 1 {
		t.Errorf("batches of %d and %d bytes do not hold one document each", len(first), len(second))
	}
}

func TestLargestBatch(t *testing.T) {
	r := newRig(t, 0)
	numbered := func(i int) bsonx.Doc { return single("_id", bsonx.Int32(int32(i))) }
	r.expect(r.Run(Request{Body: insertBody(maxBatch+1, numbered)}).Reply, "code", "16")
	body := insertBody(maxBatch, numbered)
	r.expect(r.succeed(body), "n", "100000")

	reply := r.Run(Request{Body: new(bsonx.Builder).AddAll(body).Add("ordered", bsonx.Bool(false)).Doc()}).Reply
	if n := bsonx.Len(bsonx.Get(reply, "writeErrors").Data); n != maxBatch || len(reply) > bsonx.MaxSize {
		t.Errorf("%d write errors in %d bytes", n, len(reply))
	}
}

func TestPastMaxMemoryOnlyGrowthIsRefused(t *testing.T) {
	r := newRig(t, 0)
	r.succeed(insertBody(5, func(i int) bsonx.Doc { return padded(i, 1000) }))
	more := insertBody(2, func(i int) bsonx.Doc { return padded(10+i, 400) })
	// That leaves room for one of the two.
	r.budget.limit = r.store.Live().Bytes() + 600
	for _, body := range []bsonx.Doc{
		more,
		r.body(`{update: "c", updates: [{q: {}, u: [{$set: {copy: "$pad"}}]}]}`),
		r.body(`{createIndexes: "c", indexes: [{key: {pad: 1}, name: "pad"}]}`),
		r.body(`{create: "d"}`),
	} {
		if result := r.Run(Request{Body: body}); !result.OutOfMemory || codeOf(result.Reply) != 146 {
			t.Errorf("%.60s gave %s", body, result.Reply)
		}
	}
	r.expectIDs("[0, 1, 2, 3, 4]")
	r.must(`{delete: "c", deletes: [{q: {}, limit: 1}]}`)
	r.succeed(more)
}

func TestTooManyCursors(t *testing.T) {
	r := newRig(t, 0)
	find := r.body(`{find: "c", batchSize: 0}`)
	for range maxCursors {
		r.succeed(find)
	}
	r.expect(r.Run(Request{Body: find}).Reply, "code", "146")
	r.pass(time.Hour)
	r.succeed(find)
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// expectLevel fails if the heap has grown by more than a few bytes for each of many requests.
func (r *rig) expectLevel(before int64) {
	r.Helper()
	if grown := liveHeap() - before; grown > 512<<10 {
		r.Errorf("the heap has grown by %d bytes", grown)
	}
	runtime.KeepAlive(r)
}

func TestHeapIsLevelAfterUpdates(t *testing.T) {
	r := newRig(t, 0)
	r.must(`{createIndexes: "c", indexes: [{key: {n: 1}, name: "n"}]}`)
	// Large documents fill the history of change streams soon, which then stays at its size.
	r.succeed(insertBody(100, func(i int) bsonx.Doc { return padded(i, 1000) }))
	update := r.body(`{update: "c", updates: [{q: {}, u: {$inc: {n: 1}}}], %s}`, lsid(1))
	write := func(from, to int64) {
		for number := from; number < to; number++ {
			r.succeed(new(bsonx.Builder).AddAll(update).Add("txnNumber", bsonx.Int64(number)).Doc())
		}
	}
	write(0, 30_000)
	before := liveHeap()
	write(30_000, 230_000)
	r.expectLevel(before)
}

func TestHeapIsLevelAfterAbandonedWorkExpires(t *testing.T) {
	r := newRig(t, 0)
	r.succeed(insertBody(20, func(i int) bsonx.Doc { return padded(i, 100) }))
	before := liveHeap()
	for i := range 5000 {
		r.must(`{find: "c", sort: {pad: 1}, batchSize: 1}`)
		r.must(`{find: "c", batchSize: 1, readConcern: {level: "snapshot"}, %s}`, lsid(2*i))
		r.must(`{insert: "c", documents: [{}], startTransaction: true, %s}`, inTxn(2*i+1))
	}
	if grown := liveHeap() - before; grown < 5<<20 {
		t.Fatalf("the abandoned work holds only %d bytes, so the test proves nothing", grown)
	}
	r.pass(time.Hour)
	r.Tick()
	r.expectLevel(before)
}

func TestOversizedDocuments(t *testing.T) {
	sized := func(size int) bsonx.Value { return bsonx.Document(padded(1, size)) }
	upsert := begin("q", bsonx.Document(bsonx.Empty)).Add("u", sized(bsonx.MaxSize+1)).Add("upsert", bsonx.Bool(true)).Document()
	for _, c := range []struct {
		command, field string
		statement      bsonx.Value
		path, want     string
	}{
		{"insert", "documents", sized(bsonx.MaxSize), "n", "1"},
		{"insert", "documents", sized(bsonx.MaxSize + 1), "writeErrors.0.code", "10334"},
		{"insert", "documents", sized(bsonx.MaxSize + maxOverhead + 1), "code", "10334"},
		{"update", "updates", upsert, "writeErrors.0.code", "17420"},
	} {
		body := begin(c.command, bsonx.String("c")).Add(c.field, bsonx.Array(c.statement)).Add("$db", bsonx.String("t")).Doc()
		if got := format(bsonx.Path(newRig(t, 0).Run(Request{Body: body}).Reply, c.path)); got != c.want {
			t.Errorf("%s of %d bytes: %s is %s, want %s", c.command, len(c.statement.Data), c.path, got, c.want)
		}
	}
}
