package server_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/server"
)

func TestParameters(t *testing.T) {
	admin := connect(t, listen(t, server.New(server.Options{}), server.ListenOptions{}).URI()).Database("admin")
	was := mustSend(t, admin, `{"setParameter": 1, "ttlMonitorSleepSecs": 5, "ttlMonitorEnabled": false}`).Lookup("was")
	now := mustSend(t, admin, `{"getParameter": "*"}`)
	if was.Int32() != 60 || now.Lookup("ttlMonitorSleepSecs").Int32() != 5 || now.Lookup("ttlMonitorEnabled").Boolean() {
		t.Errorf("%v became %v", was, now)
	}
	for command, code := range map[string]int{
		`{"setParameter": 1, "ttlMonitorSleepSecs": 0}`: 2, `{"setParameter": 1, "logLevel": 1}`: 115, `{"getParameter": 1, "other": 1}`: 72,
	} {
		_, err := send(t, admin, command)
		wantCode(t, err, code)
	}
}

func TestServerStatusCounts(t *testing.T) {
	var seconds atomic.Int64
	s := server.New(server.Options{Clock: func() time.Time { return time.Unix(1e9+seconds.Load(), 0) }})
	p := dial(t, listen(t, s, server.ListenOptions{MaxConnections: 5}))
	for _, command := range []string{
		`"createIndexes": "c", "indexes": [{"key": {"at": 1}, "name": "ttl", "expireAfterSeconds": 0}]`,
		`"insert": "c", "documents": [{"at": {"$date": "2000-01-01T00:00:00Z"}}, {}, {}]`,
		`"find": "c", "batchSize": 1`,
		`"find": "c", "lsid": {"id": {"$uuid": "00000000-0000-4000-8000-000000000000"}}, "txnNumber": 1, "startTransaction": true, "autocommit": false`,
		`"hello": 1`,
	} {
		if reply := p.ask(0, `{`+command+`, "$db": "d"}`); !reply.OK || bson.Raw(reply.Body).Lookup("$clusterTime").IsZero() {
			t.Fatalf("%s gave %v", command, reply.Body)
		}
	}
	seconds.Add(3600)
	status := do(t, s, `{"serverStatus": 1, "$db": "admin"}`)
	for path, want := range map[string]int64{
		"connections.available": 4, "opcounters.insert": 3, "opcounters.query": 2,
		"metrics.ttl.passes": 1, "metrics.ttl.deletedDocuments": 1, "metrics.cursor.timedOut": 1, "metrics.cursor.open.total": 0,
		"transactions.totalStarted": 1, "transactions.totalAborted": 1, "transactions.currentOpen": 0,
	} {
		if got := status.Lookup(strings.Split(path, ".")...).AsInt64(); got != want {
			t.Errorf("%s is %d, want %d", path, got, want)
		}
	}
}

func TestStats(t *testing.T) {
	s := server.New(server.Options{})
	do(t, s, `{"insert": "c", "documents": [{"_id": 1}, {"_id": 2}], "$db": "d"}`)
	do(t, s, `{"createIndexes": "c", "indexes": [{"key": {"a": 1}, "name": "a"}], "$db": "d"}`)
	for command, want := range map[string]map[string]int64{
		`{"collStats": "c", "$db": "d"}`:          {"count": 2, "size": 28, "avgObjSize": 14, "nindexes": 2},
		`{"collStats": "other", "$db": "d"}`:      {"count": 0, "nindexes": 0},
		`{"dbStats": 1, "scale": 2, "$db": "d"}`:  {"collections": 1, "objects": 2, "dataSize": 14, "indexes": 2},
		`{"replSetGetStatus": 1, "$db": "admin"}`: {"myState": 1},
	} {
		reply := do(t, s, command)
		for field, n := range want {
			if got := reply.Lookup(field).AsInt64(); got != n {
				t.Errorf("%s: %s is %d, want %d", command, field, got, n)
			}
		}
	}
}

func TestProcessIDHoldsTheStart(t *testing.T) {
	start := time.Unix(1e9, 0)
	hello := do(t, server.New(server.Options{Clock: func() time.Time { return start }}), `{"hello": 1, "$db": "admin"}`)
	if got := hello.Lookup("topologyVersion", "processId").ObjectID().Timestamp(); !got.Equal(start) {
		t.Errorf("the process id dates from %v", got)
	}
}
