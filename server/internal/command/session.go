package command

import (
	"fmt"
	"maps"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

const (
	// maxSessions is how many sessions may be open, as in MongoDB.
	maxSessions = 1_000_000
	// sessionBytes is what a session takes with its place in the table, and transactionBytes an empty transaction.
	sessionBytes, transactionBytes = 208, 1024
)

type sessionID [16]byte

func (id sessionID) document() bsonx.Doc { return single("id", uuidValue(id)) }

// session is a logical session, with its latest transaction or retryable write.
type session struct {
	id      sessionID
	lastUse time.Time
	cursors map[int64]*cursor
	// snapshotTime is the time of its last snapshot read.
	snapshotTime mongo.Stamp

	// number is the highest txnNumber so far, or -1, and state what it stands for.
	number int64
	state  txnState
	// stateful is set once forgetting the session could change a result, as by applying a retry again.
	stateful bool
	// shed is set when what its latest number stands for has been ended for want of memory.
	shed bool
	// txn, pin and began are set while a transaction is open.
	txn   *store.Txn
	pin   *store.Pin
	began time.Time
	// outcomes are what the statements of a retryable write did, by statement id.
	outcomes     map[int32]outcome
	outcomeBytes int64
	// hold is the memory of the transaction or of the outcomes. It is nil before the first txnNumber.
	hold *hold
}

func (s *session) bytes() int64 {
	if s.txn != nil {
		return transactionBytes + s.txn.Bytes()
	}
	if s.outcomes != nil {
		return outcomesBytes + s.outcomeBytes
	}
	return 0
}

func parseSessionID(lsid bsonx.Value) (sessionID, error) {
	if err := object.check("request", "lsid", lsid); err != nil {
		return sessionID{}, err
	}
	id := bsonx.Get(lsid.Data, "id")
	if !present(id) {
		return sessionID{}, errs.New(mongo.IDLFailedToParse, "BSON field 'request.lsid.id' is missing but a required field")
	}
	if err := binData.check("request.lsid", "id", id); err != nil {
		return sessionID{}, err
	}
	subtype, data := id.Binary()
	if subtype != uuidSubtype || len(data) != len(sessionID{}) {
		return sessionID{}, errs.New(mongo.TypeMismatch, "BSON field 'request.lsid.id' is not a UUID")
	}
	return sessionID(data), nil
}

// useSession returns a session, starting it if need be, and keeps it alive.
func (e *Engine) useSession(id sessionID) (*session, error) {
	s := e.sessions[id]
	if s == nil {
		if len(e.sessions) >= maxSessions {
			return nil, errs.New(mongo.TooManyLogicalSessions, "Unable to add a session, because the limit of %d open sessions is reached", maxSessions)
		}
		s = &session{id: id, number: -1}
		e.sessions[id] = s
	}
	s.lastUse = e.now
	return s, nil
}

// sessionLimit is how many sessions fit into a quarter of the memory limit.
func (e *Engine) sessionLimit() int {
	return int(min(max(e.budget.limit/4, minRoom)/sessionBytes, maxSessions))
}

// keepSession marks a session as one that must last until it ends or expires.
func (e *Engine) keepSession(s *session) error {
	if s.stateful {
		return nil
	}
	if e.stateful >= e.sessionLimit() {
		return &errs.Error{Code: mongo.TooManyLogicalSessions, OutOfMemory: true, Message: fmt.Sprintf(
			"Unable to add a session, because the server's memory limit has room for only %d: end those that are not in use", e.stateful)}
	}
	s.stateful = true
	e.stateful++
	return nil
}

// shedIdleSessions forgets, if there are too many, the sessions that their next command would bring back as they are.
func (e *Engine) shedIdleSessions() {
	if len(e.sessions) > e.sessionLimit() {
		maps.DeleteFunc(e.sessions, func(_ sessionID, s *session) bool { return !s.stateful && len(s.cursors) == 0 })
	}
}

// shedSession ends a session's transaction, or forgets its retryable write, for want of memory.
func (e *Engine) shedSession(s *session) {
	e.budget.disturbed = e.budget.disturbed || s.state == txnOpen
	s.shed = s.shed || s.state == txnOpen || len(s.outcomes) > 0
	e.abort(s)
	e.dropOutcomes(s)
}

// joinSession makes the call part of its session, transaction or retryable write.
func (c *call) joinSession() error {
	if err := c.checkSessionFields(); err != nil || !present(c.Session) {
		return err
	}
	id, err := parseSessionID(c.Session)
	if err != nil {
		return err
	}
	if c.session, err = c.engine.useSession(id); err != nil {
		return err
	}
	number := bsonx.Clamp(c.TxnNumber)
	switch {
	case !present(c.TxnNumber):
		return nil
	case number < c.session.number:
		return errs.New(mongo.TransactionTooOld, "txnNumber %d is prohibited on this session, because the newer txnNumber %d has already started on it", number, c.session.number)
	}
	if err := c.engine.keepSession(c.session); err != nil {
		return err
	}
	if present(c.Autocommit) {
		return c.joinTransaction(number)
	}
	return c.joinRetryableWrite(number)
}

func (c *call) checkSessionFields() error {
	invalid := func(message string) error { return errs.New(mongo.InvalidOptions, "%s", message) }
	switch numbered, transaction := present(c.TxnNumber), present(c.Autocommit); {
	case present(c.StartTransaction) && !transaction:
		return invalid("'startTransaction' field requires 'autocommit' field to also be specified")
	case !numbered && transaction:
		return invalid("'autocommit' field requires a transaction number to also be specified")
	case !numbered:
		return nil
	case !present(c.Session):
		return invalid("Transaction number requires a session ID to also be specified")
	case !bsonx.IsNumber(c.TxnNumber):
		return long.check("request", "txnNumber", c.TxnNumber)
	case bsonx.Clamp(c.TxnNumber) < 0:
		return invalid("Transaction number cannot be negative")
	case bsonx.Truthy(c.Autocommit):
		return invalid("Specifying autocommit=true is not allowed.")
	case present(c.StartTransaction) && !bsonx.Truthy(c.StartTransaction):
		return invalid("Specifying startTransaction=false is not allowed.")
	case transaction && !c.is(mongo.Transactional):
		return errs.New(mongo.OperationNotSupportedInTransaction, "Cannot run '%s' in a multi-document transaction.", c.name)
	case !transaction && !c.is(mongo.Retryable):
		return errs.New(50768, "txnNumber may only be provided for multi-document transactions and retryable write commands. autocommit:false was not provided, and %s is not a retryable write command.", c.name)
	}
	return nil
}

// interrupt aborts a session's transaction and closes its cursors.
func (e *Engine) interrupt(s *session) {
	e.abort(s)
	for _, cur := range s.cursors {
		e.closeCursor(cur)
	}
}

func (e *Engine) endSession(s *session) {
	e.interrupt(s)
	e.dropOutcomes(s)
	if delete(e.sessions, s.id); s.stateful {
		e.stateful--
	}
}

func (e *Engine) expireSessions() {
	for _, s := range e.sessions {
		if e.now.Sub(s.lastUse) >= e.settings.sessionTimeout {
			e.endSession(s)
		}
	}
}

func (c *call) startSession() error {
	s, err := c.engine.useSession(c.engine.newUUID())
	if err != nil {
		return err
	}
	c.add("id", bsonx.Document(s.id.document()))
	c.addInt("timeoutMinutes", int(c.engine.settings.sessionTimeout/time.Minute))
	return nil
}

func (c *call) refreshSessions() error {
	return c.eachSession(func(s *session) { s.lastUse = c.engine.now })
}

// endSessions ends them on every member, since a driver tells only one.
func (c *call) endSessions() error {
	return c.eachSession(func(s *session) {
		for _, m := range c.engine.set.members {
			if theirs := m.sessions[s.id]; theirs != nil {
				m.endSession(theirs)
			}
		}
	})
}

func (c *call) killSessions() error {
	if c.arg.Type == bsonx.TypeArray && !bsonx.Filled(c.arg.Data) {
		return c.killAllSessions()
	}
	return c.eachSession(c.engine.interrupt)
}

// killAllSessions serves killAllSessionsByPattern too. Sessions have no owners, so it cannot choose by user.
func (c *call) killAllSessions() error {
	if err := objects.check(c.name, c.name, c.arg); err != nil {
		return err
	}
	if bsonx.Filled(c.arg.Data) {
		return errs.Unsupported(c.name + " with a pattern")
	}
	for _, s := range c.engine.sessions {
		c.engine.interrupt(s)
	}
	return nil
}

// eachSession calls do with each session that the command lists, if it exists.
func (c *call) eachSession(do func(*session)) error {
	if err := objects.check(c.name, c.name, c.arg); err != nil {
		return err
	}
	for _, lsid := range bsonx.Fields(c.arg.Data) {
		id, err := parseSessionID(lsid)
		if err != nil {
			return err
		}
		if s := c.engine.sessions[id]; s != nil {
			do(s)
		}
	}
	return nil
}
