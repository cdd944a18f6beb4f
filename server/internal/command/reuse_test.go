package command

import (
	"testing"
	"time"
)

func numbers(t *testing.T) *rig {
	r := newRig(t, 0)
	r.must(`{insert: "c", documents: [{_id: 1, a: 1, s: "x"}, {_id: 2, a: 1, s: "X"}, {_id: 3, a: 1, s: "y"}, {_id: 4, a: 2, s: "y"}]}`)
	return r
}

func TestCursorOutlivesTheWorkspaceOfItsCommand(t *testing.T) {
	for _, command := range []string{
		`{find: "c", filter: {a: %d}, projection: {_id: 1}, batchSize: 1}`,
		`{aggregate: "c", pipeline: [{$match: {a: %d}}, {$project: {_id: 1}}], cursor: {batchSize: 1}}`,
	} {
		r := numbers(t)
		r.must(command, 3)
		open := r.must(command, 1)
		r.expect(r.must(command, 2), "cursor.firstBatch.0._id", "4")
		r.must(command, 3)
		rest := r.must(`{getMore: %s, collection: "c"}`, cursorID(open))
		r.expect(rest, "cursor.nextBatch.0._id", "2")
		r.expect(rest, "cursor.nextBatch.1._id", "3")
	}
}

func TestPipelineGivesTheSameWhetherOrNotItRanBefore(t *testing.T) {
	const count = `{$group: {_id: "$s", n: {$sum: 1}}}, {$sort: {_id: 1}}`
	commands := []string{
		`"c", pipeline: [{$match: {a: 1}}, ` + count + `]`,
		`"c", pipeline: [{$match: {a: 2}}, ` + count + `]`,
		`"c", pipeline: [{$match: {_id: 2}}, ` + count + `]`,
		`"c", pipeline: [{$match: {a: {$nope: 1}}}, ` + count + `]`,
		`"c", pipeline: [{$match: 1}, ` + count + `]`,
		`"c", pipeline: [{$match: {$text: {$search: "x"}}}, ` + count + `]`,
		`"c", pipeline: [{$match: {a: {$near: [0, 0]}}}, ` + count + `]`,
		`"c", pipeline: [{$match: {a: 1}}, ` + count + `], collation: {locale: "en", strength: 1}`,
		`"d", pipeline: [{$match: {a: 1}}, ` + count + `]`,
		`"v", pipeline: [{$match: {a: 1}}, ` + count + `]`,
		`"c", pipeline: [` + count + `]`,
		`"c", pipeline: [{$match: {a: 1}}, {$match: {s: "y"}}]`,
		`"c", pipeline: [{$match: {a: 2}}, {$match: {s: "y"}}]`,
		`"c", pipeline: [{$match: {a: 1}}, {$skip: 1}, {$limit: 1}]`,
		`"c", pipeline: [{$match: {a: 2}}, {$set: {at: "$$NOW"}}]`,
		`"c", pipeline: [{$match: {a: 2}}, {$set: {x: "$$x"}}], let: {x: 1}`,
		`"c", pipeline: [{$match: {a: 2}}, {$set: {x: "$$x"}}], let: {x: 2}`,
	}
	prepared := func() *rig {
		r := numbers(t)
		r.must(`{insert: "d", documents: [{_id: 1, a: 1, s: "z"}]}`)
		r.must(`{create: "v", viewOn: "d", pipeline: [{$set: {s: "w"}}]}`)
		return r
	}
	result := func(r *rig, command string) string {
		return pick(r.run(`{aggregate: %s, cursor: {}}`, command).Reply, "cursor,errmsg").String()
	}
	used := prepared()
	for range 2 {
		used.pass(time.Second)
		for _, command := range commands {
			fresh := prepared()
			fresh.now = used.now
			if got, want := result(used, command), result(fresh, command); got != want {
				t.Errorf("%s gives %s, and at first %s", command, got, want)
			}
		}
	}
}
