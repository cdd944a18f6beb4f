package mongo_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/extjson"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

// request reads a command on the database d.
func request(t testing.TB, text string) (mongo.Command, mongo.Namespace, bsonx.Doc) {
	t.Helper()
	body := wiretest.Doc(t, "%s", text)
	name, subject := bsonx.First(body)
	command, own := mongo.Lookup(name), mongo.Namespace{DB: "d"}
	if command.Has(mongo.OnCollection) {
		own.Collection = bsonx.Text(subject)
	}
	return command, own, body
}

func show(v bsonx.Value) string {
	if v.Type == bsonx.TypeMissing {
		return "-"
	}
	return string(extjson.AppendValue(nil, v))
}

func TestLookup(t *testing.T) {
	for name, want := range map[string]mongo.Command{
		"findandmodify":   {Name: "findAndModify", Class: mongo.ClassWrite},
		"deleteIndexes":   {Name: "dropIndexes", Class: mongo.ClassDrop},
		"replSetStepDown": {Name: "replSetStepDown", Class: mongo.ClassCluster},
		"_flushRouting":   {Name: "_flushRouting", Class: mongo.ClassInternal},
		"FIND":            {Name: "FIND", Class: mongo.ClassUnknown},
	} {
		if got := mongo.Lookup(name); got.Name != want.Name || got.Class != want.Class {
			t.Errorf("%s is %+v", name, got)
		}
	}
}

var uses = map[string]string{
	`{"find": "c"}`:   "d.c",
	`{"insert": "c"}`: "d.c!",
	`{"aggregate": "c", "pipeline": [{"$facet": {"a": [{"$lookup": {"from": "l", "pipeline": [{"$unionWith": "u"}]}}]}}]}`: "d.c d.l d.u",
	`{"aggregate": "c", "pipeline": [{"$out": {"db": "e", "coll": "o"}}]}`:                                                 "d.c e.o!",
	`{"aggregate": "c", "pipeline": [{"$merge": {"into": "o"}}], "explain": true}`:                                         "d.c d.o",
	`{"mapReduce": "c", "out": {"inline": 1}}`:                                                                             "d.c",
	`{"mapReduce": "c", "out": {"merge": "o"}}`:                                                                            "d.c d.o!",
	`{"renameCollection": "a.b", "to": "e.f.g"}`:                                                                           "a.b! e.f.g!",
	`{"bulkWrite": 1, "nsInfo": [{"ns": "a.b"}, {"ns": "e.f"}]}`:                                                           "a.b! e.f!",
}

func TestUses(t *testing.T) {
	for text, want := range uses {
		command, own, body := request(t, text)
		var got []string
		for ns, written := range mongo.Uses(command.Name, own, body) {
			if written && mongo.Writes(command, body) {
				got = append(got, ns.String()+"!")
			} else {
				got = append(got, ns.String())
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s uses %q, want %q", text, got, want)
		}
	}
}

func TestIDsOfAFilter(t *testing.T) {
	for filter, want := range map[string]string{
		`{"_id": 1}`:                     "[1]",
		`{"_id": {"a": 1}}`:              `[{"a":1}]`,
		`{"_id": {"$eq": 1}}`:            "[1]",
		`{"_id": {"$in": [1, 2]}}`:       "[1,2]",
		`{"_id": {"$in": []}}`:           "[]",
		`{"$and": [{}, {"_id": 3}]}`:     "[3]",
		`{"_id": {"$gt": 1}}`:            "any",
		`{"$or": [{"_id": 1}, {"a":1}]}`: "any",
		`{"_id": {"$regularExpression": {"pattern": "a", "options": ""}}}`:               "any",
		`{"_id": {"$in": [1, {"$regularExpression": {"pattern": "a", "options": ""}}]}}`: "any",
	} {
		got := "any"
		if ids, ok := mongo.AppendIDs(nil, wiretest.Doc(t, "%s", filter)); ok {
			got = show(bsonx.Array(ids...))
		}
		if got != want {
			t.Errorf("%s asks for %s, want %s", filter, got, want)
		}
	}
}

// Each statement shows as its action, namespace, _id and whether it is multi, and its result as done, upserted and code.
var writes = []struct{ request, reply, want string }{
	{
		`{"insert": "c", "ordered": false, "documents": [{"_id": 1}, {}]}`, `{"ok": 1, "writeErrors": [{"index": 0, "code": 11000}]}`,
		"1 d.c 1 false: false - 11000; 1 d.c - false: true - 0",
	},
	{
		`{"delete": "c", "deletes": [{"q": {"_id": 1}, "limit": 1}, {"q": {}, "limit": 0}]}`, `{"ok": 1, "writeErrors": [{"index": 0, "code": 2}, {"index": 9}]}`,
		"3 d.c 1 false: false - 2; 3 d.c - true: false - 0",
	},
	{`{"update": "c", "updates": [{"q": {}, "multi": true}]}`, `{"ok": 0, "code": 13}`, "2 d.c - true: false - 0"},
	{`{"findAndModify": "c", "query": {"_id": 1}, "remove": true}`, `{"ok": 0, "code": 13}`, "3 d.c 1 false: false - 13"},
	{`{"findAndModify": "c", "upsert": true}`, `{"ok": 1, "lastErrorObject": {"upserted": 4}}`, "2 d.c - false: true 4 0"},
	{
		`{"bulkWrite": 1, "ops": [{"update": 1, "filter": {"_id": 1}}, {"insert": 0, "document": {"_id": 2}}], "nsInfo": [{"ns": "a.b"}, {"ns": "e.f"}]}`,
		`{"ok": 1, "cursor": {"firstBatch": [{"ok": 1, "idx": 0, "upserted": {"_id": 1}}, {"ok": 0, "idx": 1, "code": 11000}]}}`,
		"2 e.f 1 false: true 1 0; 1 a.b 2 false: false - 11000",
	},
	{`{"find": "c"}`, `{"ok": 1}`, ""},
}

func TestStatementsAndResults(t *testing.T) {
	for _, tc := range writes {
		command, own, body := request(t, tc.request)
		statements := mongo.Statements(command.Name, own, body)
		var got []string
		for i, r := range mongo.Results(command.Name, body, wiretest.Doc(t, "%s", tc.reply), len(statements)) {
			st := statements[i]
			got = append(got, fmt.Sprintf("%d %s %s %v: %v %s %d",
				st.Action, st.Namespace, show(st.ID), st.Multi, r.Done, show(r.Upserted), mongo.ErrorOf(r.Error).Code))
		}
		if strings.Join(got, "; ") != tc.want {
			t.Errorf("%s\n got %s\nwant %s", tc.request, strings.Join(got, "; "), tc.want)
		}
	}
}

func TestErrorOf(t *testing.T) {
	for reply, want := range map[string]mongo.Error{
		`{"ok": 1, "n": 1}`: {},
		`{"ok": 0, "code": 13, "codeName": "Unauthorized", "errmsg": "no"}`:             {Code: 13, Name: "Unauthorized", Message: "no"},
		`{"ok": 0, "code": 13, "writeConcernError": {"code": 64}}`:                      {Code: 13},
		`{"ok": 1, "writeConcernError": {"code": 64}, "writeErrors": [{"code": 121}]}`:  {Code: 121},
		`{"ok": 1, "writeConcernError": {"code": 64}, "writeErrors": []}`:               {Code: 64},
		`{"ok": 1, "nErrors": 1, "cursor": {"firstBatch": [{"ok": 1}, {"code": 121}]}}`: {Code: 121},
	} {
		if got := mongo.ErrorOf(wiretest.Doc(t, "%s", reply)); got != want {
			t.Errorf("%s has %+v, want %+v", reply, got, want)
		}
	}
}

func TestCodeOfLeavesOutTheWriteConcern(t *testing.T) {
	for reply, want := range map[string]mongo.Code{
		`{"ok": 1, "writeConcernError": {"code": 64}}`:                                 0,
		`{"ok": 0, "code": 13, "writeConcernError": {"code": 64}}`:                     13,
		`{"ok": 1, "writeConcernError": {"code": 64}, "writeErrors": [{"code": 121}]}`: 121,
	} {
		if got := mongo.CodeOf(wiretest.Doc(t, "%s", reply)); got != want {
			t.Errorf("%s: got %d, want %d", reply, got, want)
		}
	}
}

func TestChangesOfAnUpdate(t *testing.T) {
	for update, want := range map[string]string{
		`{"$set": {"a.b": 1}, "$setOnInsert": {"c": 1}, "$inc": {"d": 1}}`: "a $set;d $inc;",
		`{"$rename": {"a": "b"}}`: " $rename;",
		`{"a": 1, "b": 2}`:        " a;",
	} {
		st, got := mongo.Statement{Action: mongo.Update, Document: wiretest.Doc(t, "%s", update)}, ""
		for field, operator := range st.Changes() {
			got += field + " " + operator + ";"
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", update, got, want)
		}
	}
}

func TestReadQuery(t *testing.T) {
	for text, want := range map[string]mongo.Query{
		`{"find": "c", "projection": {}, "tailable": true, "noCursorTimeout": 1}`:  {Stored: true, Tailable: true, NoTimeout: true},
		`{"aggregate": "c", "pipeline": [{"$match": {}}, {"$project": {"a": 1}}]}`: {Stored: true, Projected: true},
		`{"aggregate": "c", "pipeline": [{"$project": {"a": "$b"}}]}`:              {Projected: true},
		`{"listIndexes": "c"}`: {},
		`{"aggregate": "c", "pipeline": [{"$changeStream": {"fullDocument": "updateLookup"}}]}`: {
			Tailable: true, AwaitData: true, ChangeStream: true, UpdateLookup: true, WholeEvents: true,
		},
		`{"aggregate": "c", "pipeline": [{"$skip": 1}]}`: {Stored: true, Skips: true},
	} {
		command, _, body := request(t, text)
		if got := mongo.ReadQuery(command.Name, body); got != want {
			t.Errorf("%s is %+v, want %+v", text, got, want)
		}
	}
}

func TestRoleInHello(t *testing.T) {
	for reply, want := range map[string]mongo.Role{
		`{"ismaster": true}`:                             mongo.Standalone,
		`{"isWritablePrimary": true, "msg": "isdbgrid"}`: mongo.Router,
		`{"isWritablePrimary": true, "setName": "a"}`:    mongo.Primary,
		`{"secondary": true, "setName": "a"}`:            mongo.Secondary,
		`{"arbiterOnly": true, "setName": "a"}`:          mongo.Arbiter,
		`{"secondary": false, "setName": "a"}`:           mongo.Recovering,
		`{"secondary": false, "isreplicaset": true}`:     "",
	} {
		if got := mongo.ReadHello(wiretest.Doc(t, "%s", reply)).Role; got != want {
			t.Errorf("%s is %q, want %q", reply, got, want)
		}
	}
}

func TestARetryHasTheSameHash(t *testing.T) {
	hash := func(text string) uint64 { return mongo.HashRequest(wiretest.Doc(t, "%s", text)) }
	first := hash(`{"insert": "c", "documents": [{"a": 1, "b": 2}], "lsid": {"id": 1}}`)
	if first != hash(`{"insert": "c", "documents": [{"b": 2, "a": 1}], "lsid": {"id": 2}, "maxTimeMS": 5}`) {
		t.Error("another session, time limit and field order give another hash")
	}
	if first == hash(`{"insert": "c", "documents": [{"a": 2, "b": 1}], "lsid": {"id": 1}}`) {
		t.Error("another document gives the same hash")
	}
}

func FuzzRequestAndReply(f *testing.F) {
	for _, tc := range writes {
		f.Add([]byte(wiretest.Doc(f, "%s", tc.request)), []byte(wiretest.Doc(f, "%s", tc.reply)))
	}
	for text := range uses {
		f.Add([]byte(wiretest.Doc(f, "%s", text)), []byte(bsonx.Empty))
	}
	f.Fuzz(func(t *testing.T, body, reply []byte) {
		if bsonx.Validate(body) != nil || bsonx.Validate(reply) != nil {
			return
		}
		name, _ := bsonx.First(body)
		command, own := mongo.Lookup(name), mongo.Namespace{DB: "d", Collection: "c"}
		statements := mongo.Statements(command.Name, own, body)
		if len(statements) > 0 && !command.Has(mongo.HasStatements) {
			t.Errorf("%s has statements", name)
		}
		for _, result := range mongo.Results(command.Name, body, reply, len(statements)) {
			if result.Done && (result.Error != nil || !mongo.OK(reply)) {
				t.Error("a statement is done although it failed")
			}
		}
		for ns := range mongo.Uses(command.Name, own, body) {
			if ns.Clone() != ns {
				t.Errorf("the copy of %s differs", ns)
			}
		}
		mongo.Writes(command, body)
		mongo.ReadQuery(command.Name, body)
		mongo.ReadContext(body)
		mongo.ReadIndexSpec(body)
		mongo.ReadHello(reply)
		mongo.ErrorOf(reply)
	})
}

func TestReadClientInfo(t *testing.T) {
	client := wiretest.Doc(t, `{"application": {"name": "a"}, "driver": {"name": "d", "version": "1"}}`)
	if got := mongo.ReadClientInfo(client); got != (mongo.ClientInfo{Application: "a", Driver: "d", DriverVersion: "1"}) {
		t.Errorf("%+v", got)
	}
}

func TestFingerprints(t *testing.T) {
	of := func(text string) mongo.Fingerprint {
		command, ns, body := request(t, text)
		return mongo.Statements(command.Name, ns, body)[0].Fingerprint(ns.Hash())
	}
	insert := func(doc string) string { return `{"insert": "c", "documents": [` + doc + `]}` }
	update := func(id int) string {
		return fmt.Sprintf(`{"update": "c", "updates": [{"q": {"_id": %d}, "u": {"$inc": {"n": 1}}}]}`, id)
	}
	for _, c := range []struct {
		a, b            string
		content, intent bool
	}{
		{insert(`{"_id": 1, "a": 1, "b": {"c": 2, "d": 3}}`), insert(`{"b": {"d": 3, "c": 2}, "a": 1, "_id": 2}`), true, true},
		{insert(`{"a": 1, "at": {"$date": "2026-01-01T00:00:00Z"}}`), insert(`{"a": 1, "at": {"$date": "2026-01-01T00:00:01Z"}}`), false, true},
		{insert(`{"a": {"_id": {"$oid": "000000000000000000000001"}}}`), insert(`{"a": {"_id": {"$oid": "000000000000000000000002"}}}`), false, true},
		{insert(`{"a": {"_id": 1}}`), insert(`{"a": {"_id": 2}}`), false, false},
		{insert(`{"a": [1, 2]}`), insert(`{"a": [2, 1]}`), false, false},
		{insert(`{"a": {"x": 1}, "b": {"x": 2}}`), insert(`{"a": {"x": 2}, "b": {"x": 1}}`), false, false},
		{update(1), update(1), true, true},
		{update(1), update(2), false, false},
	} {
		if a, b := of(c.a), of(c.b); (a.Content == b.Content) != c.content || (a.Intent == b.Intent) != c.intent {
			t.Errorf("%s has %v and %s has %v", c.a, a, c.b, b)
		}
	}
	if bare := of(insert(`{"_id": 1}`)); bare.Intent != 0 {
		t.Errorf("an _id alone has the intent %d", bare.Intent)
	}
}
