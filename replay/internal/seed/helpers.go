package seed

import (
	"slices"
	"strconv"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/internal/send"
	"github.com/mongosleuth/mongosleuth/server"
)

const (
	// A search that examines longSearch documents is long. longSearches of them cost about as much as building an index.
	longSearch, longSearches = 128, 8
	maxHelpers               = 16
	maxHelperFields          = 3
)

// helpers are indexes of replay's own on a collection whose real ones are not known.
// Without them each search would read all that was seeded so far, and time would grow with the square of the capture.
type helpers struct {
	// keys holds the hash of each one's key. Its position is in its name.
	keys []uint64
	// searches counts the long ones since the last was built.
	searches int
	// simple is set once a document had too many arrays for an index on several fields.
	simple bool
}

func helperName(position int) string { return server.HelperIndex + strconv.Itoa(position) }

// speedUp builds an index for a step's search, if that and others before it were long.
func (c *collection) speedUp(step *order.Step, result *send.Result) {
	h := &c.helpers
	if mongo.CodeOf(result.Reply) == mongo.CannotIndexParallelArrays && len(h.keys) > 0 {
		h.simple = true
		c.dropHelpers()
	}
	if result.Search.Examined < longSearch || len(h.keys) == maxHelpers || c.IndexesKnown() || !c.Proven() {
		return
	}
	key := h.keyFor(step)
	hash := bsonx.Hash(bsonx.Document(key))
	if !bsonx.Filled(key) || slices.Contains(h.keys, hash) {
		return
	}
	if h.searches++; h.searches < longSearches {
		return
	}
	h.searches = 0
	if c.createIndex(new(bsonx.Builder).Add("key", bsonx.Document(key)).Add("name", bsonx.String(helperName(len(h.keys)))).Doc()) {
		h.keys = append(h.keys, hash)
	}
}

// keyFor puts the fields of equalities first, then those of the sort, then those of other conditions.
func (h *helpers) keyFor(step *order.Step) bsonx.Doc {
	var key, ranges bsonx.Doc
	for path, condition := range mongo.Conditions(step.Filter()) {
		if operator, _ := bsonx.First(bsonx.Nested(condition)); operator == "$eq" || operator == "$in" || !isOperator(operator) {
			key = bsonx.With(key, path, bsonx.Int32(1))
		} else {
			ranges = bsonx.With(ranges, path, bsonx.Int32(1))
		}
	}
	var fields bsonx.Builder
	seen := map[string]bool{}
	for _, part := range [...]bsonx.Doc{key, mongo.SortOf(step.Body), ranges} {
		for path, direction := range bsonx.Fields(part) {
			if !seen[path] && bsonx.IsNumber(direction) && !isOperator(path) && fields.Len() < maxHelperFields && (!h.simple || fields.Len() == 0) {
				seen[path] = true
				fields.Add(path, direction)
			}
		}
	}
	return fields.Doc()
}

// retireHelpers drops the helpers before a step that could show them.
func (c *collection) retireHelpers(step *order.Step) {
	if len(c.helpers.keys) > 0 && step.Class != mongo.ClassCursor && !step.Op.Command().Has(mongo.Queries|mongo.HasStatements) {
		c.dropHelpers()
	}
}

func (c *collection) dropHelpers() {
	for position := range c.helpers.keys {
		c.dropIndex(helperName(position))
	}
	c.helpers.keys = nil
}
