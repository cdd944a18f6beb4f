package lostreply

import (
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

const (
	// driverDelay is how soon a driver retries a read once it has a server. It allows for a handshake and a login.
	driverDelay = 2 * time.Second
	// callerDelay is the same for an application, whose retry has another session and is known only by its haste.
	callerDelay = 250 * time.Millisecond
)

// recovery is how the clients at one address came back to work after losing connections.
type recovery struct {
	// up is when a server first offered them work again, and worked when they first had a request answered.
	up, worked time.Time
}

// safeRetryKey is the same for a request and a retry that cannot do harm. It is 0 where there can be none.
func safeRetryKey(call *history.Call) uint64 {
	switch session := uint64(call.Session().ID()); {
	case call.InTransaction() && call.Command().Name != "commitTransaction":
		return session // The transaction is aborted or run again.
	case call.TxnNumber() != 0:
		return bsonx.Mix(session, uint64(call.TxnNumber()))
	case isPlainRead(call):
		return bsonx.Mix(rule.HashAddress(call.Conn()), mongo.HashRequest(call.Request().Body))
	}
	return 0
}

func isPlainRead(call *history.Call) bool {
	command := call.Command()
	reads := command.Has(mongo.Queries) || command.Name == "listIndexes" || command.Name == "listCollections" || command.Name == "ping"
	return reads && call.TxnNumber() == 0 && !mongo.Writes(command, call.Request().Body)
}

// recoveryOf returns the recovery that is yet to come for a connection's client.
func (c *checker) recoveryOf(conn *history.Conn) *recovery {
	address := conn.Client().Address()
	if r := c.recovering[address]; r == nil || !r.up.IsZero() {
		c.recovering[address] = new(recovery)
	}
	return c.recovering[address]
}

// followRecovery takes an operation that succeeded.
func (c *checker) followRecovery(op *history.Op) {
	address := op.Conn().Client().Address()
	r := c.recovering[address]
	if r == nil {
		return
	}
	greeting, _ := op.Greeting()
	works := !op.Command().Has(mongo.Housekeeping)
	if r.up.IsZero() && (works || greeting.Role == mongo.Primary || greeting.Role == mongo.Standalone || greeting.Role == mongo.Router) {
		r.up = op.Reply().At.Time
	}
	if works {
		r.worked = op.Reply().At.Time
		delete(c.recovering, address)
	}
}

// retriedBy reports whether an operation with the same key is the lost one's retry, rather than a later read that asks the same.
func (l *loss) retriedBy(op *history.Op) bool {
	if l.recovery == nil {
		return false
	}
	asked, end := op.Request().At.Time, l.at.Conn.Close()
	if asked.Before(end.At.Time) || !l.at.Conn.Client().Same(op.Conn().Client()) {
		return false
	}
	// A connection that is opened for the request shows when its client turned to it. With no server, a retry has to wait.
	began, ready := asked, l.recovery.up
	if opened := op.Conn().Start().Time; opened.After(end.At.Time) && asked.Sub(opened) < driverDelay {
		began = opened
	}
	if end.By != wire.Server || ready.IsZero() {
		ready = end.At.Time
	}
	if op.Session().ID() == l.session {
		return began.Sub(ready) <= driverDelay
	}
	return began.Sub(ready) <= callerDelay && l.recovery.worked.IsZero()
}
