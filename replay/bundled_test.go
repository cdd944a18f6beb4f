package replay

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
	"github.com/mongosleuth/mongosleuth/replay/settings"
)

func bundledOutcomes(t *testing.T, s story) []outcome.Outcome {
	t.Helper()
	outcomes, _ := onBundled(t, Options{}, s.Finish(), 5)
	return outcomes
}

func TestBatchesDoNotChangeOutcomes(t *testing.T) {
	events := read(t, corpus+"morphium-messaging-control.pcap.zst")
	whole, _ := onBundled(t, Options{}, events, len(events))
	if count(whole, outcome.Matched) < 1000 || count(whole, outcome.Differed) > 0 {
		t.Fatalf("%d matched, %d differed", count(whole, outcome.Matched), count(whole, outcome.Differed))
	}
	for _, size := range []int{1, 100} {
		batched, _ := onBundled(t, Options{}, events, size)
		if !slices.EqualFunc(whole, batched, func(a, b outcome.Outcome) bool {
			return a.Op.Exchange() == b.Op.Exchange() && a.Verdict == b.Verdict && a.Reason == b.Reason && a.Plan == b.Plan && a.Complete == b.Complete
		}) {
			t.Errorf("batches of %d give other outcomes", size)
		}
	}
}

func TestWaitCatchesUp(t *testing.T) {
	s := newStory(t)
	b, err := NewBundled(Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer b.Flush()
	s.insert(1, `{"_id": 1}`)
	if outcomes := append(drive(b).feed(s.Take()), b.Wait()...); count(outcomes, outcome.Matched) != 2 {
		t.Errorf("%d matched", count(outcomes, outcome.Matched))
	}
}

func TestOlderDataProvesNothingUnlessItIsDumped(t *testing.T) {
	events := read(t, corpus+"replay-midlife.pcap.zst")
	without, _ := onBundled(t, Options{}, events, 500)
	if count(without, outcome.Differed) > 0 || count(without, outcome.Unverifiable) == 0 {
		t.Errorf("without the dump: %d differed, %d unverifiable", count(without, outcome.Differed), count(without, outcome.Unverifiable))
	}
	with, _ := onBundled(t, startingFrom(t, Options{}, corpus+"replay-midlife.archive.gz"), events, 500)
	if count(with, outcome.Matched)+count(with, outcome.Skipped) != len(with) {
		t.Errorf("with the dump: %q", surprises(with))
	}
}

func TestDocumentsExpireOnTheCapturesClock(t *testing.T) {
	s := newStory(t)
	s.a.Send(`{"createIndexes": "c", "indexes": [{"key": {"at": 1}, "name": "ttl", "expireAfterSeconds": 3600}]}`).Reply(`{}`)
	at := s.Now()
	s.a.Send(`{"insert": "c", "documents": [{"_id": 1, "at": %s}]}`, at).Reply(`{"n": 1}`)
	for _, wait := range []time.Duration{59 * time.Minute, 150 * time.Second, time.Hour} {
		s.Wait(wait)
		s.a.Send(findAll).Batch(0, `{"_id": 1, "at": %s}`, at)
	}
	expect(t, bundledOutcomes(t, s), "find unverifiable: "+outcome.Expiry.String(), "find differed: cursor.firstBatch.0")
}

func TestATimeSeriesExpiresWithItsBuckets(t *testing.T) {
	s := newStory(t)
	s.a.Send(`{"create": "c", "timeseries": {"timeField": "at"}, "expireAfterSeconds": 600}`).Reply(`{}`)
	s.a.Send(`{"insert": "c", "documents": [{"at": %s, "_id": 1}]}`, s.Now()).Reply(`{"n": 1}`)
	for _, wait := range []time.Duration{time.Minute, 20 * time.Minute, time.Hour} {
		s.Wait(wait)
		s.a.Send(findAll).Batch(0, "")
	}
	expect(t, bundledOutcomes(t, s), "find differed: cursor.firstBatch.0", "find unverifiable: "+outcome.Expiry.String())
}

func TestAWriteThatAnotherPlanWouldAimElsewhereLeavesDoubt(t *testing.T) {
	for filter, want := range map[string]string{
		`{"a": {"$gt": 0}, "b": {"$gt": 0}}`: "find unverifiable: " + outcome.OpenResult.String(),
		`{"a": {"$lt": 2}, "b": {"$gt": 0}}`: "find differed: cursor.firstBatch.0", // Only one document matches.
		`{"a": {"$gt": 0}}`:                  "find differed: cursor.firstBatch.0", // Only one index serves.
	} {
		s := newStory(t)
		s.a.Send(`{"createIndexes": "c", "indexes": [{"key": {"a": 1}, "name": "a"}, {"key": {"b": 1}, "name": "b"}]}`).Reply(`{}`)
		s.insert(2, `{"_id": 1, "a": 1, "b": 2}, {"_id": 2, "a": 2, "b": 1}`)
		s.a.Send(`{"delete": "c", "deletes": [{"q": %s, "limit": 1}]}`, filter).Reply(`{"n": 1}`)
		s.a.Send(findAll).Batch(0, `{"_id": 1, "a": 1, "b": 2}`)
		expect(t, bundledOutcomes(t, s), want)
	}
}

func TestAWriteWaitsForTheTransactionInItsWay(t *testing.T) {
	s := newStory(t)
	s.insert(1, `{"_id": 1, "n": 0}`)
	s.a.Send(`{"update": "c", "updates": [{"q": {"_id": 1}, "u": {"$set": {"n": 1}}}], %s}`, startsTxn).Reply(updated)
	s.b.Send(setN, 1, 2)
	s.a.Send(`{"commitTransaction": 1, %s, "$db": "admin"}`, inTxn).Reply(`{}`)
	s.b.Reply(updated)
	s.a.Send(findAll).Batch(0, `{"_id": 1, "n": 2}`)
	expect(t, bundledOutcomes(t, s))
}

func TestAnotherVendorsEventProvesNothing(t *testing.T) {
	s := newStory(t)
	s.a.Send(watch, ``).Batch(77, ``)
	s.a.Send(getMore).Batch(77, `{"operationType": "lock_released", "ns": {"db": "shop", "coll": "c"}}`)
	s.a.Send(getMore).Batch(77, "%s", inserted("AA", 1))
	expect(t, bundledOutcomes(t, s), "getMore unverifiable: "+outcome.VendorEvent.String(), "getMore differed: cursor.nextBatch.0")
}

func TestAnUnansweredRequestHoldsTheQueueOnlySoLong(t *testing.T) {
	s := newStory(t)
	s.b.Send(findAll)
	s.insert(1, `{"_id": 1}`)
	s.Wait(2 * order.MaxQueuedTime)
	outcomes, warnings := onBundled(t, Options{}, s.Finish(), 1)
	expect(t, outcomes, "find unverifiable: "+outcome.NoReply.String())
	if !warned(warnings, "replay-queue-full", "1 requests") {
		t.Errorf("warnings: %v", warnings)
	}
}

func TestTheColdestDocumentsAreForgottenAtTheMemoryLimit(t *testing.T) {
	const doc, byID = `{"_id": %d, "text": %q}`, `{"find": "c", "filter": {"_id": %d}}`
	s, text := newStory(t), strings.Repeat("x", 2000)
	for i := range 200 {
		s.insert(1, fmt.Sprintf(doc, i, text))
		s.a.Send(byID, 0).Batch(0, doc, 0, text)
	}
	s.a.Send(byID, 1).Batch(0, doc, 1, text)
	s.a.Send(`{"count": "c"}`).Reply(`{"n": 200}`)
	s.a.Send(byID, 199).Batch(0, doc, 199, "other")
	outcomes, warnings := onBundled(t, Options{Settings: settings.Settings{MaxMemory: 200_000}}, s.Finish(), 5)
	expect(t, outcomes, "find seeded: ", "count unverifiable: "+outcome.Forgotten.String(), "find differed: cursor.firstBatch.0.text")
	if len(warnings) != 1 || !warned(warnings, "replay-documents-forgotten", "--max-memory") {
		t.Errorf("warnings: %v", warnings)
	}
}

func TestAWriteLargerThanTheMemoryLimitStopsTheReplay(t *testing.T) {
	s := newStory(t)
	s.insert(1, fmt.Sprintf(`{"_id": 1, "text": %q}`, strings.Repeat("x", 200_000)))
	s.insert(1, `{"_id": 2}`)
	outcomes, warnings := onBundled(t, Options{Settings: settings.Settings{MaxMemory: 100_000}}, s.Finish(), 5)
	expect(t, outcomes, slices.Repeat([]string{"insert skipped: " + outcome.OutOfMemory.String()}, 2)...)
	if !warned(warnings, "replay-out-of-memory", "--max-memory") {
		t.Errorf("warnings: %v", warnings)
	}
}

func TestDeploymentsShareTheMemoryLimit(t *testing.T) {
	for deployments, wantFull := range map[int]bool{1: false, 8: true} {
		s := wiretest.New(t)
		for i := range deployments {
			s.Connect(wiretest.Client{Server: fmt.Sprintf("192.0.2.%d:27017", 10+i)}).
				Send(`{"insert": "c", "documents": [{"_id": %d, "text": %q}]}`, i, strings.Repeat("x", 12_000)).Reply(`{"n": 1}`)
		}
		_, warnings := onBundled(t, Options{Settings: settings.Settings{MaxMemory: 100_000}}, s.Finish(), 5)
		if warned(warnings, "replay-documents-forgotten", "") != wantFull {
			t.Errorf("%d deployments gave the warnings %v", deployments, warnings)
		}
	}
}

func TestUnselectedWritesStillReachTheBundledServer(t *testing.T) {
	s := newStory(t)
	s.insert(1, `{"_id": 1}`)
	s.b.Send(findAll).Batch(0, `{"_id": 1}`)
	onlyB := func(conn *history.Conn, _ time.Time, _, _ string) bool { return conn.Client().Application() == "b" }
	outcomes, _ := onBundled(t, Options{Wants: onlyB}, s.Finish(), 5)
	if expect(t, outcomes); count(outcomes, outcome.Matched) != 1 {
		t.Errorf("%d matched", count(outcomes, outcome.Matched))
	}
}

func TestTheClockRunsOnAfterTheLastRequest(t *testing.T) {
	s := newStory(t)
	s.a.Send(`{"createIndexes": "c", "indexes": [{"key": {"at": 1}, "name": "ttl", "expireAfterSeconds": 60}]}`).Reply(`{}`)
	s.a.Send(`{"insert": "c", "documents": [{"at": %s}]}`, s.Now()).Reply(`{"n": 1}`)
	b, err := NewBundled(Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer b.Flush()
	pass := drive(b)
	for _, want := range []int64{1, 0} {
		pass.feed(s.Take())
		b.Wait()
		if n := stored(t, b.Server(nil)); n != want {
			t.Errorf("%d documents, want %d", n, want)
		}
		s.Wait(time.Hour)
	}
}

func TestARetryIsRecognisedInAnyOrderOfFields(t *testing.T) {
	const upserted = `{"n": 1, "nModified": 0, "upserted": [{"index": 0, "_id": 1}]}`
	for _, c := range []struct{ first, retry, reply, want string }{
		{`"insert": "c", "documents": [{"_id": 1, "a": {"x": 1, "y": 2}}], "ordered": true`, `"insert": "c", "ordered": true, "documents": [{"a": {"y": 2, "x": 1}, "_id": 1}]`, `{"n": 1}`, ""},
		{`"update": "c", "updates": [{"q": {"_id": 1, "k": 1}, "u": {"$set": {"a": 1, "b": 2}}, "upsert": true}]`, `"update": "c", "updates": [{"upsert": true, "u": {"$set": {"b": 2, "a": 1}}, "q": {"k": 1, "_id": 1}}]`, upserted, ""},
		{`"delete": "c", "deletes": [{"q": {"_id": 0, "k": 1}, "limit": 1}]`, `"delete": "c", "deletes": [{"limit": 1, "q": {"k": 1, "_id": 0}}]`, `{"n": 1}`, ""},
		{`"findAndModify": "c", "query": {"k": 1}, "update": {"$set": {"k": 2}}`, `"findAndModify": "c", "update": {"$set": {"k": 2}}, "query": {"k": 1}`, `{"lastErrorObject": {"n": 1, "updatedExisting": true}, "value": {"_id": 0, "k": 1}}`, ""},
		// Other values make another write.
		{`"insert": "c", "documents": [{"_id": 1, "a": 1, "b": 2}]`, `"insert": "c", "documents": [{"_id": 1, "b": 1, "a": 2}]`, `{"n": 1}`, outcome.UnansweredWrite.String()},
	} {
		s := newStory(t)
		s.insert(1, `{"_id": 0, "k": 1}`)
		s.b.Send("{%s}", c.first).Close(wire.Server)
		s.a.Send("{%s}", c.retry).Reply("%s", c.reply)
		outcomes := bundledOutcomes(t, s)
		if last := outcomes[len(outcomes)-1]; last.Reason.String() != c.want || (last.Verdict == outcome.Matched) != (c.want == "") {
			t.Errorf("%s: %q", c.retry, surprises(outcomes))
		}
	}
}
