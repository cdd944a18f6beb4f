package replay

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
	"github.com/mongosleuth/mongosleuth/replay/settings"
)

const (
	findOld   = `{"find": "old", "filter": {"_id": %d}}`
	increment = `{"update": "old", "updates": [{"q": {"_id": %d}, "u": {"$inc": {"n": 1}}}]}`
	insertOld = `{"insert": "old", "documents": [%s]}`
	collision = `{"n": 0, "writeErrors": [{"index": 0, "code": 11000, "errmsg": "E11000 duplicate key error collection: shop.old index: mail_1 dup key",
		"keyPattern": {"mail": 1}, "keyValue": {"mail": "a"}}]}`
)

var older = outcome.OlderData.String()

// earlierWrite is the reply to an update of one document, whose request came before the capture.
func (s story) earlierWrite() {
	s.Connect(wiretest.Client{MidStream: true}).Reply(updated).Last.Ending = wire.RequestUnseen
}

// insertEvent opens a stream, which shows an insert that the capture lacks.
func (s story) insertEvent(at time.Time) {
	s.b.Send(`{"aggregate": "old", "pipeline": [{"$changeStream": {}}], "cursor": {}}`).Batch(77, ``)
	s.b.Send(`{"getMore": {"$numberLong": "77"}, "collection": "old"}`).Batch(77, `{"_id": {"_data": "AA"}, "operationType": "insert", "documentKey": {"_id": 1},
		"clusterTime": {"$timestamp": {"t": %d, "i": 1}}, "fullDocument": {"_id": 1, "n": 5}, "ns": {"db": "shop", "coll": "old"}}`, at.Unix())
}

// seedStories use shop.old, whose documents are older than the capture.
var seedStories = map[string]struct {
	write func(s story)
	want  []string
}{
	"a document is verified once it has been shown": {func(s story) {
		s.a.Send(findOld, 1).Batch(0, `{"_id": 1, "n": 5}`)
		s.a.Send(increment, 1).Reply(updated)
		s.a.Send(findOld, 1).Batch(0, `{"_id": 1, "n": 6}`)
		s.a.Send(findOld, 1).Batch(0, `{"_id": 1, "n": 7}`)
		s.a.Send(findOld, 1).Batch(0, ``)
	}, []string{"find seeded: ", "find differed: cursor.firstBatch.0.n", "find differed: cursor.firstBatch.0"}},

	"a new document does not hide a known one that differs": {func(s story) {
		s.a.Send(findOld, 2).Batch(0, `{"_id": 2, "n": 5}`)
		s.a.Send(`{"find": "old", "sort": {"_id": 1}}`).Batch(0, `{"_id": 1}, {"_id": 2, "n": 6}`)
	}, []string{"find seeded: ", "find differed: cursor.firstBatch.1.n"}},

	"a deleted document does not come back": {func(s story) {
		s.a.Send(findOld, 1).Batch(0, `{"_id": 1}`)
		s.a.Send(`{"delete": "old", "deletes": [{"q": {"_id": 1}, "limit": 1}]}`).Reply(`{"n": 1}`)
		s.a.Send(findOld, 1).Batch(0, `{"_id": 1}`)
	}, []string{"find seeded: ", "find differed: cursor.firstBatch.0"}},

	"a part of a document is not taken for the whole": {func(s story) {
		s.a.Send(`{"find": "old", "projection": {"n": 1}}`).Batch(0, `{"_id": 1, "n": 5}`)
		s.a.Send(`{"find": "old", "projection": {"n": 1}}`).Batch(0, `{"_id": 1, "n": 5}`)
		s.a.Send(`{"find": "old", "projection": {"n": "$m"}}`).Batch(0, `{"_id": 1, "n": 7}`)
		s.a.Send(findOld, 1).Batch(0, `{"_id": 1, "n": 5, "more": true}`)
	}, []string{"find seeded: ", "find unverifiable: " + older, "find seeded: "}},

	"either image of a findAndModify": {func(s story) {
		const modify = `{"findAndModify": "old", "query": {"mail": %q}, "update": {"$inc": {"n": 1}}, "new": %t}`
		s.a.Send(modify, "a", false).Reply(`{"lastErrorObject": {"n": 1, "updatedExisting": true}, "value": {"_id": 1, "mail": "a", "n": 5}}`)
		s.a.Send(modify, "b", true).Reply(`{"lastErrorObject": {"n": 1, "updatedExisting": true}, "value": {"_id": 2, "mail": "b", "n": 5}}`)
		s.a.Send(findOld, 1).Batch(0, `{"_id": 1, "mail": "a", "n": 6}`)
		s.a.Send(findOld, 2).Batch(0, `{"_id": 2, "mail": "b", "n": 6}`)
	}, []string{"findAndModify seeded: ", "findAndModify seeded: ", "find differed: cursor.firstBatch.0.n"}},

	"a write shows that a document exists, and not what it holds": {func(s story) {
		s.a.Send(increment, 1).Reply(updated)
		s.a.Send(increment, 1).Reply(updated)
		s.a.Send(findOld, 1).Batch(0, `{"_id": 1, "n": 40}`)
		s.a.Send(findOld, 1).Batch(0, `{"_id": 1, "n": 40}`)
	}, []string{"update seeded: ", "find seeded: "}},

	"a key that collided": {func(s story) {
		s.a.Send(insertOld, `{"_id": 1, "mail": "a"}`).Reply(collision)
		s.a.Send(insertOld, `{"_id": 2, "mail": "a"}`).Reply(collision)
		s.a.Send(`{"find": "old", "filter": {"mail": "a"}}`).Batch(0, `{"_id": 9, "mail": "a"}`)
		s.a.Send(`{"count": "old", "query": {"mail": "a"}}`).Reply(`{"n": 1}`)
	}, []string{"insert seeded: ", "find seeded: "}},

	"a count can be too high, but not too low": {func(s story) {
		s.a.Send(`{"find": "old", "limit": 2, "sort": {"_id": 1}}`).Batch(0, `{"_id": 1}, {"_id": 2}`)
		for _, n := range []int{2, 3, 1} {
			s.a.Send(`{"count": "old"}`).Reply(`{"n": %d}`, n)
		}
	}, []string{"find seeded: ", "count unverifiable: " + older, "count differed: n"}},

	"listed indexes": {func(s story) {
		const id, unique = `{"v": 2, "key": {"_id": 1}, "name": "_id_"}`, `{"v": 2, "key": {"mail": 1}, "name": "mail_1", "unique": true}`
		s.a.Send(`{"listIndexes": "old"}`).Batch(0, id+","+unique)
		s.a.Send(insertOld, `{"_id": 1, "mail": "a"}`).Reply(`{"n": 1}`)
		s.a.Send(insertOld, `{"_id": 2, "mail": "a"}`).Reply(collision)
		s.a.Send(`{"listIndexes": "old"}`).Batch(0, id)
	}, []string{"listIndexes seeded: ", "listIndexes differed: cursor.firstBatch.1"}},

	"a text index that no reply has shown": {func(s story) {
		s.a.Send(findOld, 1).Batch(0, `{"_id": 1, "a": "tea"}`)
		s.a.Send(`{"listCollections": 1, "filter": {"name": "old"}}`).Batch(0, `{"name": "old", "type": "collection", "options": {}}`)
		s.a.Send(`{"update": "old", "updates": [{"q": {"_id": 1, "$text": {"$search": "tea"}}, "u": {"$set": {"n": 1}}}]}`).Reply(updated)
	}, []string{"find seeded: ", "update unverifiable: " + older}},

	"a listed text index in a collection with a collation": {func(s story) {
		s.a.Send(`{"listCollections": 1, "filter": {"name": "old"}}`).Batch(0, `{"name": "old", "type": "collection", "options": {"collation": {"locale": "fr"}}}`)
		s.a.Send(`{"listIndexes": "old"}`).Batch(0, `{"v": 2, "key": {"_fts": "text", "_ftsx": 1}, "name": "words", "weights": {"a": 1}}`)
		s.a.Send(insertOld, `{"_id": 1, "a": "tea"}`).Reply(`{"n": 1}`)
		s.a.Send(`{"find": "old", "filter": {"$text": {"$search": "teas"}}}`).Batch(0, `{"_id": 1, "a": "tea"}`)
	}, []string{"listCollections seeded: ", "listIndexes seeded: "}},

	"a listed validator": {func(s story) {
		s.a.Send(`{"listCollections": 1, "filter": {"name": "old"}}`).Batch(0, `{"name": "old", "type": "collection", "options": {"validator": {"n": {"$gt": 0}}}}`)
		s.a.Send(insertOld, `{"_id": 1, "n": 0}`).Reply(`{"n": 0, "writeErrors": [{"index": 0, "code": 121}]}`)
	}, []string{"listCollections seeded: "}},

	"an event of a client that the capture does not show": {func(s story) {
		s.insertEvent(s.Now())
		s.a.Send(findOld, 1).Batch(0, `{"_id": 1, "n": 5}`)
		s.a.Send(findOld, 1).Batch(0, `{"_id": 1, "n": 6}`)
	}, []string{"getMore seeded: ", "find differed: cursor.firstBatch.0.n"}},

	"an event of a stream that catches up": {func(s story) {
		s.insertEvent(s.Now().Add(-time.Hour))
		s.a.Send(findOld, 1).Batch(0, `{"_id": 1, "n": 6}`)
	}, []string{"getMore seeded: ", "find seeded: "}},

	"writes to a known document are verified": {func(s story) {
		s.a.Send(findOld, 1).Batch(0, `{"_id": 1, "n": 5}`)
		s.a.Send(increment, 1).Reply(`{"n": 1, "nModified": 0}`)
		s.a.Send(`{"update": "old", "updates": [{"q": {"_id": 1, "n": {"$gte": 9}}, "u": {"$inc": {"n": -9}}}]}`).Reply(updated)
		s.a.Send(insertOld, `{"_id": 1}`).Reply(`{"n": 1}`)
	}, []string{"find seeded: ", "update differed: nModified", "update differed: n", "insert differed: n"}},

	"a transaction from before the capture commits": {func(s story) {
		s.a.Send(findOld, 1).Batch(0, `{"_id": 1, "n": 5}`)
		s.b.Send(`{"commitTransaction": 1, "$db": "admin", %s}`, inTxn).Reply(`{}`)
		s.a.Send(findOld, 1).Batch(0, `{"_id": 1, "n": 6}`)
	}, []string{"find seeded: ", "commitTransaction unverifiable: " + outcome.OlderCursor.String(), "find seeded: "}},

	"a count that a collation or a view could lower": {func(s story) {
		s.a.Send(`{"find": "view"}`).Batch(0, `{"_id": 1, "state": "Done"}`)
		s.a.Send(`{"count": "view", "query": {"state": {"$ne": "done"}}}`).Reply(`{"n": 0}`)
		s.a.Send(increment, 1).Reply(updated)
		s.a.Send(`{"count": "view"}`).Reply(`{"n": 0}`)
	}, []string{"find seeded: ", "count unverifiable: " + older, "update seeded: ", "count unverifiable: " + older}},

	"a view that was never listed": {func(s story) {
		const onView = `{"find": "view", "filter": {"_id": 1}}`
		s.a.Send(findOld, 1).Batch(0, `{"_id": 1, "n": 5}`)
		s.b.Send(increment, 1)
		s.a.Send(onView).Batch(0, `{"_id": 1, "n": 5}`)
		s.b.Reply(updated)
		s.a.Send(onView).Batch(0, `{"_id": 1, "n": 6}`)
	}, []string{"find seeded: ", "find seeded: ", "find seeded: "}},

	"a collation that was never listed": {func(s story) {
		s.a.Send(`{"find": "old", "filter": {"mail": "a"}}`).Batch(0, `{"_id": 1, "mail": "A", "n": 5}`)
		s.a.Send(`{"update": "old", "updates": [{"q": {"mail": "a"}, "u": {"$inc": {"n": 1}}}]}`).Reply(updated)
		s.a.Send(findOld, 1).Batch(0, `{"_id": 1, "mail": "A", "n": 6}`)
	}, []string{"find seeded: ", "update unverifiable: " + older, "find seeded: "}},

	"a TTL that was never listed": {func(s story) {
		s.a.Send(findOld, 1).Batch(0, `{"_id": 1, "at": %s}`, s.Now())
		s.a.Send(findOld, 1).Batch(0, ``)
	}, []string{"find seeded: ", "find unverifiable: " + outcome.Expiry.String()}},

	"a capped collection drops its documents in an order that is not known": {func(s story) {
		s.a.Send(`{"listCollections": 1, "filter": {"name": "old"}}`).Batch(0, `{"name": "old", "type": "collection", "options": {"capped": true, "size": 4096, "max": 2}}`)
		s.a.Send(findOld, 1).Batch(0, `{"_id": 1}`)
		s.a.Send(insertOld, `{"_id": 3}`).Reply(`{"n": 1}`)
		s.a.Send(findOld, 1).Batch(0, ``)
	}, []string{"listCollections seeded: ", "find seeded: ", "find unverifiable: " + older}},

	"a transaction sees what it is shown": {func(s story) {
		s.a.Send(`{"find": "old", "filter": {"_id": 1}, %s}`, startsTxn).Batch(0, `{"_id": 1, "n": 5}`)
		s.a.Send(`{"find": "old", "filter": {"_id": 2}, %s}`, inTxn).Batch(0, `{"_id": 2, "n": 5}`)
		s.a.Send(`{"update": "old", "updates": [{"q": {"_id": 2}, "u": {"$inc": {"n": 1}}}], %s}`, inTxn).Reply(updated)
		s.a.Send(`{"commitTransaction": 1, "$db": "admin", %s}`, inTxn).Reply(`{}`)
		s.a.Send(findOld, 2).Batch(0, `{"_id": 2, "n": 6}`)
	}, []string{"find seeded: ", "find seeded: "}},

	"a write from before the capture leaves later documents to be verified": {func(s story) {
		s.earlierWrite()
		s.a.Send(findOld, 1).Batch(0, `{"_id": 1, "n": 5}`)
		s.a.Send(findOld, 1).Batch(0, `{"_id": 1, "n": 6}`)
	}, []string{"find seeded: ", "find differed: cursor.firstBatch.0.n"}},
}

func TestSeedStories(t *testing.T) {
	for name, c := range seedStories {
		t.Run(name, func(t *testing.T) {
			s := newStory(t)
			c.write(s)
			expect(t, inRequestOrder(bundledOutcomes(t, s)), c.want...)
		})
	}
}

func TestOperationTimesShowOtherWriters(t *testing.T) {
	for _, c := range []struct {
		others, seconds int
		want            outcome.Verdict
	}{{0, 12, outcome.Differed}, {2, 12, outcome.Unverifiable}, {2, 2, outcome.Unverifiable}} {
		s, others, want := newStory(t), c.others, c.want
		for second := range c.seconds {
			s.Wait(time.Second)
			at := fmt.Sprintf(`"operationTime": {"$timestamp": {"t": %d, "i": %d}}`, s.Now().Unix(), 1+others)
			s.a.Send(insertOld, fmt.Sprintf(`{"_id": %d}`, second)).Reply(`{"n": 1, %s}`, at)
			if second == 1 {
				s.a.Send(findOld, 0).Batch(0, `{"_id": 0, "changed": true}`)
			}
		}
		outcomes, warnings := onBundled(t, Options{}, s.Finish(), 5)
		if len(surprises(outcomes)) != 1 || count(outcomes, want) != 1 || warned(warnings, "replay-other-writers", "") != (others > 0) {
			t.Errorf("with %d other writes a second: %q, %v", others, surprises(outcomes), warnings)
		}
	}
}

func TestAStartIsSavedOnlyWhereNothingIsLost(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "notes"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := NewBundled(Options{Settings: settings.Settings{SaveStart: dir}}); err == nil || !strings.Contains(err.Error(), "not empty") {
		t.Errorf("got %v", err)
	}
}

func TestASavedStartIsFromBeforeTheCommittedUpdates(t *testing.T) {
	s, saved := newStory(t), filepath.Join(t.TempDir(), "start")
	s.a.Send(increment, 1).Reply(updated)
	for number, end := range []string{"abortTransaction", "commitTransaction"} {
		in := fmt.Sprintf(`%s, "txnNumber": {"$numberLong": "%d"}, "autocommit": false`, sessionA, number)
		s.a.Send(`{"update": "old", "updates": [{"q": {"_id": 1}, "u": {"$inc": {"n": %d}}}], "startTransaction": true, %s}`, 100-90*number, in).Reply(updated)
		s.a.Send(`{%q: 1, "$db": "admin", %s}`, end, in).Reply(`{}`)
	}
	s.a.Send(findOld, 1).Batch(0, `{"_id": 1, "n": 16}`)
	onBundled(t, Options{Settings: settings.Settings{SaveStart: saved}}, s.Finish(), 5)
	got, err := os.ReadFile(filepath.Join(saved, "shop", "old.bson"))
	if want := wiretest.Doc(t, `{"_id": 1, "n": 5}`); err != nil || !bytes.Equal(got, want) {
		t.Errorf("saved %q, %v", got, err)
	}
}
