package cursorlost

import (
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/changes"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

const (
	// A server looks for idle cursors at most once a second, and by default keeps one for defaultTimeout at least.
	shortestTimeout = time.Second
	defaultTimeout  = 10 * time.Minute
)

// way is how a cursor was lost, as far as the input shows.
type way uint8

const (
	ownKill way = iota
	timedOut
	// older is a cursor of which the input shows nothing, and which may have lain unread since before it.
	older
	strayed
	killed
	restarted
	// vanished is a cursor that was in steady use on its own server.
	vanished
)

// loss is what the input shows of one lost cursor.
type loss struct {
	way way
	// last is the cursor's latest reply, if the input has one, and pause the time from there, or else from the input's start.
	last  history.Sighting
	pause time.Duration
	kill  kill
}

func (c *checker) explain(id int64, known *cursor, op *history.Op) loss {
	l, since := loss{}, c.Start()
	if known != nil {
		l.last, since = known.last, known.last.Time
	}
	l.pause, l.kill = op.Asked().Time.Sub(since), c.killOf(id, op, since)
	process, session := *c.processes.Of(op.Conn()), op.Request().Context.Session
	switch killer := l.kill.at.Conn; {
	case killer != nil && (killer.Client() == op.Conn().Client() || session != 0 && session == l.kill.session):
		l.way = ownKill
	case killer != nil:
		l.way = killed
	case op.Cursor() != nil && op.Cursor().Killed(): // with its session
		l.way = ownKill
	case beganAfter(process, op.Conn().Server(), since) && (known == nil || known.process != process && known.heldBy(op)):
		l.way = restarted
	case known == nil:
		l.way = c.wayOfUnseen(op)
	default:
		l.way = known.wayOf(op, process, l.pause)
	}
	return l
}

// killOf finds the command that ended a cursor which was last seen alive at since.
func (c *checker) killOf(id int64, op *history.Op, since time.Time) kill {
	if k, ok := c.kills.Get(victim{cursor: id}); ok {
		return k
	}
	if k, ok := c.kills.Get(victim{session: op.Request().Context.Session}); ok && !k.at.Time.Before(since) {
		return k
	}
	change := c.changes.Latest(op.Deployment(), c.Now(), func(change *changes.Change) bool {
		return strings.HasPrefix(change.Command, "killAllSessions") && (change.Ended.IsZero() || !change.Ended.Before(since))
	})
	if change == nil {
		return kill{}
	}
	return kill{at: change.At, command: change.Command}
}

// beganAfter reports whether a process began after t. Its id holds the whole seconds of its start, by the server's clock.
func beganAfter(process bson.ObjectID, server *history.Server, t time.Time) bool {
	return !process.IsZero() && process.Timestamp().Add(time.Second-server.Skew()).After(t)
}

func (k *cursor) heldBy(op *history.Op) bool {
	return slices.Contains(k.servers[:], op.Conn().Server())
}

// wayOfUnseen judges a cursor that was never seen open. A session mostly serves one cursor at a time, so if that was
// seen with another, this one was opened during the input, at a mongos that the input does not show.
func (c *checker) wayOfUnseen(op *history.Op) way {
	session, role := op.Request().Context.Session, op.Conn().Server().Role()
	_, busy := c.sessions.Get(session)
	if busy && session != 0 && (role == mongo.Router || role == "") && !c.open.Overflowed() && !c.coverage.HiddenSince(c.Start()) {
		return strayed
	}
	return older
}

// wayOf judges a cursor that was seen open, and was not seen to be killed. process is the one that was asked for it, if known.
func (k *cursor) wayOf(op *history.Op, process bson.ObjectID, pause time.Duration) way {
	const habit = 3
	identified := !process.IsZero() && !k.process.IsZero()
	usual := k.pauses >= habit && pause < k.longestPause*5/4
	switch {
	case identified && process != k.process, !identified && !k.heldBy(op):
		return strayed
	case pause >= defaultTimeout || pause >= shortestTimeout && !usual:
		return timedOut
	case !identified && op.Conn() != k.last.Conn && !k.last.Conn.Closing(): // as behind a balancer
		return strayed
	}
	return vanished
}
