package latencyspike

import (
	"cmp"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/changes"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// blocker is what an operation waited for: another client's command, or else what the words say.
type blocker struct {
	change *changes.Change
	words  string
}

// blame notes what the server's part of a slow operation went on.
func (c *checker) blame(f *figures, s *sample, overtaken bool) {
	op := s.op
	f.writes = op.Command().Has(mongo.HasStatements) || op.Command().Class == mongo.ClassTransaction
	f.readsOn = f.readsOn || c.lastRead.Time.After(s.asked.Time) && c.lastRead.Conn.Server() == s.asked.Conn.Server()
	if work := op.Work(); work != nil {
		f.replication, f.remote = f.replication+work.ReplicationWait, f.remote+work.RemoteWait
	}
	if b := c.blockerOf(s, f.writes); b != (blocker{}) {
		f.blocked, f.blocker = f.blocked+s.spent.Server, b
	} else if id := s.id(); overtaken && f.writes && id.Type != bsonx.TypeMissing {
		f.waitFor(bsonx.Hash(id), s.spent.Server)
	}
}

// waitFor takes a slow write that writes to other documents have overtaken. A second for the same document shows that something holds it.
func (f *figures) waitFor(document uint64, wait time.Duration) {
	if document != f.document {
		f.document, f.documentWait = document, wait
		return
	}
	f.blocked, f.documentWait = f.blocked+f.documentWait+wait, 0
	f.blocker = cmp.Or(f.blocker, blocker{words: "what holds the one document that they write, most likely an open transaction of a client that the input does not show"})
}

func (c *checker) blockerOf(s *sample, writes bool) blocker {
	server := s.asked.Conn.Server()
	if t := c.transactions.Blocker(s.op); t != nil {
		return blocker{words: t.String()}
	}
	midway := s.asked.Time.Add(s.ended.Sub(s.asked.Time) / 2)
	if lock := c.changes.Locked(server, midway); lock != nil && (writes || s.spent.Server >= time.Second) {
		return blocker{change: lock}
	}
	if holder := c.holderOf(s); holder != nil {
		return blocker{change: holder}
	}
	if work := s.op.Work(); work != nil && work.LockWait > s.spent.Server/2 {
		return blocker{words: "a lock, as the server's log says"}
	}
	return blocker{}
}

// holderOf returns the command that held an operation's collection for a second or more. It lets its waiters go at the moment that it ends.
func (c *checker) holderOf(s *sample) *changes.Change {
	const together = 50 * time.Millisecond
	if s.spent.Server < time.Second {
		return nil
	}
	return c.changes.Latest(s.asked.Conn.Server().Deployment(), s.asked.Time, func(change *changes.Change) bool {
		return change.Namespace.DB != "" && change.Reaches(s.op.Namespace()) &&
			!change.Ended.IsZero() && s.ended.Sub(change.Ended).Abs() < together+s.spent.Server/20
	})
}
