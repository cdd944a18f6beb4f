package server_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server"
)

func request(command string) server.Request {
	var body bson.Raw
	if err := bson.UnmarshalExtJSON([]byte(command), false, &body); err != nil {
		panic(err)
	}
	return server.Request{Body: new(bsonx.Builder).AddAll(body).Add("$db", bsonx.String("shop")).Doc()}
}

func ExampleServer_Run() {
	s := server.New(server.Options{})
	s.Run(request(`{"insert": "orders", "documents": [{"_id": "a", "state": "new"}, {"_id": "b", "state": "paid"}]}`))
	result := s.Run(request(`{"find": "orders", "filter": {"state": "paid"}}`))
	fmt.Println(result.Reply.Lookup("cursor", "firstBatch", "0"))
	fmt.Printf("%+v\n", result.Plan)
	// Output:
	// {"_id": "b","state": "paid"}
	// {Scan:true Index: Examined:2 Held:2}
}

func TestSearchCountsWhatMongoDBWouldExamineToo(t *testing.T) {
	s := server.New(server.Options{})
	s.Run(request(`{"insert": "c", "documents": [{"_id": 1, "a": 1}, {"_id": 2, "a": 2}, {"_id": 3, "a": 2}]}`))
	s.Run(request(`{"createIndexes": "c", "indexes": [{"key": {"a": 1}, "name": "a"}, {"key": {"mail": "hashed"}, "name": "mail"}]}`))
	const aggregate = `{"aggregate": "c", "cursor": {}, "pipeline": [%s]}`
	for command, want := range map[string]wire.Search{
		`{"find": "c", "filter": {"b": 2}}`:                 {Known: true, Scan: true, Examined: 3},
		`{"find": "c", "filter": {"mail": 2}}`:              {Scan: true, Examined: 3},
		`{"find": "c", "filter": {"email": 2}}`:             {Known: true, Scan: true, Examined: 3},
		`{"find": "c", "filter": {"a": {"$regex": "x"}}}`:   {Known: true, Scan: true},
		`{"find": "c", "filter": {"a": {"$regex": "^xy"}}}`: {Known: true},
		`{"count": "c"}`: {},
		fmt.Sprintf(aggregate, `{"$match": {"a": 2}}, {"$lookup": {"from": "c", "localField": "a", "foreignField": "a", "as": "b"}}`): {Known: true, Examined: 6},
		fmt.Sprintf(aggregate, `{"$group": {"_id": "$a"}}, {"$match": {"n": 2}}`):                                                     {Known: true, Scan: true, Examined: 3},
		fmt.Sprintf(aggregate, `{"$sample": {"size": 1}}`):                                                                            {Scan: true, Examined: 3},
	} {
		if got := s.Run(request(command)).Search; got != want {
			t.Errorf("%s: %+v, want %+v", command, got, want)
		}
	}
}

func TestPlanNamesTheIndex(t *testing.T) {
	s := server.New(server.Options{})
	s.Run(request(`{"insert": "c", "documents": [{"_id": 1, "a": 1}, {"_id": 2, "a": 2}, {"_id": 3, "a": 2}]}`))
	s.Run(request(`{"createIndexes": "c", "indexes": [{"key": {"a": 1}, "name": "by_a"}]}`))
	for command, want := range map[string]server.Plan{
		`{"find": "c", "filter": {"_id": 2}}`:                                                    {Index: "_id_", Examined: 1, Held: 3},
		`{"aggregate": "c", "pipeline": [{"$match": {"a": 2}}], "cursor": {}}`:                   {Index: "by_a", Examined: 2, Held: 3},
		`{"delete": "c", "deletes": [{"q": {"b": 1}, "limit": 0}, {"q": {"a": 9}, "limit": 0}]}`: {Scan: true, Examined: 3, Held: 3},
		`{"find": "missing"}`: {},
	} {
		if got := s.Run(request(command)).Plan; got != want {
			t.Errorf("%s: plan %+v, want %+v", command, got, want)
		}
	}
}

func TestWhatIsLackingIsNamed(t *testing.T) {
	for command, want := range map[string]string{
		`{"mapReduce": "c"}`: "mapReduce",
		`{"delete": "c", "deletes": [{"q": {"$where": "true"}, "limit": 0}]}`: "$where",
		`{"frobnicate": "c"}`: "",
	} {
		result := server.New(server.Options{}).Run(request(command))
		if result.Unsupported != want || bytes.Contains(result.Reply, []byte("unsupportedFeature")) != (want != "") {
			t.Errorf("%s: unsupported %q, want %q; reply %s", command, result.Unsupported, want, result.Reply)
		}
	}
}

func TestGeneratedIDs(t *testing.T) {
	upserts := request(`{"update": "c", "updates": [{"q": {"a": 1}, "u": {}, "upsert": true}, {"q": {"a": 2}, "u": {}, "upsert": true}]}`)
	upserts.IDs = map[int]bsoncore.Value{1: bsonx.String("recorded")}
	options := server.Options{Clock: func() time.Time { return time.Unix(1e9, 0) }}
	s := server.New(options)
	if first, again := s.Run(upserts).Reply, server.New(options).Run(upserts).Reply; !bytes.Equal(first, again) {
		t.Errorf("two runs on one clock differ:\n%s\n%s", first, again)
	}
	if s.Document("shop", "c", bsonx.String("recorded")) == nil {
		t.Error("the upsert did not use the _id that it was given")
	}
}

func TestStateOfCollections(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	s := server.New(server.Options{Clock: func() time.Time { return now }})
	s.Run(request(`{"createIndexes": "c", "indexes": [{"key": {"at": 1}, "name": "ttl", "expireAfterSeconds": 10}]}`))
	s.Run(request(`{"insert": "c", "documents": [{"_id": 1, "at": {"$date": "2030-01-01T00:00:00Z"}}, {"_id": 2}]}`))
	expect := func(when string, documents, overdue int) {
		t.Helper()
		all := s.Collections()
		if c, _ := s.Collection("shop", "c"); len(all) != 1 || c.Documents != documents || c.Overdue != overdue || len(c.Indexes) != 2 {
			t.Errorf("%s: %+v, want %d documents, %d overdue and 2 indexes", when, all, documents, overdue)
		}
	}
	now = now.Add(30 * time.Second)
	expect("before the monitor runs", 2, 1)
	now = now.Add(30 * time.Second)
	expect("after it has", 1, 0)
	s.Empty("shop", "c")
	expect("once emptied", 0, 0)
	if s.Document("shop", "c", bsonx.Int32(2)) != nil {
		t.Error("an emptied collection still has its document")
	}
}

// MongoDB 8.0 gives these answers to inserts and to updates.
func TestAnEmptyDocumentAddsNoLevelOfNesting(t *testing.T) {
	s := server.New(server.Options{})
	for innermost, tooDeep := range map[string]bool{`{}`: false, `[]`: false, `{"b": 1}`: true} {
		doc := strings.Repeat(`{"a": `, 180) + innermost + strings.Repeat("}", 180)
		for _, command := range []string{
			`{"insert": "c", "documents": [` + doc + `]}`,
			`{"update": "c", "updates": [{"q": {"_id": 1}, "u": {"$set": ` + doc + `}, "upsert": true}]}`,
		} {
			if reply := s.Run(request(command)).Reply; bsonx.Has(reply, "writeErrors") != tooDeep {
				t.Errorf("%.10s with %s at level 181: %s", command, innermost, reply)
			}
		}
	}
}
