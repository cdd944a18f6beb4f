package ledger

import (
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// maxAsked bounds the statements that are kept of one write, for the case that it is never applied.
const maxAsked = 1000

// intent is what a client means by a write, in a form that tells when it sends that write again.
type intent struct {
	// content leaves out what is made afresh for each attempt. target stands for the documents that it is for, or for a transaction's steps.
	content, target uint64
	// hazard is set if a second run would change the data again.
	hazard bool
	asked  []change
	// began is set for a transaction.
	began time.Time
}

// transaction is the sum of the statements so far.
type transaction struct {
	number int64
	intent
}

func (t *intent) add(application string, st *mongo.Statement) {
	place := st.Namespace.Hash()
	step := bsonx.Mix(bsonx.Mix(bsonx.HashText(application), place), uint64(st.Action))
	content, target := st.Fingerprint(place).Intent, bsonx.HashFields(st.Filter, nil)
	if st.ID.Type != bsonx.TypeMissing {
		target = bsonx.Hash(st.ID)
	}
	switch {
	case st.Action != mongo.Insert:
	case content == 0 || bsonx.IsNumber(st.ID): // A number is not drawn afresh.
		content = bsonx.Mix(content, target)
	case st.ID.Type == bsonx.TypeMissing:
		target = content
	}
	if !t.began.IsZero() {
		target = 0
	}
	t.content, t.target = bsonx.Mix(t.content, bsonx.Mix(step, content)), bsonx.Mix(t.target, bsonx.Mix(step, ^target))
	if t.hazard = t.hazard || st.Hazard() != ""; len(t.asked) < maxAsked {
		t.asked = append(t.asked, change{ns: st.Namespace.Clone(), action: st.Action.String(), id: keepID(st.ID)})
	}
}

// Extend notes a write within a transaction.
func (l *Ledger) Extend(c Command) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t, _ := l.transactions.Get(*c.Session)
	if t == nil || t.number != c.TxnNumber {
		t = &transaction{c.TxnNumber, intent{began: time.Now()}}
		l.transactions.Put(*c.Session, t)
	}
	for _, st := range mongo.Statements(c.Name, c.Namespace, c.Body) {
		t.add(c.Application, &st)
	}
}

// intents returns one for each document of an insert, since a client may send some of those again, and otherwise one.
func (l *Ledger) intents(c *Command) []intent {
	if c.Name == "commitTransaction" && c.Session != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		if t, _ := l.transactions.Get(*c.Session); t != nil && t.number == c.TxnNumber {
			return []intent{t.intent}
		}
		return make([]intent, 1)
	}
	statements := mongo.Statements(c.Name, c.Namespace, c.Body)
	if len(statements) == 0 {
		whole := bsonx.Mix(bsonx.HashText(c.Application), mongo.HashRequest(c.Body))
		return []intent{{content: whole, target: ^whole, asked: []change{{ns: c.Namespace.Clone(), action: c.Name}}}}
	}
	all := make([]intent, 1)
	if c.Name == "insert" {
		all = make([]intent, len(statements))
	}
	for i := range statements {
		all[i%len(all)].add(c.Application, &statements[i])
	}
	return all
}
