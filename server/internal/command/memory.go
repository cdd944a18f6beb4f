package command

import (
	"context"
	"errors"
	"fmt"

	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

// SmallMessage is the size up to which a request or a reply needs no room set aside.
const SmallMessage = 32 << 10

// ReplyRoom is the memory for large replies that connections have yet to send.
type ReplyRoom interface {
	// TryReserve sets room for one reply aside, unless that is done or there is none, and reports whether there is.
	TryReserve() bool
	// Reserve waits for the room.
	Reserve(ctx context.Context) error
}

// errCrowded makes a command start again once there is room for its reply.
var errCrowded = errors.New("there is no room for the reply")

// needRoom returns errCrowded unless a reply of that size may be made.
func (c *call) needRoom(size int) error {
	if size <= SmallMessage || c.Conn == nil || c.Conn.Replies == nil || c.Conn.Replies.TryReserve() {
		return nil
	}
	return errCrowded
}

func (c *call) awaitRoom() error {
	ctx := c.Conn.Context
	if !c.deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, c.deadline)
		defer cancel()
	}
	c.unlocked(func() { _ = c.Conn.Replies.Reserve(ctx) }) // It fails only if the call is interrupted.
	return c.interrupted()
}

// checkSaves holds a client's write back while a save keeps more old versions than there is room for.
func (c *call) checkSaves() error {
	if e := c.engine; c.Conn != nil && e.pinnedByServer() && e.store.Pinned() > 0 && e.budget.excess() > 0 {
		return store.ErrBlocked
	}
	return nil
}

// beforeWrite keeps the uncommitted writes of a command within the limit.
//
// Outside a transaction they are kept so that the command can start again if
// it meets one. A command that has replaced too much for that gives it up:
// it ends the open transactions, which pin all those versions too, and commits as it goes.
func (c *call) beforeWrite() error {
	e := c.engine
	if c.inTransaction() {
		if c.txn.Bytes() > e.budget.room() {
			return store.ErrFull
		}
		return nil
	}
	limit := e.budget.work() - int64(c.pipeline.Kept())
	if c.piecemeal {
		limit /= reserveShare
	}
	switch {
	case c.txn.Bytes() <= limit:
		return nil
	case c.atomic || c.trial != nil:
		return store.ErrFull
	}
	for s := range e.transactions {
		e.shedSession(s)
	}
	c.commit()
	c.piecemeal = true
	e.budget.relieve()
	return nil
}

// account brings the budget up to date with what the command has left behind.
func (c *call) account() {
	b := c.engine.budget
	var session *hold
	if s := c.session; s != nil && s.hold != nil {
		session = s.hold
		b.use(session, s.bytes())
	}
	if b.relieve(session, c.held); b.disturbed {
		b.disturbed, c.result.OutOfMemory = false, true
	}
}

// errFull is the refusal of a write for [store.ErrFull].
func (c *call) errFull() error {
	return &errs.Error{Code: mongo.ExceededMemoryLimit, OutOfMemory: true, Message: fmt.Sprintf(
		"the write is refused because the data would pass the server's memory limit of %d bytes; reads and deletes still work", c.engine.budget.limit)}
}

// gone returns the error for something that a client asks for and that is not
// there. If any of its kind were ended for want of memory, this may be one.
func gone(shed bool, code mongo.Code, format string, args ...any) error {
	failure := &errs.Error{Code: code, Message: fmt.Sprintf(format, args...), OutOfMemory: shed}
	if shed {
		failure.Message += " (the server has ended some to stay within its memory limit)"
	}
	return failure
}
