package transactions

import (
	"time"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Exclusive is a command, such as createIndexes or drop, that needs a collection to itself. Later work queues behind it.
type Exclusive struct {
	At      history.Sighting
	Command string
	// Namespace has no collection for a whole database.
	Namespace mongo.Namespace
	ended     time.Time
}

// Sender is its client in words.
func (q *Exclusive) Sender() string { return Clients{q.At.Conn}.String() }

// queue notes a command that must wait for every transaction which uses its collection.
func (s *Transactions) queue(call *history.Call) {
	ns, ok := exclusive(call)
	if !ok {
		return
	}
	for _, t := range s.all {
		if t.Outcome == Open && (t.Queued == nil || !t.Queued.ended.IsZero()) && t.uses(ns) && t.reaches(call.Conn()) {
			t.Queued = &Exclusive{At: call.Asked(), Command: call.Command().Name, Namespace: ns}
		}
	}
}

// exclusive returns what a command needs to itself.
func exclusive(call *history.Call) (mongo.Namespace, bool) {
	switch command := call.Command(); {
	case command.Name == "renameCollection":
		_, name := bsonx.First(call.Request().Body)
		return mongo.ParseNamespace(bounded.Clip(bsonx.Text(name))), true
	case command.Class == mongo.ClassDefine, command.Class == mongo.ClassDrop, command.Name == "convertToCapped", command.Name == "validate":
		return call.Namespace(), !call.InTransaction()
	}
	return mongo.Namespace{}, false
}

// queues reports whether an operation is the transaction's Queued command, or has waited behind that.
func (t *Transaction) queues(w *waiter) bool {
	q := t.Queued
	if q == nil || w.from.Before(q.At.Time) || !q.ended.IsZero() && w.from.After(q.ended) {
		return false
	}
	if w.Asked() == q.At {
		return !w.succeeded() || !t.released().IsZero()
	}
	// Since MongoDB 5.0 most reads take no lock, and get through.
	passed := w.succeeded() && w.NumStatements() == 0 && t.released().IsZero() && q.ended.IsZero()
	return covers(q.Namespace, w.Namespace()) && w.Namespace().Collection != "" && !passed
}
