package command

import (
	"cmp"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/aggregate"
	"github.com/mongosleuth/mongosleuth/server/internal/changes"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
)

var changeStreamFields = schema{
	{"resumeAfter", object}, {"startAfter", object}, {"startAtOperationTime", anything},
	{"fullDocument", text}, {"fullDocumentBeforeChange", text},
	{"allChangesForCluster", flag}, {"showExpandedEvents", flag},
	{"showSystemEvents", flag}, {"showMigrationEvents", flag}, {"showRawUpdateDescription", flag}, {"allowToRunOnConfigDB", flag},
}

// openChangeStreams yields the streams whose cursors are open.
func (s *Set) openChangeStreams(yield func(*changes.Stream) bool) {
	for _, m := range s.members {
		for _, cur := range m.cursors {
			if stream, ok := cur.stream.(*changes.Stream); ok && !yield(stream) {
				return
			}
		}
	}
}

// ForgetChanges keeps change streams from showing anything that has happened so far, if the engine is the primary.
func (e *Engine) ForgetChanges() {
	e.lock()
	defer e.mu.Unlock()
	if e.state == primary {
		e.set.history.Forget(e.applied.Stamp)
		e.set.noop(false)
	}
}

// changeStream answers an aggregate whose first stage is $changeStream.
func (c *call) changeStream(ns mongo.Namespace, pipeline bsonx.Doc, env *expr.Env, batchSize int64) error {
	if c.standalone() {
		return errs.New(40573, "The $changeStream stage is only supported on replica sets")
	}
	stages := bsonx.Values(pipeline)
	options, err := c.changeStreamOptions(ns.Clone(), bsonx.Get(stages[0].Data, "$changeStream"))
	if err != nil {
		return err
	}
	rest, err := aggregate.CompileEvents(bsonx.Array(stages[1:]...).Data, env)
	if err != nil {
		return err
	}
	options.Pipeline = rest.Apply
	opened, err := c.engine.set.history.Open(options, c.engine, c.engine.shared.Stamp)
	if err != nil {
		return err
	}
	return c.openCursor(&cursor{ns: aggregateCursorName(ns), stream: opened, ended: opened.Ended, awaitData: true}, batchSize)
}

func (c *call) changeStreamOptions(ns mongo.Namespace, stage bsonx.Value) (o changes.Options, err error) {
	if stage.Type != bsonx.TypeDocument {
		return o, errs.New(6188500, "$changeStream must take a nested object but found: %s", bsonx.TypeName(stage.Type))
	}
	f, err := changeStreamFields.parse(nil, "$changeStream", stage.Data)
	if err != nil {
		return o, err
	}
	for _, name := range []string{"showSystemEvents", "showMigrationEvents", "showRawUpdateDescription", "allowToRunOnConfigDB"} {
		if f.bool(name) {
			return o, errs.Unsupported("$changeStream." + name)
		}
	}
	o = changes.Options{Expanded: f.bool("showExpandedEvents"), ResumeAfter: f.doc("resumeAfter"), StartAfter: f.doc("startAfter")}
	var afterErr, beforeErr, startErr error
	o.After, afterErr = images(f, "fullDocument", "default", changes.UpdateLookup, changes.WhenAvailable, changes.Required)
	o.Before, beforeErr = images(f, "fullDocumentBeforeChange", "off", changes.WhenAvailable, changes.Required)
	o.StartAt, startErr = startTime(f)
	o.Watched, err = c.watched(ns, f.bool("allChangesForCluster"))
	return o, cmp.Or(afterErr, beforeErr, startErr, err)
}

// images reads an option whose values are none, which is the default, and others.
func images(f fields, name, none string, others ...changes.Images) (changes.Images, error) {
	if !f.has(name) || f.text(name) == none {
		return "", nil
	}
	if i := slices.Index(others, changes.Images(f.text(name))); i >= 0 {
		return others[i], nil
	}
	return "", f.oneOf("$changeStream", name, none)
}

// startTime returns startAtOperationTime, or 0, and refuses a second place to start.
func startTime(f fields) (mongo.Stamp, error) {
	given := f.get("startAtOperationTime")
	switch {
	case f.has("resumeAfter") && f.has("startAfter"):
		return 0, errs.New(50865, "Do not specify both 'resumeAfter' and 'startAfter' in a $changeStream stage")
	case bsonx.IsNullish(given):
		return 0, nil
	case given.Type != bsonx.TypeTimestamp:
		return 0, timestamp.check("$changeStream", "startAtOperationTime", given)
	case f.has("resumeAfter") || f.has("startAfter"):
		return 0, errs.New(40674, "Only one type of resume option is allowed, but multiple were found")
	}
	return max(1, mongo.StampOf(given)), nil
}

// watched checks where a stream is opened, and returns what it watches.
func (c *call) watched(ns mongo.Namespace, cluster bool) (mongo.Namespace, error) {
	switch coll := c.catalog().Collection(ns); {
	case cluster && ns != mongo.Namespace{DB: "admin"}:
		return ns, errs.New(mongo.InvalidOptions, "A $changeStream with 'allChangesForCluster:true' may only be opened on the 'admin' database, and with no collection name; found %s", ns)
	case cluster:
		return mongo.Namespace{}, nil
	case mongo.ReservedDatabase(ns.DB):
		return ns, errs.New(mongo.InvalidNamespace, "$changeStream may not be opened on the internal %s database", ns.DB)
	case ns.System():
		return ns, errs.New(mongo.InvalidNamespace, "$changeStream may not be opened on the internal %s collection", ns)
	case coll != nil && (coll.IsView() || coll.TimeField != ""):
		return ns, errIsView(ns)
	}
	return ns, nil
}
