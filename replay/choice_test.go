package replay

import (
	"fmt"
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/replay/internal/send"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

const (
	aggregate = `{"aggregate": "c", "pipeline": [%s], "cursor": {}}`
	findOne   = `{"find": "c", "filter": {"_id": %d}}`
	// Documents 1 and 2 have the same k.
	threeDocs = `{"_id": 1, "k": 1, "v": 1, "n": 0}, {"_id": 2, "k": 1, "v": 2, "n": 0}, {"_id": 3, "k": 2, "v": 3, "n": 0}`
)

// mongos is a client of a sharded cluster, whose order of documents the bundled server cannot know.
func (s story) mongos() *wiretest.Conn {
	return s.Connect(wiretest.Client{Hello: `{"isWritablePrimary": true, "msg": "isdbgrid"}`})
}

var choiceStories = map[string]tale{
	"an updateOne that took another document": {func(s story) {
		s.insert(3, threeDocs)
		s.mongos().Send(`{"update": "c", "updates": [{"q": {"k": 1}, "u": {"$inc": {"n": 1}}}]}`).Reply(updated)
		s.a.Send(findOne, 2).Batch(0, `{"_id": 2, "k": 1, "v": 2, "n": 1}`)
		s.a.Send(`{"count": "c", "query": {"n": 1, "v": 2}}`).Reply(`{"n": 1}`)
		// No choice explains another field, another document or the number of documents.
		s.a.Send(findOne, 2).Batch(0, `{"_id": 2, "k": 1, "v": 9, "n": 0}`)
		s.a.Send(findOne, 3).Batch(0, `{"_id": 3, "k": 2, "v": 3, "n": 1}`)
		s.a.Send(`{"distinct": "c", "key": "v"}`).Reply(`{"values": [1, 2, 9]}`)
		s.a.Send(`{"count": "c"}`).Reply(`{"n": 2}`)
		// A write that goes by the open field opens another.
		s.a.Send(`{"update": "c", "updates": [{"q": {"n": 1}, "u": {"$set": {"v": 9}}, "multi": true}]}`).Reply(updated)
		s.a.Send(findOne, 2).Batch(0, `{"_id": 2, "k": 1, "v": 9, "n": 0}`)
	}, []string{
		"find unverifiable: " + outcome.OpenResult.String(), "count unverifiable: " + outcome.OpenResult.String(), "find differed: cursor.firstBatch.0.v",
		"find differed: cursor.firstBatch.0.n", "distinct differed: values.2", "count differed: n", "find unverifiable: " + outcome.OpenResult.String(),
	}},

	"an updateOne with no choice": {func(s story) {
		s.insert(3, threeDocs)
		c := s.mongos()
		c.Send(`{"update": "c", "updates": [{"q": {"v": 1}, "u": {"$inc": {"n": 1}}}]}`).Reply(updated)
		c.Send(`{"update": "c", "updates": [{"q": {"k": 1}, "u": {"$inc": {"n": 1}}, "multi": true}]}`).Reply(`{"n": 2, "nModified": 2}`)
		s.a.Send(findOne, 1).Batch(0, `{"_id": 1, "k": 1, "v": 1, "n": 9}`)
	}, []string{"find differed: cursor.firstBatch.0.n"}},

	"a deleteOne that took another document": {func(s story) {
		s.insert(3, threeDocs)
		s.mongos().Send(`{"delete": "c", "deletes": [{"q": {"k": 1}, "limit": 1}]}`).Reply(`{"n": 1}`)
		s.a.Send(findAll).Batch(0, `{"_id": 1, "k": 1, "v": 1, "n": 0}, {"_id": 3, "k": 2, "v": 3, "n": 0}`)
		s.a.Send(findOne, 3).Batch(0, ``)
		s.a.Send(`{"count": "c"}`).Reply(`{"n": 3}`)
	}, []string{"find unverifiable: " + outcome.OpenResult.String(), "find differed: cursor.firstBatch.0", "count differed: n"}},

	"a choice in a bulkWrite, by a wildcard index": {func(s story) {
		s.a.Send(`{"createIndexes": "c", "indexes": [{"key": {"$**": 1}, "name": "all"}]}`).Reply(`{}`)
		s.insert(3, threeDocs)
		s.a.Send(`{"bulkWrite": 1, "errorsOnly": true, "nsInfo": [{"ns": "shop.c"}], "ops": [{"delete": 0, "filter": {"k": 1}}], "$db": "admin"}`).
			Reply(`{"cursor": {"id": {"$numberLong": "0"}, "firstBatch": []},
				"nErrors": 0, "nInserted": 0, "nMatched": 0, "nModified": 0, "nUpserted": 0, "nDeleted": 1}`)
		s.a.Send(findOne, 2).Batch(0, ``)
	}, []string{"find unverifiable: " + outcome.OpenResult.String()}},

	"the first of a set": {func(s story) {
		const first = `{"$match": {"k": %d}}, {"$group": {"_id": "$k", "all": {"$addToSet": "$v"}, "sum": {"$sum": "$v"}}},
			{"$project": {"first": {"$first": "$all"}, "sum": 1}}`
		s.insert(3, threeDocs)
		s.a.Send(aggregate, fmt.Sprintf(first, 1)).Batch(0, `{"_id": 1, "first": 0, "sum": 3}`)
		s.a.Send(aggregate, fmt.Sprintf(first, 1)).Batch(0, `{"_id": 1, "first": 0, "sum": 9}`)
		s.a.Send(aggregate, fmt.Sprintf(first, 2)).Batch(0, `{"_id": 2, "first": 0, "sum": 3}`)
	}, []string{"aggregate unverifiable: " + outcome.OpenResult.String(), "aggregate differed: cursor.firstBatch.0.sum", "aggregate differed: cursor.firstBatch.0.first"}},

	"a number among ties": {func(s story) {
		const numbered = `{"$setWindowFields": {"sortBy": {%q: 1}, "output": {"place": {"$documentNumber": {}}}}}, {"$sort": {"_id": 1}}, {"$project": {"place": 1}}`
		s.insert(3, threeDocs)
		for _, key := range []string{"k", "v"} {
			s.a.Send(aggregate, fmt.Sprintf(numbered, key)).Batch(0, `{"_id": 1, "place": 0}, {"_id": 2, "place": 1}, {"_id": 3, "place": 3}`)
		}
	}, []string{"aggregate unverifiable: " + outcome.OpenResult.String(), "aggregate differed: cursor.firstBatch.0.place"}},

	"the first among ties": {func(s story) {
		const first = `{"$sort": {%q: 1}}, {"$group": {"_id": null, "id": {"$first": "$_id"}}}`
		s.insert(3, threeDocs)
		for _, key := range []string{"k", "v"} {
			s.a.Send(aggregate, fmt.Sprintf(first, key)).Batch(0, `{"_id": null, "id": 0}`)
		}
	}, []string{"aggregate unverifiable: " + outcome.OpenResult.String(), "aggregate differed: cursor.firstBatch.0.id"}},

	"a stored choice among ties": {func(s story) {
		const top = `{"$group": {"_id": 0, "id": {"$top": {"sortBy": {%q: 1}, "output": "$_id"}}}}, {"$out": "d"}`
		s.insert(3, threeDocs)
		s.a.Send(`{"drop": "d"}`).Reply(`{}`)
		for _, key := range []string{"v", "k"} {
			s.a.Send(aggregate, fmt.Sprintf(top, key)).Batch(0, ``)
			s.a.Send(`{"find": "d"}`).Batch(0, `{"_id": 0, "id": 0}`)
		}
	}, []string{"find differed: cursor.firstBatch.0.id", "find unverifiable: " + outcome.OpenResult.String()}},
}

func TestADeploymentIsAskedAboutChoicesOnlySoOften(t *testing.T) {
	for _, loadTest := range []bool{false, true} {
		s := newStory(t)
		s.insert(3, threeDocs)
		for range 2 * send.MaxQuestions {
			s.a.Send(`{"update": "c", "updates": [{"q": {"k": 1}, "u": {"$inc": {"n": 1}}}]}`).Reply(updated)
		}
		s.a.Send(`{"count": "c", "query": {"n": 0}}`).Reply(`{"n": 1}`)
		var seen tally
		target, options := newWatchedServer(t), everything
		options.ConnectionOrder, options.Tap = loadTest, seen.tap
		want, questions := "count unverifiable: "+outcome.OpenResult.String(), send.MaxQuestions
		if loadTest {
			want, questions = "count differed: n", 0
		}
		expect(t, onRemote(t, target.URI(), options, s.Finish()), want)
		if asked, taped := len(target.stop("find")), seen.messages.Load(); asked != questions || taped != 2*(2*send.MaxQuestions+3) {
			t.Errorf("load test %t: %d questions, and %d messages on tape", loadTest, asked, taped)
		}
	}
}
