package replay

import (
	"bytes"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// maxPins is how many documents a footprint names before it stands for all.
const maxPins = 1000

// footprint bounds the documents that a request can read or write: those
// whose field has one of the values. With no field, it is all of them.
type footprint struct {
	field  string
	values []bsonx.Value
	first  [1]bsonx.Value
	// sets and increments are the top-level fields that an update changes, a bit for each.
	sets, increments uint64
}

// reach returns the op's footprint.
func (o *op) reach() *footprint {
	if !o.reckoned {
		o.footprint.reckon(o.request)
		o.reckoned = true
	}
	return &o.footprint
}

func (f *footprint) reckon(r *wire.Request) {
	whole := false
	f.values = f.first[:0]
	get := func(doc bsonx.Doc, name string) bsonx.Doc { return bsonx.Nested(bsonx.Get(doc, name)) }
	statement := func(doc bsonx.Doc, filter, update string) {
		pinned := false
		for name, value := range bsonx.Fields(doc) {
			switch name {
			case filter:
				pinned = f.pin(bsonx.Nested(value))
			case update:
				f.change(value)
			case "collation":
				whole = true
			}
		}
		whole = whole || !pinned
	}
	switch r.Command {
	case "find":
		statement(r.Body, "filter", "update")
	case "count", "distinct", "findAndModify":
		statement(r.Body, "query", "update")
	case "update", "delete":
		for _, each := range bsonx.Fields(get(r.Body, r.Command+"s")) {
			statement(bsonx.Nested(each), "q", "u")
		}
	case "insert":
		for _, doc := range bsonx.Fields(get(r.Body, "documents")) {
			whole = whole || !f.add("_id", bsonx.Get(bsonx.Nested(doc), "_id"))
		}
	case "aggregate":
		whole = !f.pin(bsonx.Nested(bsonx.Path(r.Body, "pipeline.0.$match"))) || bsonx.HasAnywhere(r.Body, "from", "$unionWith", "$out", "$merge")
	}
	if whole || f.field != "_id" && (f.sets|f.increments)&fieldBit(f.field) != 0 {
		f.field, f.values = "", nil
	}
}

// pin narrows the footprint by one equality in a filter, preferably that on _id.
func (f *footprint) pin(filter bsonx.Doc) bool {
	if id := bsonx.Get(filter, "_id"); id.Type != bsonx.TypeMissing {
		operator, operand := bsonx.First(bsonx.Nested(id))
		switch {
		case operator == "$in":
			for _, value := range bsonx.Fields(bsonx.Nested(operand)) {
				if !f.add("_id", value) {
					return false
				}
			}
			return true
		case operator == "$eq":
			return f.add("_id", operand)
		case !strings.HasPrefix(operator, "$"):
			return f.add("_id", id)
		}
	}
	for name, value := range bsonx.Fields(filter) {
		if !strings.ContainsAny(name, "$.") && bsonx.Nested(value) == nil && !bsonx.IsNullish(value) {
			return f.add(name, value)
		}
	}
	return false
}

func (f *footprint) add(field string, value bsonx.Value) bool {
	if f.field != "" && f.field != field || len(f.values) == maxPins || value.Type == bsonx.TypeMissing || value.Type == bsonx.TypeRegex {
		return false
	}
	f.field, f.values = field, append(f.values, value)
	return true
}

func (f *footprint) change(update bsonx.Value) {
	for operator, fields := range bsonx.Fields(bsonx.Nested(update)) {
		if !strings.HasPrefix(operator, "$") || operator == "$rename" {
			f.sets = ^uint64(0) // a replacement or a pipeline
			return
		}
		for path := range bsonx.Fields(bsonx.Nested(fields)) {
			if name, _, _ := strings.Cut(path, "."); operator == "$inc" {
				f.increments |= fieldBit(name)
			} else if operator != "$setOnInsert" {
				f.sets |= fieldBit(name)
			}
		}
	}
}

func fieldBit(name string) uint64 {
	h := fnv.New32a()
	h.Write([]byte(name))
	return 1 << (h.Sum32() % 64)
}

// namesObjectID reports whether the footprint picks a document by an id that a server may have generated.
func (f *footprint) namesObjectID() bool {
	return f.field == "_id" && slices.ContainsFunc(f.values, func(id bsonx.Value) bool { return id.Type == bsonx.TypeObjectID })
}

// overlaps reports whether one document could lie in both footprints.
func (f *footprint) overlaps(g *footprint) bool {
	if f.field == "" || f.field != g.field || len(f.values)*len(g.values) > maxPins {
		return true
	}
	for _, a := range f.values {
		for _, b := range g.values {
			if bsonx.Equal(a, b, nil) {
				return true
			}
		}
	}
	return false
}

// commutes reports whether two writes to one document leave the same in either order.
// Where they do not insert or delete in the same way, their replies show it.
func (f *footprint) commutes(g *footprint) bool {
	return f.sets&(g.sets|g.increments) == 0 && g.sets&f.increments == 0
}

var unrepeatable = [][]byte{
	[]byte("$rand\x00"), []byte("$sample\x00"), []byte("$sampleRate\x00"), []byte("$currentDate\x00"),
	[]byte("$$NOW"), []byte("$$CLUSTER_TIME"),
}

// random reports whether a request uses chance or the server's clock.
func random(body bsonx.Doc) bool {
	for rest := []byte(body); ; rest = rest[1:] {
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
