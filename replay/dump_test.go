package replay

import (
	"testing"

	"github.com/mongosleuth/mongosleuth/replay/outcome"
	"github.com/mongosleuth/mongosleuth/server"
)

const (
	sumOf     = `{"aggregate": %q, "pipeline": [{"$group": {"_id": null, "sum": {"$sum": "$n"}}}], "cursor": {}}`
	updateOld = `{"update": "old", "updates": [{"q": {"_id": 1}, %s}]}`
)

// exactStories begin with just the data of their dump, so each difference is real. shop.old and shop.other have one document.
var exactStories = map[string]struct {
	write func(s story)
	want  []string
}{
	"an insert that the target refuses": {func(s story) {
		s.a.Send(insertOld, `{"_id": 7, "n": 0}`).Reply(`{"n": 1}`)
		s.a.Send(findOld, 7).Batch(0, `{"_id": 7, "n": 0}`)
	}, []string{"insert differed: n", "find differed: cursor.firstBatch.0"}},

	"a delete that misses": {func(s story) {
		s.a.Send(`{"delete": "old", "deletes": [{"q": {"n": "5"}, "limit": 0}]}`).Reply(`{"n": 1}`)
		s.a.Send(insertOld, `{"_id": 1, "n": 1}`).Reply(`{"n": 1}`)
	}, []string{"delete differed: n", "insert differed: n"}},

	"a pipeline that stores less": {func(s story) {
		s.a.Send(`{"aggregate": "other", "pipeline": [{"$match": {"n": "5"}}, {"$set": {"_id": 9}}, {"$merge": "old"}], "cursor": {}}`).Batch(0, ``)
		s.a.Send(findOld, 9).Batch(0, `{"_id": 9, "n": 5}`)
	}, []string{"find differed: cursor.firstBatch.0"}},

	"array filters that choose otherwise": {func(s story) {
		s.a.Send(updateOld, `"u": {"$set": {"a.$[x]": 0}}, "arrayFilters": [{"x": {"$gte": 1}}]`).Reply(updated)
		s.a.Send(findOld, 1).Batch(0, `{"_id": 1, "n": 5, "a": [1, 0]}`)
	}, []string{"find differed: cursor.firstBatch.0.a.0"}},

	"a field that was set": {func(s story) {
		s.a.Send(updateOld, `"u": {"$set": {"n": 8}}`).Reply(updated)
		s.a.Send(findOld, 1).Batch(0, `{"_id": 1, "n": 9, "a": [1, 2]}`)
	}, []string{"find differed: cursor.firstBatch.0.n"}},

	"a write from before the capture excuses one collection": {func(s story) {
		s.earlierWrite()
		for _, name := range []string{"old", "other", "old"} {
			s.a.Send(sumOf, name).Batch(0, `{"_id": null, "sum": 6}`)
		}
	}, []string{"aggregate unverifiable: " + outcome.Gap.String(), "aggregate differed: cursor.firstBatch.0.sum", "aggregate unverifiable: " + outcome.Gap.String()}},
}

func TestAnExactDumpExcusesNothing(t *testing.T) {
	dumped := server.New(server.Options{})
	for _, name := range []string{"old", "other"} {
		execute(t, dumped, `{"create": %q, "validator": {"n": {"$gt": 0}}, "$db": "shop"}`, name)
		execute(t, dumped, `{"insert": %q, "documents": [{"_id": 1, "n": 5, "a": [1, 2]}], "$db": "shop"}`, name)
	}
	options := startingFrom(t, everything, dumpOf(t, dumped, nil))
	for name, c := range exactStories {
		t.Run(name, func(t *testing.T) {
			s := newStory(t)
			c.write(s)
			events := s.Finish()
			outcomes, warnings := onBundled(t, options, events, 5)
			if expect(t, inRequestOrder(outcomes), c.want...); len(warnings) > 0 {
				t.Errorf("warnings: %v", warnings)
			}
			expect(t, onRemote(t, newServer(t).URI, options, events), c.want...)
		})
	}
}

func TestALateDumpIsNamed(t *testing.T) {
	l := newLife(t, 1)
	l.capture()
	l.live(50)
	l.signUp()
	late := l.dump(false)
	l.live(300)
	outcomes, warnings := onBundled(t, withDump(t, late), l.Finish(), 100)
	if noDifference(t, outcomes); !warned(warnings, outcome.DumpOffWarning, "is late: it was taken after the capture began, by at least 1") {
		t.Errorf("warnings: %v", warnings)
	}
}
