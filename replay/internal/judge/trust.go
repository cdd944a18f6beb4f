package judge

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/internal/send"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// origin is what is known of the documents that a collection held before the capture. Its zero value is nothing.
type origin uint8

const (
	// originKnown means that it began in the capture, or that the dump holds it.
	originKnown origin = iota + 1
	// originOlder means that a reply has shown what the capture does not account for.
	originOlder
)

// trust is how far the target's copy of a collection can be trusted to be as the recorded one.
type trust struct {
	origin origin
	// fresh is set if it began in the capture, and forgotten once documents were taken from it for lack of memory.
	fresh, forgotten bool
	// born is when it began on the target, and altered when that was last given or lost a document that no request wrote.
	born, altered moment
	// shown is when a document of it was first confirmed.
	shown moment
	// since is the number of the last gap before the collection began.
	since     int
	documents doubts
	// indexDoubt is a reason to doubt its indexes and options.
	indexDoubt outcome.Reason
	expiries   []expiry
	// dated is the field by which a clustered collection or a time series can expire documents without an index.
	dated expiry
	// computed is set once a pipeline has written to it, and so may have generated ids.
	computed bool
	// choices is nil until a write has had several of its documents to choose from.
	choices *choices
	// specialIndex is set if it has a hashed, text, geospatial or wildcard index.
	specialIndex bool
	// uniqueFields are those with a unique index of their own.
	uniqueFields []string
	// indexesKnown and optionsKnown are set if the target has those of a collection that is partial.
	indexesKnown, optionsKnown bool
	// hasDates is set if a document is seen to have one, by which a TTL index could remove it.
	hasDates bool
	// ifPartial holds the doubts that apply once it proves to be partial.
	ifPartial doubts
	// lastWrite is the latest, and missedWrite the latest that found fewer documents on the target.
	lastWrite, missedWrite moment
	// view and collated are set once replies have behaved as if it were a view, or had a collation that the target lacks.
	view, collated bool
	// twinned is set once another collection was written at an _id that this one has shown, as the source of a view would be.
	twinned bool
	// unkeyed is set for a time series, which may hold a document twice, and for a capped collection, whose documents push each other out.
	unkeyed bool
	// unsettled is the time until which the recorded server may have applied a write that it did not answer.
	unsettled time.Time

	// The rest is kept while the dump may be off.

	// written holds the documents that the capture may have changed by more than a [played.plain] update, and deletes is set if it may have removed some.
	written doubts
	deletes bool
	// parted holds those of writes that failed on one side only, and undeleted counts those that only the recorded server deleted.
	parted    doubts
	undeleted int64
	// set holds those in which a plain update has set some of setFields.
	set       doubts
	setFields choices
	// earlier is set while a write from before the capture is blamed for a difference in it, and no document has shown that write yet.
	earlier bool
	// drift has the fields that the capture's writes change, and whether they add or remove documents.
	drift choices
}

type databaseKey struct {
	deployment int
	name       string
}

// database is a recorded database.
type database struct {
	serial      uint64
	collections map[string]*collection
	// trust is what a collection has when it is first named.
	trust
	// namesDoubt is a reason to doubt which collections it has.
	namesDoubt outcome.Reason
}

func (db *database) reset(t trust) {
	db.trust, db.namesDoubt = t, t.documents.all.reason
	for _, c := range db.collections {
		c.trust = t
	}
}

// collection is a recorded collection or view.
type collection struct {
	name mongo.Namespace
	// serial tells it from all other collections and databases.
	serial   uint64
	database *database
	trust
}

// database returns a new stand-in each time for [order.Untracked], so that nothing is ever known of it.
func (j *Judge) database(deployment int, name string) *database {
	if db := j.databases[databaseKey{deployment, name}]; db != nil {
		return db
	}
	j.clock++
	db := &database{serial: uint64(j.clock), collections: map[string]*collection{}}
	if name == order.Untracked.DB {
		db.reset(trust{documents: doubts{all: doubt{outcome.OlderData, ^moment(0)}}})
	} else {
		j.databases[databaseKey{deployment, strings.Clone(name)}] = db
	}
	return db
}

func (j *Judge) collection(deployment int, name mongo.Namespace) *collection {
	db := j.database(deployment, name.DB)
	c := db.collections[name.Collection]
	if c == nil {
		j.clock++
		c = &collection{name: name.Clone(), serial: uint64(j.clock), database: db, trust: db.trust}
		db.collections[c.name.Collection] = c
	}
	return c
}

// stateOf is [Judge.collection] for one that a step lists.
func (j *Judge) stateOf(step *order.Step, c *order.Collection) *collection {
	return j.memo.Get(step, c, func() *collection { return j.collection(step.Deployment, c.Name) })
}

// peek is like collection, but keeps nothing of a name that no step has had.
func (j *Judge) peek(deployment int, name mongo.Namespace) *collection {
	db := cmp.Or(j.databases[databaseKey{deployment, name.DB}], new(database))
	return cmp.Or(db.collections[name.Collection], &collection{name: name, database: db, trust: db.trust})
}

func (j *Judge) collections(list []*collection, step *order.Step, recorded []*order.Collection) []*collection {
	for _, c := range recorded {
		list = append(list, j.stateOf(step, c))
	}
	return list
}

// Preload declares a collection of the dump, which belongs to the first deployment. Call it before any step is settled.
func (j *Judge) Preload(name mongo.Namespace, options bsonx.Doc, indexes []bsonx.Doc) {
	if j.rerun != nil {
		j.rerun.judge.Preload(name, options, indexes)
	}
	if j.holds != nil {
		j.database(0, name.DB).origin = originKnown
	}
	c := j.collection(0, name)
	c.noteOptions(options)
	for _, index := range indexes {
		c.noteIndex(index)
	}
}

// noteIndexes takes the indexes that the target has listed.
func (j *Judge) noteIndexes(step *order.Step, result *send.Result) {
	for name, indexes := range result.Indexes {
		for _, index := range bsonx.Fields(indexes) {
			j.collection(step.Deployment, name).noteIndex(bsonx.Nested(index))
		}
	}
}

// HasSpecialIndex reports whether a collection that a step writes has an index whose order the bundled server does not reproduce.
func (j *Judge) HasSpecialIndex(step *order.Step) bool {
	return slices.ContainsFunc(step.Written, func(c *order.Collection) bool { return j.stateOf(step, c).specialIndex })
}

// expiry is a TTL.
type expiry struct {
	field string
	after time.Duration
	// bucketed is set for a time series, whose overdue measurements stay as long as their bucket.
	bucketed bool
}

// noteIndex remembers an index if it is unique, is of a special kind, or expires documents.
func (t *trust) noteIndex(index bsonx.Doc) {
	spec := mongo.ReadIndexSpec(index)
	t.specialIndex = t.specialIndex || spec.Kind() != ""
	field, _ := bsonx.First(spec.Key)
	if spec.Unique && spec.Partial == nil && bsonx.Len(spec.Key) == 1 && len(t.uniqueFields) < mongo.MaxIndexes && !slices.Contains(t.uniqueFields, field) {
		t.uniqueFields = append(t.uniqueFields, strings.Clone(field))
	}
	if spec.Expires {
		t.noteExpiry(expiry{field: strings.Clone(field)}, spec.TTL)
	}
}

// noteOptions remembers the collection's kind and its own TTL, from its options or a collMod.
func (t *trust) noteOptions(options bsonx.Doc) {
	t.unkeyed = t.unkeyed || bsonx.Has(options, "timeseries") || bsonx.Truthy(bsonx.Get(options, "capped"))
	field, seconds, expires := mongo.OwnTTL(options)
	if field != "" {
		t.dated = expiry{field: strings.Clone(field), bucketed: bsonx.Has(options, "timeseries")}
	}
	if expires {
		t.noteExpiry(t.dated, seconds)
	}
}

func (t *trust) noteExpiry(e expiry, seconds int64) {
	e.after = time.Duration(min(seconds, 1<<31)) * time.Second
	if len(t.expiries) < mongo.MaxIndexes && !slices.Contains(t.expiries, e) {
		t.expiries = append(t.expiries, e)
	}
}

// mayExpire reports whether a document's time was up between from and to, or might have been.
func (t *trust) mayExpire(doc bsonx.Doc, from, to time.Time) bool {
	for _, e := range t.expiries {
		value := bsonx.Path(doc, e.field)
		if value.Type == bsonx.TypeMissing || value.Type == bsonx.TypeArray {
			return true
		}
		if at, ok := value.TimeOK(); ok && (e.bucketed || !at.Add(e.after).Before(from)) && !at.Add(e.after).After(to) {
			return true
		}
	}
	return false
}
