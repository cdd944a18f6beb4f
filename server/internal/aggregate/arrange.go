package aggregate

import (
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// arrange reorders stages as MongoDB does: filters, sorts, skips and limits
// run as early as they can, and of two sorts in a row only the second runs. That
// lets indexes answer them, and it decides which documents an expression that
// may fail gets to see.
func (c compiler) arrange(stages []stage) *Pipeline {
	c.checkText(stages)
	done := make([]stage, 0, len(stages))
	for _, s := range stages {
		switch {
		case c.err != nil: // Only valid stages can be looked into.
		case s.near != nil:
			done = c.placeNear(done, s)
		case s.name == "$match":
			done = c.placeMatch(done, s)
		case s.name == "$skip" || s.name == "$limit":
			done = placeCount(done, s)
		default:
			done = placeOther(done, s)
		}
	}
	for i, s := range done {
		if limit := limitOf(done[i+1:]); s.name == "$sort" && limit > 0 {
			done[i].pipe = c.topSort(s.spec, limit).pipe
		}
	}
	return &Pipeline{compiler: c, stages: keepPlaces(done)}
}

// placeMatch appends a $match, moving each of its clauses ahead of the stages that do not affect it.
func (c compiler) placeMatch(stages []stage, match stage) []stage {
	if len(stages) == 0 {
		return append(stages, match)
	}
	last := stages[len(stages)-1]
	before := stages[:len(stages)-1]
	if last.name == "$match" {
		return append(before, c.matchAll(last.spec, match.spec))
	}
	early, late := splitFilter(match.spec.Data, last)
	if len(early) == 0 {
		return append(stages, match)
	}
	stages = append(c.placeMatch(before, c.matchAll(early...)), last)
	if len(late) == 0 {
		return stages
	}
	return append(stages, c.matchAll(late...))
}

func (c compiler) matchAll(clauses ...bsonx.Value) stage {
	if len(clauses) == 1 {
		return c.stage("$match", clauses[0])
	}
	return c.stage("$match", bsonx.Object("$and", bsonx.Array(clauses...)))
}

// splitFilter sorts a filter's clauses into those that may run before a stage, and the rest.
func splitFilter(filter bsonx.Doc, s stage) (early, late []bsonx.Value) {
	for name, v := range bsonx.Fields(filter) {
		switch {
		case name == "$and":
			for _, inner := range bsonx.Fields(v.Data) {
				innerEarly, innerLate := splitFilter(inner.Data, s)
				early, late = append(early, innerEarly...), append(late, innerLate...)
			}
		case s.name == "$sort" || s.keeps != nil && readsOnly(name, v, s.keeps):
			early = append(early, bsonx.Object(name, v))
		default:
			late = append(late, bsonx.Object(name, v))
		}
	}
	return early, late
}

// readsOnly reports whether a clause is known to read no paths but those that pass a test.
func readsOnly(name string, v bsonx.Value, test func(path string) bool) bool {
	if name != "$and" && name != "$or" && name != "$nor" {
		return !strings.HasPrefix(name, "$") && test(name)
	}
	for _, branch := range bsonx.Fields(v.Data) {
		for name, v := range bsonx.Fields(branch.Data) {
			if !readsOnly(name, v, test) {
				return false
			}
		}
	}
	return true
}

// placeOther appends any other stage. A $sort goes ahead of the joins and
// unwinds that leave its fields alone.
func placeOther(stages []stage, s stage) []stage {
	at := len(stages)
	for s.name == "$sort" && at > 0 && sortPasses(s.spec.Data, stages[:at]) {
		at--
	}
	if s.sorts && at > 0 && stages[at-1].name == "$sort" {
		return slices.Replace(stages, at-1, at, s)
	}
	return slices.Insert(stages, at, s)
}

// sortPasses reports whether a sort may run before the last of these stages.
// It stays behind a join whose result is unwound, since MongoDB makes one stage of the two.
func sortPasses(pattern bsonx.Doc, stages []stage) bool {
	isJoin := func(s stage) bool { return s.name == "$lookup" || s.name == "$graphLookup" }
	last := len(stages) - 1
	s := stages[last]
	if s.name == "$unwind" {
		if last > 0 && isJoin(stages[last-1]) && slices.Equal(stages[last-1].sets, s.removes) {
			return false
		}
	} else if !isJoin(s) {
		return false
	}
	for path := range bsonx.Fields(pattern) {
		if !s.keeps(path) {
			return false
		}
	}
	return true
}

// placeCount appends a $skip or a $limit, ahead of any stages that keep the count of documents.
func placeCount(stages []stage, s stage) []stage {
	at := len(stages)
	for at > 0 && stages[at-1].traits&oneToOne != 0 {
		at--
	}
	return slices.Insert(stages, at, s)
}

// limitOf returns how many documents leading skips and a limit read, or 0 if there is no end.
func limitOf(stages []stage) int64 {
	var total int64
	for _, s := range stages {
		if total += s.count; s.name != "$skip" && s.name != "$limit" || total < 0 {
			break
		}
		if s.name == "$limit" {
			return total
		}
	}
	return 0
}

// pushDown splits off the leading stages that a collection answers by itself.
func pushDown(stages []stage) (q Query, rest []stage) {
	if len(stages) > 0 && stages[0].near != nil {
		return Query{Near: stages[0].near, Limit: limitOf(stages[1:])}, stages
	}
	if len(stages) > 0 && stages[0].name == "$match" {
		q.Filter, stages = stages[0].spec.Data, stages[1:]
	}
	if len(stages) > 0 && stages[0].name == "$sort" {
		q.Sort, stages = stages[0].spec.Data, stages[1:]
	}
	q.Limit, q.Sampled = limitOf(stages), q.Filter == nil && len(stages) > 0 && stages[0].name == "$sample"
	return q, stages
}
