package command

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/dump/journal"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

// contents shows all that a member replicates: definitions as they are, and documents. As in MongoDB,
// only a capped collection is sure to have them in the same order, since a transaction inserts before it commits.
func contents(e *Engine) string {
	var out strings.Builder
	for coll := range e.Snapshot().All() {
		if coll.NS.DB == store.LocalDatabase {
			continue
		}
		fmt.Fprintf(&out, "%s %x %s\n", coll.NS, coll.UUID, coll.Options)
		for _, index := range coll.Indexes() {
			fmt.Fprintln(&out, " index", index.Spec)
		}
		var docs []string
		for _, doc := range coll.Documents() {
			docs = append(docs, fmt.Sprintf("%x\n", []byte(doc)))
		}
		if !coll.Capped() {
			slices.Sort(docs)
		}
		fmt.Fprintln(&out, docs)
	}
	return out.String()
}

// copies is a disk that counts the times that its member has copied all data.
type copies struct {
	watchedDisk
	n int
}

func (d *copies) Record(_ store.ChangeSet, end journal.Ending) {
	if end.Anew {
		d.n++
	}
}

// The scripts make every kind of change. One member follows each at once, one by the log at the end, and one by initial sync.
func TestMembersRepeatEveryKindOfChange(t *testing.T) {
	datadriven.Walk(t, "testdata/script", func(t *testing.T, path string) {
		s, copied := NewSet(Config{}, 5), [3]copies{}
		primary, followers := s.members[0], s.members[1:4]
		for i, m := range followers {
			m.SetDisk(&copied[i])
		}
		s.Hold(followers[1], true)
		s.Hold(followers[2], true)
		followers[2].stale = true
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			for i, line := range strings.Split(d.Input, "\n") {
				if !strings.Contains(line, "CURSOR") && !strings.Contains(line, "TIME") {
					primary.Run(Request{Body: withArguments(t, parseDoc(t, line), d, path, i == 0)})
				}
			}
			if want, got := contents(primary), contents(followers[0]); got != want {
				t.Fatalf("%s: the secondary has\n%s\nand the primary\n%s", d.Pos, got, want)
			}
			return d.Expected
		})
		for i, m := range followers {
			if s.Hold(m, false); contents(m) != contents(primary) || copied[i].n != i/2 {
				t.Errorf("after %d copies, member %d has\n%s\nand the primary\n%s", copied[i].n, m.index, contents(m), contents(primary))
			}
		}
		if len(s.entries) > 0 {
			t.Errorf("%d entries are kept for nobody", len(s.entries))
		}
	})
}

// client is a connection to one member.
type client struct {
	*rig
	conn *Conn
}

// newClients returns a set of three, and a connection to each member.
func newClients(t *testing.T, config Config) (*Set, []client) {
	s := NewSet(config, 3)
	var clients []client
	for _, m := range s.members {
		m.Tick()
		clients = append(clients, client{&rig{TB: t, Engine: m}, &Conn{Node: Node{SetName: "rs0"}, Context: t.Context()}})
	}
	return s, clients
}

// wants sends a command, and holds pairs of a path and a value against its reply.
func (c client) wants(command string, pairs ...string) bsonx.Doc {
	c.Helper()
	reply := c.Run(Request{Body: c.body("%s", command), Conn: c.conn}).Reply
	for i := 0; i < len(pairs); i += 2 {
		c.expect(reply, pairs[i], pairs[i+1])
	}
	return reply
}

const (
	anywhere  = `$readPreference: {mode: "nearest"}`
	lockIt    = `{fsync: 1, lock: true, $db: "admin"}`
	unlockIt  = `{fsyncUnlock: 1, $db: "admin"}`
	firstDocs = "cursor.firstBatch"
)

func TestSecondaryTurnsAwayWhatNeedsThePrimary(t *testing.T) {
	_, c := newClients(t, Config{})
	c[0].wants(`{insert: "c", documents: [{_id: 1}]}`, "n", "1")
	c[1].wants(`{hello: 1}`, "secondary", "true", "primary", `"localhost:27017"`, "lastWrite.opTime.t", "1L")
	c[1].wants(`{find: "c"}`, "code", "13435")
	c[1].wants(`{find: "c", `+anywhere+`}`, firstDocs, "[{_id: 1}]")
	c[1].wants(`{find: "c", readConcern: {level: "linearizable"}, `+anywhere+`}`, "code", "10107")
	c[1].wants(`{createUser: "u", pwd: "p", roles: []}`, "code", "10107")
	c[1].wants(`{insert: "c", documents: [{}], txnNumber: {$numberLong: "1"}, `+lsid(1)+`}`, "code", "10107", "errorLabels", `["RetryableWriteError"]`)
	c[1].wants(`{find: "c", startTransaction: true, `+inTxn(2)+`}`, "code", "10107", "errorLabels", `["TransientTransactionError"]`)
	c[1].wants(`{insert: "own", documents: [{_id: 1}], $db: "local"}`, "n", "1")
	c[1].wants(`{find: "c", readConcern: {level: "snapshot"}, `+anywhere+`}`, firstDocs, "[{_id: 1}]")
	c[0].wants(`{renameCollection: "t.c", to: "local.c", $db: "admin"}`, "code", "20")
	c[1].wants(`{aggregate: "own", pipeline: [{$out: {db: "t", coll: "out"}}], cursor: {}, $db: "local"}`, "code", "10107")
	c[0].wants(`{find: "own", $db: "local"}`, firstDocs, "[]")
	c[1].wants(`{aggregate: "c", pipeline: [{$out: "copy"}], cursor: {}, `+anywhere+`}`, "ok", "1.0")
	c[2].wants(`{find: "copy", `+anywhere+`}`, firstDocs, "[{_id: 1}]")
}

func TestLockedMembersHoldTheCommitPointBack(t *testing.T) {
	_, c := newClients(t, Config{})
	const majority = `{find: "c", readConcern: {level: "majority"}, batchSize: 1}`
	c[0].wants(`{insert: "c", documents: [{_id: 1}, {_id: 2}]}`)
	stream := c[0].wants(`{aggregate: "c", pipeline: [{$changeStream: {}}, {$project: {documentKey: 1}}], cursor: {}}`)
	next := `{getMore: ` + cursorID(stream) + `, collection: "c", maxTimeMS: 1}`
	c[1].wants(lockIt, "lockCount", "1L")
	c[0].wants(`{delete: "c", deletes: [{q: {_id: 0}, limit: 1}], writeConcern: {w: 3, wtimeout: 1}}`, "ok", "1.0")
	c[2].wants(lockIt)
	wrote := c[0].wants(`{delete: "c", deletes: [{q: {}, limit: 0}], writeConcern: {wtimeout: 1}}`, "n", "2", "writeConcernError.code", "64")
	causal := fmt.Sprintf(`{find: "c", readConcern: {afterClusterTime: %s}, %s`, bsonx.Get(wrote, "operationTime"), anywhere)
	c[0].wants(`{find: "c"}`, firstDocs, "[]")
	read := c[0].wants(majority, firstDocs, "[{_id: 1}]")
	c[0].wants(next, "cursor.nextBatch", "[]")
	c[1].wants(causal+`, maxTimeMS: 1}`, "code", "50")

	waiting, reading := c[0].start(`{insert: "c", documents: [{_id: 3}]}`), c[1].start("%s}", causal)
	c[1].wants(unlockIt, "lockCount", "0L")
	if reply := <-waiting; bsonx.Has(reply, "writeConcernError") {
		t.Errorf("the write that waited gives %s", reply)
	}
	c[1].expect(<-reading, firstDocs, "[{_id: 3}]")
	c[0].wants(majority, firstDocs, "[{_id: 3}]")
	c[0].wants(next, "cursor.nextBatch.2.documentKey", "{_id: 3}")
	c[0].wants(`{getMore: `+cursorID(read)+`, collection: "c"}`, "cursor.nextBatch", "[{_id: 2}]")
	c[2].wants(`{find: "c", `+anywhere+`}`, firstDocs, "[{_id: 1}, {_id: 2}]")
}

func TestRetriesCarryOverAStepDown(t *testing.T) {
	s, c := newClients(t, Config{})
	increment := `{findAndModify: "c", query: {_id: 1}, update: {$inc: {n: 1}}, upsert: true, new: true, txnNumber: {$numberLong: "1"}, ` + lsid(1) + `}`
	commit := func(session int) string { return `{commitTransaction: 1, $db: "admin", ` + inTxn(session) + `}` }
	c[0].wants(increment, "value.n", "1")
	for session := 2; session <= 3; session++ {
		c[0].wants(fmt.Sprintf(`{insert: "c", documents: [{_id: %d}], startTransaction: true, %s}`, session, inTxn(session)))
	}
	c[0].wants(commit(2))
	c[0].wants(`{replSetStepDown: 60, $db: "admin"}`, "ok", "1.0")
	c[0].wants(increment, "code", "10107")
	s.AwaitPrimary(t.Context())
	c[1].wants(`{replSetGetStatus: 1, $db: "admin"}`, "term", "2L", "myState", "1", "members.0.stateStr", `"SECONDARY"`)
	c[1].wants(increment, "value.n", "1")
	c[1].wants(commit(2), "ok", "1.0")
	c[1].wants(commit(3), "code", "251", "errorLabels", `["TransientTransactionError"]`)
	c[1].wants(`{find: "c"}`, firstDocs, "[{_id: 1, n: 1}, {_id: 2}]")
	c[0].wants(`{replSetStepUp: 1, $db: "admin"}`, "code", "125")
	c[0].wants(`{replSetFreeze: 0, $db: "admin"}`)
	c[0].wants(`{replSetStepUp: 1, $db: "admin"}`, "ok", "1.0")
	c[0].wants(commit(3), "code", "251")
}

func TestRollbackUndoesWritesAndTheirRetries(t *testing.T) {
	s, c := newClients(t, Config{})
	retryable := `{insert: "c", documents: [{_id: 2}], txnNumber: {$numberLong: "1"}, ` + lsid(1) + `}`
	c[0].wants(`{insert: "c", documents: [{_id: 1}]}`)
	s.Cut(s.members[0], true)
	c[0].wants(`{createIndexes: "c", indexes: [{key: {a: 1}, name: "a"}], commitQuorum: 1, writeConcern: {w: 1}}`, "numIndexesAfter", "2")
	waiting := c[0].start("%s", retryable)
	s.StepDown()
	c[0].expect(<-waiting, "writeConcernError.code", "11602")
	s.AwaitPrimary(t.Context())
	c[0].wants(`{find: "c", `+anywhere+`}`, firstDocs, "[{_id: 1}, {_id: 2}]")
	s.Cut(s.members[0], false)
	c[0].wants(`{replSetGetRBID: 1, $db: "admin"}`, "rbid", "2")
	c[0].wants(`{replSetStepUp: 1, $db: "admin"}`, "ok", "1.0")
	if got, want := contents(s.members[0]), contents(s.members[2]); got != want || strings.Contains(got, `"a"`) {
		t.Errorf("the former primary has\n%s\nand a secondary\n%s", got, want)
	}
	c[0].wants(`{find: "c"}`, firstDocs, "[{_id: 1}]")
	c[0].wants(retryable, "n", "1")
	c[2].wants(`{find: "c", `+anywhere+`}`, firstDocs, "[{_id: 1}, {_id: 2}]")
}

func TestNoElectionWithoutAMajority(t *testing.T) {
	s, c := newClients(t, Config{})
	s.Kill(s.members[2])
	c[0].wants(`{insert: "c", documents: [{_id: 1}]}`)
	s.Kill(s.members[:2]...)
	s.Revive(s.members[2])
	time.Sleep(2 * electionDelay)
	c[2].wants(`{hello: 1}`, "secondary", "true")
	s.Revive(s.members[1])
	if winner := s.AwaitPrimary(t.Context()); winner != s.members[1] {
		t.Errorf("member %d is elected, which lacks a committed write", winner.index)
	}
	c[2].wants(`{find: "c", `+anywhere+`}`, firstDocs, "[{_id: 1}]")
}

func TestPrimaryWithoutAMajorityStepsDown(t *testing.T) {
	s, c := newClients(t, Config{})
	s.Kill(s.members[1:]...)
	waiting := c[0].start(`{insert: "c", documents: [{}]}`)
	s.change(func() {
		if left := time.Until(s.quitAt); left <= 0 || left > electionTimeout {
			t.Errorf("it is to step down in %v", left)
		}
		s.quitAt = time.Now().Add(time.Millisecond)
	})
	c[0].expect(<-waiting, "writeConcernError.code", "11602")
	c[0].wants(`{hello: 1}`, "isWritablePrimary", "false")
}

func TestLogIsBounded(t *testing.T) {
	s, c := newClients(t, Config{MaxMemory: 6 << 20})
	s.Kill(s.members[2])
	for i := range 200 {
		c[0].wants(fmt.Sprintf(`{update: "c", updates: [{q: {_id: 1}, u: {n: %d, pad: %q}, upsert: true}]}`, i, strings.Repeat("x", 50_000)), "n", "1")
		if s.bytes > 2<<20 {
			t.Fatalf("the log takes %d bytes", s.bytes)
		}
	}
	s.Revive(s.members[2])
	c[2].wants(`{find: "c", projection: {n: 1}, `+anywhere+`}`, firstDocs, "[{_id: 1, n: 199}]")
}

func TestOnlyThePrimaryExpiresDocuments(t *testing.T) {
	now := time.Unix(1_900_000_000, 0)
	s, c := newClients(t, Config{Clock: func() time.Time { return now }})
	c[0].wants(`{createIndexes: "c", indexes: [{key: {at: 1}, name: "ttl", expireAfterSeconds: 1}]}`)
	c[0].wants(`{insert: "c", documents: [{_id: 1, at: {$date: "2020-01-01T00:00:00Z"}}]}`)
	now = now.Add(time.Hour)
	count := `{count: "c", ` + anywhere + `}`
	c[1].wants(count, "n", "1")
	s.members[0].Tick()
	c[1].wants(count, "n", "0")
	if applied := s.members[1].applied; applied != s.head || applied.Stamp < mongo.NewStamp(uint32(now.Unix()), 0) {
		t.Errorf("the secondary is at %v, and the log at %v", applied, s.head)
	}
}

func TestMemberThatHasDivergedCopiesAllWithTheCommit(t *testing.T) {
	s, c := newClients(t, Config{})
	commit := `{commitTransaction: 1, $db: "admin", ` + inTxn(1) + `}`
	c[0].wants(`{insert: "c", documents: [{_id: 1}]}`)
	s.members[1].store.Clear()
	c[0].wants(`{update: "c", updates: [{q: {}, u: {$inc: {n: 1}}}], startTransaction: true, ` + inTxn(1) + `}`)
	c[0].wants(commit)
	s.StepDown()
	s.AwaitPrimary(t.Context())
	c[1].wants(commit, "ok", "1.0")
	c[1].wants(`{find: "c"}`, firstDocs, "[{_id: 1, n: 1}]")
}

func TestEmptyReachesEveryMember(t *testing.T) {
	s, c := newClients(t, Config{})
	c[0].wants(`{insert: "c", documents: [{_id: 1}]}`)
	s.Leader().Empty(mongo.Namespace{DB: "t", Collection: "c"})
	c[2].wants(`{find: "c", `+anywhere+`}`, firstDocs, "[]")
}
