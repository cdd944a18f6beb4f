package documents_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/documents"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

func TestWritesAndReads(t *testing.T) {
	const (
		two  = `{"update": "c", "updates": [{"q": {"_id": 1}, "u": {}}, {"q": {"_id": 2}, "u": {}}]}`
		none = `{"cursor": {"id": 0, "firstBatch": []}}`
		one  = `{"cursor": {"id": 0, "firstBatch": [{"_id": 1}]}}`
	)
	for _, tc := range []struct{ request, reply, want string }{
		{`{"insert": "c", "documents": [{"_id": 1}, {"_id": 2}, {"_id": 3}]}`, `{"n": 1, "writeErrors": [{"index": 1, "code": 11000}]}`, "made 1"},
		{`{"insert": "c", "documents": [{"_id": 1}]}`, `{"n": 1, "writeConcernError": {"code": 64}}`, ""},
		{two, `{"n": 2, "nModified": 2}`, "wrote 1, wrote 2"},
		{two, `{"n": 1, "nModified": 1}`, "wrote 1?, wrote 2?"},
		{two, `{"n": 2, "nModified": 0}`, ""},
		{`{"update": "c", "updates": [{"q": {"a": 1}, "u": {}, "upsert": true}]}`, `{"n": 1, "nModified": 0, "upserted": [{"index": 0, "_id": 9}]}`, "made 9"},
		{`{"findAndModify": "c", "query": {"a": 1}, "remove": true}`, `{"lastErrorObject": {"n": 1}, "value": {"_id": 4}}`, "wrote 4"},
		{`{"delete": "c", "deletes": [{"q": {"_id": 1}, "limit": 1}]}`, `{"n": 0}`, ""},

		{`{"find": "c", "filter": {"_id": 1}, "limit": 1, "singleBatch": true}`, none, "no 1"},
		{`{"find": "c", "filter": {"_id": {"$in": [1.0, 2]}}}`, one, "read 1, no 2"},
		{`{"find": "c", "filter": {"_id": {"$in": [1, 2]}}, "limit": 1}`, one, "read 1"},
		{`{"find": "c", "filter": {"_id": {"$in": [1, 2]}}}`, `{"cursor": {"id": 5, "firstBatch": [{"_id": 1}]}}`, "read 1"},
		{`{"find": "c", "filter": {"_id": 1}, "projection": {"_id": 0}}`, `{"cursor": {"id": 0, "firstBatch": [{}]}}`, "read 1"},
		{`{"find": "c", "filter": {"_id": 1, "a": 1}}`, none, ""},
		{`{"find": "c", "filter": {"_id": 1}, "skip": 1}`, none, ""},
		{`{"find": "c", "filter": {"a": 1}}`, one, ""},
		{`{"aggregate": "c", "pipeline": [{"$match": {"_id": 1}}, {"$limit": 1}]}`, none, "no 1"},
		{`{"aggregate": "c", "pipeline": [{"$match": {"_id": 1}}, {"$match": {"a": 1}}]}`, none, ""},
		{`{"aggregate": "c", "pipeline": [{"$match": {"_id": 1}}, {"$unwind": "$a"}]}`, none, ""},
	} {
		run, pass, err := rule.Start(rule.Settings{}, nil, rule.Facts{documents.Fact})
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		note := func(verb string, id bsonx.Value, mark string) {
			got = append(got, fmt.Sprint(verb, " ", captured.Of(id), mark))
		}
		documents.Fact.Of(pass).OnWrite(func(w documents.Write) {
			note(map[bool]string{true: "made", false: "wrote"}[w.Created], w.ID, words.When(!w.Sure, "?"))
		})
		documents.Fact.Of(pass).OnRead(func(*history.Op) bool { return true }, func(r documents.Read) { note(map[bool]string{true: "no", false: "read"}[r.Absent()], r.ID, "") })
		s := wiretest.New(t)
		s.Connect(wiretest.Client{}).Send("%s", tc.request).Reply("%s", tc.reply)
		history.New(run.Observe).Feed(s.Finish())
		if text := strings.Join(got, ", "); text != tc.want {
			t.Errorf("%s answered by %s gives %q, want %q", tc.request, tc.reply, text, tc.want)
		}
	}
}

func TestEqualNumbersAreOneID(t *testing.T) {
	key := func(id bsonx.Value) documents.Key {
		return documents.KeyOf(mongo.Namespace{DB: "a", Collection: "b"}, id)
	}
	if key(bsonx.Int32(1)) != key(bsonx.Double(1)) || key(bsonx.Int64(1)) == key(bsonx.Double(1.5)) {
		t.Error("keys do not follow the values of numbers")
	}
}
