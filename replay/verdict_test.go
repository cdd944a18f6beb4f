package replay

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

const (
	findAll = `{"find": "c", "sort": {"_id": 1}}`
	getMore = `{"getMore": {"$numberLong": "77"}, "collection": "c"}`
	setN    = `{"update": "c", "updates": [{"q": {"_id": %d}, "u": {"$set": {"n": %d}}}]}`
	updated = `{"n": 1, "nModified": 1}`
	watch   = `{"aggregate": "c", "pipeline": [{"$changeStream": {%s}}], "cursor": {}}`

	deleteGenerated = `{"delete": %q, "deletes": [{"q": {"_id": {"$oid": "0123456789abcdef01234567"}}, "limit": 1}]}`
)

// inserted is the change event of a document's insert.
func inserted(token string, id int) string {
	return fmt.Sprintf(`{"_id": {"_data": %q}, "operationType": "insert", "fullDocument": {"_id": %d},
		"ns": {"db": "shop", "coll": "c"}, "documentKey": {"_id": %[2]d}}`, token, id)
}

// tale is a story with the same outcomes on any correct target. It lists those that are not matched.
type tale struct {
	write func(s story)
	want  []string
}

func allStories() map[string]tale {
	all := maps.Clone(stories)
	maps.Copy(all, refusalStories)
	maps.Copy(all, choiceStories)
	return all
}

var stories = map[string]tale{
	"a changed field": {func(s story) {
		s.insert(2, `{"_id": 1, "n": 1}, {"_id": 2, "n": 2}`)
		s.a.Send(findAll).Batch(0, `{"_id": 1, "n": 1}, {"_id": 2, "n": 3}`)
	}, []string{"find differed: cursor.firstBatch.1.n"}},

	"an error that the recording lacks": {func(s story) {
		s.insert(1, `{"_id": 1}`)
		s.insert(1, `{"_id": 1}`)
	}, []string{"insert differed: n"}},

	"batches cut elsewhere": {func(s story) {
		s.insert(3, `{"_id": 1}, {"_id": 2}, {"_id": 3}`)
		s.a.Send(findAll).Batch(77, `{"_id": 1}`)
		s.b.Send(getMore).Batch(0, `{"_id": 2}, {"_id": 3}`)
		s.a.Send(`{"find": "c", "sort": {"_id": 1}, "batchSize": 1}`).Batch(0, `{"_id": 1}, {"_id": 2}, {"_id": 3}`)
	}, nil},

	"a cursor read on another connection and killed": {func(s story) {
		s.insert(3, `{"_id": 1}, {"_id": 2}, {"_id": 3}`)
		s.a.Send(`{"find": "c", "sort": {"_id": 1}, "batchSize": 1, %s}`, sessionA).Batch(77, `{"_id": 1}`)
		s.b.Send(`{"getMore": {"$numberLong": "77"}, "collection": "c", "batchSize": 1, %s}`, sessionA).Batch(77, `{"_id": 2}`)
		s.a.Send(`{"killCursors": "c", "cursors": [{"$numberLong": "77"}], %s}`, sessionA).Reply(`{"cursorsKilled": [{"$numberLong": "77"}]}`)
	}, nil},

	"a cursor older than the capture": {func(s story) {
		s.a.Send(getMore).Batch(0, `{"_id": 2}`)
	}, []string{"getMore unverifiable: " + outcome.OlderCursor.String()}},

	"a read that raced a write": {func(s story) {
		s.insert(2, `{"_id": 1, "n": 0}, {"_id": 2, "n": 0}`)
		s.a.Send(setN, 1, 1)
		s.b.Send(`{"find": "c", "filter": {"_id": 1}}`).Batch(0, `{"_id": 1, "n": 9}`)
		s.b.Send(`{"find": "c", "filter": {"_id": 2}}`).Batch(0, `{"_id": 2, "n": 9}`)
		s.a.Reply(updated)
	}, []string{"find unverifiable: " + outcome.Race.String(), "find differed: cursor.firstBatch.0.n"}},

	"untimed requests that may have raced": {func(s story) {
		a, b := s.Connect(wiretest.Client{Untimed: true}), s.Connect(wiretest.Client{Untimed: true})
		const find = `{"find": "c", "filter": {"_id": %d}}`
		s.insert(3, `{"_id": 1, "n": 0}, {"_id": 2, "n": 0}, {"_id": 3, "n": 0}`)
		b.Send(find, 1).Batch(0, `{"_id": 1, "n": 1}`)
		a.Send(setN, 1, 1).Reply(updated)
		a.Send(setN, 2, 1).Reply(updated)
		a.Send(setN, 3, 1).Reply(updated)
		b.Send(find, 2).Batch(0, `{"_id": 2, "n": 0}`)
		// This one was sent after the last reply on its connection, when the write had ended.
		b.Send(find, 3).Batch(0, `{"_id": 3, "n": 0}`)
	}, []string{"find unverifiable: " + outcome.Race.String(), "find unverifiable: " + outcome.Race.String(), "find differed: cursor.firstBatch.0.n"}},

	"two writes that raced leave their document in doubt": {func(s story) {
		s.insert(1, `{"_id": 1, "n": 0}`)
		s.a.Send(setN, 1, 1)
		s.b.Send(setN, 1, 2).Reply(updated)
		s.a.Reply(updated)
		s.a.Send(findAll).Batch(0, `{"_id": 1, "n": 9}`)
	}, []string{"find unverifiable: " + outcome.Race.String()}},

	"a gap, until the collection begins again": {func(s story) {
		s.b.Gap(wire.Client)
		s.a.Send(findAll).Batch(0, `{"_id": 1}`)
		s.a.Send(`{"dropDatabase": 1}`).Reply(`{}`)
		s.a.Send(findAll).Batch(0, `{"_id": 1}`)
	}, []string{"find unverifiable: " + outcome.Gap.String(), "find differed: cursor.firstBatch.0"}},

	"a lost reply whose retry stored the document": {func(s story) {
		s.b.Send(`{"insert": "c", "documents": [{"_id": 1}]}`).Close(wire.Server)
		s.insert(1, `{"_id": 1}`)
	}, []string{"insert unverifiable: " + outcome.NoReply.String()}},

	"a refused write is not applied": {func(s story) {
		s.a.Send(`{"insert": "c", "documents": [{"_id": 1}]}`).Fail(10107, "not primary")
		s.a.Send(findAll).Batch(0, ``)
	}, []string{"insert skipped: " + outcome.Refused.String()}},

	"a retryable write is applied once": {func(s story) {
		s.insert(1, `{"_id": 1, "n": 0}`)
		for _, c := range []*wiretest.Conn{s.a, s.b} {
			c.Send(`{"update": "c", "updates": [{"q": {"_id": 1}, "u": {"$inc": {"n": 1}}}], %s}`, retryable).Reply(updated)
		}
		s.a.Send(findAll).Batch(0, `{"_id": 1, "n": 1}`)
	}, nil},

	"an upsert keeps the recorded id": {func(s story) {
		const id = `{"$oid": "0123456789abcdef01234567"}`
		s.a.Send(`{"update": "c", "updates": [{"q": {"k": 1}, "u": {"$set": {"n": 1}}, "upsert": true}]}`).
			Reply(`{"n": 1, "nModified": 0, "upserted": [{"index": 0, "_id": %s}]}`, id)
		s.a.Send(findAll).Batch(0, `{"_id": %s, "k": 1, "n": 1}`, id)
	}, nil},

	"a bulk upsert whose reply hides the generated id": {func(s story) {
		s.a.Send(`{"bulkWrite": 1, "errorsOnly": true, "nsInfo": [{"ns": "shop.c"}], "$db": "admin",
			"ops": [{"update": 0, "filter": {"k": 1}, "updateMods": {"$set": {"n": 1}}, "upsert": true}]}`).
			Reply(`{"cursor": {"id": {"$numberLong": "0"}, "firstBatch": []},
				"nErrors": 0, "nInserted": 0, "nMatched": 0, "nModified": 0, "nUpserted": 1, "nDeleted": 0}`)
		s.a.Send(deleteGenerated, "c").Reply(`{"n": 1}`)
	}, []string{"delete unverifiable: " + outcome.GeneratedID.String()}},

	"an id that $out generated": {func(s story) {
		s.insert(1, `{"_id": 1, "n": 1}`)
		s.a.Send(`{"aggregate": "c", "pipeline": [{"$project": {"_id": 0}}, {"$out": "d"}], "cursor": {}}`).Batch(0, ``)
		s.a.Send(deleteGenerated, "d").Reply(`{"n": 1}`)
		s.a.Send(`{"count": "d"}`).Reply(`{"n": 0}`)
	}, []string{"delete unverifiable: " + outcome.GeneratedID.String(), "count unverifiable: " + outcome.GeneratedID.String()}},

	"a $merge that failed part way": {func(s story) {
		s.insert(2, `{"_id": 1, "n": 0}, {"_id": 2, "n": 1}`)
		s.a.Send(`{"aggregate": "c", "pipeline": [{"$set": {"n": {"$divide": [1, "$n"]}}}, {"$merge": "d"}], "cursor": {}}`).Fail(2, "by zero")
		s.a.Send(`{"count": "d"}`).Reply(`{"n": 1}`)
	}, []string{"count unverifiable: " + outcome.OpenResult.String()}},

	"a set that $out stored": {func(s story) {
		s.insert(1, `{"_id": 1, "n": 1}`)
		s.a.Send(`{"aggregate": "c", "pipeline": [{"$group": {"_id": 0, "all": {"$addToSet": "$n"}}}, {"$out": "sets"}], "cursor": {}}`).Batch(0, ``)
		s.a.Send(`{"count": "sets", "query": {"all": [2, 1]}}`).Reply(`{"n": 1}`)
	}, []string{"count unverifiable: " + outcome.OpenResult.String()}},

	"unwound documents tie on their id": {func(s story) {
		const unwound = `{"aggregate": "c", "pipeline": [{"$unwind": "$n"}, {"$sort": {"_id": 1}}], "cursor": {}}`
		s.insert(2, `{"_id": 1, "n": [1, 2]}, {"_id": 2, "n": [3]}`)
		s.a.Send(unwound).Batch(0, `{"_id": 1, "n": 2}, {"_id": 1, "n": 1}, {"_id": 2, "n": 3}`)
		s.a.Send(unwound).Batch(0, `{"_id": 2, "n": 3}, {"_id": 1, "n": 1}, {"_id": 1, "n": 2}`)
	}, []string{"aggregate differed: cursor.firstBatch.0._id"}},

	"a lookup that missed a later write": {func(s story) {
		s.insert(1, `{"_id": 1, "n": 0}`)
		s.b.Send(watch, `"fullDocument": "updateLookup"`).Batch(77, ``)
		s.a.Send(setN, 1, 1).Reply(updated)
		s.b.Send(getMore)
		s.a.Send(setN, 1, 2).Reply(updated)
		s.b.Batch(77, `{"_id": {"_data": "AA"}, "operationType": "update", "fullDocument": {"_id": 1, "n": 1},
			"ns": {"db": "shop", "coll": "c"}, "documentKey": {"_id": 1},
			"updateDescription": {"updatedFields": {"n": 1}, "removedFields": [], "truncatedArrays": []}}`)
	}, []string{"getMore unverifiable: " + outcome.UpdateLookup.String()}},

	"the server's clock": {func(s story) {
		s.insert(1, `{"_id": 1}`)
		s.a.Send(`{"update": "c", "updates": [{"q": {"_id": 1}, "u": {"$currentDate": {"at": true}}}]}`).Reply(updated)
		s.a.Send(findAll).Batch(0, `{"_id": 1, "at": %s}`, wiretest.Epoch.Add(time.Hour))
	}, []string{"find unverifiable: " + outcome.Random.String()}},

	"a transaction across connections": {func(s story) {
		s.insert(1, `{"_id": 1}`)
		s.a.Send(`{"insert": "c", "documents": [{"_id": 2}], %s}`, startsTxn).Reply(`{"n": 1}`)
		s.a.Send(findAll).Batch(0, `{"_id": 1}`)
		s.b.Send(`{"commitTransaction": 1, %s, "$db": "admin"}`, inTxn).Reply(`{}`)
		s.a.Send(findAll).Batch(0, `{"_id": 1}, {"_id": 2}`)
	}, nil},

	"a transaction that is never ended": {func(s story) {
		s.insert(1, `{"_id": 1, "n": 0}`)
		s.a.Send(`{"update": "c", "updates": [{"q": {"_id": 1}, "u": {"$set": {"n": 1}}}], %s}`, startsTxn).Reply(updated)
		s.Wait(2 * time.Minute)
		s.b.Send(setN, 1, 1).Reply(updated)
	}, nil},

	"a killed transaction under the Stable API": {func(s story) {
		const api = `"apiVersion": "1", "apiStrict": true, "apiDeprecationErrors": true`
		s.insert(1, `{"_id": 1, "n": 0}`)
		s.a.Send(`{"update": "c", "updates": [{"q": {"_id": 1}, "u": {"$set": {"n": 1}}}], %s, %s}`, startsTxn, api).Reply(updated)
		s.b.Send(`{"killSessions": [%s], "$db": "admin"}`, strings.TrimPrefix(sessionA, `"lsid": `)).Reply(`{}`)
		s.b.Send(setN, 1, 1).Reply(updated)
		s.b.Send(`{"find": "c", "batchSize": 0, %s, %s}`, sessionB, api).Batch(0, `{"_id": 1, "n": 1}`)
	}, []string{"killSessions skipped: " + outcome.SessionUpkeep.String()}},

	"the results of a retryable bulkWrite are read on": {func(s story) {
		s.a.Send(`{"bulkWrite": 1, "nsInfo": [{"ns": "shop.c"}], "cursor": {"batchSize": 1}, "$db": "admin", %s,
			"ops": [{"insert": 0, "document": {"_id": 1}}, {"insert": 0, "document": {"_id": 2}}]}`, retryable).
			Reply(bulkReply, `{"ok": 1, "idx": 0, "n": 1}, {"ok": 1, "idx": 1, "n": 1}`, 0, 2)
	}, nil},

	"a cluster time from the future": {func(s story) {
		const then = `{"$timestamp": {"t": 4000000000, "i": 1}}`
		s.insert(1, `{"_id": 1}`)
		s.a.Send(`{"find": "c", "readConcern": {"afterClusterTime": %s}, "$clusterTime": {"clusterTime": %[1]s}, %s}`, then, sessionB).Batch(0, `{"_id": 1}`)
	}, nil},

	"a change stream resumed by its token": {func(s story) {
		s.insert(1, `{"_id": 0}`)
		s.b.Send(watch, ``).Batch(77, ``)
		s.insert(1, `{"_id": 1}`)
		s.b.Send(getMore).Batch(77, "%s", inserted("AA", 1))
		s.b.Send(`{"killCursors": "c", "cursors": [{"$numberLong": "77"}]}`).Reply(`{}`)
		s.insert(1, `{"_id": 2}`)
		s.b.Send(watch, `"resumeAfter": {"_data": "AA"}`).Batch(78, "%s", inserted("AB", 2))
	}, nil},

	"a change stream started at the time of a batch of inserts": {func(s story) {
		const then = `{"$timestamp": {"t": 1000, "i": 1}}`
		timed := func(token string, id int) string { return `{"clusterTime": ` + then + `, ` + inserted(token, id)[1:] }
		s.insert(1, `{"_id": 0}`)
		s.b.Send(watch, ``).Batch(77, ``)
		s.insert(2, `{"_id": 1}, {"_id": 2}`)
		s.b.Send(getMore).Batch(77, "%s, %s", timed("AA", 1), timed("AB", 2))
		s.b.Send(watch, `"startAtOperationTime": `+then).Batch(78, "%s, %s", timed("AA", 1), timed("AB", 2))
	}, nil},

	"a change stream started after one that ended in its first batch": {func(s story) {
		s.insert(1, `{"_id": 0}`)
		s.b.Send(watch, ``).Batch(77, ``)
		s.insert(1, `{"_id": 1}`)
		s.b.Send(getMore).Batch(77, "%s", inserted("AA", 1))
		s.a.Send(`{"drop": "c", "writeConcern": {"w": "majority"}}`).Reply(`{}`)
		s.b.Send(watch, `"resumeAfter": {"_data": "AA"}`).Batch(0, `
			{"_id": {"_data": "AB"}, "operationType": "drop", "ns": {"db": "shop", "coll": "c"}},
			{"_id": {"_data": "AC"}, "operationType": "invalidate"}`)
		s.insert(1, `{"_id": 2}`)
		s.b.Send(watch, `"startAfter": {"_data": "AC"}`).Batch(78, "%s", inserted("AD", 2))
	}, nil},

	"a server that asks itself, on a connection whose handshake is not seen": {func(s story) {
		s.b.Send(`{"listCollections": 1, "filter": {"name": "tmp.agg_out.1"}, "$client": {"application": {"name": "a"}}}`).
			Batch(0, `{"name": "tmp.agg_out.1", "type": "collection"}`)
	}, []string{"listCollections skipped: " + outcome.BetweenServers.String()}},

	"what is never replayed": {func(s story) {
		s.a.Send(`{"shutdown": 1, "$db": "admin"}`).Reply(`{}`)
		s.a.Send(`{"createUser": "x", "pwd": "y", "roles": []}`).Reply(`{}`)
		s.a.Send(`{"replSetStepDown": 1, "$db": "admin"}`).Reply(`{}`)
		s.a.Send(`{"dropDatabase": 1, "$db": "admin"}`).Reply(`{}`)
		s.a.Send(`{"aggregate": "c", "pipeline": [{"$out": {"db": "admin", "coll": "system.users"}}], "cursor": {}}`).Batch(0, ``)
		s.a.Send(`{"vendorsOwn": 1}`).Reply(`{}`)
	}, []string{
		"shutdown skipped: " + outcome.ServerSettings.String(), "createUser skipped: " + outcome.Users.String(), "replSetStepDown skipped: " + outcome.Replication.String(),
		"dropDatabase skipped: " + outcome.ServerState.String(), "aggregate skipped: " + outcome.ServerState.String(), "vendorsOwn skipped: " + outcome.OtherVendor.String(),
	}},
}

func TestStories(t *testing.T) {
	for name, c := range allStories() {
		t.Run(name, func(t *testing.T) {
			s := newStory(t)
			c.write(s)
			events := s.Finish()
			t.Run("bundled", func(t *testing.T) {
				outcomes, _ := onBundled(t, Options{}, events, 3)
				expect(t, inRequestOrder(outcomes), c.want...)
			})
			t.Run("URI", func(t *testing.T) { expect(t, onRemote(t, newServer(t).URI, everything, events), c.want...) })
		})
	}
}
