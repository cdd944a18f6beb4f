package documents

import (
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Write is a statement on one document that its client was told had succeeded. Those that
// the reply shows to have changed nothing are left out. If Op is in a transaction, the write
// stands only once that commits. Op and Statement share the messages' memory, and must not be kept.
type Write struct {
	Op *history.Op
	// Statement has its ID set, from the reply if the request names none.
	mongo.Statement
	// Created is set if the write made the document: an insert, or an upsert that found none.
	Created bool
	// Sure is unset where only some statements of a batch found a document, and the reply does not say which.
	Sure bool
}

// Key is that of the document.
func (w Write) Key() Key { return KeyOf(w.Namespace, w.ID) }

func (d *Documents) wrote(op *history.Op) {
	if len(d.writers) == 0 || op.Reply().WriteConcernError {
		return
	}
	counts := op.Counts()
	allFound := counts.Matched+counts.Upserted+counts.Deleted == singles(op)
	for i, st := range op.Statements() {
		result := op.Result(i)
		w := Write{Op: op, Statement: st, Created: st.Action == mongo.Insert || result.Inserted()}
		w.Sure = w.Created || allFound
		switch {
		case result.Inserted():
			w.ID = result.Upserted
		case w.ID.Type == bsonx.TypeMissing && op.Command().Name == "findAndModify":
			w.ID = mongo.TakenID(op.Answer())
		}
		changed := w.Created || st.Action == mongo.Update && counts.Modified > 0 || st.Action == mongo.Delete && counts.Deleted > 0
		if !result.Done || !changed || w.ID.Type == bsonx.TypeMissing || st.Collated {
			continue
		}
		for _, handle := range d.writers {
			handle(w)
		}
	}
}

// singles counts the updates and deletes that ran. It is -1 if one of them may have found several documents.
func singles(op *history.Op) (n int64) {
	if op.Command().Name == "insert" {
		return 0
	}
	for i, st := range op.Statements() {
		if st.Multi && st.ID.Type == bsonx.TypeMissing {
			return -1
		}
		if st.Action != mongo.Insert && op.Result(i).Done {
			n++
		}
	}
	return n
}
