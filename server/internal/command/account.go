package command

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/ledger"
)

// openAccount enters a client's write in the ledger of a rehearsal. That of a transaction counts at its commit.
func (c *call) openAccount() {
	l := c.engine.set.ledger
	if l == nil || c.Conn == nil || c.spec.has(missing|unlocked) || !c.writes() || c.name == "abortTransaction" {
		return
	}
	command := ledger.Command{
		Application: c.Conn.application, Name: c.command.Name, Namespace: mongo.Namespace{DB: c.db, Collection: bsonx.Text(c.arg)},
		Body: c.Body, TxnNumber: bsonx.Clamp(c.TxnNumber), Left: c.Conn.Left,
	}
	if present(c.TxnNumber) && present(c.Session) {
		if id, err := parseSessionID(c.Session); err == nil {
			command.Session = (*[16]byte)(&id)
		}
	}
	switch {
	case !present(c.Autocommit) || c.endsTransaction():
		c.write = l.Open(command)
	case command.Session != nil:
		l.Extend(command)
	}
}

// noteRefusal tells the ledger if a write has failed for the state of its member, and not for what it asks.
func (c *call) noteRefusal(err error) {
	if c.write == nil {
		return
	}
	if code := errs.CodeOf(err); code.SteppingDown() || code == mongo.Interrupted || code == mongo.NoSuchTransaction {
		c.write.Refuse()
	}
}
