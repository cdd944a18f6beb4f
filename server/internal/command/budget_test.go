package command

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

const (
	testLimit = 8 << 20
	// stockDocs documents of stockSize take half of testLimit.
	stockDocs, stockSize = 100, 40_000
	touchAll             = `{update: "c", updates: [{q: {}, u: {$inc: {n: 1}}, multi: true}]}`
)

func (r *rig) stock() {
	r.succeed(insertBody(stockDocs, func(i int) bsonx.Doc { return padded(i, stockSize) }))
}

// expectShed fails unless a command was refused with that code, and for want of memory.
func (r *rig) expectShed(result Result, code mongo.Code) {
	r.Helper()
	if codeOf(result.Reply) != int64(code) || !result.OutOfMemory {
		r.Errorf("got %.300s (out of memory: %v), want code %d", result.Reply, result.OutOfMemory, code)
	}
}

// Each holder is opened again and again, and every document is replaced in between.
func TestWhatClientsHoldStaysWithinTheLimit(t *testing.T) {
	cursor := func(open string) func(*rig, int) string {
		return func(r *rig, _ int) string {
			return fmt.Sprintf(`{getMore: %s, collection: "c"}`, cursorID(r.must("%s", open)))
		}
	}
	for name, holder := range map[string]struct {
		// open returns the command that goes on with what it has opened.
		open func(r *rig, round int) string
		code mongo.Code
	}{
		"snapshot read": {func(r *rig, round int) string {
			at := bsonx.Path(r.must(`{find: "c", limit: 1, readConcern: {level: "snapshot"}, %s}`, lsid(round)), "cursor.atClusterTime")
			seconds, ordinal := at.Timestamp()
			return fmt.Sprintf(`{find: "c", readConcern: {level: "snapshot", atClusterTime: {$timestamp: {t: %d, i: %d}}}, %s}`, seconds, ordinal, lsid(round))
		}, mongo.SnapshotTooOld},
		"transaction": {func(r *rig, round int) string {
			r.must(`{find: "c", limit: 1, startTransaction: true, %s}`, inTxn(round))
			return fmt.Sprintf(`{commitTransaction: 1, $db: "admin", %s}`, inTxn(round))
		}, mongo.NoSuchTransaction},
		"sorted cursor":   {cursor(`{find: "c", sort: {n: 1}, batchSize: 1}`), mongo.CursorNotFound},
		"sorted pipeline": {cursor(`{aggregate: "c", pipeline: [{$limit: 50}, {$set: {m: 1}}, {$sort: {n: 1}}], cursor: {batchSize: 1}}`), mongo.CursorNotFound},
		"change stream":   {cursor(`{aggregate: "c", pipeline: [{$changeStream: {}}], cursor: {}}`), mongo.ChangeStreamHistoryLost},
		"retryable write": {func(r *rig, round int) string {
			var last string
			for i := range stockDocs {
				last = fmt.Sprintf(`{findAndModify: "c", query: {_id: %d}, update: {$inc: {n: 1}}, txnNumber: {$numberLong: "1"}, %s}`, i, lsid(round*stockDocs+i))
				r.must("%s", last)
			}
			return last
		}, mongo.IncompleteTransactionHistory},
	} {
		t.Run(name, func(t *testing.T) {
			before, r := liveHeap(), newRig(t, testLimit)
			r.stock()
			var later []string
			for round := range 12 {
				later = append(later, holder.open(r, round))
				r.expect(r.must(touchAll), "nModified", fmt.Sprint(stockDocs))
			}
			if held := liveHeap() - before; held > testLimit*9/8 {
				t.Errorf("the heap holds %d bytes under a limit of %d", held, testLimit)
			}
			r.expectShed(r.run("%s", later[0]), holder.code)
		})
	}
}

func TestHoldersThatFitAreKept(t *testing.T) {
	r := newRig(t, testLimit)
	r.stock()
	r.must(`{find: "c", limit: 1, startTransaction: true, %s}`, inTxn(1))
	plain, sorted := r.must(`{find: "c", batchSize: 1}`), r.must(`{find: "c", sort: {n: 1}, batchSize: 1}`)
	// Ten times the limit is written, but the holders see only one old version.
	for range 10 * testLimit / stockSize {
		r.must(`{update: "c", updates: [{q: {_id: 7}, u: {$inc: {n: 1}}}]}`)
	}
	r.expect(r.must(`{find: "c", filter: {n: null, _id: 7}, %s}`, inTxn(1)), "cursor.firstBatch.0._id", "7")
	r.must(`{commitTransaction: 1, $db: "admin", %s}`, inTxn(1))
	for _, opened := range []bsonx.Doc{plain, sorted} {
		r.expect(r.must(`{getMore: %s, collection: "c"}`, cursorID(opened)), "cursor.nextBatch.98._id", "99")
	}
	if pinned, queued := r.store.Pinned(), r.budget.queued; pinned != 0 || queued != 0 {
		t.Errorf("with nothing open, %d bytes count as pinned and %d as held", pinned, queued)
	}
}

func TestDroppedDataCountsWhileATransactionSeesIt(t *testing.T) {
	before, r := liveHeap(), newRig(t, testLimit)
	for round := range 12 {
		r.stock()
		r.run(`{find: "other", startTransaction: true, %s}`, inTxn(round))
		r.must(`{drop: "c"}`)
	}
	if held := liveHeap() - before; held > testLimit*9/8 {
		t.Errorf("the heap holds %d bytes under a limit of %d", held, testLimit)
	}
	runtime.KeepAlive(r)
}

func TestSmallDocumentsAreCountedAtTheirRealSize(t *testing.T) {
	before, r := liveHeap(), newRig(t, testLimit)
	r.must(`{createIndexes: "c", indexes: [{key: {n: 1}, name: "n"}, {key: {text: 1}, name: "text"}]}`)
	for first, full := 0, false; !full; first += 100 {
		if first > testLimit {
			t.Fatal("the server never became full")
		}
		full = r.Run(Request{Body: insertBody(100, func(i int) bsonx.Doc {
			n := (first + i) * 7919 % 10007
			return begin("n", bsonx.Int32(int32(n))).Add("text", bsonx.String(fmt.Sprint(n, strings.Repeat("x", n%60)))).Doc()
		})}).OutOfMemory
	}
	if held := liveHeap() - before; held < testLimit*7/8 || held > testLimit*10/8 {
		t.Errorf("the heap holds %d bytes once a limit of %d is reached", held, testLimit)
	}
	runtime.KeepAlive(r)
}

func TestOneCommandStaysWithinTheLimit(t *testing.T) {
	r := newRig(t, testLimit)
	r.stock()
	const copies = `{$set: {i: {$range: [0, 50]}}}, {$unwind: "$i"}`
	for _, stages := range []string{`{$sort: {i: -1}}`, `{$group: {_id: "$i", all: {$push: "$pad"}}}`, `{$out: "d"}`} {
		r.expectShed(r.run(`{aggregate: "c", pipeline: [%s, %s], cursor: {}}`, copies, stages), mongo.ExceededMemoryLimit)
	}
	r.expect(r.must(`{aggregate: "c", pipeline: [%s, {$count: "n"}], cursor: {}}`, copies), "cursor.firstBatch.0.n", "5000")
}

func TestSiblingsShareOneLimit(t *testing.T) {
	first := newRig(t, testLimit*3/4)
	second := &rig{TB: t, Engine: first.set.Sibling().Leader()}
	first.stock()
	second.expectShed(second.Run(Request{Body: insertBody(stockDocs, func(i int) bsonx.Doc { return padded(i, stockSize) })}), mongo.ExceededMemoryLimit)
	first.must(`{drop: "c"}`)
	second.stock()
	first.expectIDs("[]")
}

func TestLargeWriteErrorsStayWithinAReply(t *testing.T) {
	const statements = 400
	r := newRig(t, 0)
	r.must(`{create: "c", validator: {a: "%s"}}`, strings.Repeat("x", 100_000))
	for command, last := range map[string]string{
		`{insert: "c", ordered: false, documents: [` + strings.Repeat(`{}, `, statements) + `{}]}`: "writeErrors",
		`{bulkWrite: 1, $db: "admin", ordered: false, nsInfo: [{ns: "t.c"}], ops: [` +
			strings.Repeat(`{insert: 0, document: {}}, `, statements) + `{insert: 0, document: {}}]}`: "cursor.firstBatch",
	} {
		reply := r.run("%s", command).Reply
		r.expect(reply, fmt.Sprintf("%s.%d.code", last, statements), "121")
		if len(reply) > bsonx.MaxSize || !present(bsonx.Path(reply, last+".0.errInfo")) {
			t.Errorf("a reply of %d bytes begins %.200s", len(reply), reply)
		}
	}
}

func TestGetMoreMayRepeatTheSnapshotOfItsCursor(t *testing.T) {
	r := newRig(t, 0)
	r.must(`{insert: "c", documents: [{_id: 1}, {_id: 2}]}`)
	opened := r.must(`{find: "c", batchSize: 1, readConcern: {level: "snapshot"}, %s}`, lsid(1))
	r.must(`{delete: "c", deletes: [{q: {}, limit: 0}]}`)
	// The cursor outlives the server's list of snapshots.
	r.pass(snapshotHistory + maxSweepPeriod)
	seconds, ordinal := bsonx.Path(opened, "cursor.atClusterTime").Timestamp()
	body := r.body(`{getMore: %s, collection: "c", readConcern: {level: "snapshot", atClusterTime: {$timestamp: {t: %d, i: %d}}}, %s}`,
		cursorID(opened), seconds, ordinal, lsid(1))
	conn := &Conn{Node: Node{SetName: "rs0"}, Context: t.Context()}
	r.expect(r.Run(Request{Body: body, Conn: conn}).Reply, "cursor.nextBatch", "[{_id: 2}]")
}
