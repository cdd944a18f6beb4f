package replay

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// seeded starts a server whose shop.c holds some documents, and returns its URI.
func seeded(t *testing.T, docs string) string {
	s := newServer(t)
	if docs != "" {
		execute(t, s.Server, `{"insert": "c", "documents": [%s], "$db": "shop"}`, docs)
	}
	return s.URI
}

// numbered is n documents, of which the last has another value.
func numbered(n, last int) string {
	var docs strings.Builder
	for i := range n - 1 {
		fmt.Fprintf(&docs, `{"_id": %d, "v": 0}, `, i)
	}
	return docs.String() + fmt.Sprintf(`{"_id": %d, "v": %d}`, n-1, last)
}

// A peerCase is a recording that is sent to two servers with data of their own.
type peerCase struct {
	first, second string
	record        func(a, b *wiretest.Conn)
	// want is what --against says, and contradict whether the digests of two replays show a difference.
	want       []string
	contradict bool
}

const (
	one, oneChanged = `{"_id": 1, "v": 1}`, `{"_id": 1, "v": 2}`
	two, twoSwapped = `{"_id": 1, "v": 1}, {"_id": 2, "v": 1}`, `{"_id": 2, "v": 1}, {"_id": 1, "v": 1}`
	findFirst       = `{"find": "c", "filter": {"_id": 1}}`
	readMore        = `{"getMore": {"$numberLong": "7"}, "collection": "c"}`
)

func unverifiable(command string, reason outcome.Reason) string {
	return command + " unverifiable: " + reason.String()
}

var peerCases = map[string]peerCase{
	"both unlike the recording": {first: one, second: one, record: func(a, _ *wiretest.Conn) { a.Send(findAll).Batch(0, two) }},
	"a gap, a secondary and no reply excuse nothing": {
		first: one, second: oneChanged, contradict: true, want: []string{"find differed: cursor.firstBatch.0.v"},
		record: func(a, b *wiretest.Conn) {
			b.Gap(wire.Client)
			a.Send(`{"find": "c", "$readPreference": {"mode": "secondaryPreferred"}}`).Close(wire.Client)
		},
	},
	"raced writes go in one order": {
		first: one, second: `{"_id": 1, "v": 1, "extra": 1}`, want: []string{"find differed: cursor.firstBatch.0.extra"},
		record: func(a, b *wiretest.Conn) {
			for i := range 20 {
				a.Send(`{"update": "c", "updates": [{"q": {"_id": 1}, "u": {"$push": {"a": %d}}}]}`, i)
				b.Send(`{"update": "c", "updates": [{"q": {"_id": 1}, "u": {"$push": {"a": -1}}}]}`).Reply(`{"n": 1}`)
				a.Reply(`{"n": 1}`)
			}
			a.Send(findFirst).Batch(0, one)
		},
	},
	"more batches than recorded": {
		first: numbered(150, 0), second: numbered(150, 1), contradict: true, want: []string{"find differed: cursor.firstBatch.149.v"},
		record: func(a, _ *wiretest.Conn) { a.Send(findAll).Batch(0, `{"_id": 0, "v": 0}`) },
	},
	"fewer batches than recorded": {
		first: one, second: two, contradict: true,
		want:   []string{"find differed: cursor.firstBatch.1", "getMore skipped: " + outcome.CursorEnded.String()},
		record: func(a, _ *wiretest.Conn) { a.Send(findAll).Batch(7, one).Send(readMore).Batch(0, `{"_id": 9}`) },
	},
	"a later batch": {
		first: numbered(2, 0), second: numbered(2, 1), contradict: true, want: []string{"getMore differed: cursor.nextBatch.0.v"},
		record: func(a, _ *wiretest.Conn) {
			a.Send(`{"find": "c", "batchSize": 1}`).Batch(7, `{"_id": 0, "v": 0}`).Send(readMore).Batch(0, `{"_id": 1, "v": 5}`)
		},
	},
	"a limit without a sort": {
		first: two, second: twoSwapped, want: []string{unverifiable("find", outcome.OpenResult)},
		record: func(a, _ *wiretest.Conn) {
			a.Send(`{"find": "c", "limit": 1}`).Batch(0, one).Send(findAll).Batch(0, ``)
		},
	},
	"the content within a limit": {
		first: one, second: oneChanged, contradict: true, want: []string{"find differed: cursor.firstBatch.0.v"},
		record: func(a, _ *wiretest.Conn) { a.Send(`{"find": "c", "limit": 1}`).Batch(0, ``) },
	},
	"the choice of an updateOne that the recording did not have": {
		first: two, second: twoSwapped, want: []string{unverifiable("find", outcome.OpenResult)},
		record: func(a, _ *wiretest.Conn) {
			a.Send(`{"update": "c", "updates": [{"q": {"v": 1}, "u": {"$set": {"w": 1}}}]}`).Reply(`{"n": 0}`).Send(findFirst).Batch(0, ``)
		},
	},
	"the choice of a findAndModify": {
		first: two, second: twoSwapped, want: []string{unverifiable("findAndModify", outcome.OpenResult), unverifiable("find", outcome.OpenResult)},
		record: func(a, _ *wiretest.Conn) {
			a.Send(`{"findAndModify": "c", "query": {"v": 1}, "update": {"$set": {"w": 1}}}`).Reply(`{"value": null}`).Send(findFirst).Batch(0, ``)
		},
	},
	"an upsert that the recording did not have": {record: func(a, _ *wiretest.Conn) {
		a.Send(`{"update": "c", "updates": [{"q": {"v": 1}, "u": {"$set": {"w": 1}}, "upsert": true}]}`).Reply(`{"n": 1}`).Send(findAll).Batch(0, ``)
	}},
	"a random value excuses only its field": {
		first: two, second: one, contradict: true, want: []string{unverifiable("find", outcome.Random), "count differed: n"},
		record: func(a, _ *wiretest.Conn) {
			a.Send(`{"update": "c", "updates": [{"q": {"_id": 1}, "u": [{"$set": {"r": {"$rand": {}}}}]}]}`).Reply(`{"n": 1}`)
			a.Send(findFirst).Batch(0, ``).Send(`{"count": "c", "query": {"v": 1}}`).Reply(`{"n": 7}`)
		},
	},
	"the time excuses only its field": {
		first: two, second: one, contradict: true, want: []string{"count differed: n"},
		record: func(a, _ *wiretest.Conn) {
			for i := range 2 {
				a.Send(`{"update": "c", "updates": [{"q": {"_id": 1}, "u": {"$currentDate": {"at": true}, "$set": {"v": %d}}}]}`, 2-i).Reply(`{"n": 1}`)
			}
			a.Send(`{"count": "c", "query": {"v": 1}}`).Reply(`{"n": 7}`)
		},
	},
	"a transaction that replay aborts": {first: one, second: one, record: func(a, _ *wiretest.Conn) {
		a.Send(`{"find": "c", %s}`, startsTxn).Batch(0, one)
		a.Send(`{"find": "c", %s}`, inTxn).Reply(`{"ok": 0, "code": 251}`)
	}},
	"the type of an _id": {
		first: two, second: `{"_id": 2, "v": 1}, {"_id": {"$numberLong": "1"}, "v": 1}`, contradict: true, want: []string{"find differed: cursor.firstBatch.0._id"},
		record: func(a, _ *wiretest.Conn) { a.Send(findAll).Batch(0, ``) },
	},
	"a write that differed is the cause": {
		first: one, second: oneChanged, contradict: true, want: []string{"delete differed: n", unverifiable("find", outcome.DifferingWrite)},
		record: func(a, _ *wiretest.Conn) {
			a.Send(`{"delete": "c", "deletes": [{"q": {"v": 1}, "limit": 0}]}`).Reply(`{"n": 5}`).Send(findAll).Batch(0, ``)
		},
	},
}

func (c peerCase) events(t *testing.T) []wire.Event {
	s := wiretest.New(t)
	c.record(s.Connect(wiretest.Client{Application: "a"}), s.Connect(wiretest.Client{Application: "b"}))
	return s.Finish()
}

func TestTwoDeployments(t *testing.T) {
	for name, c := range peerCases {
		t.Run(name, func(t *testing.T) {
			options := everything
			options.Against = seeded(t, c.second)
			expect(t, onRemote(t, seeded(t, c.first), options, c.events(t)), c.want...)
		})
	}
}

func TestDigestsOfTwoReplays(t *testing.T) {
	for name, c := range peerCases {
		t.Run(name, func(t *testing.T) {
			options, events := everything, c.events(t)
			options.Answers = true
			digests := func(docs string) map[string]*outcome.Digest {
				byCommand := map[string]*outcome.Digest{}
				for _, o := range onRemote(t, seeded(t, docs), options, events) {
					if command := o.Op.Command().Name; o.Answer != nil {
						byCommand[command] = cmp.Or(byCommand[command], new(outcome.Digest))
						byCommand[command].Add(o.Answer.Digest)
					}
				}
				return byCommand
			}
			contradict := func(a, b map[string]*outcome.Digest) (found bool) {
				for command, digest := range a {
					found = found || digest.Contradicts(*b[command])
				}
				return found
			}
			first := digests(c.first)
			if contradict(first, digests(c.first)) {
				t.Error("equal servers contradict each other")
			}
			if got := contradict(first, digests(c.second)); got != c.contradict {
				t.Errorf("contradiction: %v", got)
			}
		})
	}
}

func TestASkippedWriteExcusesNothingBetweenDeployments(t *testing.T) {
	s := wiretest.New(t)
	s.Connect(wiretest.Client{}).Send(`{"delete": "c", "deletes": [{"q": {}, "limit": 0}]}`).Reply(`{"n": 1}`).Send(findAll).Batch(0, ``)
	var options Options
	options.Against = seeded(t, oneChanged)
	expect(t, onRemote(t, seeded(t, one), options, s.Finish()), "delete skipped: "+outcome.NeedsAllowWrites.String(), "find differed: cursor.firstBatch.0.v")
}

func TestATTLOlderThanTheCaptureIsNoDifference(t *testing.T) {
	s, first := wiretest.New(t), newServer(t)
	execute(t, first.Server, `{"createIndexes": "c", "indexes": [{"key": {"at": 1}, "name": "at_1", "expireAfterSeconds": 1}], "$db": "shop"}`)
	s.Connect(wiretest.Client{}).Send(findAll).Batch(0, ``)
	var options Options
	options.Against = seeded(t, `{"_id": 1, "at": {"$date": "2020-01-01T00:00:00Z"}}`)
	expect(t, onRemote(t, first.URI, options, s.Finish()), unverifiable("find", outcome.Expiry))
}

func TestAWriteThatWaitedForATransactionExcusesNothing(t *testing.T) {
	const set = `{"update": "c", "updates": [{"q": {"_id": 1}, "u": {"$set": {"w": %d}}}]%s}`
	s := wiretest.New(t)
	a, b := s.Connect(wiretest.Client{}), s.Connect(wiretest.Client{})
	a.Send(set, 1, ", "+startsTxn).Reply(`{"n": 1}`)
	b.Send(set, 2, "")
	a.Send(`{"commitTransaction": 1, "$db": "admin", %s}`, inTxn).Reply(`{}`)
	b.Reply(`{"n": 1}`).Send(findFirst).Batch(0, ``)
	options := everything
	options.Against = seeded(t, oneChanged)
	expect(t, onRemote(t, seeded(t, one), options, s.Finish()), "find differed: cursor.firstBatch.0.v")
}
