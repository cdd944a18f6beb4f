package serverlog

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

const (
	idUp      = 23016 // Waiting for connections
	idExit    = 23138 // Shutting down, with the exit code
	idUnclean = 22271 // Detected unclean shutdown
	// idSignal is written several times for one crash.
	idSignal = 6384300

	// maxClues bounds the errors that may explain a failure, and clueTime their age once the server is up.
	maxClues = 16
	clueTime = 10 * time.Second
	// deathTime is how long a process may go on writing after its fatal error.
	deathTime = time.Minute
)

// beginsProcess reports whether an entry is among the first of a process. Which comes first depends on version and options.
func beginsProcess(id int64) bool {
	switch id {
	case 20698, 23285, 97374, 5945603, 4648601, 4615611:
		return true
	}
	return false
}

// bearsOnFailure is the quick test for the entries that [line.followProcess] needs.
func (e *entry) bearsOnFailure() bool {
	return e.Severity == "F" || e.Severity == "E" || e.ID == idUp || e.ID == idExit || e.ID == idUnclean || beginsProcess(e.ID) ||
		e.startsUp() && strings.Contains(e.Attr, `"error":`)
}

func (e *entry) startsUp() bool {
	return e.Thread == "main" || e.Thread == "initandlisten" || e.Thread == "mongosMain"
}

// process is what a stream has shown of its latest process.
type process struct {
	starting bool
	clues    []clue
	// failed is when it failed, and firstFatal the id of the entry that told.
	failed     time.Time
	firstFatal int64
}

// clue is an entry that tells of an error.
type clue struct {
	time                     time.Time
	thread, message, details string
	severe                   bool
}

func clueOf(e *entry, attr gjson.Result) clue {
	const longestMessage, longestDetails = 120, 1 << 10
	details := gjson.Get(e.Text, "attr").Raw
	for _, path := range []string{"error.errmsg", "message.msg", "error", "message"} {
		if value := attr.Get(path); value.Type == gjson.String {
			details = value.Str
			break
		}
	}
	details = words.Join(": ", details, attr.Get("message.error_str").Str) // WiredTiger's own
	return clue{
		time: e.Time, thread: strings.Clone(e.Thread), severe: e.Severity == "F" || e.Severity == "E",
		message: strings.Clone(words.Cut(strings.TrimSpace(gjson.Get(e.Text, "msg").Str), longestMessage)),
		details: strings.Clone(words.Cut(strings.TrimSpace(details), longestDetails)),
	}
}

// followProcess reports one failure for each process that writes a fatal entry, exits with an error, or is found not to have shut down.
func (l *line) followProcess(e *entry) {
	p := l.file.processes[l.stream]
	if p == nil {
		p = new(process)
		l.file.processes[l.stream] = p
	}
	switch {
	case beginsProcess(e.ID):
		*p = process{starting: true}
	case e.ID == idUp:
		*p = process{}
		l.file.logs.unclean.Delete(l.member)
	case e.ID == idUnclean:
		l.foundUnclean()
	case e.ID == idExit:
		const interrupted, serviceStopped = 12, 49 // the clean exits on Windows
		if code := l.attr.Get("exitCode").Int(); code != 0 && code != interrupted && code != serviceStopped {
			l.failed(p, e, clue{time: e.Time, message: fmt.Sprint("exit code ", code)})
		}
	case e.Severity == "F":
		l.failed(p, e, clueOf(e, l.attr))
	default:
		p.clues = append(p.clues[max(0, len(p.clues)+1-maxClues):], clueOf(e, l.attr))
	}
}

func (l *line) failed(p *process, e *entry, last clue) {
	// A process that fails early enough writes nothing but its fatal entry.
	another := e.Time.Sub(p.failed) > deathTime || e.ID == p.firstFatal && e.ID != idSignal && e.Thread == "main"
	if !another {
		return
	}
	starting := p.starting || e.Thread == "main"
	clues := slices.DeleteFunc(p.clues, func(c clue) bool {
		return !starting && (e.Time.Sub(c.time) > clueTime || last.severe && c.thread != last.thread)
	})
	reason, told := explain(append(clues, last), starting)
	*p = process{failed: e.Time, firstFatal: e.ID}

	m := l.failedMember()
	if last.severe && e.Thread != "main" {
		m.logs.unclean.Put(m, true)
	}
	m.notify(l.at, wire.Notice{Kind: wire.Failed, Starting: starting, Reason: reason, Error: words.Join(": ", told.message, told.details)})
}

func (l *line) foundUnclean() {
	m := l.resolve(0)
	if m.logs.unclean.Peek(m) {
		return
	}
	m.logs.unclean.Put(m, true)
	reason := wire.Killed
	if m.stopping {
		reason = wire.KilledStopping
	}
	m.notify(l.at, wire.Notice{Kind: wire.Failed, Reason: reason})
}

// failedMember is [line.resolve] for a process that may have ended before it named itself. In a journal, where each process
// is a stream of its own, that is taken for the latest server of its unit.
func (l *line) failedMember() *member {
	if l.member == nil && l.port == 0 {
		for _, m := range l.file.logs.members {
			if m.source.file == l.file && m.source.lineage == l.lineage {
				l.member = m
			}
		}
	}
	return l.resolve(0)
}
