package command

import (
	"cmp"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/plan"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
	"github.com/mongosleuth/mongosleuth/server/internal/search"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
	"github.com/mongosleuth/mongosleuth/server/internal/update"
)

// target is a collection that a command writes to. It need not exist yet.
type target struct {
	call *call
	ns   mongo.Namespace
	// validator is compiled when it is first needed.
	validator *query.Filter
}

func (c *call) target(ns mongo.Namespace) (target, error) {
	if c.inTransaction() && ns.System() {
		return target{}, errs.New(50791, "Cannot write to system collection %s within a transaction.", ns)
	}
	return target{call: c, ns: ns}, checkWritable(ns)
}

// namedTarget is the target that the command's first field names.
func (c *call) namedTarget() (target, error) {
	ns, err := c.namespace()
	if err != nil {
		return target{}, err
	}
	return c.target(ns)
}

// collection returns the collection as it is now, or nil.
func (t *target) collection() (*store.Collection, error) {
	switch coll := t.call.collection(t.ns); {
	case coll == nil:
		return nil, nil
	case coll.IsView():
		return nil, errIsView(t.ns)
	case coll.Capped() && t.call.inTransaction():
		return nil, errs.New(mongo.OperationNotSupportedInTransaction, "Collection '%s' is a capped collection. Writes in transactions are not allowed on capped collections.", t.ns)
	default:
		return coll, nil
	}
}

// ensure returns the collection, which it creates if need be.
func (t *target) ensure() (*store.Collection, error) {
	coll, err := t.collection()
	if coll != nil || err != nil {
		return coll, err
	}
	if err := t.call.createCollection(t.ns, bsonx.Empty); err != nil {
		return nil, err
	}
	return t.collection()
}

// insert stores a copy of a client's document, as the statement at index.
func (t *target) insert(doc bsonx.Doc, index int) (outcome, error) {
	doc, err := t.call.storable(doc, index)
	if err != nil {
		return outcome{}, err
	}
	return outcome{n: 1, wrote: true}, t.add(doc)
}

// add stores a finished document, and keeps it.
func (t *target) add(doc bsonx.Doc) error {
	coll, err := t.ensure()
	if err != nil {
		return err
	}
	if err := t.validate(coll, nil, doc); err != nil {
		return err
	}
	if err := t.call.beforeWrite(); err != nil {
		return err
	}
	return t.call.txn.Insert(t.ns, doc)
}

// validate holds a new document against the collection's rules. Before is what it replaces, if anything.
func (t *target) validate(coll *store.Collection, before, after bsonx.Doc) error {
	if coll.TimeField != "" && bsonx.Get(after, coll.TimeField).Type != bsonx.TypeDate {
		return errs.New(mongo.BadValue, "'%s' must be present and contain a valid BSON UTC datetime value", coll.TimeField)
	}
	if coll.Validator == nil || t.call.fields.bool("bypassDocumentValidation") {
		return nil
	}
	level := bsonx.Text(bsonx.Get(coll.Options, "validationLevel"))
	if level == "off" || bsonx.Text(bsonx.Get(coll.Options, "validationAction")) == "warn" {
		return nil
	}
	if t.validator == nil {
		env, err := t.call.env(coll, nil)
		if err != nil {
			return err
		}
		if t.validator, err = query.Compile(coll.Validator, env); err != nil {
			return err
		}
	}
	// A validator that fails to evaluate has not been met.
	valid := func(doc bsonx.Doc) bool {
		matched, err := t.validator.Match(doc)
		return matched && err == nil
	}
	if valid(after) || level == "moderate" && before != nil && !valid(before) {
		return nil
	}
	info := begin("failingDocumentId", bsonx.Get(after, "_id")).
		Add("details", bsonx.Object("specifiedAs", bsonx.Document(coll.Validator)))
	return &errs.Error{Code: mongo.DocumentValidationFailure, Message: "Document failed validation", Extra: single("errInfo", info.Document())}
}

// change is an update or a delete, from whichever command.
type change struct {
	// options hold its collation, hint, sort, arrayFilters, multi and upsert.
	options fields
	filter  bsonx.Doc
	// update is missing for a delete.
	update    bsonx.Value
	constants bsonx.Doc
	multi     bool
	// index is the statement's place in its command.
	index int
	// meta, which may be nil, gets the metadata of the document that is changed.
	meta *expr.Meta
}

// apply runs an update or a delete. After an error, the documents changed so far stay changed.
func (t *target) apply(ch change) (outcome, error) {
	c := t.call
	if ch.multi && c.isRetryableWrite() {
		return outcome{}, errs.New(mongo.InvalidOptions, "Cannot use (or request) retryable writes with multi=true or limit=0")
	}
	coll, err := t.collection()
	if err != nil {
		return outcome{}, err
	}
	env, err := c.env(coll, ch.options)
	if err != nil {
		return outcome{}, err
	}
	modifier, err := ch.compile(c.space.updateRoom(), env)
	if err != nil {
		return outcome{}, err
	}
	q := search.Query{Filter: ch.filter, Sort: ch.options.doc("sort"), Hint: ch.options.get("hint"), Limit: 1}
	if ch.multi {
		q.Limit = 0
	}
	sortMeta := metaFor(nil, q.Sort)
	found, err := c.startSearch(coll, q, env.WithMeta(cmp.Or(ch.meta, sortMeta)))
	if err == nil && sortMeta != nil {
		err = found.Meta().Check()
	}
	if err != nil {
		return outcome{}, err
	}
	if ch.options.bool("upsert") && found.Filter.HasExpr() {
		return outcome{}, errs.New(mongo.QueryFeatureNotAllowed, "$expr is not allowed in the query predicate for an upsert")
	}
	hits, err := found.All(make([]search.Hit, 0, 1))
	if c.Conn == nil && found.Arbitrary() {
		c.result.Arbitrary = true
	}
	switch {
	case err != nil && modifier == nil:
		return outcome{}, err
	case modifier == nil:
		return t.delete(hits)
	case err == nil && len(hits) == 0 && ch.options.bool("upsert"):
		return t.upsert(ch, modifier, env)
	}
	// MongoDB updates each document as it finds it, so those before one on which the filter fails are changed.
	done, updateErr := t.update(coll, hits, modifier, found.Filter, ch.update.Type == bsonx.TypeArray || modifier.IsReplacement())
	return done, cmp.Or(updateErr, err)
}

// compile returns the update, which it puts in u, and nil for a delete.
func (ch *change) compile(u *update.Update, env *expr.Env) (*update.Update, error) {
	if !present(ch.update) {
		return nil, nil
	}
	if ch.constants != nil && ch.update.Type != bsonx.TypeArray {
		return nil, errs.New(51198, "Constant values may only be specified for pipeline updates")
	}
	for name, value := range bsonx.Fields(ch.constants) {
		env = env.Bind(name, value)
	}
	modifier, err := update.CompileIn(u, ch.update, ch.options.doc("arrayFilters"), env)
	if err == nil && ch.multi && modifier.IsReplacement() {
		return nil, errs.New(mongo.FailedToParse, "multi update is not supported for replacement-style update")
	}
	return modifier, err
}

func (t *target) delete(hits []search.Hit) (outcome, error) {
	var done outcome
	for i, hit := range hits {
		hits[i] = search.Hit{} // so that the document can go with its commit
		if err := t.call.beforeWrite(); err != nil {
			return outcome{}, err
		}
		if err := t.call.txn.Delete(t.ns, hit.Record, hit.Doc); err != nil {
			return outcome{}, err
		}
		done = outcome{n: done.n + 1, before: hit.Doc, wrote: true}
	}
	return done, nil
}

// update changes the hits. If borrowed is set, a result may be part of the request, and is copied.
func (t *target) update(coll *store.Collection, hits []search.Hit, modifier *update.Update, filter *query.Filter, borrowed bool) (outcome, error) {
	done := outcome{n: len(hits)}
	for i, hit := range hits {
		hits[i] = search.Hit{} // so that the old version can go with its commit
		result, err := modifier.Apply(hit.Doc, filter)
		if err != nil {
			return outcome{}, err
		}
		if done.before, done.after = hit.Doc, hit.Doc; !result.Modified {
			continue
		}
		if borrowed {
			result.Doc = slices.Clone(result.Doc)
		}
		if err := t.replace(coll, hit, result); err != nil {
			return outcome{}, err
		}
		done.modified, done.after, done.wrote = done.modified+1, result.Doc, true
	}
	return done, nil
}

func (t *target) replace(coll *store.Collection, hit search.Hit, result update.Result) error {
	if err := t.validate(coll, hit.Doc, result.Doc); err != nil {
		return err
	}
	if err := t.call.beforeWrite(); err != nil {
		return err
	}
	return t.call.txn.Update(t.ns, hit.Record, hit.Doc, result)
}

func (t *target) upsert(ch change, modifier *update.Update, env *expr.Env) (outcome, error) {
	filter, err := query.CompileSearch(ch.filter, env)
	if err != nil {
		return outcome{}, err
	}
	if filter.HasNear() && t.call.collection(t.ns) == nil {
		return outcome{}, plan.ErrNoGeoIndex
	}
	c, index := t.call, ch.index
	doc, err := modifier.Upsert(filter, func() bsonx.Value { return c.newID(index) })
	if err != nil {
		return outcome{}, err
	}
	doc = slices.Clone(doc)
	if err := t.add(doc); err != nil {
		return outcome{}, err
	}
	return outcome{n: 1, upserted: bsonx.Get(doc, "_id"), after: doc, wrote: true}, nil
}

// checkUpdateType checks the field that holds an update.
func checkUpdateType(v bsonx.Value) error {
	if v.Type != bsonx.TypeDocument && v.Type != bsonx.TypeArray {
		return errs.New(mongo.FailedToParse, "Update argument must be either an object or an array")
	}
	return nil
}
