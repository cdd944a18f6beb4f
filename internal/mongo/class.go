package mongo

import "slices"

func (c Code) among(codes ...Code) bool { return slices.Contains(codes, c) }

// NotPrimary reports whether a server turned a command away because of its role.
func (c Code) NotPrimary() bool {
	return c.among(NotWritablePrimary, NotPrimaryNoSecondaryOk, NotPrimaryOrSecondary, LegacyNotPrimary)
}

// TurnedAway reports whether the error comes before any work is done, for a reason that lies outside the request.
func (c Code) TurnedAway() bool {
	return c.NotPrimary() || c.among(
		Unauthorized, AuthenticationFailed, ReauthenticationRequired,
		TimeProofMismatch, ClusterTimeFailsRateLimiter, KeyNotFound,
		TransactionTooOld, TooManyLogicalSessions,
		UnsupportedOpQueryCommand, APIVersionRequired,
		UserWritesBlocked, QueryRejectedBySettings, AtlasError,
		IngressRequestRateLimitExceeded,
		DatabaseDropPending, BackgroundOperationInProgressForDatabase, BackgroundOperationInProgressForNamespace)
}

// HeldOff reports whether circumstances kept a document from being written.
// A statement that writes several documents may have written earlier ones.
func (c Code) HeldOff() bool {
	return c.among(
		LockTimeout, LockBusy, WriteConflict, ConflictingOperationInProgress, PreparedTransactionInProgress,
		TemporarilyUnavailable, ResourceExhausted, AdmissionQueueOverflow, RateLimitExceeded, PooledConnectionAcquisitionRejected,
		OutOfDiskSpace, CosmosRequestRateTooLarge,
		StaleShardVersion, StaleEpoch, StaleDBVersion, StaleConfig)
}

// SteppingDown reports whether the error is that of a server that is losing its role or its network.
func (c Code) SteppingDown() bool {
	return c.NotPrimary() || c.among(
		HostUnreachable, HostNotFound, NetworkTimeout, ShutdownInProgress, FailedToSatisfyReadPreference, PrimarySteppedDown,
		SocketException, InterruptedAtShutdown, InterruptedDueToReplStateChange)
}

// Inconclusive reports whether the error can follow a write that was applied: a timeout, a kill, a network error, a step-down or a shutdown.
func (c Code) Inconclusive() bool {
	return c.among(MaxTimeMSExpired, ExceededTimeLimit, Interrupted, ClientMarkedKilled) || c.SteppingDown() && !c.NotPrimary() && c != FailedToSatisfyReadPreference
}

// Circumstantial reports whether the error came of the server's situation, before or part way
// through a command. The same request on the same data could succeed at another time.
func (c Code) Circumstantial() bool {
	return c.SteppingDown() || c.TurnedAway() || c.HeldOff() || c.among(
		MaxTimeMSExpired, NetworkInterfaceExceededTimeLimit, ExceededTimeLimit, TransactionExceededLifetimeLimitSeconds,
		PooledConnectionAcquisitionExceededTimeLimit,
		ClientDisconnect, Interrupted, ClientMarkedKilled,
		CursorNotFound, CappedPositionLost, QueryPlanKilled, CursorKilled,
		RemoteResultsUnavailable, ReadConcernMajorityNotAvailableYet, SnapshotTooOld, SnapshotUnavailable, ChangeStreamHistoryLost)
}

// AboutRequest reports whether the error depends on the request alone, so that no data can explain it.
func (c Code) AboutRequest() bool {
	return c.among(FailedToParse, Unauthorized, CommandNotFound, CommandNotSupported, InvalidPipelineOperator, UnknownPipelineStage, IDLUnknownField)
}

// Incurable reports whether the same request will get the error again, until someone changes it, the data or the schema.
func (c Code) Incurable() bool {
	return c.Unresumable() || c.among(
		BadValue, FailedToParse, TypeMismatch, PathNotViable, ConflictingUpdateOperators, ImmutableField, InvalidOptions, InvalidNamespace,
		IndexOptionsConflict, IndexKeySpecsConflict, DocumentValidationFailure, InvalidPipelineOperator, APIStrictError,
		BSONObjectTooLarge, UnknownPipelineStage, IDLFailedToParse, IDLUnknownField)
}

// Unresumable reports whether a change stream can never start from the token that it was given.
func (c Code) Unresumable() bool {
	return c.among(ChangeStreamHistoryLost, ChangeStreamFatalError, InvalidResumeToken)
}

// Retriable reports whether a server labels the error so that a driver sends the write again.
func (c Code) Retriable() bool {
	return c == ExceededTimeLimit || c == ReadConcernMajorityNotAvailableYet ||
		c.SteppingDown() && c != FailedToSatisfyReadPreference && c != LegacyNotPrimary
}

// Transient reports whether a transaction that failed with the error, even at its commit, is sure not to have committed.
func (c Code) Transient() bool {
	return c.staleRouting() || c.among(WriteConflict, LockTimeout, SnapshotTooOld, SnapshotUnavailable, PreparedTransactionInProgress)
}

// Resumable reports whether a change stream can be resumed after the error.
func (c Code) Resumable() bool {
	return c.Retriable() || c.staleRouting() || c == FailedToSatisfyReadPreference || c == RetryChangeStream
}

func (c Code) staleRouting() bool { return c.among(StaleShardVersion, StaleEpoch, StaleConfig) }

// Lasting reports whether the code is the same in every release. Most codes from 10000 up number
// the assertions in MongoDB's source, and change between releases.
func (c Code) Lasting() bool {
	return c != 0 && c < 10000 || c.among(
		NotWritablePrimary, BSONObjectTooLarge, DuplicateKey, InterruptedAtShutdown, Interrupted, InterruptedDueToReplStateChange,
		MergeStageNoMatchingDocument, DatabaseDifferCase, StaleConfig, NotPrimaryNoSecondaryOk, NotPrimaryOrSecondary,
		OutOfDiskSpace, ClientMarkedKilled)
}
