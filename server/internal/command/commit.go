package command

import "github.com/mongosleuth/mongosleuth/server/internal/store"

// committed tells those who follow the data of a change set.
func (e *Engine) committed(set store.ChangeSet) {
	e.commits.Add(1)
	e.record(set)
	e.users.follow(e.store.Live(), set)
	e.history.Record(set, e.now)
	e.wake()
}

// Commits counts the change sets so far.
func (e *Engine) Commits() uint64 { return e.commits.Load() }
