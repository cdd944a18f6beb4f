// Package documents says what applications were told of single documents: the writes that a
// server acknowledged, and what later reads returned. It keeps nothing, so each rule remembers what it needs.
package documents

import (
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Fact hands out the writes and reads of documents.
var Fact = &rule.Fact[*Documents]{Name: "documents", Start: start}

// Key is a hash of a namespace and an _id. It does not tell deployments apart.
type Key uint64

// KeyOf gives one key for 1, 1.0 and a long 1, which are one _id.
func KeyOf(ns mongo.Namespace, id bsonx.Value) Key { return Key(bsonx.Mix(ns.Hash(), HashValue(id))) }

// HashValue is the same for values that MongoDB holds equal. It ignores the order of fields.
func HashValue(v bsonx.Value) uint64 { return bsonx.Hasher{Number: hashNumber}.Hash(v) }

// hashNumber spares whole numbers the allocation of a key.
func hashNumber(v bsonx.Value) uint64 {
	if n, whole := bsonx.ExactInt(v); whole {
		return bsonx.Mix(uint64(bsonx.TypeInt64), uint64(n))
	}
	return bsonx.HashNumber(v)
}

// Documents is the state of [Fact].
type Documents struct {
	writers []func(Write)
	readers []reader
	// ids is room for the _ids of one filter.
	ids []bsonx.Value
}

type reader struct {
	wanted func(*history.Op) bool
	handle func(Read)
}

func start(p *rule.Pass) *Documents {
	d := new(Documents)
	rule.On(p, rule.Ended, d.ended)
	return d
}

// OnWrite subscribes to the acknowledged writes that name an _id, or whose reply does.
func (d *Documents) OnWrite(handle func(Write)) { d.writers = append(d.writers, handle) }

// OnRead subscribes to each _id that a query asked for, where the reply shows the document or its absence.
// The queries that wanted does not pick cost the subscriber no parsing.
func (d *Documents) OnRead(wanted func(*history.Op) bool, handle func(Read)) {
	d.readers = append(d.readers, reader{wanted, handle})
}

func (d *Documents) ended(op *history.Op) {
	command := op.Command()
	if !command.Has(mongo.HasStatements|mongo.Queries) || !op.Ran() || op.Unheard() || op.Request().Partial {
		return
	}
	if conn := op.Conn(); conn.Logged() || conn.Internal() {
		return
	}
	if command.Has(mongo.HasStatements) {
		d.wrote(op)
		return
	}
	for _, r := range d.readers {
		if r.wanted(op) {
			d.read(op, r.handle)
		}
	}
}
