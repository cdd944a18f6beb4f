package order

import (
	"bytes"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// MaxFootprint is how many values a footprint lists before it stands for all documents.
const MaxFootprint = 1000

// Footprint bounds the documents that a request can read or write: those whose
// Field has one of the Values. With no Field, as in the zero value, it is all of them.
type Footprint struct {
	Field  string
	Values []bsonx.Value
	// room spares most footprints the allocation of Values.
	room [1]bsonx.Value
	// sets and increments are the top-level fields that an update changes, a bit for each.
	sets, increments uint64
}

// FootprintOfIDs is the footprint of the documents with these ids.
func FootprintOfIDs(ids []bsonx.Value) (f Footprint) {
	if !f.addIDs(ids) {
		return Footprint{}
	}
	return f
}

// Footprint works out the step's footprint.
func (s *Step) Footprint() *Footprint {
	f := new(Footprint)
	s.trace(f)
	return f
}

// trace fills in a zero footprint.
func (s *Step) trace(f *Footprint) {
	body, bounded := s.Body, true
	f.Values = f.room[:0]
	switch s.Command {
	case "find", "count", "distinct":
		bounded = f.addFilter(mongo.FilterOf(s.Command, body)) && !bsonx.Has(body, "collation")
	case "aggregate":
		bounded = f.addFilter(mongo.FilterOf(s.Command, body)) && !bsonx.HasAnywhere(body, "from", "$unionWith", "$out", "$merge")
	}
	for _, statement := range s.Statements() {
		if statement.Action == mongo.Insert {
			bounded = bounded && f.add("_id", statement.ID)
		} else {
			bounded = bounded && !statement.Collated && f.addFilter(statement.Filter)
		}
		f.addChanges(&statement)
	}
	if !bounded || f.Field != "_id" && (f.sets|f.increments)&FieldBit(f.Field) != 0 {
		f.Field, f.Values = "", nil
	}
}

// addFilter adds the values of one equality in a filter, preferably that on _id. It reports false if it cannot.
func (f *Footprint) addFilter(filter bsonx.Doc) bool {
	var room [1]bsonx.Value
	if ids, ok := mongo.AppendIDs(room[:0], filter); ok {
		return f.addIDs(ids)
	}
	for name, value := range bsonx.Fields(filter) {
		if !strings.ContainsAny(name, "$.") && bsonx.Nested(value) == nil && !bsonx.IsNullish(value) {
			return f.add(name, value)
		}
	}
	return false
}

func (f *Footprint) addIDs(ids []bsonx.Value) bool {
	for _, id := range ids {
		if !f.add("_id", id) {
			return false
		}
	}
	return true
}

func (f *Footprint) add(field string, value bsonx.Value) bool {
	if f.Field != "" && f.Field != field || len(f.Values) == MaxFootprint || value.Type == bsonx.TypeMissing || value.Type == bsonx.TypeRegex {
		return false
	}
	f.Field, f.Values = field, append(f.Values, value)
	return true
}

func (f *Footprint) addChanges(statement *mongo.Statement) {
	for field, operator := range statement.Changes() {
		switch {
		case field == "":
			f.sets = ^uint64(0)
		case operator == "$inc":
			f.increments |= FieldBit(field)
		default:
			f.sets |= FieldBit(field)
		}
	}
}

// FieldBit hashes a field's name to one bit, so that a number can stand for a set of fields.
func FieldBit(name string) uint64 {
	h := fnv.New32a()
	h.Write([]byte(name))
	return 1 << (h.Sum32() % 64)
}

// NamesObjectID reports whether the footprint picks a document by an id that a server may have generated.
func (f *Footprint) NamesObjectID() bool {
	return f.Field == "_id" && slices.ContainsFunc(f.Values, func(id bsonx.Value) bool { return id.Type == bsonx.TypeObjectID })
}

// overlaps reports whether one document could lie in both footprints.
func (f *Footprint) overlaps(g *Footprint) bool {
	if f.Field == "" || f.Field != g.Field || len(f.Values)*len(g.Values) > MaxFootprint {
		return true
	}
	for _, a := range f.Values {
		for _, b := range g.Values {
			if bsonx.Equal(a, b, nil) {
				return true
			}
		}
	}
	return false
}

// commutes reports whether two writes to one document leave the same in either order.
// If the order decides which of them inserts or deletes the document, their replies show that.
func (f *Footprint) commutes(g *Footprint) bool {
	return f.sets&(g.sets|g.increments) == 0 && g.sets&f.increments == 0
}

var unrepeatable = [][]byte{
	[]byte("$rand\x00"), []byte("$sample\x00"), []byte("$sampleRate\x00"), []byte("$currentDate\x00"),
	[]byte("$$NOW"), []byte("$$CLUSTER_TIME"),
}

// Random reports whether the step uses chance or the server's clock.
func (s *Step) Random() bool { return random(s.Body) }

// SelectsAtRandom reports whether the filter of one of its statements does so.
func (s *Step) SelectsAtRandom() bool {
	for _, statement := range s.Statements() {
		if random(statement.Filter) {
			return true
		}
	}
	return false
}

func random(doc bsonx.Doc) bool {
	for rest := []byte(doc); ; rest = rest[1:] {
		i := bytes.IndexByte(rest, '$')
		if i < 0 {
			return false
		}
		rest = rest[i:]
		for _, operator := range unrepeatable {
			if bytes.HasPrefix(rest, operator) {
				return true
			}
		}
	}
}
