package replay

import (
	"slices"
	"testing"

	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

const (
	incAll     = `{"update": "c", "updates": [{"q": {}, "u": {"$inc": {"n": 1}}, "multi": true}], %s}`
	incOne     = `{"q": {"_id": %d}, "u": {"$inc": {"n": 1}}}`
	commit     = `{"commitTransaction": 1, %s, "$db": "admin"}`
	overloaded = `{"ok": 0, "code": 462, "errorLabels": ["SystemOverloadedError", "RetryableError"]}`
	bulkReply  = `{"cursor": {"id": {"$numberLong": "0"}, "firstBatch": [%s]},
		"nErrors": %d, "nInserted": %d, "nMatched": 0, "nModified": 0, "nUpserted": 0, "nDeleted": 0}`
	secondTxn = sessionA + `, "txnNumber": {"$numberLong": "2"}, "autocommit": false`
)

var refusalStories = map[string]tale{
	"an overloaded transaction goes on": {func(s story) {
		s.insert(1, `{"_id": 1, "n": 0}`)
		for _, context := range []string{startsTxn, inTxn} {
			s.a.Send(incAll, context).Reply(overloaded)
			s.a.Send(incAll, context).Reply(updated)
		}
		s.a.Send(commit, inTxn).Reply(overloaded)
		s.a.Send(commit, inTxn).Reply(`{}`)
		s.a.Send(findAll).Batch(0, `{"_id": 1, "n": 2}`)
	}, []string{"update skipped: " + outcome.Refused.String(), "update skipped: " + outcome.Refused.String(), "commitTransaction skipped: " + outcome.Refused.String()}},

	"a transaction goes on after a new login": {func(s story) {
		s.insert(1, `{"_id": 1, "n": 0}`)
		s.a.Send(incAll, startsTxn).Reply(updated)
		s.a.Send(incAll, inTxn).Fail(391, "reauthenticate")
		s.a.Send(incAll, inTxn).Reply(updated)
		s.a.Send(commit, inTxn).Reply(`{}`)
		s.a.Send(findAll).Batch(0, `{"_id": 1, "n": 2}`)
	}, []string{"update skipped: " + outcome.Refused.String()}},

	"a transaction that failed at its commit is applied once": {func(s story) {
		s.insert(1, `{"_id": 1, "n": 0}`)
		s.a.Send(incAll, startsTxn).Reply(updated)
		s.a.Send(commit, inTxn).Reply(`{"ok": 0, "code": 272, "errorLabels": ["TransientTransactionError"]}`)
		s.b.Send(incAll, sessionB).Reply(updated)
		s.a.Send(incAll, secondTxn+`, "startTransaction": true`).Reply(updated)
		s.a.Send(commit, secondTxn).Reply(`{}`)
		s.a.Send(findAll).Batch(0, `{"_id": 1, "n": 2}`)
	}, []string{"commitTransaction skipped: " + outcome.Refused.String()}},

	"a commit that may have been applied": {func(s story) {
		s.insert(1, `{"_id": 1, "n": 0}`)
		s.a.Send(incAll, startsTxn).Reply(updated)
		s.a.Send(commit, inTxn).Reply(`{"ok": 0, "code": 91, "errorLabels": ["RetryableWriteError"]}`)
		s.a.Send(findAll).Batch(0, `{"_id": 1, "n": 1}`)
	}, []string{"commitTransaction unverifiable: " + outcome.Interrupted.String()}},

	"a refused statement ends its transaction": {func(s story) {
		s.insert(1, `{"_id": 1, "n": 0}`)
		s.a.Send(incAll, startsTxn).Reply(updated)
		s.a.Send(incAll, inTxn).Reply(`{"n": 0, "writeErrors": [{"index": 0, "code": 371}]}`)
		s.b.Send(incAll, sessionB).Reply(updated)
		s.a.Send(findAll).Batch(0, `{"_id": 1, "n": 1}`)
	}, []string{"update skipped: " + outcome.Refused.String()}},

	"a cursor outlasts a refused getMore": {func(s story) {
		s.insert(2, `{"_id": 1}, {"_id": 2}`)
		s.a.Send(`{"find": "c", "sort": {"_id": 1}, "batchSize": 1}`).Batch(77, `{"_id": 1}`)
		s.a.Send(getMore).Reply(overloaded)
		s.a.Send(getMore).Batch(0, `{"_id": 2}`)
	}, []string{"getMore skipped: " + outcome.Refused.String()}},

	"an ordered batch stops at a refused statement": {func(s story) {
		s.insert(3, `{"_id": 1, "n": 0}, {"_id": 2, "n": 0}, {"_id": 3, "n": 0}`)
		s.a.Send(`{"update": "c", "updates": [`+incOne+`,`+incOne+`,`+incOne+`]}`, 1, 2, 3).
			Reply(`{"n": 1, "nModified": 1, "writeErrors": [{"index": 1, "code": 365}]}`)
		s.a.Send(findAll).Batch(0, `{"_id": 1, "n": 1}, {"_id": 2, "n": 0}, {"_id": 3, "n": 0}`)
	}, nil},

	"an ordered batch stops after a statement that may have been applied": {func(s story) {
		s.a.Send(`{"insert": "c", "documents": [{"_id": 1}, {"_id": 2}]}`).Reply(`{"n": 0, "writeErrors": [{"index": 0, "code": 89}]}`)
		s.a.Send(findAll).Batch(0, `{"_id": 1}`)
	}, []string{"insert unverifiable: " + outcome.Interrupted.String()}},

	"an unordered batch goes on past a refused statement": {func(s story) {
		const id = `{"$oid": "0123456789abcdef01234567"}`
		s.insert(1, `{"_id": 1, "n": 0}`)
		s.a.Send(`{"update": "c", "ordered": false, "updates": [`+incOne+`, {"q": {"_id": 1}, "u": {"$set": {"_id": 2}}},
			{"q": {"k": 1}, "u": {"$set": {"n": 1}}, "upsert": true}]}`, 1).
			Reply(`{"n": 1, "nModified": 0, "upserted": [{"index": 2, "_id": %s}], "writeErrors": [{"index": 0, "code": 10107}, {"index": 1, "code": 66}]}`, id)
		s.a.Send(findAll).Batch(0, `{"_id": 1, "n": 0}, {"_id": %s, "k": 1, "n": 1}`, id)
	}, nil},

	"a retry does the statements that were refused": {func(s story) {
		const batch = `{"update": "c", "ordered": false, "updates": [` + incOne + `,` + incOne + `], %s}`
		s.insert(2, `{"_id": 1, "n": 0}, {"_id": 2, "n": 0}`)
		s.a.Send(batch, 1, 2, retryable).Reply(`{"n": 1, "nModified": 1, "writeErrors": [{"index": 0, "code": 462}]}`)
		s.a.Send(batch, 1, 2, retryable).Reply(`{"n": 2, "nModified": 2}`)
		s.a.Send(findAll).Batch(0, `{"_id": 1, "n": 1}, {"_id": 2, "n": 1}`)
	}, nil},

	"a refused statement of a bulkWrite": {func(s story) {
		s.a.Send(`{"bulkWrite": 1, "ordered": false, "nsInfo": [{"ns": "shop.c"}], "$db": "admin",
			"ops": [{"insert": 0, "document": {"_id": 1}}, {"insert": 0, "document": {"_id": 2}}]}`).
			Reply(bulkReply, `{"ok": 0, "idx": 0, "code": 14031, "n": 0}, {"ok": 1, "idx": 1, "n": 1}`, 1, 1)
		s.a.Send(findAll).Batch(0, `{"_id": 2}`)
	}, nil},

	"a $merge that was held off part way": {func(s story) {
		s.insert(1, `{"_id": 1}`)
		s.a.Send(`{"aggregate": "c", "pipeline": [{"$merge": "d"}], "cursor": {}}`).Fail(365, "cache")
		s.a.Send(`{"count": "d"}`).Reply(`{"n": 1}`)
	}, []string{"aggregate unverifiable: " + outcome.Interrupted.String()}},
}

func TestOnlyAWriteThatWasNotPerformedIsSkipped(t *testing.T) {
	for reply, refused := range map[string]bool{
		overloaded:               true,
		`{"ok": 0, "code": 462}`: true,
		`{"ok": 0, "code": 365}`: true,
		`{"ok": 0, "code": 8, "errorLabels": ["RetryableError"]}`:                                    true,
		`{"ok": 0, "code": 91, "errorLabels": ["RetryableWriteError", "NoWritesPerformed"]}`:         true,
		`{"n": 0, "writeErrors": [{"index": 0, "code": 371}]}`:                                       true,
		`{"n": 0, "writeErrors": [{"index": 0, "code": 189}], "errorLabels": ["NoWritesPerformed"]}`: true,
		`{"ok": 0, "code": 91, "errorLabels": ["RetryableWriteError"]}`:                              false,
		`{"ok": 0, "code": 8, "errorLabels": ["SystemOverloadedError"]}`:                             false,
		`{"ok": 0, "code": 50}`:                                                                             false,
		`{"n": 0, "writeErrors": [{"index": 0, "code": 365}]}`:                                              false,
		`{"n": 1, "nModified": 1, "writeConcernError": {"code": 10107}}`:                                    false,
		`{"n": 1, "nModified": 1, "writeConcernError": {"code": 91}, "errorLabels": ["NoWritesPerformed"]}`: false,
	} {
		s, n := newStory(t), 1
		if refused {
			n = 0
		}
		s.insert(1, `{"_id": 1, "n": 0}`)
		s.a.Send(incAll, sessionA).Reply("%s", reply)
		s.a.Send(findAll).Batch(0, `{"_id": 1, "n": %d}`, n)
		events := s.Finish()
		bundled, _ := onBundled(t, Options{}, events, 5)
		for _, outcomes := range [][]outcome.Outcome{bundled, onRemote(t, newServer(t).URI, everything, events)} {
			skipped := slices.Contains(surprises(outcomes), "update skipped: "+outcome.Refused.String())
			if skipped != refused || count(outcomes, outcome.Differed) > 0 || outcomes[len(outcomes)-1].Verdict != outcome.Matched {
				t.Errorf("%s: %q", reply, surprises(outcomes))
			}
		}
	}
}
