package aggregate

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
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

func hasText(stages []stage) bool {
	return slices.ContainsFunc(stages, func(s stage) bool { return s.text })
}
