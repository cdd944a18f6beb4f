package indexing

import (
	"fmt"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/changes"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// removalTime is how long before a query's first bad plan the removal of an index is taken to bear on it.
const removalTime = 10 * time.Minute

// Removal is a command that dropped or hid an index. The zero Removal is none.
type Removal struct{ *changes.Change }

// RemovalBefore finds the latest in a collection, shortly before an operation.
func RemovalBefore(all *changes.Changes, op *history.Op, ns mongo.Namespace) Removal {
	at := op.Asked().Time
	return Removal{all.Latest(op.Deployment(), at, func(c *changes.Change) bool {
		return c.Kind == changes.Index && c.Reaches(ns) && at.Sub(c.At.Time) < removalTime && (c.Command == "dropIndexes" || Removal{c}.Hides())
	})}
}

// Hides reports whether the index was only hidden.
func (r Removal) Hides() bool { return r.Change != nil && strings.HasPrefix(r.Deed, "hides") }

// Sentence tells of the removal, if there is one. It leaves out the index's name, which can hold field names that are data.
func (r Removal) Sentence() string {
	if r.Change == nil {
		return ""
	}
	verb := "dropped"
	if r.Hides() {
		verb = "hid"
	}
	return fmt.Sprintf("They began after %s from %s %s an index at %s.", r.Command, r.Sender(), verb, words.Clock(r.At.Time))
}
