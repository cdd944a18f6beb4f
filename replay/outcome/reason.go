package outcome

import "slices"

// Reason says why a request was skipped, or why its reply proves nothing, in the words of a report.
type Reason string

// None is the absence of a reason.
const None Reason = ""

// The reasons why a reply proves nothing.
const (
	DryRun   Reason = "dry run"
	NoReply  Reason = "no recorded reply"
	CutShort Reason = "cut short in the capture"
	Timeout  Reason = "the target did not reply in time"
	TooLarge Reason = "too large for a message once adapted to the target"

	Interrupted  Reason = "interrupted on the recorded server"
	Pseudonyms   Reason = "needs more of redacted values than their equality"
	Random       Reason = "random or time-dependent operator"
	GeneratedID  Reason = "ids that the server generated"
	VendorEvent  Reason = "a change event that MongoDB does not have"
	UpdateLookup Reason = "the moment of an updateLookup"
	OpenResult   Reason = "the request does not fix which documents come"
	Secondary    Reason = "read from a secondary"

	Race      Reason = "a write raced on another connection"
	Overtaken Reason = "sent out of order to pass an open transaction"
	Failover  Reason = "the target failed over"
	Disturbed Reason = "interrupted on the first server"

	OlderCursor      Reason = "cursor or transaction older than the capture"
	CursorFailed     Reason = "its cursor failed on the target"
	WrittenWhileOpen Reason = "written to while the cursor was open"

	DifferingWrite     Reason = "an earlier write differed"
	Gap                Reason = "requests are missing from the capture"
	Restart            Reason = "the recorded server restarted"
	EarlierPass        Reason = "data from an earlier pass"
	Vanished           Reason = "the collection vanished without a drop"
	SkippedWrite       Reason = "an earlier write was not replayed"
	UnansweredWrite    Reason = "an earlier write has no recorded reply"
	UnidentifiedServer Reason = "written through a server whose deployment was not known"
	Expiry             Reason = "the TTL monitor's timing"
	OtherWriters       Reason = "clients that the capture does not show write too"
	DumpOff            Reason = "the dump does not line up with the capture"
	Forgotten          Reason = "documents forgotten at the memory limit"
	OlderData          Reason = "data older than the capture"
)

// The reasons to skip a request on any target.
const (
	Handshake          Reason = "handshake or heartbeat"
	Login              Reason = "login"
	SessionUpkeep      Reason = "session upkeep"
	Users              Reason = "users and roles"
	Replication        Reason = "replication or sharding"
	ServerSettings     Reason = "server settings and diagnostics"
	BetweenServers     Reason = "traffic between servers"
	ServerState        Reason = "the server's own databases"
	LastError          Reason = "getLastError"
	OtherVendor        Reason = "not a MongoDB command"
	Refused            Reason = "refused by the recorded server"
	SeenTwice          Reason = "seen on both sides of a proxy"
	TooManyDeployments Reason = "too many deployments"
	CursorNotOpened    Reason = "its cursor was not opened"
	BeforeDump         Reason = "before the end of the dump's oplog"
	OutOfMemory        Reason = "replay stopped at its memory limit"
)

// The reasons to withhold a request from a deployment.
const (
	NotSelected      Reason = "not selected"
	EmptyTransaction Reason = "nothing in its transaction was sent"
	NotAllowed       Reason = "not on the allowlist"
	NeedsAllowWrites Reason = "write without --allow-writes"
	NeedsAllowDrop   Reason = "drop without --allow-drop"
	RepeatedWrite    Reason = "a retry that a standalone target would apply again"
	NeedsReplicaSet  Reason = "the target is a standalone server"
	CursorEnded      Reason = "its cursor had ended on the target"
)

func (r Reason) String() string { return string(r) }

// LacksData reports whether the reason is that the target never had some of the documents, or no longer has.
func (r Reason) LacksData() bool { return r == OlderData || r == Forgotten || r == DumpOff }

// ranked puts the nearest cause first, since it is the easiest to check in the capture and would remain if the others were removed.
var ranked = []Reason{
	// There is no pair of replies to compare.
	DryRun, NoReply, CutShort, Timeout, TooLarge,
	// The request or its reply allows more than one result.
	Interrupted, Pseudonyms, Random, GeneratedID, VendorEvent, UpdateLookup, OpenResult, Secondary,
	// Something ran at the same time.
	Race, Overtaken, Failover, Disturbed,
	// Something befell its cursor or transaction.
	OlderCursor, CursorFailed, WrittenWhileOpen,
	// The target's data may differ because of what came earlier.
	DifferingWrite, Gap, Restart, EarlierPass, Vanished, SkippedWrite, UnansweredWrite, UnidentifiedServer, Expiry, OtherWriters, DumpOff, Forgotten, OlderData,
}

// First picks among several reasons for one difference. It returns [None] if all are None.
func First(reasons ...Reason) (first Reason) {
	for _, r := range reasons {
		if first == None || r != None && r != first && slices.Index(ranked, r) < slices.Index(ranked, first) {
			first = r
		}
	}
	return first
}
