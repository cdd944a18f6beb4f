package command

import (
	"errors"
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// finish ends the reply with its verdict. An error replaces what the handler had written.
func (c *call) finish(err error) {
	if err == nil {
		if c.writeConcernError == nil {
			c.reply = bsoncore.AppendDoubleElement(c.reply, "ok", 1)
			return
		}
		c.add("writeConcernError", bsonx.Document(c.writeConcernError))
		c.reply = bsoncore.AppendDoubleElement(c.reply, "ok", 1)
		c.addLabels(0)
		c.add("topologyVersion", c.topologyVersion)
		return
	}
	failure := c.failure(err)
	c.reply = c.reply[:4]
	c.addLabels(failure.Code)
	c.add("topologyVersion", c.topologyVersion)
	c.reply = bsoncore.AppendDoubleElement(c.reply, "ok", 0)
	c.reply = bsoncore.AppendStringElement(c.reply, "errmsg", failure.Message)
	c.reply = bsoncore.AppendInt32Element(c.reply, "code", int32(failure.Code))
	c.reply = bsoncore.AppendStringElement(c.reply, "codeName", failure.Code.Name())
	c.reply = appendDetail(c.reply, failure)
	if c.writeConcernError != nil {
		c.add("writeConcernError", bsonx.Document(c.writeConcernError))
	}
}

func (c *call) addLabels(code mongo.Code) {
	if c.labels == nil {
		c.labels = c.errorLabels(code)
	}
	var labels bsonx.Builder
	for _, label := range c.labels {
		labels.Push(bsonx.String(string(label)))
	}
	if labels.Len() > 0 {
		c.add("errorLabels", labels.Array())
	}
}

// failure returns err as the client is to see it, and notes it in the result.
func (c *call) failure(err error) *errs.Error {
	failure, ok := errors.AsType[*errs.Error](err)
	if !ok {
		return &errs.Error{Code: mongo.InternalError, Message: err.Error()}
	}
	if c.result.Unsupported == "" {
		c.result.Unsupported = strings.Clone(failure.Unsupported) // It may be a part of the request.
	}
	c.result.OutOfMemory = c.result.OutOfMemory || failure.OutOfMemory
	return failure
}

// appendDetail appends the fields of an error beyond its code and message.
func appendDetail(dst []byte, failure *errs.Error) []byte {
	for name, value := range bsonx.Fields(failure.Extra) {
		dst = bsonx.AppendField(dst, name, value)
	}
	if failure.Unsupported != "" {
		dst = bsoncore.AppendStringElement(dst, "unsupportedFeature", failure.Unsupported)
	}
	return dst
}

// unsigned is the signature of a cluster time on a deployment without keys.
var unsigned = bsoncore.NewDocumentBuilder().AppendBinary("hash", 0, make([]byte, 20)).AppendInt64("keyId", 0).Build()

func (c *call) addClusterTime() {
	if c.standalone() {
		return
	}
	if c.operationTime == 0 {
		applied, _ := c.engine.shown.get()
		c.operationTime = applied.Stamp
	}
	now := c.engine.store.Time()
	seconds, increment := uint32(now>>32), uint32(now)
	if c.Conn != nil { // only drivers have a use for it
		reply, start := bsonx.Begin(c.reply, bsonx.TypeDocument, "$clusterTime")
		reply = bsoncore.AppendTimestampElement(reply, "clusterTime", seconds, increment)
		c.reply = bsonx.End(bsoncore.AppendDocumentElement(reply, "signature", unsigned), start)
	}
	c.reply = bsoncore.AppendTimestampElement(c.reply, "operationTime", uint32(c.operationTime>>32), uint32(c.operationTime))
}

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
