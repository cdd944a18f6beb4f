package mongo

// NotPrimary reports whether a server turned a command away because of its role.
func (c Code) NotPrimary() bool {
	return c == NotWritablePrimary || c == NotPrimaryNoSecondaryOk || c == NotPrimaryOrSecondary || c == 10058
}

// TurnedAway reports whether the error comes before any work is done, for a reason that lies outside the request.
func (c Code) TurnedAway() bool {
	switch c {
	case Unauthorized, AuthenticationFailed, ReauthenticationRequired,
		204, 205, 211, // a cluster time that the server cannot accept
		TransactionTooOld, TooManyLogicalSessions,
		UnsupportedOpQueryCommand, 498870, // an apiVersion that the server requires
		371, 411, 8000, // UserWritesBlocked, QueryRejectedBySettings, a quota or a rule of Atlas
		462,               // IngressRequestRateLimitExceeded
		215, 12586, 12587: // DatabaseDropPending, an index build in the way
		return true
	}
	return c.NotPrimary()
}

// HeldOff reports whether circumstances kept a document from being written.
// A statement that writes several documents may have written earlier ones.
func (c Code) HeldOff() bool {
	switch c {
	case LockTimeout, 46, WriteConflict, ConflictingOperationInProgress, 267, // another's lock, write, operation or prepared transaction
		365, 402, 433, 449, 450, 14031, 16500, // a lack of cache, tickets, connections, disk or request units
		63, 150, 249, 13388: // a router's stale map of the shards
		return true
	}
	return false
}

// SteppingDown reports whether the error is that of a server that is losing its role or its network.
func (c Code) SteppingDown() bool {
	switch c {
	case HostUnreachable, HostNotFound, NetworkTimeout, ShutdownInProgress, 133, PrimarySteppedDown, SocketException,
		InterruptedAtShutdown, InterruptedDueToReplStateChange:
		return true
	}
	return c.NotPrimary()
}

// Inconclusive reports whether the error can follow a write that was applied: a timeout, a network error, a step-down or a shutdown.
func (c Code) Inconclusive() bool {
	return c == MaxTimeMSExpired || c == ExceededTimeLimit || c.SteppingDown() && !c.NotPrimary() && c != 133
}

// Circumstantial reports whether the error came of the server's situation, before or part way
// through a command. The same request on the same data could succeed at another time.
func (c Code) Circumstantial() bool {
	switch c {
	case MaxTimeMSExpired, 202, ExceededTimeLimit, 290, 407, // time limits
		279, Interrupted, 46841, // killed operations
		CursorNotFound, CappedPositionLost, QueryPlanKilled, CursorKilled,
		83, 134, SnapshotTooOld, SnapshotUnavailable, ChangeStreamHistoryLost: // results or history that are not to be had
		return true
	}
	return c.SteppingDown() || c.TurnedAway() || c.HeldOff()
}

// AboutRequest reports whether the error depends on the request alone, so that no data can explain it.
func (c Code) AboutRequest() bool {
	switch c {
	case FailedToParse, Unauthorized, CommandNotFound, CommandNotSupported, InvalidPipelineOperator, 40324, IDLUnknownField:
		return true
	}
	return false
}
