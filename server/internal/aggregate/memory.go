package aggregate

import (
	"bytes"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
)

// maxMemory limits the bytes that the stages of one pipeline hold at one time.
const maxMemory = 512 << 20

// perItem is the bytes charged for holding something, besides its own.
const perItem = 64

// perValue is the size of a [bsonx.Value] that shares its bytes.
const perValue = 32

// budget counts the memory of a pipeline and of the pipelines inside it.
type budget struct {
	used  int
	limit expr.Limit
}

// account is one stage's share of a budget.
type account struct {
	budget *budget
	held   int
}

func (b *budget) open() *account { return &account{budget: b} }

func (a *account) close() { a.budget.used, a.held = a.budget.used-a.held, 0 }

// charge adds a size, which may be negative.
func (a *account) charge(size int) error {
	a.held += size
	if a.budget.used += size; a.budget.used > maxMemory {
		return errs.New(mongo.ExceededMemoryLimit, "the pipeline needs more than its limit of %d MiB of memory", maxMemory>>20)
	}
	// Lists that grow and results that are copied take as much again as is charged.
	return a.budget.limit.Check(2*a.budget.used, "the pipeline")
}

// collect reads a whole stream into memory.
func (a *account) collect(in Stream) (docs []bsonx.Doc, err error) {
	err = Each(in, func(doc bsonx.Doc) error {
		docs = append(docs, doc)
		return a.charge(len(doc) + perItem)
	})
	return docs, err
}

// holdOnly replaces all that was charged.
func (a *account) holdOnly(size int) error { return a.charge(size - a.held) }

// release streams documents that are charged for, and lets go of each that it gives.
func (a *account) release(docs []bsonx.Doc) Stream {
	return streamFunc(func() (doc bsonx.Doc, _ error) {
		if len(docs) == 0 {
			return nil, nil
		}
		doc, docs[0], docs = docs[0], nil, docs[1:]
		return doc, a.charge(-len(doc) - perItem)
	})
}

// detached copies a small part of a document. Keeping the part itself would
// keep the whole document, while only the part is charged for.
func detached(v bsonx.Value, doc bsonx.Doc) bsonx.Value {
	if len(doc) > len(v.Data)+2*perItem {
		v.Data = bytes.Clone(v.Data)
	}
	return v
}
