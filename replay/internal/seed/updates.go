package seed

import (
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/server"
)

const (
	// maxUpdateFields is by how many fields of one collection updates are looked up.
	maxUpdateFields = 8
	// maxLooseUpdates is how many of the latest updates without an equality are kept, and how many for one value of a field other than _id.
	maxLooseUpdates = 100
)

// updates are those that reached documents which no reply had shown. They are undone in each document that is shown later.
type updates struct {
	// byValue holds their offsets in the file by a field and the value that their filter asks of it, and loose the others.
	byValue map[uint64][]int64
	fields  []string
	loose   []int64
	// undone holds those that changed one document, once that is found.
	undone map[int64]bool
}

func valueKey(field string, value bsonx.Value) uint64 {
	return bsonx.Mix(bsonx.HashText(field), bsonx.Hash(value))
}

// noteUpdates keeps those updates of a step that may have changed documents which the server lacks, or has only a sketch of.
func (c *saved) noteUpdates(step *order.Step, replayed bsonx.Doc, name mongo.Namespace) {
	if c == nil || step.Command == "findAndModify" && !step.Query().Projected {
		return
	}
	recorded := mongo.CountsOf(step.Command, step.Body, step.Recorded)
	lacked := recorded.Matched > mongo.CountsOf(step.Command, step.Body, replayed).Matched
	for _, statement := range step.Statements() {
		if statement.Action != mongo.Update || statement.Namespace != name || recorded.Modified == 0 {
			continue
		}
		ids, named := appendReached(nil, step, statement.Filter)
		ids = slices.DeleteFunc(ids, func(id bsonx.Value) bool { return c.version(id) != nil && c.version(id).certainty != sketch })
		if named && len(ids) > 0 || !named && lacked {
			c.start.hold(step.Transaction, c.noteUpdate(&statement, ids))
		}
	}
}

// hold notes that the update at an offset is seen only in its transaction, which may be nil, until that commits.
func (s *Start) hold(txn *history.Transaction, offset int64) {
	if txn != nil {
		s.uncommitted[offset], s.open[txn] = txn, append(s.open[txn], offset)
	}
}

// end takes a commit or an abort.
func (s *Start) end(step *order.Step) {
	if s == nil || step.Class != mongo.ClassTransaction || step.Command == "commitTransaction" && !step.RecordedOK {
		return
	}
	for _, offset := range s.open[step.Transaction] {
		if s.uncommitted[offset] = nil; step.Command == "commitTransaction" {
			delete(s.uncommitted, offset)
		}
	}
	delete(s.open, step.Transaction)
}

func (c *saved) noteUpdate(statement *mongo.Statement, ids []bsonx.Value) (offset int64) {
	u := &c.updates
	if u.byValue == nil {
		u.byValue, u.undone, u.fields = map[uint64][]int64{}, map[int64]bool{}, []string{"_id"}
	}
	offset = c.start.write(new(bsonx.Builder).Add("q", bsonx.Document(statement.Filter)).Add("u", bsonx.Document(statement.Document)).
		Add("multi", bsonx.Bool(statement.Multi)).Doc())
	for _, id := range ids {
		u.byValue[valueKey("_id", id)] = append(u.byValue[valueKey("_id", id)], offset)
	}
	if len(ids) > 0 {
		return offset
	}
	latest := func(offsets []int64) []int64 { return append(offsets[max(0, len(offsets)+1-maxLooseUpdates):], offset) }
	changed := map[string]bool{}
	for field := range statement.Changes() {
		changed[field] = true
	}
	for field, value := range bsonx.Fields(statement.Filter) {
		if changed[field] || strings.ContainsAny(field, "$.") || bsonx.Nested(value) != nil || bsonx.IsNullish(value) {
			continue
		}
		if !slices.Contains(u.fields, field) && len(u.fields) < maxUpdateFields {
			u.fields = append(u.fields, strings.Clone(field))
		}
		if slices.Contains(u.fields, field) {
			u.byValue[valueKey(field, value)] = latest(u.byValue[valueKey(field, value)])
			return offset
		}
	}
	u.loose = latest(u.loose)
	return offset
}

// undoUpdates takes a document back through the updates that can have made it what it is, the latest first.
// Those of a sketch are kept, for the whole document.
func (c *saved) undoUpdates(doc bsonx.Doc, known certainty) bsonx.Doc {
	u := &c.updates
	offsets := slices.Clone(u.loose)
	for _, field := range u.fields {
		offsets = append(offsets, u.byValue[valueKey(field, bsonx.Get(doc, field))]...)
	}
	named := u.byValue[valueKey("_id", idOf(doc))]
	if known != sketch {
		delete(u.byValue, valueKey("_id", idOf(doc)))
	}
	slices.Sort(offsets)
	for _, offset := range slices.Backward(offsets) {
		if txn, held := c.start.uncommitted[offset]; held && (txn == nil || txn != c.start.reader) {
			continue
		}
		record := c.start.read(offset)
		filter, update := bsonx.Nested(bsonx.Get(record, "q")), bsonx.Nested(bsonx.Get(record, "u"))
		_, byID := slices.BinarySearch(named, offset)
		if !byID && (u.undone[offset] || !showsSets(doc, update)) {
			continue
		}
		if before := undo(doc, filter, update); byID || selects(filter, before) {
			doc = before
			if !byID && known != sketch && !bsonx.Truthy(bsonx.Get(record, "multi")) {
				u.undone[offset] = true
			}
		}
	}
	return doc
}

// showsSets reports whether a document has the values that an update sets.
func showsSets(doc, update bsonx.Doc) bool {
	for path, value := range bsonx.Fields(bsonx.Nested(bsonx.Get(update, "$set"))) {
		if has := bsonx.Path(doc, path); has.Type != bsonx.TypeMissing && !bsonx.Equal(has, value, nil) {
			return false
		}
	}
	return true
}

func selects(filter, doc bsonx.Doc) bool {
	test, err := server.CompileFilter(filter, nil)
	if err != nil {
		return false
	}
	selected, _ := test(doc)
	return selected
}
