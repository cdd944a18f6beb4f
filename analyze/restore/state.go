package restore

import (
	"context"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/dump"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// source is one opened input.
type source struct {
	Side
	// states has one entry for each member of a replica set, the primary first,
	// and a single entry for any other input.
	states []*state
	notes  []string
	// dump is nil for any other input.
	dump  *dump.Restored
	close func()
}

// state is what one dump, server or capture holds.
type state struct {
	member Member
	// fault says why a member could not be read. lagging says that it could, but is behind.
	fault string
	// refusal is the error behind the fault, in the words of the server or the driver.
	refusal string
	lagging bool
	// now is the time against which documents are overdue.
	now time.Time
	// ahead is how far a server's clock is ahead of ours.
	ahead       time.Duration
	collections map[string]*collection
	// hidden are the databases and collections that the login may not look at.
	hidden map[string]bool
	gaps   []gap
	// accounts is nil where users and roles are not known. A dump has them once it is surveyed.
	accounts accounts
	// shares is nil unless this is a member of a shard. It has one for each expected collection.
	shares map[string]share
	// partial is set when a collection that is not listed may exist all the same.
	partial bool
	// untyped is set when the input does not keep the types of numbers, nor the order of index keys.
	untyped bool
	// survey reads the documents of the collections that have a tally. It is
	// nil where there are none to read.
	survey func(context.Context, *survey) error
	// count is set for a server, which can count the documents that outlive a time without sending them.
	count func(ctx context.Context, c *collection, e expiry, cutoff time.Time) (int64, error)
}

func (st *state) hides(c *collection) bool { return st.hidden[c.db+"."] || st.hidden[c.namespace()] }

type collection struct {
	db, name string
	// options is nil where they are not known.
	options bsonx.Doc
	indexes []index
	// building names the indexes that are not finished.
	building []string
	// shards has the options and indexes on each shard, where there are several.
	shards map[string]*collection
	// bare is set for a time series of which a shard has only the buckets, and not the view that unpacks them.
	bare bool
	// allIndexes is set when the collection is known to have no others.
	allIndexes bool
	// undescribed is set when a dump holds the documents alone.
	undescribed bool
	// documents is a server's estimate, until it is counted.
	documents *int64
	counted   bool
	// overdueSeen counts the documents that a capture shows served past their expiry.
	overdueSeen *int64
}

func (c *collection) namespace() string              { return c.db + "." + c.name }
func (c *collection) option(path string) bsonx.Value { return bsonx.Path(c.options, path) }
func (c *collection) view() bool                     { return present(c.option("viewOn")) }

// timeSeries reports whether the documents are measurements, which need no _id of their own.
func (c *collection) timeSeries() bool { return present(c.option("timeseries")) }

// stored is the name under which a server gives the documents.
func (c *collection) stored() string {
	if c.bare {
		return mongo.BucketsPrefix + c.name
	}
	return c.name
}

func present(v bsonx.Value) bool { return v.Type != bsonx.TypeMissing }
