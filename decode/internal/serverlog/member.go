package serverlog

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
)

// maxMembers bounds the servers that are followed.
const maxMembers = 1000

var tooManyMembers = fmt.Sprintf("the logs are of over %d servers, and the earliest were forgotten", maxMembers)

// stream is the lines that one server wrote to one file.
type stream struct {
	file *File
	streamKey
	lineage string
	// fresh is set until its first entry of interest has been applied.
	fresh bool
	identity
	// member is nil until an entry needs it, by when the lines that name the server have passed.
	member *member
	// marksRepeats is set if the server is known to warn of each login that no logout went before.
	marksRepeats bool
	line         line
	rerun        rerun
}

// identity is what a log says of its server. Any part may be unknown.
type identity struct {
	host string
	port uint16
	// bound is the address that it listens on, if that is one interface's.
	bound netip.Addr
	// self is its name in its replica set.
	self string
}

// unlike reports whether two servers have different names in their set, as containers can that share a host name and a port.
func (id identity) unlike(other identity) bool {
	return id.self != "" && other.self != "" && id.self != other.self
}

// member is one server, through rotations of its log and restarts.
type member struct {
	logs *Logs
	identity
	address netip.AddrPort
	// source is the stream that was last joined to it.
	source *stream

	conns    map[int64]*connection
	accepted int64
	// clashes counts the entries that cannot be from the same server as those before them.
	clashes int
	// used is set once it has been seen running, and stopping from its being told to shut down.
	used, stopping bool
	set            string
	hosts          []string
	// primary is the member that it last knew as such, and elected when it said so.
	primary string
	elected time.Time
	term    int64
	// stepDown has the reason that it gave at stepDownAt.
	stepDown   wire.Notice
	stepDownAt time.Time
}

func identify(l *line) {
	host, port := bounded.Clip(l.attr.Get("host").Str), uint16(l.attr.Get("port").Uint())
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	if m := l.member; m != nil && m.host != "" && (m.host != host || m.port != port) {
		l.member, l.identity = nil, identity{}
	}
	if l.member == nil && port != wire.ParseMember(l.self).Port() {
		l.self = "" // The name that was foreseen is of a later server in this file.
	}
	l.host, l.port = host, port
}

func listenOn(l *line) {
	text := l.attr.Get("address").Str
	addr, err := netip.ParseAddr(text)
	if withPort, portErr := netip.ParseAddrPort(text); portErr == nil {
		addr, err = withPort.Addr(), nil
	}
	if err == nil && (!l.bound.IsValid() || l.bound.IsLoopback()) {
		l.bound = addr.WithZone("")
	}
}

// start takes the one line that mongod and mongos both write, and only if they do come up.
func start(l *line) {
	l.port = uint16(l.attr.Get("port").Uint())
	m := l.resolve(0)
	m.endAll(l.at, wire.Server)
	m.notify(l.at, wire.Notice{Kind: wire.Started, Again: m.used, TLS: l.attr.Get("ssl").Str == "on"})
	m.used, m.stopping, m.primary, m.accepted, m.term = true, false, "", 0, 0
}

func stop(l *line) {
	const rotate = 10 // SIGUSR1 on Linux; it is 30 on macOS
	if signal := l.attr.Get("signal").Int(); signal == rotate || signal == 30 {
		return
	}
	if m := l.resolve(0); !m.stopping {
		m.stopping = true
		m.notify(l.at, wire.Notice{Kind: wire.Stopped})
	}
}

// resolve returns the server that wrote the line. conn is the connection that the line is about, or 0.
func (l *line) resolve(conn int64) *member {
	if l.member == nil {
		if l.member = l.predecessor(conn); l.member == nil {
			l.member = l.file.logs.newMember(l)
		}
		l.member.source = l.stream
	}
	m := l.member
	m.host, m.port, m.self = cmp.Or(l.host, m.host), cmp.Or(l.port, m.port), cmp.Or(l.self, m.self)
	return m
}

// predecessor finds the server whose log the stream continues, by the strongest sign there is.
func (l *line) predecessor(conn int64) *member {
	var best *member
	var strongest int
	for _, m := range l.file.logs.members {
		old, sign := m.source, 0
		switch c := m.conns[conn]; {
		case l.host != "" && m.host != "" && l.host != m.host, l.port != 0 && m.port != 0 && l.port != m.port, l.unlike(m.identity):
		case l.host != "" && l.host == m.host:
			sign = 4
		case old.file == l.file && old.lineage != l.lineage:
		case old.file == l.file && !old.ended(l.at.Time):
			// The journal names each process, so a restart begins another stream.
			if old.part == l.part && l.port != 0 && l.port == m.port {
				sign = 1
			}
		case old.file != l.file && old.file.ahead && !old.ended(l.at.Time.Add(-time.Millisecond)): // its own log goes on
		case c != nil && c.peer == l.remote():
			sign = 3
		case old.lineage == l.lineage && old.file.lineage == l.file.lineage:
			sign = 2
		case conn != 0 && m.accepted != 0 && conn == m.accepted+1:
			sign = 1
		}
		if sign > strongest {
			best, strongest = m, sign
		}
	}
	return best
}

// transient matches what changes in a server's label or path as it restarts or its log rotates: a process id, a container's id, a date, a file's number.
var transient = regexp.MustCompile(`\[\d+\]|\b[0-9a-f]{8,}(-[0-9a-f]{4,})*\b|\d{4}[-/]?\d\d[-/]?\d\d([-T_/:.]?\d\d)*|/\d+(\.log\S*|$)|\.log\S*`)

// hexID matches a label that is only an id, which makes a poor name.
var hexID = regexp.MustCompile(`(^| )[0-9a-f]{12,}\b`)

// lineage is what the labels or paths of one server's logs have in common.
func lineage(name string) string {
	words := strings.Fields(transient.ReplaceAllString(filepath.ToSlash(name), ""))
	slices.Sort(words)
	return strings.Join(words, " ")
}

// family is a log's path without what rotation appends.
func family(path string) string {
	dir, name := filepath.Split(path)
	if end := strings.Index(name, ".log"); end >= 0 {
		return dir + name[:end]
	}
	name, _, _ = strings.Cut(name, ".")
	return dir + name
}

func (l *Logs) newMember(from *line) *member {
	if len(l.members) == maxMembers {
		l.sink.Overflowed(from.at, tooManyMembers)
		l.members[0].endAll(from.at, wire.Neither)
		l.members[0].source.member = nil
		l.members = slices.Delete(l.members, 0, 1)
	}
	m := &member{logs: l, conns: map[int64]*connection{}}
	if known := from.file.outline.member(from.origin); known != nil && known.self == from.self {
		m.self, m.set, m.hosts = known.self, known.set, known.hosts
	}
	for _, m.address = range from.names(len(l.members) + 1) {
		if !slices.ContainsFunc(l.members, func(other *member) bool { return other.address == m.address }) {
			break
		}
	}
	l.members = append(l.members, m)
	m.introduce(from.at)
	return m
}

// names lists what the server could be called, the best first.
func (s *stream) names(serial int) []netip.AddrPort {
	var names []netip.AddrPort
	if s.self != "" {
		names = append(names, wire.ParseMember(s.self))
	}
	if s.bound.IsValid() && !s.bound.IsUnspecified() {
		names = append(names, netip.AddrPortFrom(s.bound, s.port))
	}
	path := family(s.file.at.File)
	if path == "-" {
		path = "server"
	}
	label := strings.Join(strings.Fields(hexID.ReplaceAllString(strings.TrimPrefix(s.origin, "pod/"), "")), " ")
	for _, name := range []string{s.host, label, s.origin, filepath.Base(path), path, path + "#" + strconv.Itoa(serial)} {
		if name != "" {
			names = append(names, wire.NamedServer(bounded.Clip(name), s.port))
		}
	}
	return names
}

func (m *member) notify(at wire.Position, n wire.Notice) {
	if !n.Server.IsValid() {
		n.Server = m.address
	}
	n.Term = m.term
	m.logs.sink.Emit(wire.Event{Kind: wire.Noticed, At: at, Notice: &n})
}
