//go:build integration

package restore

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
)

// work makes every kind of oplog entry that mongodump --oplog takes.
func (p peer) work() {
	p.t.Helper()
	r := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		path := []string{"a", "a.b", "a.0", "a.2.b", "l", "l.1", "l.4.x", "z"}[r.IntN(8)]
		value := []string{`1`, `"text"`, `{"b": [1, 2]}`, `[1, {"b": 2}, {"b": 3}]`}[r.IntN(4)]
		update := []string{
			`{"$set": {%q: %s}}`, `{"$set": {%q: %s}}`, `{"$unset": {%q: %s}}`, `{"$push": {%q: %s}}`, `{"$pull": {%q: %s}}`,
			`[{"$set": {"last": %q, "a": {"$literal": %s}, "l": {"$slice": [[1, 2, 3], 2]}}}]`, `{"replaced": %q, "a": %s, "pad": "` + strings.Repeat("x", 200) + `"}`,
		}[r.IntN(7)]
		id := r.IntN(12)
		// Many of these do not fit the document, and fail.
		_ = p.client.Database("shop").RunCommand(p.t.Context(), bson.Raw(raw(p.t, fmt.Sprintf(
			`{"update": "c", "updates": [{"q": {"_id": %d}, "u": %s, "upsert": true}]}`, id, fmt.Sprintf(update, path, value)))))
		if r.IntN(40) == 0 {
			p.do("shop", fmt.Sprintf(`{"delete": "c", "deletes": [{"q": {"_id": %d}, "limit": 1}]}`, id))
		}
	}
	p.insert("shop", "c", 50, `{"_id": "batch %d"}`)
	p.remove("shop", "c", `{"_id": {"$gt": "batch 3"}}`)
	session, err := p.client.StartSession()
	must(p.t, err)
	_, err = session.WithTransaction(p.t.Context(), func(ctx context.Context) (any, error) {
		if _, err := p.client.Database("shop").Collection("inTransaction").InsertMany(ctx, make([]struct{}, 7)); err != nil {
			return nil, err
		}
		return p.client.Database("shop").Collection("c").UpdateMany(ctx, bson.M{}, bson.M{"$inc": bson.M{"n": 1}})
	})
	must(p.t, err)
	p.do("shop", createIndex("c", `"name": "t", "key": {"at": 1}, "expireAfterSeconds": 60`), createIndex("empty", `"name": "e", "key": {"e": 1}`),
		`{"collMod": "c", "index": {"keyPattern": {"at": 1}, "expireAfterSeconds": 600}}`, `{"collMod": "c", "index": {"name": "t", "hidden": true}}`,
		`{"collMod": "c", "validator": {"bad": {"$exists": false}}}`, `{"dropIndexes": "c", "index": "old"}`,
		`{"drop": "again"}`, `{"create": "again", "collation": {"locale": "de"}}`, `{"insert": "again", "documents": [{"_id": "new"}]}`, `{"drop": "gone"}`,
		`{"collMod": "capped", "cappedSize": 8192}`, `{"create": "newView", "viewOn": "c"}`, `{"collMod": "view", "viewOn": "again", "pipeline": []}`, `{"drop": "oldView"}`,
		`{"create": "newSeries", "timeseries": {"timeField": "at", "metaField": "m"}, "expireAfterSeconds": 9999}`,
		`{"collMod": "series", "timeseries": {"granularity": "minutes"}}`, `{"collMod": "series", "expireAfterSeconds": "off"}`,
		`{"createUser": "late", "pwd": "secret", "roles": []}`, `{"grantRolesToUser": "early", "roles": ["read"]}`)
	for range 3 {
		p.insert("shop", "capped", 2, `{"n": %d}`)
		p.insert("shop", "series", 2, `{"m": 1, "n": %d, "at": `+date(0)+`}`)
		p.insert("shop", "newSeries", 2, `{"m": %d, "at": `+date(0)+`}`)
	}
	p.do("other", `{"dropDatabase": 1}`)
}

func (p peer) seed() {
	p.t.Helper()
	p.do("shop", createIndex("c", `"name": "old", "key": {"old": 1}`), `{"create": "capped", "capped": true, "size": 4096, "max": 3}`,
		`{"create": "view", "viewOn": "c"}`, `{"create": "oldView", "viewOn": "c"}`, `{"createUser": "early", "pwd": "secret", "roles": []}`,
		`{"create": "series", "timeseries": {"timeField": "at", "metaField": "m"}, "expireAfterSeconds": 9999}`)
	for _, name := range []string{"c", "again", "gone"} {
		p.insert("shop", name, 10, `{"_id": %d, "pad": "`+strings.Repeat("x", 200)+`"}`)
	}
	p.insert("shop", "series", 2, `{"m": 1, "n": %d, "at": `+date(0)+`}`)
	p.insert("other", "c", 2, `{}`)
}

// oplogAfter returns the entries after a point, as mongodump saves them.
func (p peer) oplogAfter(start bsonx.Value) (entries []byte) {
	p.t.Helper()
	cursor, err := p.client.Database("local").Collection("oplog.rs").Find(p.t.Context(), bson.M{"ts": bson.M{"$gt": bson.RawValue{Type: bson.TypeTimestamp, Value: start.Data}}})
	must(p.t, err)
	for cursor.Next(p.t.Context()) {
		entries = append(entries, cursor.Current...)
	}
	must(p.t, cursor.Err())
	return entries
}

// A dump may see each collection at any moment of its oplog. These see them at the first and at the last.
func TestOplogOfEveryKind(t *testing.T) {
	source := connect(t, mongotest.ReplicaSet(t, "--setParameter", "maxNumberOfTransactionOperationsInSingleOplogEntry=3").URI())
	source.seed()
	before, start := source.dump(), bsonx.Get(source.do("admin", `{"ping": 1}`), "operationTime")
	source.work()
	after := source.dump()
	for _, dump := range []string{before, after} {
		must(t, os.WriteFile(filepath.Join(dump, "oplog.bson"), source.oplogAfter(start), 0o600))
		expect(t, dump, source.uri, "")
		expect(t, source.uri, dump, "")
		expect(t, "", dump, "")
	}
	target := connect(t, mongotest.ReplicaSet(t).URI())
	target.restore("--oplogReplay", before)
	expect(t, before, target.uri, "")
	target.remove("shop", "inTransaction", `{}`)
	expect(t, before, target.uri, "error documents-missing")

	target.restore("--oplogReplay", "--drop", cases+"oplog-dump")
	expect(t, cases+"oplog-dump", target.uri, "", "shop.jobs")
	target.remove("shop", "jobs", `{"_id": 100}`)
	expect(t, cases+"oplog-dump", target.uri, "error documents-missing", "shop.jobs")
}

func TestOplogInEveryForm(t *testing.T) {
	source := connect(t, mongotest.ReplicaSet(t).URI())
	source.insert("shop", "c", 20, `{"_id": %d}`)
	for i, form := range []string{"--out=%s", "--gzip --out=%s", "--archive=%s", "--gzip --archive=%s"} {
		// mongodump is held up as it turns to the collection, after it has noted where its oplog starts.
		count, _ := bsonx.Int(bsonx.Get(source.do("admin", `{"configureFailPoint": "shardWaitInFindBeforeMakingBatch", "mode": "alwaysOn", "data": {"nss": "shop.c"}}`), "count"))
		dump := filepath.Join(t.TempDir(), "dump")
		mongodump := exec.CommandContext(t.Context(), "mongodump", append(strings.Fields(fmt.Sprintf(form, dump)), "--oplog", "--uri", source.uri)...)
		must(t, mongodump.Start())
		source.do("admin", fmt.Sprintf(`{"waitForFailPoint": "shardWaitInFindBeforeMakingBatch", "timesEntered": %d, "maxTimeMS": 60000}`, count+1))
		source.insert("shop", fmt.Sprint("late", i), 3, `{"_id": %d}`)
		source.do("admin", `{"configureFailPoint": "shardWaitInFindBeforeMakingBatch", "mode": "off"}`)
		must(t, mongodump.Wait())
		if result := expect(t, dump, source.uri, ""); len(result.Collections) != i+2 {
			t.Errorf("%s: collections are %+v", form, result.Collections)
		}
	}
}
