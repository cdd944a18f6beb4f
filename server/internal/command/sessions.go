package command

import (
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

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

func (c *call) endSessions() error { return c.eachSession(c.engine.endSession) }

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
