package history

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Retrying says how a write stands to retryable writes.
type Retrying uint8

// The standings.
const (
	// RetryOff is a write that the server would recognise again if its client turned retryable writes on.
	RetryOff Retrying = iota
	// RetryOn is a retryable write, or part of a transaction.
	RetryOn
	// RetryMulti may write several documents by one filter, which no driver retries.
	RetryMulti
	// RetryStandalone goes to a server that is neither a member of a set nor a mongos, and so has no retryable writes.
	RetryStandalone
)

// Retrying is how the write stands to retryable writes, by what is so far known of its server.
func (c *Call) Retrying() Retrying {
	if c.Request().Context.Numbered {
		return RetryOn
	}
	for _, st := range c.Statements() {
		if st.Multi {
			return RetryMulti
		}
	}
	// A driver with sessions passes on the cluster time, which only a standalone server does not give it.
	role := c.conn.server.role
	if role == mongo.Standalone || role == "" && c.session != nil && !bsonx.Has(c.Request().Body, "$clusterTime") {
		return RetryStandalone
	}
	return RetryOff
}
