package command

import (
	"maps"
	"sort"
	"time"
)

// settings are the server parameters that can be changed while it runs.
type settings struct {
	ttlEnabled          bool
	ttlPeriod           time.Duration
	cursorTimeout       time.Duration
	sessionTimeout      time.Duration
	transactionLifetime time.Duration
}

// defaultSettings are MongoDB's.
var defaultSettings = settings{
	ttlEnabled: true, ttlPeriod: time.Minute,
	cursorTimeout: 10 * time.Minute, sessionTimeout: 30 * time.Minute, transactionLifetime: time.Minute,
}

const (
	// idleWritePeriod is how often the cluster time moves when nothing is written.
	idleWritePeriod = 10 * time.Second
	// maxSweepPeriod is the longest that an expired cursor or session is kept.
	maxSweepPeriod = time.Minute
)

// timetable says when each periodic job last ran.
type timetable struct {
	started               bool
	second                int64
	ttl, idleWrite, sweep time.Time
}

// housekeep does what has come due on the clock. It looks once in each second.
func (e *Engine) housekeep() {
	s := &e.timetable
	if s.started && e.now.Unix() == s.second {
		return
	}
	if !s.started {
		*s = timetable{started: true, ttl: e.now, idleWrite: e.now, sweep: e.now}
		e.idleWrite()
	}
	s.second = e.now.Unix()
	for session := range e.transactions {
		if e.now.Sub(session.began) >= e.settings.transactionLifetime {
			e.abort(session)
		}
	}
	e.shedIdleSessions()
	if e.due(&s.ttl, e.settings.ttlPeriod) && e.settings.ttlEnabled && !e.store.Restoring && e.writable() && e.locks == 0 {
		e.totals.expired += e.store.Expire(s.ttl)
		e.totals.ttlPasses++
	}
	if e.due(&s.idleWrite, idleWritePeriod) {
		e.idleWrite()
	}
	if e.due(&s.sweep, min(maxSweepPeriod, e.settings.cursorTimeout, e.settings.sessionTimeout)) {
		e.sweep()
	}
}

func (e *Engine) idleWrite() {
	if e.writable() {
		e.set.noop(false)
	}
}

// sweep forgets what clients have abandoned.
func (e *Engine) sweep() {
	e.expireSessions()
	e.expireCursors()
	e.sessions, e.cursors, e.transactions = shrunk(e.sessions), shrunk(e.cursors), shrunk(e.transactions)
	e.dropSnapshots(sort.Search(len(e.snapshots), func(i int) bool { return e.now.Sub(e.snapshots[i].taken) <= snapshotHistory }))
}

// shrunk returns a copy of m that is no larger than it need be: a map never gives memory back.
func shrunk[K comparable, V any](m map[K]V) map[K]V {
	return maps.Collect(maps.All(m))
}

// due reports whether a period has passed since last, and moves last to the
// latest moment at which the job would have run had the clock not jumped.
func (e *Engine) due(last *time.Time, period time.Duration) bool {
	elapsed, step := e.now.UnixMilli()-last.UnixMilli(), max(period.Milliseconds(), 1)
	if elapsed < step {
		return false
	}
	*last = time.UnixMilli(e.now.UnixMilli() - elapsed%step)
	return true
}
