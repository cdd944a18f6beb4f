package command

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// start sends a command on a connection, and returns once the command waits.
func (r *rig) start(format string, args ...any) <-chan bsonx.Doc {
	waiting, reply := make(chan struct{}), make(chan bsonx.Doc, 1)
	conn := &Conn{Node: Node{SetName: "rs0"}, Context: r.Context(), Waiting: sync.OnceFunc(func() { close(waiting) })}
	body := r.body(format, args...)
	go func() { reply <- r.Run(Request{Body: body, Conn: conn}).Reply }()
	select {
	case <-waiting:
	case early := <-reply:
		r.Fatalf("the command did not wait: %s", early)
	}
	return reply
}

const (
	holdDocument = `{update: "c", updates: [{q: {_id: 1}, u: {$inc: {n: 1}}}], startTransaction: true, %s}`
	// needDocument writes something else before it comes to the document that is held.
	needDocument = `{update: "c", updates: [{q: {_id: 2}, u: {$inc: {n: 1}}, upsert: true}, {q: {_id: 1}, u: {$inc: {n: 10}}}], txnNumber: {$numberLong: "1"}, %s}`
)

func TestWriteWaitsForTransaction(t *testing.T) {
	r := newRig(t, 0)
	r.must(`{insert: "c", documents: [{_id: 1}]}`)
	r.must(holdDocument, inTxn(1))
	reply := r.start(needDocument, lsid(2))
	r.must(`{commitTransaction: 1, $db: "admin", %s}`, inTxn(1))
	r.expect(<-reply, "n", "2")
	r.expect(r.must(`{find: "c"}`), "cursor.firstBatch", "[{_id: 1, n: 11}, {_id: 2, n: 1}]")
}

func TestWriteInProcessIsBlockedWithoutEffect(t *testing.T) {
	r := newRig(t, 0)
	r.must(`{insert: "c", documents: [{_id: 1}]}`)
	r.must(holdDocument, inTxn(1))
	if !r.run(needDocument, lsid(2)).Blocked || !r.run(`{dropDatabase: 1}`).Blocked {
		t.Fatal("a write that needs what a transaction holds is not blocked")
	}
	r.expectIDs("[1]")
	r.must(`{abortTransaction: 1, $db: "admin", %s}`, inTxn(1))
	r.must(needDocument, lsid(2))
	r.expect(r.must(`{find: "c"}`), "cursor.firstBatch", "[{_id: 1, n: 10}, {_id: 2, n: 1}]")
}

func TestGetMoreAwaitsData(t *testing.T) {
	r := newRig(t, 0)
	r.must(`{create: "c", capped: true, size: 4096}`)
	r.must(`{insert: "c", documents: [{_id: 1}]}`)
	id := cursorID(r.must(`{find: "c", tailable: true, awaitData: true, filter: {_id: {$ne: 2}}}`))
	const getMore = `{getMore: %s, collection: "c", maxTimeMS: 600000}`
	r.expect(r.must(getMore, id), "cursor.nextBatch", "[]") // in process it does not wait

	reply := r.start(getMore, id)
	r.expect(r.run(getMore, id).Reply, "code", "143")
	r.must(`{insert: "c", documents: [{_id: 2}]}`)
	r.must(`{insert: "c", documents: [{_id: 3}]}`)
	r.expect(<-reply, "cursor.nextBatch", "[{_id: 3}]")

	reply = r.start(getMore, id)
	r.must(`{killCursors: "c", cursors: [%s]}`, id)
	r.expect(<-reply, "code", "237")
}

func TestMaxTimeMSStopsALongQuery(t *testing.T) {
	r := newRig(t, 0)
	r.succeed(insertBody(1000, func(int) bsonx.Doc { return bsonx.Empty }))
	// A billion documents, which would take minutes.
	body := r.body(`{aggregate: "c", cursor: {}, maxTimeMS: 20, pipeline: [{$set: {a: {$range: [0, 1000]}, b: {$range: [0, 1000]}}}, {$unwind: "$a"}, {$unwind: "$b"}, {$match: {a: -1}}]}`)
	r.expect(r.Run(Request{Body: body, Conn: &Conn{Context: t.Context()}}).Reply, "code", "50")
}

// crowdedRoom has room for a reply only once that has been waited for.
type crowdedRoom struct{ reserved bool }

func (r *crowdedRoom) TryReserve() bool { return r.reserved }

func (r *crowdedRoom) Reserve(context.Context) error {
	r.reserved = true
	return nil
}

func TestAWriteThatWaitsForRoomIsAppliedOnce(t *testing.T) {
	// The results of so many statements make a large reply.
	const statements = 1000
	increment := `{update: 0, filter: {_id: 1}, updateMods: {$inc: {n: 1}}}`
	for name, command := range map[string]string{
		"bulkWrite":     `bulkWrite: 1, $db: "admin", nsInfo: [{ns: "t.c"}], ops: [` + strings.Repeat(increment+", ", statements-1) + increment + `]`,
		"findAndModify": fmt.Sprintf(`findAndModify: "c", query: {_id: 1}, update: {$inc: {n: %d}}`, statements),
	} {
		for mode, session := range map[string]string{
			"plain":                lsid(1),
			"retryable":            lsid(1) + `, txnNumber: {$numberLong: "1"}`,
			"starting transaction": inTxn(1) + ", startTransaction: true",
			"in transaction":       inTxn(1),
		} {
			t.Run(name+" "+mode, func(t *testing.T) {
				r, room := newRig(t, 0), new(crowdedRoom)
				r.succeed(insertBody(1, func(int) bsonx.Doc { return padded(1, 2*SmallMessage) }))
				if mode == "in transaction" {
					r.must(`{find: "c", startTransaction: true, %s}`, inTxn(1))
				}
				conn := &Conn{Node: Node{SetName: "rs0"}, Context: t.Context(), Replies: room}
				reply := r.Run(Request{Body: r.body("{%s, %s}", command, session), Conn: conn}).Reply
				if codeOf(reply) != 0 || !room.reserved {
					t.Fatalf("%.300s (waited: %v)", reply, room.reserved)
				}
				if strings.HasSuffix(mode, "transaction") {
					r.must(`{commitTransaction: 1, $db: "admin", %s}`, inTxn(1))
				}
				r.expect(r.must(`{find: "c", projection: {n: 1}}`), "cursor.firstBatch.0.n", fmt.Sprint(statements))
			})
		}
	}
}
