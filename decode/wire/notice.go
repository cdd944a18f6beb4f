package wire

import (
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// What a server log shows takes the same form as traffic, as far as it goes. A
// login is one saslStart or authenticate that names its user, and has
// afterLogout set if the connection was no longer logged in. A slow operation is
// its command, and a reply that holds only its error, if any.

// LogInfo is what a server log says of a connection in place of its handshake.
type LogInfo struct {
	// Number is the server's own for the connection, as in "conn12".
	Number int64
	Client mongo.ClientInfo
}

// NoticeKind says what a [Notice] reports.
type NoticeKind uint8

// The kinds of notice.
const (
	// Started is a server that begins to take connections.
	Started NoticeKind = iota
	// InState is a member's state in its replica set.
	InState
	// Elected is a member that has become primary.
	Elected
	// SyncFailed is a failed attempt at an initial sync.
	SyncFailed
	// Stopped is a server that was told to shut down.
	Stopped
	// Failed is a server that could not start, or that ends on a fatal error.
	Failed
	// TransactionAborted is a transaction that the server ended because it had been open for too long.
	TransactionAborted
	// Configured is a member that has found itself in its set's configuration.
	Configured
	// Heard is another member's State, as Witness learned it from a heartbeat.
	Heard
	// SteppingDown is a primary that gives up its role, for the reason Why.
	SteppingDown
	// Standing is a member that stands for election, having heard from no primary for the time of Timeout.
	Standing
	// Writable is a new primary that has caught up, and takes writes.
	Writable
	// RolledBack is a member that has undone the end of its oplog. Rollback is set.
	RolledBack
)

// Why is the reason why a member stopped being primary, or could not be reached.
type Why uint8

// The reasons. The zero Why is not known.
const (
	// Asked is the command replSetStepDown.
	Asked Why = iota + 1
	// NoMajority is a primary that no longer hears from a majority.
	NoMajority
	// Gone is a member whose port refuses connections.
	Gone
)

// Rollback is what a member's log says that it undid.
type Rollback struct {
	// Common is the last entry that it kept, and Last the last that it had.
	Common, Last mongo.OpTime
	// Began is when it wrote the first of those that it undid.
	Began time.Time
	// Counts has the number of entries by operation, such as "insert".
	Counts     map[string]int64
	Namespaces []mongo.Namespace
	// Folder holds the documents as they were before, if it saved any.
	Folder string
}

// Notice is what a log says of a server, rather than of a connection.
type Notice struct {
	Kind   NoticeKind
	Server netip.AddrPort
	// Again is set on Started if the server ran before, and TLS if it takes TLS.
	Again, TLS bool
	// State is as MongoDB spells it, such as "STARTUP2" or "DOWN". Set and Hosts, if known, come with a member's own.
	State, Set string
	Hosts      []string
	// Error is why a sync or the server failed. It can hold values from documents.
	Error string
	// Reason says in a few words why the server failed, without any captured value. Starting is set if it took no connections yet.
	Reason   string
	Starting bool
	// Session is that of an aborted transaction.
	Session mongo.SessionID

	// Self is the server's name in its set, if it is Configured.
	Self string
	// Witness is the member whose log it is, where that is not Server.
	Witness netip.AddrPort
	// Term is the latest that the log's member knew, or 0.
	Term int64
	Why  Why
	// Asker is the address of the client that Asked, if the log shows it, and Application its name.
	Asker       netip.Addr
	Application string
	Timeout     time.Duration
	Rollback    *Rollback
}

// ParseMember reads "host:port" as a replica set names a member. The host may be a name.
func ParseMember(text string) netip.AddrPort {
	if addr, err := netip.ParseAddrPort(text); err == nil {
		return addr
	}
	host, digits, _ := strings.Cut(text, ":")
	port, _ := strconv.ParseUint(digits, 10, 16)
	return NamedServer(bounded.Clip(host), uint16(port))
}

// ParseAddress reads an address as a server logs or records it. That of a Unix socket is unspecified.
func ParseAddress(text string) netip.AddrPort {
	addr, err := netip.ParseAddrPort(text)
	if err != nil {
		return netip.AddrPortFrom(netip.IPv4Unspecified(), 0)
	}
	return netip.AddrPortFrom(addr.Addr().Unmap().WithZone(""), addr.Port())
}

// NamedServer stands for a server of which a log gives only a name, and perhaps
// the port. The name is carried as the zone of the unspecified address.
func NamedServer(name string, port uint16) netip.AddrPort {
	return netip.AddrPortFrom(netip.IPv6Unspecified().WithZone(name), port)
}

// ServerName is a server's address as text, or the name that [NamedServer] gave it.
func ServerName(server netip.AddrPort) string {
	name := server.Addr().Zone()
	switch {
	case name == "" || !server.Addr().WithZone("").IsUnspecified():
		return server.String()
	case server.Port() == 0:
		return name
	}
	return name + ":" + strconv.Itoa(int(server.Port()))
}
