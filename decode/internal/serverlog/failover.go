package serverlog

import (
	"time"

	"github.com/tidwall/gjson"

	"github.com/mongosleuth/mongosleuth/decode/internal/logtext"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// maxUndone bounds the namespaces, and the kinds of operation, that are kept of one rollback.
const maxUndone = 100

func newTerm(l *line) { l.resolve(0).term = l.attr.Get("newTerm").Int() }

func win(l *line) { l.resolve(0).term = l.attr.Get("term").Int() }

func stand(l *line) {
	timeout := min(max(0, l.attr.Get("electionTimeoutPeriodMillis").Int()), time.Hour.Milliseconds())
	l.resolve(0).notify(l.at, wire.Notice{Kind: wire.Standing, Timeout: time.Duration(timeout) * time.Millisecond})
}

func takeWrites(l *line) { l.resolve(0).notify(l.at, wire.Notice{Kind: wire.Writable}) }

func obeyStepDown(l *line) {
	m, n := l.resolve(0), wire.Notice{Why: wire.Asked}
	if c := m.conns[l.conn]; c != nil {
		n.Asker, n.Application = c.Client.Addr(), c.Log.Client.Application
	}
	m.stepDown, m.stepDownAt = n, l.at.Time
}

func loseMajority(l *line) {
	m := l.resolve(0)
	m.stepDown, m.stepDownAt = wire.Notice{Why: wire.NoMajority}, l.at.Time
}

// abdicate reports a step-down, with the reason that the member has lately given.
func (m *member) abdicate(at wire.Position) {
	var n wire.Notice
	if at.Time.Sub(m.stepDownAt) < time.Minute { // An attempt can fail, and then nothing follows it.
		n = m.stepDown
	}
	n.Kind, m.stepDown = wire.SteppingDown, wire.Notice{}
	m.notify(at, n)
}

func rollBack(l *line) {
	r := &wire.Rollback{
		Common: opTimeOf(l.attr.Get("commonPoint")), Last: opTimeOf(l.attr.Get("lastOptimeRolledBack")),
		Began:  logtext.ParseTime(l.attr.Get("firstOpWallClockTimeAfterCommonPoint.$date").Str),
		Counts: map[string]int64{},
	}
	if r.Common.Stamp == 0 { // The summary is written after a failed attempt too.
		return
	}
	if folder := l.attr.Get("rollbackDataFileDirectory").Str; folder != "none; no files written" {
		r.Folder = bounded.Clip(folder)
	}
	l.attr.Get("rollbackCommandCounts").ForEach(func(name, count gjson.Result) bool {
		r.Counts[bounded.Clip(name.Str)] = min(max(0, count.Int()), 1<<40)
		return len(r.Counts) < maxUndone
	})
	l.attr.Get("affectedNamespaces").ForEach(func(_, name gjson.Result) bool {
		r.Namespaces = append(r.Namespaces, mongo.ParseNamespace(bounded.Clip(name.Str)))
		return len(r.Namespaces) < maxUndone
	})
	l.resolve(0).notify(l.at, wire.Notice{Kind: wire.RolledBack, Rollback: r})
}

func opTimeOf(value gjson.Result) mongo.OpTime {
	stamp := value.Get("ts.$timestamp")
	return mongo.OpTime{Term: max(0, value.Get("t").Int()), Stamp: mongo.NewStamp(uint32(stamp.Get("t").Uint()), uint32(stamp.Get("i").Uint()))}
}
