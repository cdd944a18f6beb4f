package command

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

func date(t time.Time) string { return fmt.Sprintf(`{$date: %q}`, t.Format(time.RFC3339)) }

func TestTTLCoversDocumentsWhicheverCameFirst(t *testing.T) {
	for _, direction := range []int{1, -1} {
		r := newRig(t, 0)
		start, later := date(r.now), date(r.now.Add(time.Hour))
		r.must(`{insert: "c", documents: [{_id: 1, at: %s}, {_id: 2, at: %s}]}`, start, later)
		r.must(`{createIndexes: "c", indexes: [{key: {at: %d}, name: "ttl", expireAfterSeconds: 70}]}`, direction)
		r.must(`{insert: "c", documents: [{_id: 3, at: %s}, {_id: 4, at: [%s, %[1]s]}, {_id: 5, at: 0}, {_id: 6}]}`, start, later)

		r.pass(119 * time.Second) // they are overdue, but were not when the monitor ran at 60 s
		r.expectIDs("[1, 2, 3, 4, 5, 6]")
		r.pass(time.Second)
		r.expectIDs("[2, 5, 6]")
		r.pass(1000 * time.Hour)
		r.expectIDs("[5, 6]")
	}
}

func TestTTLFollowsChanges(t *testing.T) {
	r := newRig(t, 0)
	r.must(`{createIndexes: "c", indexes: [{key: {at: 1}, name: "ttl", expireAfterSeconds: 0, partialFilterExpression: {done: true}}]}`)
	r.must(`{insert: "c", documents: [{_id: 1, at: %s, done: true}, {_id: 2, at: %[1]s}, {_id: 3, at: %[1]s, done: true}, {_id: 4, at: %[1]s}]}`, date(r.now))
	r.must(`{update: "c", updates: [{q: {_id: 3}, u: {$set: {at: %s}}}]}`, date(r.now.Add(time.Hour)))
	r.pass(time.Minute)
	r.expectIDs("[2, 3, 4]")

	r.must(`{update: "c", updates: [{q: {_id: 2}, u: {$set: {done: true}}}]}`)
	r.must(`{collMod: "c", index: {name: "ttl", expireAfterSeconds: 150}}`)
	r.pass(time.Minute)
	r.expectIDs("[2, 3, 4]")
	r.must(`{renameCollection: "t.c", to: "t.d", $db: "admin"}`)
	r.pass(time.Minute)
	r.must(`{renameCollection: "t.d", to: "t.c", $db: "admin"}`)
	r.expectIDs("[3, 4]")

	r.must(`{dropIndexes: "c", index: "ttl"}`)
	r.pass(2 * time.Hour)
	r.expectIDs("[3, 4]")
}

func TestACollectionsOwnTTL(t *testing.T) {
	r := newRig(t, 0)
	r.must(`{create: "c", clusteredIndex: {key: {_id: 1}, unique: true}, expireAfterSeconds: 100}`)
	r.must(`{create: "s", timeseries: {timeField: "at"}, expireAfterSeconds: 100}`)
	left := func(after time.Duration, clustered, series string) {
		t.Helper()
		r.pass(after)
		r.expect(r.must(`{count: "c"}`), "n", clustered)
		r.expect(r.must(`{count: "s"}`), "n", series)
	}
	left(time.Minute, "0", "0")
	r.must(`{insert: "c", documents: [{_id: %s}, {_id: %s}, {_id: 1}]}`, date(r.now), date(r.now.Add(2*time.Hour)))
	r.must(`{insert: "s", documents: [{at: %s}, {at: %s}]}`, date(r.now), date(r.now.Add(2*time.Hour)))
	left(time.Minute, "3", "2")
	left(time.Minute, "2", "2")
	left(time.Hour, "2", "1") // A bucket spans an hour.
	r.must(`{collMod: "s", expireAfterSeconds: "off"}`)
	left(100*time.Hour, "1", "1")
}

// The monitor skips collections where nothing is due, so every way to make something due must tell it.
func TestTTLMissesNothing(t *testing.T) {
	r, random := newRig(t, 0), rand.New(rand.NewPCG(1, 2))
	for step := range 3000 {
		name, id, seconds := random.IntN(3), random.IntN(5), random.IntN(600)
		at := date(r.now.Add(time.Duration(seconds-100) * time.Second))
		upsert := fmt.Sprintf(`update: "c%d", updates: [{q: {_id: %d}, u: {at: [%s, 1]}, upsert: true}]`, name, id, at)
		switch random.IntN(8) {
		case 0:
			r.run(`{createIndexes: "c%d", indexes: [{key: {at: %d}, name: "ttl", expireAfterSeconds: %d}]}`, name, 1-id%2*2, seconds)
		case 1:
			r.run(`{collMod: "c%d", index: {name: "ttl", expireAfterSeconds: %d}}`, name, seconds)
		case 2:
			r.run(`{renameCollection: "t.c%d", to: "t.c%d", dropTarget: %t, $db: "admin"}`, name, id%3, seconds < 100)
		case 3:
			r.must(`{%s, startTransaction: true, %s}`, upsert, inTxn(step))
			r.must(`{commitTransaction: 1, $db: "admin", %s}`, inTxn(step))
		case 4:
			r.must(`{%s}`, upsert)
		default:
			r.pass(time.Minute)
			r.Inspect(func(catalog *store.Catalog, now time.Time) {
				for coll := range catalog.All() {
					if left := coll.Expired(now); len(left) > 0 {
						t.Fatalf("step %d: the monitor left %v in %s", step, left, coll.NS)
					}
				}
			})
		}
	}
}

func TestTTLSparesWhatATransactionHolds(t *testing.T) {
	r := newRig(t, 0)
	r.must(`{createIndexes: "c", indexes: [{key: {at: 1}, name: "ttl", expireAfterSeconds: 0}]}`)
	r.must(`{insert: "c", documents: [{_id: 1, at: %s}, {_id: 2, at: %[1]s}]}`, date(r.now))
	r.pass(30 * time.Second)
	r.must(`{update: "c", updates: [{q: {_id: 1}, u: {}}], startTransaction: true, %s}`, inTxn(1))
	r.pass(30 * time.Second)
	r.expectIDs("[1]")
	r.must(`{commitTransaction: 1, $db: "admin", %s}`, inTxn(1))
	r.expect(r.must(`{find: "c"}`), "cursor.firstBatch", "[{_id: 1}]")
}

func TestTimeouts(t *testing.T) {
	r := newRig(t, 0)
	r.must(`{insert: "c", documents: [{_id: 1}, {_id: 2}, {_id: 3}, {_id: 4}]}`)
	plain := cursorID(r.must(`{find: "c", batchSize: 1}`))
	pinned := cursorID(r.must(`{find: "c", batchSize: 1, noCursorTimeout: true}`))
	inSession := cursorID(r.must(`{find: "c", batchSize: 1, %s}`, lsid(1)))
	r.must(`{insert: "c", documents: [{_id: 5}], startTransaction: true, %s}`, inTxn(2))
	const getMore = `{getMore: %s, collection: "c", batchSize: 1%s}`

	r.pass(61 * time.Second)
	r.expect(r.run(`{commitTransaction: 1, $db: "admin", %s}`, inTxn(2)).Reply, "code", "251")
	r.must(getMore, plain, "")

	r.pass(11 * time.Minute)
	r.expect(r.run(getMore, plain, "").Reply, "code", "43")
	r.must(getMore, inSession, ", "+lsid(1))

	r.pass(31 * time.Minute)
	r.expect(r.run(getMore, inSession, ", "+lsid(1)).Reply, "code", "43")
	r.must(getMore, pinned, "")
}

// In process, the times in a request are another server's.
func TestRecordedTimesAndConcernsAreIgnoredInProcess(t *testing.T) {
	r := newRig(t, 0)
	const future = `{$timestamp: {t: 4000000000, i: 1}}`
	if reply := r.must(`{insert: "c", documents: [{_id: 1}], writeConcern: {w: 3}}`); codeOf(reply) != 0 || reply.Lookup("writeConcernError").Type != 0 {
		t.Errorf("w: 3 gave %s", reply)
	}
	r.must(`{find: "c", readConcern: {afterClusterTime: %s}}`, future)
	r.must(`{find: "c", readConcern: {level: "snapshot"}, %s}`, lsid(1))
	r.must(`{insert: "c", documents: [{_id: 2}]}`)
	r.expect(r.must(`{distinct: "c", key: "_id", readConcern: {level: "snapshot", atClusterTime: %s}, %s}`, future, lsid(1)), "values", "[1]")
}

func TestMeasurementsExpireWithTheirBucket(t *testing.T) {
	r := newRig(t, 0)
	r.must(`{setParameter: 1, ttlMonitorSleepSecs: 1, $db: "admin"}`)
	r.pass(r.now.Truncate(time.Minute).Add(time.Minute).Sub(r.now))
	r.must(`{create: "s", timeseries: {timeField: "at", metaField: "m"}, expireAfterSeconds: 1000}`)
	r.must(`{createIndexes: "s", indexes: [{key: {at: 1}, name: "short", expireAfterSeconds: 10, partialFilterExpression: {m: "short"}}]}`)
	first, second := date(r.now.Add(50*time.Second)), date(r.now.Add(30*time.Minute))
	r.must(`{insert: "s", documents: [{m: 1, at: %s}, {m: 2, at: %s}, {m: 1, at: %s}, {m: "short", at: %s}]}`, first, second, second, first)
	for _, step := range []struct {
		after time.Duration
		left  string
	}{{time.Hour + 9*time.Second, "4"}, {time.Second, "3"}, {989 * time.Second, "3"}, {time.Second, "1"}, {30 * time.Minute, "0"}} {
		r.pass(step.after)
		r.expect(r.must(`{count: "s"}`), "n", step.left)
	}
}
