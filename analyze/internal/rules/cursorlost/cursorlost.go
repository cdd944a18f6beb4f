// Package cursorlost is the rule cursor-lost: a read fails half-way because the server no longer has its cursor.
package cursorlost

import (
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/changes"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/coverage"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Rule is cursor-lost.
var Rule = &rule.Rule{
	Name: "cursor-lost", Unit: "cursors",
	Title: "A read fails half-way because its cursor is gone",
	Doc: "A getMore fails with CursorNotFound. The cause is timeout if the cursor lay unread for too long, other-server if the getMore " +
		"went to a server that never had it, and killed if another client or a restart ended it.",
	Silent:   "A cursor that its own client killed. A few change streams, which drivers resume, are info.",
	Fix:      "Read each batch promptly, and send every getMore to the server that opened its cursor.",
	Requires: rule.Facts{changes.Fact, coverage.Fact},
	Outage:   true,
	Start:    start,
}

const (
	maxCursors = 5000
	// maxRemembered is how many kills, losses and sessions are remembered at least.
	maxRemembered = 1000
)

type checker struct {
	*rule.Pass
	changes   *changes.Changes
	coverage  *coverage.Coverage
	groups    rule.Groups[figures]
	processes *rule.PerConn[bson.ObjectID]
	// open is by the cursor's id alone, which is random, and so finds a cursor whichever server is asked for it.
	open  *bounded.Table[int64, *cursor]
	kills *bounded.Recent[victim, kill]
	// lost has the cursors that were counted, since a capture can show one getMore on both sides of a proxy.
	lost *bounded.Recent[int64, struct{}]
	// sessions has those that were seen with a cursor.
	sessions *bounded.Recent[mongo.SessionID, struct{}]
}

// cursor is an open cursor, which may be older than the input.
type cursor struct {
	// last is its latest reply, and process the server's process that gave it, if known.
	last    history.Sighting
	process bson.ObjectID
	// servers gave its replies. There are two where a capture shows both sides of a proxy.
	servers [2]*history.Server
	// pauses counts the times that it lay unread for a while and lived.
	pauses       int
	longestPause time.Duration
	stream       bool
}

// victim is a cursor or a session.
type victim struct {
	cursor  int64
	session mongo.SessionID
}

type kill struct {
	at      history.Sighting
	command string
	session mongo.SessionID
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{
		Pass: p, changes: changes.Fact.Of(p), coverage: coverage.Fact.Of(p), groups: rule.NewGroups[figures](p),
		processes: rule.NewPerConn[bson.ObjectID](p), open: bounded.New[int64, *cursor](maxCursors),
		kills: bounded.NewRecent[victim, kill](maxRemembered), lost: bounded.NewRecent[int64, struct{}](maxRemembered),
		sessions: bounded.NewRecent[mongo.SessionID, struct{}](maxRemembered),
	}
	rule.On(p, rule.Began, c.began)
	rule.On(p, rule.Ended, c.ended)
	return c
}

// began notes a kill before its reply, since the getMore that it interrupts is often answered first.
func (c *checker) began(call *history.Call) {
	name := call.Command().Name
	if name != "killCursors" && name != "killSessions" {
		return
	}
	k := kill{call.Asked(), name, call.Request().Context.Session}
	for _, value := range bsonx.Fields(bsonx.Nested(bsonx.Get(call.Request().Body, "cursors"))) {
		id, _ := bsonx.Int(value)
		c.kills.Put(victim{cursor: id}, k)
		c.open.Delete(id)
	}
	if name == "killSessions" {
		for session := range mongo.EndedSessions(call.Request().Body) {
			c.kills.Put(victim{session: session}, k)
		}
	}
}

func (c *checker) ended(op *history.Op) {
	if greeting, ok := op.Greeting(); ok {
		*c.processes.Of(op.Conn()) = greeting.Process
	}
	getMore := op.Command().Name == "getMore"
	if op.Conn().Internal() || !getMore && op.Batch().Cursor == 0 {
		return
	}
	id := op.Batch().Cursor
	if id != 0 {
		c.alive(id, op)
		return
	}
	_, asked := bsonx.First(op.Request().Body)
	id, _ = bsonx.Int(asked)
	switch op.Code() {
	case mongo.CursorNotFound, mongo.CursorKilled:
		c.failed(id, op)
	case 0:
		if op.Ran() {
			c.open.Delete(id)
		}
	}
}

func (c *checker) alive(id int64, op *history.Op) {
	known := c.open.Get(id)
	if known == nil {
		known = &cursor{stream: op.Query().ChangeStream}
		c.open.Put(id, known)
		c.sessions.Put(op.Request().Context.Session, struct{}{})
	} else if pause := op.Asked().Time.Sub(known.last.Time); pause >= shortestTimeout {
		known.pauses, known.longestPause = known.pauses+1, max(known.longestPause, pause)
	}
	known.last, known.process, known.stream = op.Replied(), *c.processes.Of(op.Conn()), known.stream || op.Reply().Tailing && op.Cursor() == nil
	if server := op.Conn().Server(); !slices.Contains(known.servers[:], server) {
		known.servers = [2]*history.Server{server, known.servers[0]}
	}
}

func (c *checker) failed(id int64, op *history.Op) {
	if _, counted := c.lost.Get(id); counted {
		return
	}
	known := c.open.Peek(id)
	l := c.explain(id, known, op)
	c.lost.Put(id, struct{}{})
	c.sessions.Put(op.Request().Context.Session, struct{}{})
	c.open.Delete(id)
	// An interrupted getMore, unlike a missing cursor, can have many other causes.
	if l.way == ownKill || op.Code() == mongo.CursorKilled && l.way != killed {
		return
	}
	f := c.groups.Add(whereOf(op, l.way), op.Asked(), l.note)
	f.add(l, op, known != nil && known.stream)
}
