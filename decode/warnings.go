package decode

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// warningKind is a kind of damage. Each gives one warning, however often it occurs.
type warningKind uint8

const (
	noWarning warningKind = iota
	skippedEvidence
	skippedFile
	truncatedFile
	corruptFile
	damagedLog
	cutLog
	interrupted
	clockStep
	clockJump
	joinedLog
	tangledLog
	undated
	unknownLink
	packetLoss
	missingFile
	snapLength
	oneDirection
	midStream
	malformed
	encrypted
	overflow
	noTraffic
	warningKinds
)

// The details of an overflow.
var (
	tooManyConnections = fmt.Sprintf("over %d connections were open at once, and the idlest were forgotten", capture.MaxConnections)
	tooManyPending     = fmt.Sprintf("over %d requests waited on one connection, and the oldest were left unpaired", maxPending)
	tooMuchBuffered    = fmt.Sprintf("unfinished messages and unanswered requests took over %s, and some were given up", humanize.IBytes(maxBuffered))
	tooLateCopy        = fmt.Sprintf("one input lagged another by over %.0f s or %s, so some traffic counts twice; without --follow it counts once",
		joinTime.Seconds(), humanize.IBytes(joinBytes))
	tooManySecrets = "the key log holds over a million sessions, and the oldest were dropped"
)

// incident is one occurrence of damage.
type incident struct {
	at wire.Position
	// bytes are lines in a log, and records in a missing file.
	bytes  int64
	detail string
	// newConnection is set if it is the first of its kind on its connection.
	newConnection bool
}

// extent sums up the incidents of one kind.
type extent struct {
	times, bytes, connections int64
	first                     wire.Position
	// details has the first few that differ.
	details [3]string
}

// tally is all that a [Summary] is made from. It holds no references to
// anything that changes, so a copy can go to another goroutine.
type tally struct {
	Summary
	extents  [warningKinds]extent
	assembly capture.Stats
	// dropped is how many packets the capturing program says it lost.
	dropped int64
	// snapped is set if the snap length cut any TCP payload, MongoDB's or not.
	snapped bool
	// supposedPort had TLS that was taken for MongoDB's, and foreignTLSPort had TLS that was not.
	supposedPort, foreignTLSPort uint16
	// refusedPort is not known to be MongoDB's, and an attempt to connect to it failed.
	refusedPort uint16
	// failureLogged is set once a log has shown a server or a connection fail, and troubled by any trouble. Either may be all that an input holds.
	failureLogged, troubled  bool
	keysOverflowed, finished bool
}

func (t *tally) note(kind warningKind, i incident) {
	e := &t.extents[kind]
	if e.times == 0 {
		e.first = i.at
	}
	e.times, e.bytes = e.times+1, e.bytes+i.bytes
	if i.newConnection {
		e.connections++
	}
	if free := slices.Index(e.details[:], ""); free >= 0 && !slices.Contains(e.details[:], i.detail) {
		e.details[free] = i.detail
	}
}

// warnings works on a copy, to which it first adds what others have counted.
func (t tally) warnings() []wire.Warning {
	nothing := t.Connections+t.Encrypted == 0
	for kind, occurred := range map[warningKind]bool{
		unknownLink: t.assembly.UnknownLinks > 0,
		packetLoss:  t.dropped > 0,
		snapLength:  nothing && (t.snapped || t.assembly.HeadersCut > 0),
		noTraffic:   nothing && t.finished && !t.failureLogged && !t.troubled,
	} {
		if occurred && t.extents[kind].times == 0 {
			t.note(kind, incident{})
		}
	}
	if lost := t.extents[damagedLog]; lost.bytes > t.LogEntries {
		t.note(skippedEvidence, incident{detail: lost.file() + ": most log entries are damaged"})
	}
	if t.assembly.Forgotten > 0 {
		t.note(overflow, incident{detail: tooManyConnections})
	}
	if t.keysOverflowed {
		t.note(overflow, incident{detail: tooManySecrets})
	}
	warnings := []wire.Warning{}
	for kind, e := range t.extents {
		if e.times > 0 {
			warnings = append(warnings, wire.Warning{Code: wordings[kind].code, Message: wordings[kind].word(&t, e)})
		}
	}
	return warnings
}

var wordings = [warningKinds]struct {
	code string
	word func(*tally, extent) string
}{
	skippedEvidence: {wire.SkippedEvidence, func(_ *tally, e extent) string {
		return fmt.Sprintf("Could not read %s that may hold evidence%s. No gate passes without it: mend it, or name the other inputs one by one.",
			count(e.times, "file"), e.why())
	}},
	skippedFile: {"skipped-file", func(_ *tally, e extent) string {
		return fmt.Sprintf("Passed over %s that this command has no use for%s.", count(e.times, "file"), e.why())
	}},
	truncatedFile: {"truncated-file", func(_ *tally, e extent) string {
		return fmt.Sprintf("%s is cut off after frame %d%s; all before the cut was read. Stop a capture with Ctrl-C "+
			"rather than killing it, and check that its disk had room and that the copy is whole.", e.file(), e.first.Frame, e.others())
	}},
	corruptFile: {"corrupt-file", func(_ *tally, e extent) string {
		return fmt.Sprintf("%s cannot be read past frame %d%s%s; all before that was read. Copy it again in binary mode, "+
			"or repair it with pcapfix.", e.file(), e.first.Frame, e.why(), e.others())
	}},
	damagedLog: {"damaged-log", func(_ *tally, e extent) string {
		return fmt.Sprintf("Skipped %s, first at line %d of %s%s; the rest was read. Copy the server's own file, "+
			"and not what a terminal or a log viewer shows of it.", count(e.bytes, "log line"), e.first.Frame, e.file(), e.why())
	}},
	cutLog: {"damaged-log", func(_ *tally, e extent) string {
		return fmt.Sprintf("%s cannot be read past line %d%s%s; all before that was read. Copy it again in binary mode.", e.file(), e.first.Frame, e.why(), e.others())
	}},
	joinedLog: {"clock-jump", func(_ *tally, e extent) string {
		return fmt.Sprintf("Time runs backwards in %s, first at line %d of %s, as where files were joined. Each part was read as a file of its own. "+
			"If the server's clock was set instead, the server may show as two.", count(e.times, "place"), e.first.Frame, e.file())
	}},
	tangledLog: {wire.TangledLog, func(_ *tally, e extent) string {
		return fmt.Sprintf("A log cannot be untangled from line %d of %s%s, so findings may be missing or false, and no gate passes. "+
			"Give each server's log and each download as a file of its own, and without --follow unless it is oldest first.", e.first.Frame, e.file(), e.why())
	}},
	interrupted: {"interrupted", func(*tally, extent) string {
		return "Reading was interrupted, so this covers only the start of the input. Run it to the end for the whole picture."
	}},
	clockStep: {"clock-step", func(_ *tally, e extent) string {
		return fmt.Sprintf("The capture's clock was stepped in %s%s%s. Each step was taken out, so rates and durations are right, "+
			"and later times differ from the file's by that much. Find packets by their frame numbers.", count(e.times, "place"), e.why(), e.where())
	}},
	clockJump: {"clock-jump", func(_ *tally, e extent) string {
		return fmt.Sprintf("Time runs backwards by over a minute in %s%s, so rates and durations may be wrong. "+
			"Pass files one by one rather than joined, or sort the capture with reordercap.", count(e.times, "place"), e.where())
	}},
	undated: {"unknown-date", func(_ *tally, e extent) string {
		return fmt.Sprintf("Nothing shows when %s was recorded%s, so its times count from 1970-01-01; rates and durations are right. "+
			"Pass the file under the name that the server gave it, which is its time.", e.file(), e.others())
	}},
	missingFile: {"packet-loss", func(_ *tally, e extent) string {
		return fmt.Sprintf("The recording lacks %s before %s%s. Messages are missing, and nothing is concluded from their absence. "+
			"Pass the recording's whole directory.", count(e.bytes, "record"), e.file(), e.others())
	}},
	unknownLink: {"unknown-link", func(t *tally, _ extent) string {
		return fmt.Sprintf("Skipped %s of link type %d, which is not supported. Capture on an Ethernet or loopback "+
			"interface, or with tcpdump -i any.", count(t.assembly.UnknownLinks, "packet"), t.assembly.UnknownLink)
	}},
	packetLoss: {"packet-loss", func(t *tally, e extent) string {
		var facts []string
		if e.bytes > 0 {
			facts = append(facts, fmt.Sprintf("The capture lacks %s that the peers exchanged%s.", e.amount(), e.where()))
		}
		if t.dropped > 0 {
			facts = append(facts, fmt.Sprintf("The capturing program reports that it dropped %s.", count(t.dropped, "packet")))
		}
		return strings.Join(facts, " ") + " Messages may be missing, and nothing is concluded from their absence. " +
			"Filter by port, enlarge the capture buffer (tcpdump -B 65536), and pass every file of a rotation."
	}},
	snapLength: {"snap-length", func(_ *tally, e extent) string {
		what := "packets before anything could be recognised"
		if e.bytes > 0 {
			what = e.amount() + e.where()
		}
		return fmt.Sprintf("The snap length cut off %s. Names, sizes and latencies are kept where they were captured, "+
			"but documents are not. Capture whole packets (tcpdump -s 0).", what)
	}},
	oneDirection: {"one-direction", func(_ *tally, e extent) string {
		return fmt.Sprintf("Only one direction of %s was captured%s, so requests cannot be paired with replies. "+
			`Filter with "port", not "dst port" or "src port", and capture where both directions pass.`,
			count(e.connections, "connection"), e.where())
	}},
	midStream: {"mid-stream", func(_ *tally, e extent) string {
		skipped := ""
		if e.bytes > 0 {
			skipped = fmt.Sprintf(", and %s before the first whole messages could not be used", count(e.bytes, "byte"))
		}
		return fmt.Sprintf("%s began before the capture%s. Application names, logins and open cursors are unknown there. "+
			"To see them, start the capture before the application.", count(e.connections, "connection"), skipped)
	}},
	malformed: {"malformed-message", func(_ *tally, e extent) string {
		return fmt.Sprintf("Skipped %s that did not form valid MongoDB messages%s%s. Look at that frame in Wireshark: "+
			"it is a faulty peer, another protocol on MongoDB's port, or a damaged file.", e.amount(), e.where(), e.why())
	}},
	encrypted: {"encrypted", func(t *tally, e extent) string {
		supposed := ""
		if t.supposedPort != 0 {
			supposed = fmt.Sprintf(" Port %d is only supposed to be MongoDB's; name the right ones with --port.", t.supposedPort)
		}
		return fmt.Sprintf("%s used TLS and could not be read%s; only opens, closes and timing are known.%s For plain text, pass the "+
			"client's key log (SSLKEYLOGFILE) with --keylog and capture from before it connects, record through the proxy "+
			"(mongosleuth capture --listen), or have the server record (startRecordingTraffic; on 8.3, startTrafficRecording).", count(e.connections, "connection"), e.why(), supposed)
	}},
	overflow: {"limit-reached", func(_ *tally, e extent) string {
		return fmt.Sprintf("A limit was reached%s. Narrow the capture to fewer hosts, ports or minutes.", e.why())
	}},
	noTraffic: {"no-mongodb-traffic", func(t *tally, _ extent) string {
		if t.LogEntries > 0 && t.Packets == 0 {
			return fmt.Sprintf("No connections were found in %s. Check that this is the log of mongod or mongos, "+
				"and that the server does not run with --quiet.", count(t.LogEntries, "log line"))
		}
		hint := ""
		if t.foreignTLSPort != 0 {
			hint = fmt.Sprintf(" If the TLS on port %d is MongoDB's, pass --port %[1]d.", t.foreignTLSPort)
		} else if t.refusedPort != 0 {
			hint = fmt.Sprintf(" Connections to port %d failed; if it is MongoDB's, pass --port %[1]d.", t.refusedPort)
		}
		return fmt.Sprintf("No MongoDB messages were found in %s. Check the capture's interface and filter, "+
			"and that the application was busy at the time.%s", count(t.Packets, "packet"), hint)
	}},
}

func count(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(min(n, 2)), noun, "")
}

func (e extent) amount() string {
	if e.connections == 0 {
		return count(e.bytes, "byte")
	}
	return count(e.bytes, "byte") + " on " + count(e.connections, "connection")
}

func (e extent) file() string {
	if e.first.File == "-" {
		return "standard input"
	}
	return filepath.Base(e.first.File)
}

func (e extent) where() string {
	return fmt.Sprintf(", first at frame %d of %s", e.first.Frame, e.file())
}

func (e extent) why() string {
	details := slices.DeleteFunc(e.details[:], func(detail string) bool { return detail == "" })
	if len(details) == 0 {
		return ""
	}
	return " (" + strings.Join(details, "; ") + ")"
}

func (e extent) others() string {
	if e.times == 1 {
		return ""
	}
	return ", and likewise " + count(e.times-1, "other file")
}
