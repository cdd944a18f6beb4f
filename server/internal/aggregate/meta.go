package aggregate

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/project"
)

// packed gives each document with its metadata, for a stage that holds it back.
func (c compiler) packed(in Stream) Stream {
	return c.mapped(in, func(doc bsonx.Doc) (bsonx.Doc, error) { return c.env.Meta.Pack(doc), nil })
}

// unpacked makes each document the current one, with the metadata that it was packed with or else with none.
func (c compiler) unpacked(in Stream) Stream {
	if len(c.env.Meta.Reads()) == 0 {
		return in
	}
	return c.mapped(in, func(doc bsonx.Doc) (bsonx.Doc, error) { return c.env.Meta.Unpack(doc), nil })
}

func (c compiler) misplacedText() {
	c.fail(17313, "$match with $text is only allowed as the first pipeline stage")
}

// checkText checks the place of a $text, and has every source of documents give the score where a later stage reads it.
func (c compiler) checkText(stages []stage) {
	wanted := false
	for i, s := range slices.Backward(stages) {
		switch {
		case s.text && i > 0:
			c.misplacedText()
		case s.name == "$match" && s.readsScore && !s.text: // MongoDB gives no filter the score.
			c.check(expr.Unavailable(expr.TextScore))
		case s.joins != nil && wanted:
			s.joins.Want(expr.TextScore)
		}
		wanted = wanted || s.readsScore
	}
}

// checkScoreSort fails where MongoDB does: at a leading sort by score with no limit, if the next stage only
// picks or drops fields. To move that stage ahead, MongoDB looks up each sort key in it, until one
// is dropped, and takes the score's internal name for a path.
func checkScoreSort(q Query, rest []stage) error {
	next := slices.IndexFunc(rest, func(s stage) bool { return s.name != "$skip" })
	if next < 0 || !onlyPicks(rest[next]) || slices.ContainsFunc(rest, func(s stage) bool { return s.name == "$limit" }) {
		return nil
	}
	for path, direction := range bsonx.Fields(q.Sort) {
		if bsonx.Text(bsonx.Get(bsonx.Nested(direction), "$meta")) == expr.TextScore {
			return errs.New(16410, "FieldPath field names may not start with '$'. MongoDB fails so at a $sort by textScore "+
				"without a $limit, if the projection after it leaves the score out.")
		}
		if !rest[next].keeps(path) {
			break
		}
	}
	return nil
}

// onlyPicks reports whether a stage is a projection that computes nothing.
func onlyPicks(s stage) bool {
	computed := func(v bsonx.Value) bool { return !project.IsFlag(v) }
	return s.name == "$unset" || s.name == "$project" && !slices.ContainsFunc(bsonx.Values(s.spec.Data), computed)
}

func hasText(stages []stage) bool {
	return slices.ContainsFunc(stages, func(s stage) bool { return s.text })
}
