package command

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// errorLabels tells a driver how it may recover. The code is 0 if only the write concern failed.
func (c *call) errorLabels(code mongo.Code) (labels []mongo.Label) {
	transaction := present(c.Autocommit)
	if transaction && c.transient(code) {
		return []mongo.Label{mongo.TransientTransactionError}
	}
	concernCode := mongo.Code(bsonx.Clamp(bsonx.Get(c.writeConcernError, "code")))
	if present(c.TxnNumber) && (!transaction || c.endsTransaction()) && (code.Retriable() || concernCode.Retriable()) {
		labels = append(labels, mongo.RetryableWriteError)
	}
	switch {
	case code == mongo.ChangeStreamFatalError || code == mongo.ChangeStreamHistoryLost:
		labels = append(labels, mongo.NonResumableChangeStreamError)
	case code.Resumable() && (c.changeStreamed || c.opensChangeStream()):
		labels = append(labels, mongo.ResumableChangeStreamError)
	}
	return labels
}

// transient reports whether a transaction that failed so is sure not to have committed, and may be run again.
func (c *call) transient(code mongo.Code) bool {
	switch {
	case code.Transient():
		return true
	case c.endsTransaction():
		return code == mongo.NoSuchTransaction && c.writeConcernError == nil
	}
	return code == mongo.NoSuchTransaction || code.Retriable()
}
