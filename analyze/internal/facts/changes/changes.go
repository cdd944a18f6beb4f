// Package changes knows the commands that alter how a server behaves, and who sent them:
// indexes, collection options, drops, users and roles, fsync locks, parameters and step-downs.
package changes

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Fact is the latest changes.
var Fact = &rule.Fact[*Changes]{Name: "changes", Start: start}

// Max is how many of the latest changes are remembered.
const Max = 500

// Kind says what a change alters.
type Kind uint8

// The kinds.
const (
	// Index is an index that is created or dropped.
	Index Kind = iota + 1
	// Options is a collMod, or a collection that is created with a validator, a cap or as a view.
	Options
	// Drop is a collection or a database that is dropped or renamed.
	Drop
	// Account is a user or a role.
	Account
	Lock
	Unlock
	// Parameter is a setting of a server or a cluster.
	Parameter
	// Membership is a step-down, a reconfiguration or a shutdown.
	Membership
	// Kill ends other clients' operations, sessions or connections.
	Kill
	// Upkeep is work that holds a collection for long, such as compact or a chunk migration.
	Upkeep
)

// Change is one command. It keeps no message in memory.
type Change struct {
	Kind Kind
	// At is the request, and Ended the time of its end, which is zero while it runs.
	At    history.Sighting
	Ended time.Time
	// Command is the command's name, and Deed what it does, as in "sets a validator on shop.orders".
	Command, Deed string
	// Namespace has no collection for a whole database, and is zero for a whole server.
	Namespace mongo.Namespace
	// User is "name@database" where one user is changed, and Index the name of the index that Deed mentions.
	User, Index string

	call *history.Call
	// lapsed is when a write proved a lock to be gone, although no unlock was seen.
	lapsed time.Time
}

// Sender is the client that sent the change, in words.
func (c *Change) Sender() string { return rule.ClientOf(c.At.Conn) }

// String is a clause such as "collMod from 10.0.0.5 (migrate) sets a validator on shop.orders".
func (c *Change) String() string { return fmt.Sprintf("%s from %s %s", c.Command, c.Sender(), c.Deed) }

// Moment is the change as a line of the story. A finding that quotes a change must have this in its own story.
func (c *Change) Moment() rule.Moment {
	return rule.Moment{At: c.At, Text: c.String(), Namespace: c.Namespace.String(), Index: c.Index}
}

// Reaches reports whether the change can bear on work in a namespace.
func (c *Change) Reaches(ns mongo.Namespace) bool {
	return c.Namespace.DB == "" || c.Namespace.DB == ns.DB && (c.Namespace.Collection == "" || c.Namespace.Collection == ns.Collection)
}

// Changes is the state of [Fact].
type Changes struct {
	pass    *rule.Pass
	changes []*Change
	dropped bool
	// lock is the latest, until a write has got through on its server.
	lock    *Change
	anyLock bool
}

func start(p *rule.Pass) *Changes {
	c := &Changes{pass: p}
	rule.On(p, rule.Began, c.began)
	rule.On(p, rule.Ended, c.ended)
	return c
}

// All iterates over the changes, from the oldest on. Those that failed or changed nothing are left out once that is known.
func (c *Changes) All() iter.Seq[*Change] { return slices.Values(c.changes) }

// Overflowed reports whether older changes have made room for newer.
func (c *Changes) Overflowed() bool { return c.dropped }

// Latest returns the last change to a deployment that was sent by until and that fits, or nil.
func (c *Changes) Latest(d *history.Deployment, until time.Time, fits func(*Change) bool) *Change {
	for _, change := range slices.Backward(c.changes) {
		if !change.At.Time.After(until) && change.At.Conn.Server().Deployment() == d.Current() && fits(change) {
			return change
		}
	}
	return nil
}

// Locked returns the fsync that held a server locked at a time, or nil.
func (c *Changes) Locked(server *history.Server, at time.Time) *Change {
	if !c.anyLock {
		return nil
	}
	last := c.Latest(server.Deployment(), at, func(change *Change) bool {
		return (change.Kind == Lock || change.Kind == Unlock) && change.At.Conn.Server() == server
	})
	if last == nil || last.Kind == Unlock || !last.lapsed.IsZero() && at.After(last.lapsed) {
		return nil
	}
	return last
}

func (c *Changes) began(call *history.Call) {
	if !mayChange(call.Command()) || call.Conn().Internal() {
		return
	}
	change := describe(call)
	if change == nil {
		return
	}
	change.At, change.Command, change.call = call.Asked(), call.Command().Name, call
	if len(c.changes) == Max {
		c.changes, c.dropped = slices.Delete(c.changes, 0, 1), true
	}
	c.changes = append(c.changes, change)
	if change.Kind == Lock {
		c.lock, c.anyLock = change, true
	}
}

func (c *Changes) ended(op *history.Op) {
	if lock := c.lock; lock != nil && !lock.Ended.IsZero() && op.Conn().Server() == lock.At.Conn.Server() &&
		op.Command().Has(mongo.HasStatements) && op.Outcome() == history.OK && op.Asked().Time.After(lock.Ended) {
		lock.lapsed, c.lock = op.Replied().Time, nil
	}
	if !mayChange(op.Command()) {
		return
	}
	i := slices.IndexFunc(c.changes, func(change *Change) bool { return change.call == op.Call })
	if i < 0 {
		return
	}
	c.changes[i].Ended, c.changes[i].call = c.pass.Now(), nil
	if op.Answer() != nil && (!op.Reply().OK || changedNothing(op)) {
		c.changes = slices.Delete(c.changes, i, i+1)
	}
}

// changedNothing reports whether the indexes to create were there already, or the collection to drop was not.
func changedNothing(op *history.Op) bool {
	reply := op.Answer()
	if op.Command().Name == "drop" {
		return !op.Conn().Logged() && op.Conn().Server().Role() != mongo.Router && !bsonx.Has(reply, "ns") && !bsonx.Has(reply, "nIndexesWas")
	}
	before, known := bsonx.Int(bsonx.Get(reply, "numIndexesBefore"))
	after, _ := bsonx.Int(bsonx.Get(reply, "numIndexesAfter"))
	return known && before == after
}
