package transactions

import (
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/documents"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// target is what a statement says of the document that it writes, as hashes.
type target struct {
	namespace uint64
	// id is 0 unless the _id is known.
	id uint64
	// equal holds the first few other fields that the filter gives a value. The rest is zero.
	equal         [3]equality
	insert, multi bool
}

type equality struct{ field, value uint32 }

// likeness says whether two targets are one document.
type likeness uint8

const (
	different likeness = iota
	// possible means that neither rules the other out.
	possible
	// likely means that one's conditions are among the other's.
	likely
	same
)

func (t target) like(other target) likeness {
	switch {
	case t.namespace != other.namespace:
		return different
	case t.id != 0 && t.id == other.id:
		return same
	case t.insert && other.insert: // They may collide in a unique index.
		return possible
	case t.id != 0 && other.id != 0:
		return different
	}
	shared := 0
	for _, a := range t.conditions() {
		for _, b := range other.conditions() {
			if a.field == b.field && a.value != b.value {
				return different
			}
			if a == b {
				shared++
			}
		}
	}
	switch n, m := len(t.conditions()), len(other.conditions()); {
	case shared == 0 || shared < min(n, m):
		return possible
	case n == m:
		return same
	}
	return likely
}

func (t *target) conditions() []equality {
	if i := slices.Index(t.equal[:], equality{}); i >= 0 {
		return t.equal[:i]
	}
	return t.equal[:]
}

// named reports whether it picks out one document.
func (t *target) named() bool { return t.id != 0 || !t.multi && len(t.conditions()) > 0 }

// appendTargets appends one target for a statement, or one for each _id that its filter lists.
func appendTargets(targets []target, st *mongo.Statement) []target {
	t := target{namespace: st.Namespace.Hash(), insert: st.Action == mongo.Insert, multi: st.Multi}
	n := 0
	equalities(st.Filter, func(field string, value bsonx.Value) {
		if n < len(t.equal) && field != "_id" {
			t.equal[n] = equality{uint32(bsonx.HashText(field)), uint32(documents.HashValue(value))}
			n++
		}
	})
	if st.ID.Type != bsonx.TypeMissing {
		t.id = documents.HashValue(st.ID)
		return append(targets, t)
	}
	ids, listed := mongo.AppendIDs(nil, st.Filter)
	if !listed {
		return append(targets, t)
	}
	for _, id := range ids {
		t.id = documents.HashValue(id)
		targets = append(targets, t)
	}
	return targets
}

// equalities visits the fields to which a filter gives one value, alone or within $and.
func equalities(filter bsonx.Doc, visit func(field string, value bsonx.Value)) {
	for field, value := range bsonx.Fields(filter) {
		switch operator, operand := bsonx.First(bsonx.Nested(value)); {
		case field == "$and":
			for _, clause := range bsonx.Fields(bsonx.Nested(value)) {
				equalities(bsonx.Nested(clause), visit)
			}
		case operator == "$eq":
			visit(field, operand)
		case !strings.HasPrefix(field, "$") && !strings.HasPrefix(operator, "$") && value.Type != bsonx.TypeRegex:
			visit(field, value)
		}
	}
}

// Key is a hash that is equal for statements which name a document in the same way. It is 0 for one that names none.
func Key(st *mongo.Statement) uint64 {
	if st.ID.Type != bsonx.TypeMissing {
		return uint64(documents.KeyOf(st.Namespace, st.ID))
	}
	var sum uint64
	equalities(st.Filter, func(field string, value bsonx.Value) {
		sum += bsonx.Mix(bsonx.HashText(field), documents.HashValue(value))
	})
	if sum == 0 {
		return 0
	}
	return bsonx.Mix(st.Namespace.Hash(), sum)
}

// Name gives a statement's document for the evidence: by its _id, or else by the filter.
func Name(st *mongo.Statement) []finding.Value {
	switch {
	case st.ID.Type != bsonx.TypeMissing:
		return []finding.Value{{Name: "_id", Value: captured.Of(st.ID)}}
	case st.Filter != nil:
		return []finding.Value{{Name: "filter", Value: captured.Of(bsonx.Document(st.Filter))}}
	}
	return nil
}

// wrote reports whether the reply shows that a document changed. A write that changes none neither holds one nor waits for one.
func wrote(op *history.Op) bool {
	reply := op.Answer()
	positive := func(path string) bool { return bsonx.Truthy(bsonx.Path(reply, path)) }
	switch op.Command().Name {
	case "update":
		return positive("nModified") || bsonx.Has(reply, "upserted")
	case "findAndModify":
		return positive("lastErrorObject.n")
	case "bulkWrite":
		return positive("nInserted") || positive("nModified") || positive("nUpserted") || positive("nDeleted")
	}
	return positive("n")
}

// foundID is the hash of the _id that a findAndModify returned, or 0.
func foundID(op *history.Op) uint64 {
	id := mongo.TakenID(op.Answer())
	if id.Type == bsonx.TypeMissing {
		return 0
	}
	return documents.HashValue(id)
}
