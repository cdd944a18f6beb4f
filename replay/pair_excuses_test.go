package replay

import (
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

func TestAnExcusedDifferenceHidesNoOther(t *testing.T) {
	const (
		first   = `{"_id": 1, "r": 0, "v": 1}`
		both    = first + `, {"_id": 2, "r": 0, "v": 1}`
		stamp   = `[{"$set": {"r": {"$rand": {}}}}]`
		changed = `{"_id": 1, "r": 0, "v": 2}`
	)
	read := func(c *wiretest.Conn) {
		c.Send(`{"update": "c", "updates": [{"q": {"_id": 1}, "u": %s}]}`, stamp).Reply(`{"n": 1}`).Send(findAll).Batch(0, ``)
	}
	modify := func(c *wiretest.Conn) {
		c.Send(`{"findAndModify": "c", "query": {"_id": 1}, "update": %s, "new": true}`, stamp).Reply(`{"value": null}`)
	}
	unnamed := func(c *wiretest.Conn) {
		c.Send(`{"update": "c", "updates": [{"q": {"_id": 1}, "u": %s}]}`, stamp).Reply(`{"n": 1}`)
		c.Send(`{"aggregate": "c", "pipeline": [{"$project": {"all": {"$objectToArray": "$$ROOT"}}}], "cursor": {}}`).Batch(0, ``)
	}
	for name, c := range map[string]struct {
		record       func(*wiretest.Conn)
		second, want string
	}{
		"no other":              {read, both, unverifiable("find", outcome.Random)},
		"a field not named":     {unnamed, both, unverifiable("aggregate", outcome.Random)},
		"a later field":         {read, changed + `, {"_id": 2, "r": 0, "v": 1}`, "find differed: cursor.firstBatch.0.v"},
		"a later document":      {read, first + `, {"_id": 2, "r": 0, "v": 2}`, "find differed: cursor.firstBatch.1.v"},
		"a missing document":    {read, first, "find differed: cursor.firstBatch.1"},
		"an extra document":     {read, both + `, {"_id": 3}`, "find differed: cursor.firstBatch.2"},
		"a findAndModify":       {modify, changed, "findAndModify differed: value.v"},
		"an equal one modified": {modify, both, unverifiable("findAndModify", outcome.Random)},
	} {
		t.Run(name, func(t *testing.T) {
			s, options := wiretest.New(t), everything
			c.record(s.Connect(wiretest.Client{}))
			options.Against = seeded(t, c.second)
			expect(t, onRemote(t, seeded(t, both), options, s.Finish()), c.want)
		})
	}
}

func TestAGeneratedIDExcusesOnlyItsDocument(t *testing.T) {
	for second, want := range map[string]string{one: unverifiable("find", outcome.GeneratedID), oneChanged: "find differed: cursor.firstBatch.0.v"} {
		s, options := wiretest.New(t), everything
		c := s.Connect(wiretest.Client{})
		c.Send(`{"update": "c", "updates": [{"q": {"k": 1}, "u": [{"$set": {"w": 1}}], "upsert": true}]}`).Reply(`{"n": 1}`).Send(findAll).Batch(0, ``)
		options.Against = seeded(t, second)
		expect(t, onRemote(t, seeded(t, one), options, s.Finish()), unverifiable("update", outcome.GeneratedID), want)
	}
}

func TestADocumentThatOneBatchLacksShiftsNoLaterOne(t *testing.T) {
	s := wiretest.New(t)
	c := s.Connect(wiretest.Client{})
	const readOne = `{"getMore": {"$numberLong": "7"}, "collection": "c", "batchSize": 1}`
	c.Send(`{"find": "c", "batchSize": 1}`).Batch(7, `{"_id": 1}`).Send(readOne).Batch(7, `{"_id": 2}`).Send(readOne).Batch(0, `{"_id": 3}`)
	var options Options
	options.Against = seeded(t, `{"_id": 2}, {"_id": 3}`)
	expect(t, onRemote(t, seeded(t, `{"_id": 1}, {"_id": 2}, {"_id": 3}`), options, s.Finish()), "find differed: cursor.firstBatch.0")
}

func TestAViewOlderThanTheCaptureIsNoDifference(t *testing.T) {
	withViews := func(docs string) string {
		s := newServer(t)
		execute(t, s.Server, `{"insert": "base", "documents": [%s], "$db": "shop"}`, docs)
		execute(t, s.Server, `{"create": "c", "viewOn": "sets", "pipeline": [], "$db": "shop"}`)
		execute(t, s.Server, `{"create": "sets", "viewOn": "base", "pipeline": [{"$group": {"_id": 1, "all": {"$push": "$_id"}}}], "$db": "shop"}`)
		return s.URI
	}
	s := wiretest.New(t)
	s.Connect(wiretest.Client{}).Send(findAll).Batch(0, ``)
	var options Options
	options.Against = withViews(twoSwapped)
	expect(t, onRemote(t, withViews(two), options, s.Finish()))
}
