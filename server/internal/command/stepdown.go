package command

import (
	"cmp"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// MongoDB's defaults for how long a primary that steps down stays a secondary, and waits for a successor.
const stepDownSeconds, catchUpSeconds = 60, 10

func (c *call) stepDownPeriods() (frozen, catchUp time.Duration, err error) {
	const name = "secondaryCatchUpPeriodSecs"
	frozen, catchUp = duration(cmp.Or(bsonx.Clamp(c.arg), stepDownSeconds), time.Second), duration(c.fields.int(name), time.Second)
	switch {
	case c.fields.has(name):
		err = numeric.check(c.name, name, c.fields.get(name))
	case !c.fields.bool("force"):
		catchUp = catchUpSeconds * time.Second
	}
	switch {
	case err != nil:
	case frozen < 0:
		err = errs.New(mongo.BadValue, "stepdown period must be a positive integer")
	case catchUp < 0:
		err = errs.New(mongo.BadValue, "%s period must be a positive or absent", name)
	case frozen < catchUp:
		err = errs.New(mongo.BadValue, "stepdown period must be longer than %s", name)
	}
	return frozen, catchUp, err
}

func (c *call) replSetStepDown(Node) error {
	e, s, start := c.engine, c.engine.set, time.Now()
	frozen, catchUp, err := c.stepDownPeriods()
	if c.Conn == nil {
		return errs.Unsupported(c.name)
	}
	for err == nil && e.state == primary && e.locks > 0 {
		err = c.wait(time.Time{})
	}
	switch {
	case err != nil:
		return err
	case e.state != primary:
		return c.roleError(mongo.NotWritablePrimary, "not primary so can't step down")
	case e.yielding:
		return errs.New(mongo.ConflictingOperationInProgress, "This node is already in the process of stepping down")
	}
	if err := c.awaitSuccessor(start.Add(catchUp)); err != nil || e.state != primary {
		return err
	}
	e.frozen = start.Add(frozen)
	s.depose(handoffDelay)
	s.reconcile()
	return nil
}

// awaitSuccessor takes no writes until a majority has them all, and among it a member that can be elected.
func (c *call) awaitSuccessor(until time.Time) (err error) {
	e, s := c.engine, c.engine.set
	ready := func() bool {
		return s.holders(s.head.Stamp) >= s.quorum() && s.count(func(m *Engine) bool { return m.shared == s.head && s.electable(m) }) > 0
	}
	e.yield()
	s.wake()
	c.reign, c.deadline = e.reign, time.Time{}
	for err == nil && !ready() && time.Now().Before(until) && c.deposed() == nil {
		// A member's freeze ends without a word.
		err = c.wait(time.Now().Add(min(time.Until(until), electionDelay)))
	}
	if c.deposed() != nil {
		return cmp.Or(err, c.deposed())
	}
	if err == nil && !ready() && !c.fields.bool("force") {
		err = errs.New(mongo.ExceededTimeLimit, "No electable secondaries caught up. Please use the replSetStepDown command with the argument {force: true} to force node to step down.")
	}
	if err != nil {
		e.yielding = false
		s.reconcile()
	}
	return err
}

func (c *call) replSetStepUp(Node) error {
	e, s := c.engine, c.engine.set
	if e.state == primary {
		return nil
	}
	if !s.electable(e) || s.primary != nil && s.primary.locks > 0 {
		return errs.New(mongo.CommandFailed, "Election failed.")
	}
	if s.primary != nil {
		s.depose(0)
	}
	s.elect(e)
	s.reconcile()
	return nil
}

func (c *call) replSetFreeze(Node) error {
	e, period := c.engine, duration(bsonx.Clamp(c.arg), time.Second)
	if e.state == primary {
		return errs.New(mongo.NotSecondary, "Cannot freeze node when primary or running for election, state: Primary")
	}
	if e.frozen = time.Now().Add(period); period == 0 {
		c.add("info", bsonx.String("unfreezing"))
	}
	e.set.reconcile()
	return nil
}
