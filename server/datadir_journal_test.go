package server_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/internal/testutil/dumptest"
	"github.com/mongosleuth/mongosleuth/server"
)

// crashed returns a copy of a directory that is in use, which is what a kill would leave.
func crashed(t *testing.T, dir string) string {
	t.Helper()
	left := t.TempDir()
	check(t, os.CopyFS(left, os.DirFS(dir)))
	return left
}

func journals(t *testing.T, dir string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "*.journal"))
	check(t, err)
	return paths
}

// inOrder is [contents] with the documents in their natural order, which a time series does not have.
func inOrder(t *testing.T, s *server.Server) map[string]string {
	t.Helper()
	all := contents(t, s)
	// The list of views is made anew, and so is gone when it is empty.
	maps.DeleteFunc(all, func(name, _ string) bool { return name == "hash" || strings.HasPrefix(name, "system.views") })
	for _, coll := range s.Collections() {
		sort := `{}`
		if coll.Name == "series" {
			sort = `{"m": 1}`
		}
		if coll.DB == "shop" && all[coll.Name] != "" {
			found := do(t, s, fmt.Sprintf(`{"find": %q, "sort": %s, "batchSize": 1000, "$db": "shop"}`, coll.Name, sort))
			all[coll.Name+" holds"] = found.Lookup("cursor", "firstBatch").String()
		}
	}
	return all
}

// anyChange is a command in which A and B stand for collections, and N for a small number. It may fail.
var anyChange = []string{
	`"insert": "A", "documents": [{"_id": N}, {"_id": "N", "at": {"$date": "2026-01-01T00:00:00Z"}}], "ordered": false`,
	`"insert": "A", "documents": [{"n": N}]`,
	`"update": "A", "updates": [{"q": {"_id": N}, "u": {"$inc": {"n": 1}}, "upsert": true}]`,
	`"update": "A", "updates": [{"q": {"_id": N}, "u": {"n": N}}]`,
	`"update": "A", "updates": [{"q": {}, "u": {"$push": {"seen": N}}, "multi": true}]`,
	`"delete": "A", "deletes": [{"q": {"_id": N}, "limit": 1}]`,
	`"findAndModify": "A", "query": {}, "remove": true`,
	`"insert": "log", "documents": [{"n": N}]`,
	`"insert": "series", "documents": [{"_id": 1, "t": {"$date": "2026-01-01T00:00:00Z"}, "m": N}]`,
	`"update": "series", "updates": [{"q": {"m": N}, "u": {"$set": {"m": 0}}, "multi": true}]`,
	`"delete": "series", "deletes": [{"q": {"m": N}, "limit": 1}]`,
	`"insert": "system.users", "documents": [{}]`,
	`"createIndexes": "A", "indexes": [{"key": {"n": 1}, "name": "n", "unique": true, "sparse": true}]`,
	`"createIndexes": "A", "indexes": [{"key": {"at": 1}, "name": "at", "expireAfterSeconds": N00}]`,
	`"dropIndexes": "A", "index": "n"`,
	`"collMod": "A", "validator": {"n": {"$ne": N}}`,
	`"create": "view", "viewOn": "A", "pipeline": []`,
	`"drop": "view"`,
	`"drop": "A"`,
	`"aggregate": "A", "pipeline": [{"$out": "B"}], "cursor": {}`,
	`"renameCollection": "shop.A", "to": "shop.B", "dropTarget": true`,
	`"renameCollection": "shop.A", "to": "local.B", "dropTarget": true`,
	`"renameCollection": "local.A", "to": "shop.B", "dropTarget": true`,
}

func TestJournalHasEveryKindOfChange(t *testing.T) {
	random, now := rand.New(rand.NewPCG(11, 1)), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	clock := server.Options{Clock: func() time.Time { return now }}
	s, dir := server.New(clock), t.TempDir()
	data := openData(t, s, dir)
	do(t, s, `{"create": "log", "capped": true, "size": 4096, "max": 3, "$db": "shop"}`)
	do(t, s, `{"create": "series", "timeseries": {"timeField": "t", "metaField": "m"}, "$db": "shop"}`)
	for step := range 1500 {
		fill := strings.NewReplacer("A\"", fmt.Sprint("c", random.IntN(3), `"`), "B\"", fmt.Sprint("c", random.IntN(3), `"`), "N", fmt.Sprint(1+random.IntN(5)))
		// The later kinds undo much, and so are rarer.
		command, db := fill.Replace(anyChange[min(random.IntN(len(anyChange)), random.IntN(2*len(anyChange)))]), "shop"
		if strings.Contains(command, "renameCollection") {
			db = "admin"
		}
		s.Run(server.Request{Body: bsoncore.Document(parse(t, fmt.Sprintf(`{%s, "$db": %q}`, command, db)))})
		if now = now.Add(time.Second); step%20 > 0 {
			continue
		}
		want := inOrder(t, s)
		restarted, left := server.New(clock), crashed(t, dir)
		again := openData(t, restarted, left)
		if diff := cmp.Diff(want, inOrder(t, restarted)); diff != "" || len(journals(t, left)) > 0 {
			t.Fatalf("after step %d, with %v left:\n%s", step, journals(t, left), diff)
		}
		switch random.IntN(6) {
		case 0:
			check(t, data.Save())
		case 1:
			s, dir, data = restarted, left, again
		}
	}
}

func TestADataDirectoryGivenAsADumpHasItsJournal(t *testing.T) {
	s, dir := server.New(server.Options{}), t.TempDir()
	openData(t, s, dir)
	stock(t, s, time.Now())
	loaded := server.New(server.Options{})
	notes, err := loaded.Load(t.Context(), dir)
	check(t, err)
	if diff := cmp.Diff(contents(t, s), contents(t, loaded)); diff != "" || len(notes) > 0 || !loaded.HasUsers() {
		t.Errorf("notes %v, users %v\n%s", notes, loaded.HasUsers(), diff)
	}

	// One database's folder is read without the journal, and says so.
	_, dir = savedStock(t, server.Options{}, time.Now())
	s = server.New(server.Options{})
	openData(t, s, dir)
	do(t, s, `{"insert": "log", "documents": [{}], "$db": "shop"}`)
	if notes, err = server.New(server.Options{}).Load(t.Context(), filepath.Join(dir, "shop")); len(notes) != 1 || !strings.Contains(notes[0], ".journal are left out") {
		t.Errorf("notes %v: %v", notes, err)
	}
}

func TestTornAndDamagedJournals(t *testing.T) {
	s, dir := server.New(server.Options{}), t.TempDir()
	openData(t, s, dir)
	for range 3 {
		do(t, s, `{"insert": "c", "documents": [{}, {}], "$db": "shop"}`)
	}
	whole, err := os.ReadFile(journals(t, dir)[0])
	check(t, err)
	with := func(content []byte) string {
		left := crashed(t, dir)
		check(t, os.WriteFile(journals(t, left)[0], content, 0o600))
		return left
	}

	// What is written after a torn record is there at the next start too.
	restarted, left := server.New(server.Options{}), with(whole[:len(whole)-30])
	notes := openData(t, restarted, left).Notes
	do(t, restarted, `{"insert": "c", "documents": [{}], "$db": "shop"}`)
	restarted = server.New(server.Options{})
	openData(t, restarted, crashed(t, left))
	if coll, _ := restarted.Collection("shop", "c"); coll.Documents != 5 || len(notes) != 1 {
		t.Errorf("%d documents, with the notes %v", coll.Documents, notes)
	}

	whole[len(whole)/2] ^= 1
	left = with(whole)
	if _, err := server.New(server.Options{}).OpenDataDir(t.Context(), left); err == nil || !strings.Contains(err.Error(), journals(t, left)[0]+": the record at byte") {
		t.Errorf("a damaged journal gave %v", err)
	}
}

func TestARetryAfterARestartIsNotAppliedAgain(t *testing.T) {
	const (
		lsid      = `"lsid": {"id": {"$binary": {"base64": "%sAAAAAAAAAAAAAAAAAAAAA==", "subType": "04"}}}, "txnNumber": {"$numberLong": "%d"}`
		increment = `"update": "c", "updates": [{"q": {"_id": 1}, "u": {"$inc": {"n": 1}}, "upsert": true}], "$db": "shop", `
		commit    = `"commitTransaction": 1, "autocommit": false, "$db": "admin", `
	)
	s, dir := server.New(server.Options{}), t.TempDir()
	openData(t, s, dir)
	code := func(command, session string, number int) int32 {
		reply := s.Run(server.Request{Body: bsoncore.Document(parse(t, "{"+command+fmt.Sprintf(lsid, session, number)+"}"))}).Reply
		code, _ := reply.Lookup("code").Int32OK()
		return code
	}
	begin := increment + `"startTransaction": true, "autocommit": false, `
	got := []int32{code(increment, "A", 1), code(begin, "B", 1), code(commit, "B", 1), code(begin, "C", 1)}
	want := []int32{0, 0, 0, 0}
	// The first restart reads the sessions from the journal, and the second from a save.
	for range 2 {
		s, dir = server.New(server.Options{}), crashed(t, dir)
		openData(t, s, dir)
		got, want = append(got, code(increment, "A", 1), code(commit, "B", 1), code(commit, "C", 1)), append(want, 217, 0, 251)
	}
	got, want = append(got, code(increment, "A", 2)), append(want, 0)
	n := do(t, s, `{"find": "c", "$db": "shop"}`).Lookup("cursor", "firstBatch", "0", "n").Int32()
	if !cmp.Equal(got, want) || n != 3 {
		t.Errorf("n is %d after the codes %v, want 3 after %v", n, got, want)
	}
}

func TestAWriteThatTheJournalLacksIsNotAcknowledged(t *testing.T) {
	s, dir := server.New(server.Options{}), t.TempDir()
	data := openData(t, s, dir)
	coll := connect(t, listen(t, s, server.ListenOptions{}).URI()).Database("shop").Collection("c")
	obstacle := filepath.Join(dir, "mongosleuth-000000.journal")
	check(t, os.Mkdir(obstacle, 0o700))
	for range 2 {
		_, err := coll.InsertOne(t.Context(), bson.M{})
		if failure, ok := errors.AsType[mongo.WriteException](err); !ok || failure.WriteConcernError == nil || !strings.Contains(err.Error(), obstacle) {
			t.Fatalf("the insert gave %v", err)
		}
		check(t, os.RemoveAll(obstacle))
	}
	_, err := coll.Aggregate(t.Context(), bson.A{})
	check(t, err)
	check(t, data.Save())
	_, err = coll.InsertOne(t.Context(), bson.M{})
	check(t, err)
	restarted := server.New(server.Options{})
	openData(t, restarted, crashed(t, dir))
	if kept, _ := restarted.Collection("shop", "c"); kept.Documents != 3 {
		t.Errorf("%d documents are kept", kept.Documents)
	}
}

func TestADumpThatFailsLeavesTheDirectoryEmpty(t *testing.T) {
	s, dir := server.New(server.Options{MaxMemory: 4000}), t.TempDir()
	if _, err := openData(t, s, dir).Fill(t.Context(), dumptest.Open(t, "testdata/data-v1")); err == nil {
		t.Fatal("the dump fits")
	}
	restarted := server.New(server.Options{})
	if openData(t, restarted, crashed(t, dir)); len(s.Collections()) == 0 || len(restarted.Collections()) > 0 {
		t.Errorf("of %d collections that were loaded, %d are kept", len(s.Collections()), len(restarted.Collections()))
	}
}

// Each of these is a state that the server can reach, but that mongorestore's commands would not bring back.
func TestARestartBringsBackWhatARestoreWouldNot(t *testing.T) {
	const ids = 4000
	insert := `{"insert": "c", "documents": [{"_id": 1}, {"_id": 2}, {"_id": 3}], "$db": "shop"}`
	capped := `{"create": "c", "capped": true, "size": 4096, "$db": "shop"}`
	view := func(t *testing.T, s *server.Server, key, value string) {
		pipeline := bson.A{bson.M{"$match": bson.M{"at": bson.M{"$eq": bson.M{key: value}}}}}
		body, err := bson.Marshal(bson.D{{Key: "create", Value: "v"}, {Key: "viewOn", Value: "c"}, {Key: "pipeline", Value: pipeline}, {Key: "$db", Value: "shop"}})
		check(t, err)
		if reply := s.Run(server.Request{Body: body}).Reply; reply.Lookup("ok").Double() != 1 {
			t.Fatal(reply)
		}
	}
	for name, reach := range map[string]func(*testing.T, *server.Server){
		"a capped collection whose documents grew": func(t *testing.T, s *server.Server) {
			do(t, s, capped)
			do(t, s, insert)
			do(t, s, fmt.Sprintf(`{"update": "c", "updates": [{"q": {}, "u": {"$set": {"pad": %q}}, "multi": true}], "$db": "shop"}`, strings.Repeat("x", 3000)))
		},
		"a capped collection that was made smaller": func(t *testing.T, s *server.Server) {
			do(t, s, capped)
			do(t, s, insert)
			do(t, s, `{"collMod": "c", "cappedMax": 1, "$db": "shop"}`)
		},
		"a view that is not valid as Extended JSON": func(t *testing.T, s *server.Server) { view(t, s, "$date", "soon") },
		"a view that Extended JSON would change":    func(t *testing.T, s *server.Server) { view(t, s, "$date", "2026-01-01T00:00:00Z") },
		"a full server with an index that was filled in its own order": func(t *testing.T, s *server.Server) {
			do(t, s, `{"createIndexes": "c", "indexes": [{"key": {"n": 1}, "name": "n", "sparse": true}], "$db": "shop"}`)
			for id := range ids {
				do(t, s, fmt.Sprintf(`{"insert": "c", "documents": [{"_id": %d}], "$db": "shop"}`, id))
			}
			for n := range ids {
				do(t, s, fmt.Sprintf(`{"update": "c", "updates": [{"q": {"_id": %d}, "u": {"n": %d}}], "$db": "shop"}`, ids-1-n, n))
			}
			more := bsoncore.Document(parse(t, `{"insert": "c", "documents": [{}], "$db": "shop"}`))
			for n := 0; !s.Run(server.Request{Body: more}).OutOfMemory; n++ {
				if n > 1<<20 {
					t.Fatal("the server never became full")
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			options := server.Options{MaxMemory: 1 << 20}
			s, dir := server.New(options), t.TempDir()
			openData(t, s, dir)
			reach(t, s)
			want := inOrder(t, s)
			for _, source := range []string{"journal", "save"} {
				s, dir = server.New(options), crashed(t, dir)
				openData(t, s, dir)
				if diff := cmp.Diff(want, inOrder(t, s)); diff != "" {
					t.Errorf("from the %s:\n%s", source, diff)
				}
			}
		})
	}
}
