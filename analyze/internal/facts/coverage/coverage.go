// Package coverage knows what the input does not show: lost and encrypted messages, and missing directions.
// With it, a rule can tell that something did not happen from not having seen it.
package coverage

import (
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Fact is the coverage of the input so far.
var Fact = &rule.Fact[*Coverage]{Name: "coverage", Start: start}

const (
	// maxLoggedPorts is as many as one capture can filter on.
	maxLoggedPorts = 256
	// oneWayAfter is how many messages from one side alone show that the other side was not captured.
	oneWayAfter = 2
)

// Counts are the connections so far, by what they can show.
type Counts struct {
	// Recorded counts the readable connections that come from a server's own traffic recording, and Endless those of them whose closes it would not show.
	Readable, Recorded, Endless, Encrypted int64
	// Logged counts the connections and notices of logs, and LoggedOpens the connections whose opening a log shows.
	Logged, LoggedOpens int64
	// Damaged counts those with lost, cut or unreadable messages.
	Damaged int64
	// OneWay counts those of which several messages were seen, all from one side.
	OneWay int64
	// Failed counts the attempts in a capture that never came to work.
	Failed int64
}

// Coverage is the state of [Fact].
type Coverage struct {
	pass   *rule.Pass
	counts Counts
	// answered is set once any request has been seen with its reply.
	answered bool
	// timed and untimed are set once such an exchange has, or lacks, the time of its request.
	timed, untimed bool
	// workAsked is set once a request that is no handshake, heartbeat or login has wanted a reply, and workAnswered once one has had it.
	workAsked, workAnswered bool
	// loggedPorts, which is sorted, and loggedTLS say how to capture the servers of the logs.
	loggedPorts []uint16
	loggedTLS   bool

	// redacted is the highest level of any connection, and leftOut the longest trouble that redaction left out.
	redacted wire.Redaction
	leftOut  time.Duration

	hiddenAt, requestHiddenAt time.Time
	conns                     *rule.PerConn[connection]
	encryption                *bounded.Table[*history.Server, *encryption]
}

type connection struct {
	answered, damaged bool
	// unpaired counts by the missing side the messages that lacked their counterpart, before any was answered.
	unpaired [wire.Server + 1]int
}

// oneWay reports whether several messages have been seen, all from one side.
func (c *connection) oneWay() bool {
	fromServer, fromClient := c.unpaired[wire.Client], c.unpaired[wire.Server]
	return !c.answered && min(fromServer, fromClient) == 0 && max(fromServer, fromClient) >= oneWayAfter
}

// encryption describes a server's unreadable connections.
type encryption struct {
	open       int
	lastClosed time.Time
}

func start(p *rule.Pass) *Coverage {
	c := &Coverage{pass: p, conns: rule.NewPerConn[connection](p), encryption: bounded.New[*history.Server, *encryption](history.MaxServers)}
	rule.On(p, rule.Opened, c.opened)
	rule.On(p, rule.Ended, c.ended)
	rule.On(p, rule.Damaged, func(e history.Event) { c.damage(e.Conn, e.Side) })
	rule.On(p, rule.Closed, c.closed)
	rule.On(p, rule.Troubled, func(e history.Event) {
		switch {
		case e.Logged:
			c.countLogged(e.Conn)
		case e.Trouble.Kind <= wire.ClosedEarly:
			c.counts.Failed++
		case e.Trouble.Kind == wire.LeftOut:
			c.leftOut = max(c.leftOut, e.Trouble.Lasted)
		}
	})
	rule.On(p, rule.Noticed, func(e history.Event) {
		c.countLogged(e.Conn)
		c.loggedTLS = c.loggedTLS || e.Notice.Kind == wire.Started && e.Notice.TLS
	})
	return c
}

// Counts returns the counts so far.
func (c *Coverage) Counts() Counts { return c.counts }

// Damaged reports whether the input has so far lost or cut any message of an open connection.
func (c *Coverage) Damaged(conn *history.Conn) bool { return c.conns.Of(conn).damaged }

// HiddenSince reports whether a message may have passed unseen at or after t.
func (c *Coverage) HiddenSince(t time.Time) bool {
	return !c.hiddenAt.IsZero() && !c.hiddenAt.Before(t)
}

// RequestHiddenSince is [Coverage.HiddenSince] for requests alone.
func (c *Coverage) RequestHiddenSince(t time.Time) bool {
	return !c.requestHiddenAt.IsZero() && !c.requestHiddenAt.Before(t)
}

// EncryptedSince reports whether an unreadable connection to a server was open after t.
func (c *Coverage) EncryptedSince(server *history.Server, t time.Time) bool {
	e := c.encryption.Peek(server)
	return e != nil && (e.open > 0 || e.lastClosed.After(t))
}

func (c *Coverage) opened(conn *history.Conn) {
	c.redacted = max(c.redacted, conn.Wire().Redacted)
	if conn.Logged() {
		c.countLogged(conn)
		if !conn.Wire().MidStream {
			c.counts.LoggedOpens++
		}
	}
	switch {
	case conn.Wire().Encrypted:
		c.counts.Encrypted++
		c.encryption.Ensure(conn.Server(), func() *encryption { return new(encryption) }).open++
	case !conn.Logged():
		c.counts.Readable++
		if conn.Wire().Source == wire.FromRecording {
			c.counts.Recorded++
		}
		if !conn.Wire().ShowsClose() {
			c.counts.Endless++
		}
	}
}

func (c *Coverage) countLogged(conn *history.Conn) {
	c.counts.Logged++
	port := conn.Server().Address().Port()
	if i, known := slices.BinarySearch(c.loggedPorts, port); !known && port != 0 && len(c.loggedPorts) < maxLoggedPorts {
		c.loggedPorts = slices.Insert(c.loggedPorts, i, port)
	}
}

func (c *Coverage) closed(conn *history.Conn) {
	if e := c.encryption.Peek(conn.Server()); e != nil && conn.Wire().Encrypted {
		e.open, e.lastClosed = e.open-1, c.pass.Now()
	}
}

func (c *Coverage) ended(op *history.Op) {
	conn := op.Conn()
	if conn.Logged() {
		return
	}
	if op.Request().Partial {
		c.damage(conn, wire.Client)
	}
	if op.Reply().Partial {
		c.damage(conn, wire.Server)
	}
	if !c.workAnswered && op.Requested() && op.Ending() != wire.NotAsked && !op.Command().Has(mongo.Housekeeping) && !op.Command().Has(mongo.Records) {
		c.workAsked, c.workAnswered = true, op.Ending() == wire.Answered
	}
	if op.Ending() == wire.Answered && !op.Continuation() {
		c.timed, c.untimed = c.timed || !op.Untimed(), c.untimed || op.Untimed()
	}
	if state := c.conns.Of(conn); !state.answered {
		c.pair(state, op)
	}
}

// pair takes an operation of a connection on which none has been answered yet.
func (c *Coverage) pair(state *connection, op *history.Op) {
	if state.oneWay() {
		c.counts.OneWay--
	}
	switch {
	case op.Ending() == wire.Answered:
		c.answered, state.answered = true, true
	case op.Ending() == wire.Unknown:
		c.unpair(state, wire.Server)
	case op.Ending() == wire.RequestUnseen && op.Reply().Flags&wire.MoreToCome == 0: // The request of a stream can be days old.
		c.unpair(state, wire.Client)
	}
	if state.oneWay() {
		c.counts.OneWay++
	}
}

// damage notes that something which one side sent was lost.
func (c *Coverage) damage(conn *history.Conn, side wire.Side) {
	// An input that begins in the middle of a message has lost only what came before its start.
	if conn.Wire().MidStream && conn.Requests() == 0 && c.pass.Since(c.pass.Start()) < time.Second {
		return
	}
	c.hide(side)
	if state := c.conns.Of(conn); !state.damaged {
		state.damaged = true
		c.counts.Damaged++
	}
}

// unpair notes a message without its counterpart. A single reply is normal at the start of an input, and a single request at its end.
func (c *Coverage) unpair(state *connection, missing wire.Side) {
	if state.unpaired[missing]++; state.unpaired[missing] >= oneWayAfter {
		c.hide(missing)
	}
}

func (c *Coverage) hide(side wire.Side) {
	c.hiddenAt = c.pass.Now()
	if side != wire.Server {
		c.requestHiddenAt = c.hiddenAt
	}
}
