package replay

// Error codes that replay acts on.
const (
	codeNamespaceNotFound = 26
	codeCursorNotFound    = 43
	codeCommandNotFound   = 59
	codeNoSuchTransaction = 251
)

// notPrimary reports whether a server turned a command away because of its role.
func notPrimary(code int32) bool {
	return code == 10107 || code == 13435 || code == 13436 || code == 10058
}

// turnedAway reports whether an error comes before any work is done, for a reason that lies outside the request.
func turnedAway(code int32) bool {
	switch code {
	case 13, 18, 391, // Unauthorized, AuthenticationFailed, ReauthenticationRequired
		204, 205, 211, // a cluster time that the server cannot accept
		225, 261, // TransactionTooOld, TooManyLogicalSessions
		352, 498870, // UnsupportedOpQueryCommand, an apiVersion that the server requires
		371, 411, 8000, // UserWritesBlocked, QueryRejectedBySettings, a quota or a rule of Atlas
		462,               // IngressRequestRateLimitExceeded
		215, 12586, 12587: // DatabaseDropPending, an index build in the way
		return true
	}
	return notPrimary(code)
}

// heldOff reports whether an error says that circumstances kept a document from being written.
// A statement that writes several may have written those before it.
func heldOff(code int32) bool {
	switch code {
	case 24, 46, 112, 117, 267, // another's lock, write, operation or prepared transaction
		365, 402, 433, 449, 450, 14031, 16500, // a lack of cache, tickets, connections, disk or request units
		63, 150, 249, 13388: // a router's stale map of the shards
		return true
	}
	return false
}

// steppingDown reports whether an error is that of a server that is losing its role or its network.
func steppingDown(code int32) bool {
	switch code {
	case 6, 7, 89, 91, 133, 189, 9001, 11600, 11602:
		return true
	}
	return notPrimary(code)
}

// interrupted reports whether an error came of circumstance, before or part way through a command.
func interrupted(code int32) bool {
	switch code {
	case 50, 202, 262, 290, 407, // time limits
		279, 11601, 46841, // killed operations
		codeCursorNotFound, 136, 175, 237, // lost cursors
		83, 134, 239, 246, 286: // results or history that are not to be had
		return true
	}
	return steppingDown(code) || turnedAway(code) || heldOff(code)
}

// aboutRequest reports whether an error depends on the request alone, so that no data can explain it.
func aboutRequest(code int32) bool {
	switch code {
	case 9, 13, codeCommandNotFound, 115, 168, 40324, 40415: // syntax, privileges, unknown names
		return true
	}
	return false
}
