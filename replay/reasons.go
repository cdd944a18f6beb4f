package replay

// Why a request is skipped.
const (
	reasonHandshake   = "handshake or heartbeat"
	reasonLogin       = "login"
	reasonSession     = "session upkeep"
	reasonUsers       = "users and roles"
	reasonReplication = "replication or sharding"
	reasonServer      = "server settings and diagnostics"
	reasonInternal    = "traffic between servers"
	reasonOwnData     = "the server's own databases"
	reasonLastError   = "getLastError"
	reasonVendor      = "not a MongoDB command"
	reasonRefused     = "refused by the recorded server"
	reasonSeenTwice   = "seen on both sides of a proxy"
	reasonTooMany     = "too many deployments"
	reasonUnselected  = "not selected"
	reasonNoStatement = "nothing in its transaction was sent"
	reasonNoOpener    = "its cursor was not opened"

	reasonNotAllowed   = "not on the allowlist"
	reasonWrite        = "write without --allow-writes"
	reasonDrop         = "drop without --allow-drop"
	reasonRepeated     = "a retry that a standalone target would apply again"
	reasonNeedsReplica = "the target is a standalone server"
)

// Why a request is unverifiable.
const (
	doubtNoReply     = "no recorded reply"
	doubtCutShort    = "cut short in the capture"
	doubtInterrupted = "interrupted on the recorded server"
	doubtOlder       = "data older than the capture"
	doubtOlderCursor = "cursor or transaction older than the capture"
	doubtRace        = "a write raced on another connection"
	doubtOpenCursor  = "written to while the cursor was open"
	doubtSkipped     = "an earlier write was not replayed"
	doubtUnanswered  = "an earlier write has no recorded reply"
	doubtRandom      = "random or time-dependent operator"
	doubtGeneratedID = "ids that the server generated"
	doubtOpen        = "the request does not fix which documents come"
	doubtExpiry      = "the TTL monitor's timing"
	doubtLookup      = "the moment of an updateLookup"
	doubtSecondary   = "read from a secondary"
	doubtGap         = "requests are missing from the capture"
	doubtRestart     = "the recorded server restarted"
	doubtVanished    = "the collection vanished without a drop"
	doubtVendorEvent = "a change event that MongoDB does not have"
	doubtNoCursor    = "its cursor failed on the target"
	doubtFailover    = "the target failed over"
	doubtOvertaken   = "sent out of order to pass an open transaction"
	doubtTooLarge    = "too large for a message once adapted to the target"
	doubtEarlierPass = "data from an earlier pass"
)

// reasonTimeout goes with a difference that is the lack of a reply.
const reasonTimeout = "the target did not reply in time"
