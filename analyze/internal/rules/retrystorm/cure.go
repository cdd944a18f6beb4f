package retrystorm

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// prospect is what sending a failed request again can achieve.
type prospect uint8

const (
	// mayPass is an error of the server's situation.
	mayPass prospect = iota
	// expected is an error by way of which programs probe for collections and commands, or take turns.
	expected
	// byDesign is no failure: an attempt at a lock that is taken, or a driver's abort of a transaction that is over.
	byDesign
	// refused is an error that the request will get until it, the data or the schema is changed.
	refused
	// deadToken is a change stream that cannot be resumed from where it asks.
	deadToken
)

func (p prospect) incurable() bool { return p >= refused }

func prospectOf(op *history.Op) prospect {
	if op.Command().Name == "abortTransaction" {
		return byDesign
	}
	switch code := op.Code(); {
	case code == mongo.DuplicateKey && repeatsOwnID(op):
		return refused
	case code == mongo.DuplicateKey:
		return byDesign
	case code == mongo.NamespaceNotFound, code == mongo.NamespaceExists, code == mongo.CommandNotFound, code == mongo.WriteConflict:
		return expected
	case code.Unresumable():
		return deadToken
	case code.Incurable():
		return refused
	}
	return mayPass
}

// repeatsOwnID reports whether an insert collides on a generated _id. A lock has a name that its contenders agree on.
func repeatsOwnID(op *history.Op) bool {
	return op.NumStatements() > 0 && op.Statement(0).Action == mongo.Insert && op.Statement(0).ID.Type == bsonx.TypeObjectID &&
		strings.Contains(op.Failure().Message, "index: _id_")
}

func (p prospect) advice() string {
	switch p {
	case deadToken:
		return "Stop resuming from that token: read the data afresh, since events were missed, and then open a new stream. " +
			"Keep the oplog longer than the consumer can be away."
	case refused:
		return "Mend the request or what refuses it, and make the client give up on this error."
	}
	return "Mend the cause of the error, and make the client back off between attempts."
}
