package command

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// MongoDB's classes of error code. Most can arise here only through a failpoint.
var (
	retriableCodes = []mongo.Code{
		mongo.HostUnreachable, mongo.HostNotFound, mongo.NetworkTimeout, mongo.ShutdownInProgress,
		134, // ReadConcernMajorityNotAvailableYet
		mongo.PrimarySteppedDown, mongo.ExceededTimeLimit, mongo.SocketException, mongo.NotWritablePrimary,
		mongo.InterruptedAtShutdown, mongo.InterruptedDueToReplStateChange, mongo.NotPrimaryNoSecondaryOk, mongo.NotPrimaryOrSecondary,
	}
	staleRoutingCodes = []mongo.Code{
		63,    // StaleShardVersion
		150,   // StaleEpoch
		13388, // StaleConfig
	}
	transientCodes = []mongo.Code{
		mongo.WriteConflict, mongo.LockTimeout, mongo.SnapshotTooOld, mongo.SnapshotUnavailable,
		267, // PreparedTransactionInProgress
	}
	resumableCodes = []mongo.Code{
		133, // FailedToSatisfyReadPreference
		234, // RetryChangeStream
	}
)

// errorLabels tells a driver how it may recover. The code is 0 if only the write concern failed.
func (c *call) errorLabels(code mongo.Code) (labels []string) {
	transaction, retriable := present(c.autocommit), slices.Contains(retriableCodes, code)
	if transaction && c.transient(code) {
		return []string{"TransientTransactionError"}
	}
	concernCode := mongo.Code(clamp(bsonx.Get(c.writeConcernError, "code")))
	if present(c.txnNumber) && (!transaction || c.endsTransaction()) && (retriable || slices.Contains(retriableCodes, concernCode)) {
		labels = append(labels, "RetryableWriteError")
	}
	switch {
	case code == mongo.ChangeStreamFatalError || code == mongo.ChangeStreamHistoryLost:
		labels = append(labels, "NonResumableChangeStreamError")
	case !c.changeStreamed && !c.opensChangeStream():
	case retriable || slices.Contains(staleRoutingCodes, code) || slices.Contains(resumableCodes, code):
		labels = append(labels, "ResumableChangeStreamError")
	}
	return labels
}

// transient reports whether a transaction that failed so is sure not to have committed, and may be run again.
func (c *call) transient(code mongo.Code) bool {
	switch {
	case slices.Contains(transientCodes, code) || slices.Contains(staleRoutingCodes, code):
		return true
	case c.endsTransaction():
		return code == mongo.NoSuchTransaction && c.writeConcernError == nil
	}
	return code == mongo.NoSuchTransaction || slices.Contains(retriableCodes, code)
}
