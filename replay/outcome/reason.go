package outcome

// Reason says why a request was skipped, or why its reply proves nothing.
type Reason uint8

// The reasons. Where several explain one difference, [First] picks by their order here.
//
// The nearest cause comes first, since it is the easiest to check in the capture and
// would remain if the others were removed: the request itself, then what ran beside it,
// then its cursor or transaction, then earlier writes, and last the state before the capture.
const (
	None Reason = iota

	// There is no pair of replies to compare.

	DryRun
	NoReply
	CutShort
	Timeout
	TooLarge

	// The request or its reply allows more than one result.

	Interrupted
	Random
	GeneratedID
	VendorEvent
	UpdateLookup
	OpenResult
	Secondary

	// Something ran at the same time.

	Race
	Overtaken
	Failover

	// Something befell its cursor or transaction.

	OlderCursor
	CursorFailed
	WrittenWhileOpen

	// The target's data may differ because of what came earlier.

	Gap
	Restart
	EarlierPass
	Vanished
	SkippedWrite
	UnansweredWrite
	UnidentifiedServer
	Expiry
	OlderData

	// The request was skipped on any target.

	Handshake
	Login
	SessionUpkeep
	Users
	Replication
	ServerSettings
	BetweenServers
	ServerState
	LastError
	OtherVendor
	Refused
	SeenTwice
	TooManyDeployments
	CursorNotOpened
	OutOfMemory

	// The request was withheld from a deployment.

	NotSelected
	EmptyTransaction
	NotAllowed
	NeedsAllowWrites
	NeedsAllowDrop
	RepeatedWrite
	NeedsReplicaSet
)

var texts = [...]string{
	DryRun:   "dry run",
	NoReply:  "no recorded reply",
	CutShort: "cut short in the capture",
	Timeout:  "the target did not reply in time",
	TooLarge: "too large for a message once adapted to the target",

	Interrupted:  "interrupted on the recorded server",
	Random:       "random or time-dependent operator",
	GeneratedID:  "ids that the server generated",
	VendorEvent:  "a change event that MongoDB does not have",
	UpdateLookup: "the moment of an updateLookup",
	OpenResult:   "the request does not fix which documents come",
	Secondary:    "read from a secondary",

	Race:      "a write raced on another connection",
	Overtaken: "sent out of order to pass an open transaction",
	Failover:  "the target failed over",

	OlderCursor:      "cursor or transaction older than the capture",
	CursorFailed:     "its cursor failed on the target",
	WrittenWhileOpen: "written to while the cursor was open",

	Gap:                "requests are missing from the capture",
	Restart:            "the recorded server restarted",
	EarlierPass:        "data from an earlier pass",
	Vanished:           "the collection vanished without a drop",
	SkippedWrite:       "an earlier write was not replayed",
	UnansweredWrite:    "an earlier write has no recorded reply",
	UnidentifiedServer: "written through a server whose deployment was not known",
	Expiry:             "the TTL monitor's timing",
	OlderData:          "data older than the capture",

	Handshake:          "handshake or heartbeat",
	Login:              "login",
	SessionUpkeep:      "session upkeep",
	Users:              "users and roles",
	Replication:        "replication or sharding",
	ServerSettings:     "server settings and diagnostics",
	BetweenServers:     "traffic between servers",
	ServerState:        "the server's own databases",
	LastError:          "getLastError",
	OtherVendor:        "not a MongoDB command",
	Refused:            "refused by the recorded server",
	SeenTwice:          "seen on both sides of a proxy",
	TooManyDeployments: "too many deployments",
	CursorNotOpened:    "its cursor was not opened",
	OutOfMemory:        "replay stopped at its memory limit",

	NotSelected:      "not selected",
	EmptyTransaction: "nothing in its transaction was sent",
	NotAllowed:       "not on the allowlist",
	NeedsAllowWrites: "write without --allow-writes",
	NeedsAllowDrop:   "drop without --allow-drop",
	RepeatedWrite:    "a retry that a standalone target would apply again",
	NeedsReplicaSet:  "the target is a standalone server",
}

// String is the reason as reports give it. It is empty for [None].
func (r Reason) String() string { return texts[r] }

// First returns the reason that ranks first, or [None] if all are None.
func First(reasons ...Reason) (first Reason) {
	for _, r := range reasons {
		if first == None || r != None && r < first {
			first = r
		}
	}
	return first
}
