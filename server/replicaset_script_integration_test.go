//go:build integration

package server_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
)

// play runs the script. A time limit appears in it only where the wait cannot
// end otherwise, so a slow machine gives the same transcript.
func (s *stage) play() {
	for _, scene := range []struct {
		name string
		play func()
	}{
		{"roles", s.roles},
		{"commands on a secondary", s.onSecondary},
		{"read preferences", s.readPreferences},
		{"write concerns", s.writeConcerns},
		{"one secondary held back", s.oneHeldBack},
		{"both secondaries held back", s.bothHeldBack},
		{"step-down", s.stepDown},
		{"step-down under a waiting write", s.stepDownUnderWrite},
		{"step-up", s.stepUp},
		{"crash of the primary", s.crash},
		{"rollback", s.rollback},
		{"final state", s.finalState},
	} {
		start := time.Now()
		s.note("scene", scene.name)
		scene.play()
		s.t.Logf("%s took %.1f s", scene.name, time.Since(start).Seconds())
	}
}

// insertOf is a command that inserts one document. Its _id and write concern are JSON.
func insertOf(collection, id, concern string) string {
	return fmt.Sprintf(`{"insert": %q, "documents": [{"_id": %s}], "writeConcern": %s}`, collection, id, concern)
}

// findAt is a command that reads a whole collection. It sorts, because a
// secondary may store documents in another order.
func findAt(collection, level string) string {
	return fmt.Sprintf(`{"find": %q, "sort": {"_id": 1}, "readConcern": {"level": %q}}`, collection, level)
}

// states notes the members as the primary sees them, once as many as expected are secondaries.
func (s *stage) states() {
	var states []string
	s.until("the primary to hear from the secondaries", func() bool {
		var status struct {
			Members []struct {
				Health   float64
				State    int
				StateStr string `bson:"stateStr"`
			}
		}
		check(s.t, bson.Unmarshal(s.must(s.admin(s.primary), `{"replSetGetStatus": 1}`), &status))
		states = nil
		for member, m := range status.Members {
			if (m.State == 2) != slices.Contains(s.secondaries, member) || (m.State == 8) != (s.direct[member] == nil) {
				return false
			}
			states = append(states, fmt.Sprint(m))
		}
		return true
	})
	slices.Sort(states)
	s.note("members", states)
}

func (s *stage) roles() {
	s.states()
	s.try("primary", s.admin(s.primary),
		`{"hello": 1}`,
		`{"replSetFreeze": 5}`,
		`{"replSetStepUp": 1}`,
		`{"replSetStepDown": 5}`,
		`{"replSetStepDown": -1}`,
		`{"replSetStepDown": 20, "secondaryCatchUpPeriodSecs": "soon"}`,
		`{"renameCollection": "local.own", "to": "app.own"}`,
		`{"fsyncUnlock": 1}`)
	s.try("primary, outside admin", s.db(s.primary), `{"replSetStepDown": 60}`)
	s.try("secondary", s.admin(s.secondaries[0]),
		`{"hello": 1}`,
		`{"replSetStepDown": 60}`,
		`{"replSetFreeze": 600}`,
		`{"replSetStepUp": 1}`,
		`{"replSetFreeze": 0}`)
}

func (s *stage) onSecondary() {
	s.must(s.app(), `{"insert": "items", "documents": [{"_id": 1}, {"_id": 2}, {"_id": 3}]}`)
	s.settle()
	member := s.secondaries[0]
	db := s.db(member)
	s.try("secondary", db,
		`{"insert": "items", "documents": [{"_id": 4}]}`,
		`{"update": "items", "updates": [{"q": {}, "u": {"$set": {"a": 1}}}]}`,
		`{"delete": "items", "deletes": [{"q": {}, "limit": 1}]}`,
		`{"findAndModify": "items", "remove": true}`,
		`{"create": "other"}`,
		`{"createIndexes": "items", "indexes": [{"key": {"a": 1}, "name": "a"}]}`,
		`{"drop": "items"}`,
		`{"dropDatabase": 1}`,
		`{"explain": {"delete": "items", "deletes": [{"q": {}, "limit": 1}]}}`,
		`{"count": "items"}`,
		`{"distinct": "items", "key": "_id"}`,
		`{"listIndexes": "items"}`,
		findAt("items", "local"), findAt("items", "available"), findAt("items", "majority"),
		findAt("items", "snapshot"), findAt("items", "linearizable"),
		`{"aggregate": "items", "pipeline": [{"$out": "copy"}], "cursor": {}}`)
	s.try("primary", s.db(s.primary), findAt("copy", "local"), findAt("items", "linearizable"))

	ctx, _ := s.session(s.direct[member])
	s.tryIn(ctx, "secondary", db,
		`{"insert": "items", "documents": [{"_id": 4}], "txnNumber": {"$numberLong": "1"}}`,
		`{"find": "items", "txnNumber": {"$numberLong": "2"}, "startTransaction": true, "autocommit": false}`)
	s.tryIn(ctx, "secondary", s.admin(member),
		`{"commitTransaction": 1, "txnNumber": {"$numberLong": "2"}, "autocommit": false}`,
		`{"abortTransaction": 1, "txnNumber": {"$numberLong": "2"}, "autocommit": false}`)

	s.must(s.direct[member].Database("local"), insertOf("own", "1", `{"w": 1}`))
	s.settle()
	s.try("secondary, in local", s.direct[member].Database("local"), findAt("own", "local"))
	s.try("primary, in local", s.direct[s.primary].Database("local"), findAt("own", "local"))
	s.try("primary", s.admin(s.primary), `{"renameCollection": "app.items", "to": "local.items"}`)
}

func (s *stage) readPreferences() {
	// Secondary goes before SecondaryPreferred, because it waits for the driver to find one.
	for _, preference := range []*readpref.ReadPref{
		readpref.Primary(), readpref.PrimaryPreferred(), readpref.Secondary(), readpref.SecondaryPreferred(),
		readpref.Secondary(readpref.WithMaxStaleness(90 * time.Second)), readpref.Nearest(),
	} {
		if preference.Mode() != readpref.NearestMode {
			var g greeting
			check(s.t, s.app().RunCommand(s.ctx, bson.M{"hello": 1}, options.RunCmd().SetReadPreference(preference)).Decode(&g))
			s.note(preference.String()+" reaches a secondary", g.Secondary)
		}
		items := s.app().Collection("items", options.Collection().SetReadPreference(preference))
		cursor, err := items.Find(s.ctx, bson.M{}, options.Find().SetSort(bson.M{"_id": 1}).SetBatchSize(1))
		check(s.t, err)
		s.note(preference.String()+" reads", s.rest(cursor))
	}
}

// rest prints what is left in a cursor.
func (s *stage) rest(cursor *mongo.Cursor) string {
	var docs []string
	for cursor.Next(s.ctx) {
		docs = append(docs, steady(cursor.Current))
	}
	return fmt.Sprint(docs, " and ", failure(cursor.Err()))
}

func (s *stage) writeConcerns() {
	for i, concern := range []string{`{"w": 1}`, `{"w": 2}`, `{"w": "majority"}`, `{"w": 4}`, `{"w": "east"}`, `{"w": 51}`, `{"w": 3}`} {
		s.try("primary", s.app(), insertOf("concerns", fmt.Sprint(i), concern))
	}
	for _, member := range s.secondaries {
		s.try("secondary, straight after w: 3", s.db(member), findAt("concerns", "local"))
	}
	s.try("primary", s.app(),
		`{"createIndexes": "concerns", "indexes": [{"key": {"a": 1}, "name": "a"}], "commitQuorum": 4}`,
		`{"createIndexes": "concerns", "indexes": [{"key": {"a": 1}, "name": "a"}]}`)
	s.settle()
}

// readAfter notes a read that must first wait for a session's last operation, and cannot.
func (s *stage) readAfter(writer *mongo.Session, who string, member int, collection, level string) {
	ctx, reader := s.session(s.direct[member], options.Session().SetCausalConsistency(false))
	check(s.t, reader.AdvanceClusterTime(writer.ClusterTime()))
	s.note(who+" reads "+level+" after the write", answer(s.db(member).RunCommand(ctx, bson.D{
		{Key: "find", Value: collection},
		{Key: "readConcern", Value: bson.M{"level": level, "afterClusterTime": writer.OperationTime()}},
		{Key: "maxTimeMS", Value: 100},
	}).Raw()))
}

func (s *stage) oneHeldBack() {
	s.must(s.app(), insertOf("lag", "1", `{}`))
	s.settle()
	held := s.secondaries[0]
	s.try("secondary", s.admin(held), `{"fsync": 1, "lock": true}`, `{"fsync": 1, "lock": true}`, `{"fsyncUnlock": 1}`)

	const all = `{"w": 3, "wtimeout": 100}`
	ctx, writer := s.session(s.client)
	s.tryIn(ctx, "primary", s.app(),
		insertOf("lag", "2", `{"w": 2}`),
		insertOf("lag", "3", `{"w": "majority"}`),
		insertOf("lag", "4", all),
		insertOf("lag", "4", all),
		`{"delete": "lag", "deletes": [{"q": {"_id": 0}, "limit": 1}], "writeConcern": `+all+`}`,
		`{"findAndModify": "lag", "query": {"_id": 4}, "remove": true, "writeConcern": `+all+`}`)
	s.try("locked secondary", s.db(held), findAt("lag", "local"), findAt("lag", "majority"),
		`{"find": "lag", "readConcern": {"afterClusterTime": {"$timestamp": {"t": 4000000000, "i": 1}}}}`)
	s.readAfter(writer, "locked secondary", held, "lag", "local")
	s.readAfter(writer, "locked secondary", held, "lag", "majority")

	ctx, reader := s.session(s.direct[held])
	check(s.t, reader.AdvanceClusterTime(writer.ClusterTime()))
	check(s.t, reader.AdvanceOperationTime(writer.OperationTime()))
	finish := s.meanwhile("causal read across the unlock", func() string {
		return answer(s.db(held).Collection("lag").FindOne(ctx, bson.M{}, options.FindOne().SetSort(bson.M{"_id": -1})).Raw())
	})
	s.try("locked secondary", s.admin(held), `{"fsyncUnlock": 1}`)
	finish()
	s.settle()
}

func (s *stage) bothHeldBack() {
	s.must(s.app(), insertOf("stalled", "1", `{}`))
	s.settle()
	stream, err := s.app().Collection("stalled").Watch(s.ctx, mongo.Pipeline{}, options.ChangeStream().SetMaxAwaitTime(100*time.Millisecond))
	check(s.t, err)
	defer stream.Close(s.ctx)
	s.lock(s.secondaries...)

	ctx, writer := s.session(s.client)
	s.tryIn(ctx, "primary", s.app(),
		insertOf("stalled", "2", `{"w": 1}`),
		insertOf("stalled", "3", `{"w": 2, "wtimeout": 100}`),
		insertOf("stalled", "4", `{"w": "majority", "wtimeout": 100}`),
		insertOf("stalled", "5", `{"wtimeout": 100}`))
	s.try("primary", s.app(), findAt("stalled", "local"), findAt("stalled", "majority"), findAt("stalled", "snapshot"),
		`{"find": "stalled", "readConcern": {"level": "linearizable"}, "maxTimeMS": 100}`)
	s.readAfter(writer, "primary", s.primary, "stalled", "majority")
	for range 2 { // The first TryNext may only look at the batch that opened the stream.
		s.note("an event without a majority", stream.TryNext(s.ctx))
	}

	ctx, _ = s.session(s.client)
	const txn = `"txnNumber": {"$numberLong": "1"}, "autocommit": false`
	s.tryIn(ctx, "primary", s.app(), `{"insert": "stalled", "documents": [{"_id": 6}], "startTransaction": true, `+txn+`}`)
	s.tryIn(ctx, "primary", s.client.Database("admin"), `{"commitTransaction": 1, "writeConcern": {"w": "majority", "wtimeout": 100}, `+txn+`}`)
	s.try("primary", s.admin(s.primary), `{"replSetStepDown": 60, "secondaryCatchUpPeriodSecs": 1}`)

	s.unlock(s.secondaries...)
	s.settle()
	s.try("primary", s.app(), findAt("stalled", "majority"))
	if !stream.Next(s.ctx) {
		s.t.Fatalf("the change stream ended: %v", stream.Err())
	}
	s.note("the first event with a majority", steady(stream.Current.Lookup("documentKey").Document()))
}

// handOver makes the primary step down, waits for its successor, and lets it stand again.
func (s *stage) handOver() {
	old := s.primary
	s.try("primary", s.admin(old), `{"replSetStepDown": 600, "secondaryCatchUpPeriodSecs": 120}`)
	s.note("another member is elected", s.elected() != old)
	s.try("old primary", s.admin(old), `{"replSetStepUp": 1}`, `{"replSetFreeze": 0}`)
}

// acrossFailover leaves work unfinished, has the primary replaced, and takes the work up again.
func (s *stage) acrossFailover(name string, failover func()) {
	collection := s.app().Collection(name)
	s.must(s.app(), `{"insert": "`+name+`", "documents": [{"_id": 1}, {"_id": 2}, {"_id": 3}]}`)
	s.settle()
	drain := s.watch(name)

	var retries []func(who string)
	for _, write := range []string{
		`"insert": %q, "documents": [{"_id": 4}]`,
		`"update": %q, "updates": [{"q": {"_id": 1}, "u": {"$inc": {"n": 1}}}]`,
		`"findAndModify": %q, "query": {"_id": 2}, "update": {"$inc": {"n": 1}}, "new": true`,
		`"delete": %q, "deletes": [{"q": {"_id": 3}, "limit": 1}]`,
	} {
		ctx, _ := s.session(s.client)
		command := "{" + fmt.Sprintf(write, name) + `, "txnNumber": {"$numberLong": "1"}}`
		retry := func(who string) { s.tryIn(ctx, who, s.app(), command) }
		retry("primary")
		retries = append(retries, retry)
	}
	begin := func(id string) *mongo.Session {
		ctx, session := s.session(s.client)
		check(s.t, session.StartTransaction())
		_, err := collection.InsertOne(ctx, bson.M{"_id": id})
		check(s.t, err)
		return session
	}
	committed, open := begin("committed"), begin("open")
	check(s.t, committed.CommitTransaction(s.ctx))

	attempts := 0
	_, session := s.session(s.client)
	_, err := session.WithTransaction(s.ctx, func(ctx context.Context) (any, error) {
		result, err := collection.InsertOne(ctx, bson.M{"_id": "retried"})
		if attempts++; attempts == 1 {
			failover()
			s.settle()
		}
		return result, err
	})
	s.note("WithTransaction", fmt.Sprint(attempts, " attempts, ", failure(err)))

	for _, retry := range retries {
		retry("new primary")
	}
	s.note("second commit of a committed transaction", failure(committed.CommitTransaction(s.ctx)))
	s.note("commit of a transaction left open", failure(open.CommitTransaction(s.ctx)))
	s.must(s.app(), insertOf(name, `"last"`, `{}`))
	s.try("new primary", s.app(), findAt(name, "local"))
	drain()
}

func (s *stage) stepDown() {
	old := s.primary
	cursor, err := s.app().Collection("items").Find(s.ctx, bson.M{}, options.Find().SetSort(bson.M{"_id": 1}).SetBatchSize(1))
	check(s.t, err)
	s.acrossFailover("stepdown", s.handOver)
	s.note("a cursor on the old primary", s.rest(cursor))
	s.try("old primary", s.db(old), insertOf("items", "4", `{}`))
}

// stepDownUnderWrite interrupts two writes that wait for a locked member. The
// driver sends the retryable one again, and it must not be applied twice.
func (s *stage) stepDownUnderWrite() {
	s.must(s.app(), insertOf("waiting", "1", `{}`))
	s.settle()
	held, free := s.secondaries[0], s.secondaries[1]
	s.lock(held)

	db, insert := s.db(s.primary), parse(s.t, insertOf("waiting", "2", `{"w": 3}`))
	plain := s.meanwhile("plain insert", func() string { return answer(db.RunCommand(s.ctx, insert).Raw()) })
	waiting := s.app().Collection("waiting", options.Collection().SetWriteConcern(&writeconcern.WriteConcern{W: 3}))
	retryable := s.meanwhile("retryable update", func() string {
		result, err := waiting.UpdateByID(s.ctx, 1, bson.M{"$inc": bson.M{"n": 1}})
		return fmt.Sprintf("%+v and %s", result, failure(err))
	})
	s.await(free, "majority", "waiting", `{"_id": 2}`)
	s.await(free, "majority", "waiting", `{"n": 1}`)

	s.handOver()
	plain()
	s.unlock(held)
	retryable()
	s.settle()
	s.note("the member that was not locked won", s.primary == free)
	s.try("new primary", s.app(), findAt("waiting", "local"))
}

func (s *stage) stepUp() {
	candidate := s.secondaries[0]
	// An election fails if the primary has just written a periodic no-op.
	s.until("a step-up", func() bool {
		_, err := s.run(s.ctx, s.admin(candidate), `{"replSetStepUp": 1}`)
		return err == nil
	})
	s.until("the candidate to take writes", func() bool { return s.greet(s.direct[candidate]).Writable })
	s.settle()
	s.note("the candidate won", s.primary == candidate)
}

func (s *stage) crash() {
	old := s.primary
	s.acrossFailover("crash", func() { s.kill(old) })
	s.states()
	s.try("new primary", s.app(),
		insertOf("crash", "5", `{"w": 3, "wtimeout": 100}`),
		`{"createIndexes": "crash", "indexes": [{"key": {"n": 1}, "name": "n"}], "commitQuorum": "majority"}`)

	s.restart(old)
	s.settle()
	s.states()
	s.note("the old primary is a secondary", slices.Contains(s.secondaries, old))
	s.try("old primary", s.db(old), findAt("crash", "local"), `{"listIndexes": "crash"}`)
}

// rollback leaves writes on the primary alone, and has the others go on without them.
func (s *stage) rollback() {
	s.must(s.app(), `{"insert": "undone", "documents": [{"_id": 1}, {"_id": 2}]}`)
	s.settle()
	old, others := s.primary, s.secondaries
	rbid := func() int32 { return s.must(s.admin(old), `{"replSetGetRBID": 1}`).Lookup("rbid").Int32() }
	before := rbid()
	drain := s.watch("undone")

	// Locking before killing leaves no race between these writes and the primary's step-down.
	s.lock(others...)
	s.try("primary", s.app(),
		`{"update": "undone", "updates": [{"q": {"_id": 1}, "u": {"$set": {"lost": true}}}], "writeConcern": {"w": 1}}`,
		`{"delete": "undone", "deletes": [{"q": {"_id": 2}, "limit": 1}], "writeConcern": {"w": 1}}`,
		insertOf("unborn", "1", `{"w": 1}`),
		insertOf("undone", `"lost"`, `{"w": 1, "j": true}`))
	db, insert := s.db(old), parse(s.t, insertOf("undone", `"waiting"`, `{"w": "majority"}`))
	finish := s.meanwhile("a write whose majority is lost", func() string { return answer(db.RunCommand(s.ctx, insert).Raw()) })
	s.await(old, "local", "undone", `{"_id": "waiting"}`)
	for _, member := range others {
		s.kill(member)
	}
	finish()
	s.until("the lone primary to step down", func() bool { return s.greet(s.direct[old]).Secondary })
	s.try("lone member", s.admin(old), `{"hello": 1}`, `{"replSetStepUp": 1}`)
	s.try("lone member", db, insertOf("undone", "3", `{"w": 1}`), findAt("undone", "local"), findAt("undone", "majority"))

	s.kill(old)
	for _, member := range others {
		s.restart(member)
	}
	// Asking saves mongod's election timeout. Only a member with the longest oplog can win.
	s.until("an election", func() bool {
		return slices.ContainsFunc(others, func(member int) bool {
			if s.greet(s.direct[member]).Primary != "" {
				return true
			}
			_, err := s.run(s.ctx, s.admin(member), `{"replSetStepUp": 1}`)
			return err == nil
		})
	})
	s.settle()
	s.try("new primary", s.app(), insertOf("undone", `"last"`, `{"w": "majority"}`))
	drain()

	s.restart(old)
	s.settle()
	s.reconnect(old) // A rollback closes connections.
	s.try("old primary", s.db(old), findAt("undone", "local"), `{"listCollections": 1, "filter": {"name": "unborn"}}`)
	s.note("its rollback id grew", rbid() > before)
}

func (s *stage) finalState() {
	s.states()
	hashes := map[string]bool{}
	for member := range s.hosts {
		hashes[s.must(s.db(member), `{"dbHash": 1}`).Lookup("md5").StringValue()] = true
	}
	s.note("distinct dbHash values", len(hashes))
	names, err := s.app().ListCollectionNames(s.ctx, bson.M{})
	check(s.t, err)
	slices.Sort(names)
	s.note("collections", strings.Join(names, " "))
}
