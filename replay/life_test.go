package replay

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/server"
)

// life is a random application on a server of its own. What it sends is captured from the time that conn is set.
type life struct {
	*wiretest.Script
	t      testing.TB
	random *rand.Rand
	server *server.Server
	conn   *wiretest.Conn
	// ids is how many documents of each collection have been made.
	ids, transactions int
	// stamp is the latest operation time.
	stamp bsonx.Value
}

func newLife(t testing.TB, seed uint64) *life {
	l := &life{Script: wiretest.New(t), t: t, random: rand.New(rand.NewPCG(seed, 0))}
	l.server = server.New(server.Options{Clock: l.Now})
	l.do(`{"createIndexes": "users", "indexes": [{"key": {"mail": 1}, "name": "mail", "unique": true}]}`)
	for range 60 {
		l.signUp()
	}
	return l
}

func (l *life) capture() { l.conn = l.Connect(wiretest.Client{MidStream: true}) }

func (l *life) do(format string, args ...any) bsonx.Doc {
	l.Wait(20 * time.Millisecond)
	body := wiretest.Doc(l.t, format, args...)
	if !bsonx.Has(body, "$db") {
		body = bsonx.With(body, "$db", bsonx.String(wiretest.DefaultDB))
	}
	reply := l.server.Run(server.Request{Body: body}).Reply
	if l.stamp = bsonx.Get(reply, "operationTime"); l.conn != nil {
		l.conn.Send("%s", bson.Raw(body).String()).Reply("%s", bson.Raw(reply).String())
	}
	return reply
}

func (l *life) signUp() {
	l.ids++
	l.do(`{"insert": "users", "documents": [{"_id": %d, "mail": "m%[1]d", "team": %d, "n": 0, "tags": []}]}`, l.ids, l.random.IntN(12))
	l.do(`{"insert": "jobs", "documents": [{"_id": %d, "user": %d, "state": "new", "rank": %[1]d}]}`, l.ids, 1+l.random.IntN(l.ids))
}

// requests get random numbers for the words in capitals.
var requests = strings.Split(strings.TrimSpace(`
{"find": "users", "filter": {"_id": ID}}
{"find": "users", "filter": {"mail": "mID"}, "limit": 1}
{"find": "users", "filter": {"_id": ID}, "projection": {"n": 1}}
{"find": "users", "filter": {"team": TEAM}, "sort": {"_id": -1}, "limit": 3}
{"find": "users", "filter": {"team": TEAM}, "sort": {"n": 1, "_id": 1}, "skip": 1, "limit": 2}
{"find": "users", "filter": {"team": TEAM, "seen": null}, "projection": {"mail": 0, "n": 0}}
{"find": "users", "filter": {"team": TEAM}, "batchSize": 2}
{"find": "jobs", "filter": {"user": ID}}
{"find": "jobs", "filter": {"state": "taken"}, "sort": {"rank": 1}, "limit": 4}
{"count": "users", "query": {"team": TEAM}}
{"distinct": "users", "key": "n", "query": {"team": TEAM}}
{"aggregate": "jobs", "pipeline": [{"$match": {"state": "taken"}}, {"$count": "n"}], "cursor": {}}
{"aggregate": "jobs", "pipeline": [{"$match": {"_id": ID}}, {"$lookup": {"from": "users", "localField": "user", "foreignField": "_id", "as": "u"}}], "cursor": {}}
{"listIndexes": "users"}
{"update": "users", "updates": [{"q": {"_id": ID}, "u": {"$inc": {"n": 1}}}]}
{"update": "users", "updates": [{"q": {"mail": "mID"}, "u": {"$push": {"tags": OTHER}}}]}
{"update": "users", "updates": [{"q": {"_id": ID, "n": {"$gte": 1}}, "u": {"$set": {"team": TEAM}}}]}
{"update": "users", "updates": [{"q": {"team": TEAM}, "u": {"$set": {"seen": OTHER}}, "multi": true}]}
{"update": "users", "updates": [{"q": {"_id": ID}, "u": {"$inc": {"n": 2}, "$setOnInsert": {"mail": "mID", "team": TEAM, "tags": []}}, "upsert": true}]}
{"update": "jobs", "updates": [{"q": {"_id": ID}, "u": {"user": ID, "state": "new", "rank": ID}}, {"q": {"_id": OTHER}, "u": {"$set": {"state": "done"}}}]}
{"insert": "users", "documents": [{"_id": "again ID OTHER", "mail": "mID", "team": TEAM, "n": 0, "tags": []}]}
{"insert": "jobs", "documents": [{"_id": ID, "user": OTHER, "state": "new", "rank": ID}]}
{"findAndModify": "users", "query": {"mail": "mID"}, "update": {"$inc": {"n": 1}}, "new": true}
{"findAndModify": "users", "query": {"_id": ID}, "update": {"$set": {"seen": OTHER}}}
{"findAndModify": "jobs", "query": {"state": "new"}, "sort": {"rank": 1}, "update": {"$set": {"state": "taken"}}, "new": true}
{"findAndModify": "jobs", "query": {"state": "taken"}, "sort": {"rank": -1}, "remove": true}
{"delete": "users", "deletes": [{"q": {"_id": ID, "team": {"$lt": 4}}, "limit": 1}]}
{"delete": "jobs", "deletes": [{"q": {"user": ID}, "limit": 0}]}`), "\n")

var outsideTransactions = regexp.MustCompile(`^{"(listIndexes|count|insert)"|batchSize`)

// request sends one of the requests, and reads its cursor to the end. transaction has the fields of one, or is empty.
func (l *life) request(transaction string) {
	text := requests[l.random.IntN(len(requests))]
	if transaction != "" && outsideTransactions.MatchString(text) {
		text = requests[0]
	}
	number := func(from, n int) string { return strconv.Itoa(from + l.random.IntN(n)) }
	text = strings.NewReplacer("ID", number(1, l.ids), "TEAM", number(0, 12), "OTHER", number(1, l.ids)).Replace(text)
	reply := l.do("%s%s}", strings.TrimSuffix(text, "}"), transaction)
	for cursor := mongo.BatchOf(reply).Cursor; cursor != 0; cursor = mongo.BatchOf(reply).Cursor {
		reply = l.do(`{"getMore": {"$numberLong": "%d"}, "collection": "users", "batchSize": 2}`, cursor)
	}
}

// live takes so many turns.
func (l *life) live(turns int) {
	for range turns {
		switch l.random.IntN(20) {
		case 0:
			l.signUp()
		case 1:
			l.transactions++
			in := fmt.Sprintf(`, %s, "txnNumber": {"$numberLong": "%d"}, "autocommit": false`, sessionA, l.transactions)
			l.request(in + `, "startTransaction": true`)
			l.request(in)
			l.request(in)
			l.do(`{%q: 1, "$db": "admin"%s}`, []string{"commitTransaction", "commitTransaction", "abortTransaction"}[l.random.IntN(3)], in)
		default:
			l.request("")
		}
	}
}

// dump writes the data as it is now. With an oplog, the dump says what moment that is.
func (l *life) dump(oplog bool) string {
	if oplog {
		return dumpOf(l.t, l.server, bsonx.With(wiretest.Doc(l.t, `{"op": "n", "ns": "", "o": {}}`), "ts", l.stamp))
	}
	return dumpOf(l.t, l.server, nil)
}

func dumpOf(t testing.TB, s *server.Server, oplog []byte) string {
	dir := t.TempDir()
	files := map[string][]byte{}
	for _, c := range s.Collections() {
		var specs []string
		for _, index := range c.Indexes {
			specs = append(specs, bson.Raw(index.Spec).String())
		}
		name := filepath.Join(c.DB, c.Name)
		files[name+".metadata.json"], files[name+".bson"] = fmt.Appendf(nil, `{"options": %s, "indexes": [%s]}`, bson.Raw(bsonx.Without(c.Options)), strings.Join(specs, ",")), nil
		for doc := range s.Documents(c.DB, c.Name) {
			files[name+".bson"] = append(files[name+".bson"], doc...)
		}
	}
	if oplog != nil {
		files["oplog.bson"] = oplog
	}
	for name, data := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}
