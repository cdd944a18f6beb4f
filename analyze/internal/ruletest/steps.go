package ruletest

import (
	"encoding/base64"
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

// Pipelines, events, requests, replies and indexes that several rules' tests use.
const (
	PlainStream = `{"$changeStream": {}}`
	GoodEvent   = `{"_id": {"_data": "01"}, "operationType": "insert", "clusterTime": {"$timestamp": {"t": 1, "i": 1}}, "ns": {"db": "shop"}}`
	Order       = `{"insert": "orders", "documents": [{"_id": 7, "ref": "A", "total": 10}]}`
	Stored      = `{"n": 1}`
	Collided    = `{"n": 0, "writeErrors": [{"index": 0, "code": 11000, "keyPattern": {"_id": 1}, "keyValue": {"_id": 7}}]}`
	IDIndex     = `{"name": "_id_", "key": {"_id": 1}}`
	RefIndex    = `{"name": "ref_1_at_-1", "key": {"ref": 1, "at": -1}, "unique": true}`
	TTLIndex    = `{"name": "at_1", "key": {"at": 1}, "expireAfterSeconds": 60}`
)

// App is an ordinary client.
var App = wiretest.Client{Application: "shop"}

// Load sends a hundred queries every five seconds. In each round, some take long or fail.
func Load(s *wiretest.Script, c *wiretest.Conn, rounds, slow, failing int) {
	for range rounds {
		for i := range 100 {
			c.Send(`{"find": "orders", "filter": {"ref": %d}}`, i)
			if i < slow {
				s.Wait(200 * time.Millisecond)
			}
			if i < failing {
				c.Fail(50, "timed out")
			} else {
				c.Batch(0, "")
			}
		}
		s.Wait(5*time.Second - time.Duration(slow)*200*time.Millisecond)
	}
}

// Phases is a load that changes for one round. Each pair gives the slow and the failing queries of a round.
func Phases(before, during [2]int) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		c := s.Connect(App)
		Load(s, c, 5, before[0], before[1])
		Load(s, c, 1, during[0], during[1])
		Load(s, c, 2, before[0], before[1])
	}
}

// Watch opens a change stream and reads it once.
func Watch(c *wiretest.Conn, cursor int64, pipeline string) *wiretest.Conn {
	return Next(c.Send(`{"aggregate": "orders", "pipeline": [%s]}`, pipeline).Batch(cursor, ""), cursor, "")
}

// Await sends a getMore that waits for data.
func Await(c *wiretest.Conn, cursor int64) *wiretest.Conn {
	return c.Send(`{"getMore": {"$numberLong": "%d"}, "collection": "orders", "maxTimeMS": 1000}`, cursor)
}

// Next reads events from a stream.
func Next(c *wiretest.Conn, cursor int64, events string) *wiretest.Conn {
	return Await(c, cursor).Batch(cursor, "%s", events)
}

// Kill kills a cursor.
func Kill(c *wiretest.Conn, cursor int64) *wiretest.Conn {
	return c.Send(`{"killCursors": "orders", "cursors": [{"$numberLong": "%d"}]}`, cursor).Reply(`{}`)
}

// Starve makes a write every second, while a stream brings what is given.
func Starve(s *wiretest.Script, c *wiretest.Conn, write, reply, events string) {
	for range 15 {
		c.Send("%s", write).Reply("%s", reply)
		s.Wait(time.Second)
		Next(c, 1, events)
	}
}

// Resend loses the reply to one request, and then has another answered.
func Resend(first, again, reply string) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		s.Connect(App).Send("%s", first).Close(wire.Server)
		s.Connect(App).Send("%s", again).Reply("%s", reply)
	}
}

// Create creates indexes on the orders.
func Create(c *wiretest.Conn, indexes string) *wiretest.Conn {
	return c.Send(`{"createIndexes": "orders", "indexes": [%s]}`, indexes).Reply(`{}`)
}

// List lists the indexes of the orders.
func List(c *wiretest.Conn, indexes string) *wiretest.Conn {
	return c.Send(`{"listIndexes": "orders"}`).Batch(0, "%s", indexes)
}

// Restarted has indexes made, and returns a connection to the server's next process.
func Restarted(s *wiretest.Script, indexes string) *wiretest.Conn {
	Create(s.Connect(StartedAt(wiretest.Epoch.Add(-time.Hour))), indexes).Close(wire.Server)
	s.Wait(10 * time.Second)
	return s.Connect(StartedAt(s.Now()))
}

// Restore has mongorestore bring back the orders, without indexes.
func Restore(s *wiretest.Script) *wiretest.Conn {
	return s.Connect(wiretest.Client{Application: "mongorestore"}).Send(`{"create": "orders"}`).Reply(`{}`).Send(Order).Reply(Stored)
}

// Syncs has a recovering member begin its sync a number of times, while a client monitors it.
func Syncs(attempts int, index string) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		source := Member("10.0.0.1:1", "primary")
		source.Address, source.Internal = "10.0.0.2", true
		for range attempts {
			s.Connect(Member("10.0.0.2:1", "recovering"))
			List(s.Connect(source), index)
			s.Wait(10 * time.Second)
		}
		s.Wait(10 * time.Minute)
		s.Connect(Member("10.0.0.2:1", "recovering"))
	}
}

// FirstStep is the fields of a request that begins a SCRAM login.
func FirstStep(user string) string {
	return fmt.Sprintf(`"saslStart": 1, "mechanism": "SCRAM-SHA-256", "payload": {"$binary": {"base64": %q, "subType": "00"}}`,
		base64.StdEncoding.EncodeToString([]byte("n,,n="+user+",r=nonce")))
}

// BeginLogin plays a login up to its last reply.
func BeginLogin(c *wiretest.Conn, user string) *wiretest.Conn {
	return c.Send(`{%s, "$db": "admin"}`, FirstStep(user)).Reply(`{"done": false}`).Send(`{"saslContinue": 1, "$db": "admin"}`)
}

// Work is an application's request with its reply.
func Work(c *wiretest.Conn) { c.Send(`{"find": "items", "filter": {"_id": 1}}`).Batch(0, `{"_id": 1}`) }

// Member is a client of one member of a replica set.
func Member(server, role string) wiretest.Client {
	return wiretest.Client{Application: "shop", Server: server, Hello: fmt.Sprintf(
		`{"setName": "rs0", "hosts": ["a:1", "b:1"], "isWritablePrimary": %t, "secondary": %t}`, role == "primary", role == "secondary")}
}

// StartedAt is a client of a server whose process began at that time.
func StartedAt(at time.Time) wiretest.Client {
	return wiretest.Client{Application: "shop", Hello: fmt.Sprintf(
		`{"isWritablePrimary": true, "topologyVersion": {"processId": {"$oid": "%08x0000000000000000"}}}`, at.Unix())}
}
