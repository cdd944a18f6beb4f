package aggregate

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/accumulate"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
)

// target reads a collection's name, or {db, coll}. The codes are for a system collection and an internal database.
func (c compiler) target(args arguments, special, internal mongo.Code) mongo.Namespace {
	ns := mongo.Namespace{DB: c.ns.DB, Collection: bsonx.Text(args.typed("coll", bsonx.TypeString, mongo.TypeMismatch))}
	if db := args.typed("db", bsonx.TypeString, mongo.TypeMismatch); given(db) {
		ns.DB = bsonx.Text(db)
	}
	switch {
	case ns.DB == "" || ns.Collection == "" || strings.ContainsAny(ns.DB, "/\\. \"$\x00") || strings.ContainsAny(ns.Collection, "$\x00"):
		args.fail(mongo.InvalidNamespace, "has an invalid target namespace: '%s'", ns)
	case ns.System():
		args.fail(special, "cannot write to the special collection %s", ns.Collection)
	case ns.DB != c.ns.DB && mongo.ReservedDatabase(ns.DB):
		args.fail(internal, "cannot write to the internal database %s", ns.DB)
	}
	if _, _, isView := c.catalog.View(ns); isView {
		args.fail(mongo.CommandNotSupportedOnView, "cannot write to %s, which is a view", ns)
	}
	return ns
}

func (c compiler) out(spec bsonx.Value) stage {
	if spec.Type == bsonx.TypeString {
		var both bsonx.Builder
		spec = both.Add("db", bsonx.String(c.ns.DB)).Add("coll", spec).Document()
	}
	args := c.arguments("$out", spec, 16990, mongo.IDLUnknownField, "db", "coll", "timeseries")
	args.require(mongo.IDLFailedToParse, "coll", "db")
	if given(args.get("timeseries")) {
		args.check(errs.Unsupported("$out to a time series"))
	}
	ns := c.target(args, 17385, 31321)
	return c.blocking(func(in Stream, memory *account) ([]bsonx.Doc, error) {
		docs, err := memory.collect(c.mapped(in, checkResult))
		if err != nil {
			return nil, err
		}
		return nil, c.catalog.ReplaceAll(ns, docs)
	})
}

type merger struct {
	compiler
	into mongo.Namespace
	on   []string
	// whenMatched is "pipeline" where update and let apply.
	whenMatched, whenNotMatched string
	update                      *Transform
	let                         []binding
}

func (c compiler) merge(spec bsonx.Value) stage {
	if spec.Type == bsonx.TypeString {
		spec = bsonx.Object("into", spec)
	}
	args := c.arguments("$merge", spec, mongo.TypeMismatch, mongo.IDLUnknownField, "into", "on", "let", "whenMatched", "whenNotMatched")
	args.require(mongo.IDLFailedToParse, "into")
	into := args.get("into")
	if into.Type == bsonx.TypeString {
		if bsonx.Text(into) == "" {
			args.fail(5786800, "requires 'into' not to be an empty string")
		}
		into = bsonx.Object("coll", into)
	}
	m := &merger{compiler: c, on: mergeKey(args)}
	m.into = c.target(c.arguments("$merge's 'into'", into, 51178, mongo.IDLUnknownField, "db", "coll"), 31319, 31320)
	m.readModes(args)
	if !m.isUniqueKey() {
		args.fail(51183, "cannot find an index to verify that its 'on' fields will be unique")
	}
	if c.err == nil && m.whenMatched == "pipeline" {
		args.check(m.compileUpdate(args))
	}
	return c.blocking(func(in Stream, _ *account) ([]bsonx.Doc, error) {
		return nil, Each(c.mapped(in, checkResult), m.write)
	})
}

func mergeKey(args arguments) (paths []string) {
	on := args.get("on")
	switch on.Type {
	case bsonx.TypeMissing:
		return []string{"_id"}
	case bsonx.TypeString:
		on = bsonx.Array(on)
	case bsonx.TypeArray:
	default:
		args.fail(51186, "requires 'on' to be a string or an array of strings")
	}
	for _, v := range bsonx.Fields(bsonx.Nested(on)) {
		if v.Type != bsonx.TypeString {
			args.fail(51134, "requires the elements of 'on' to be strings")
		} else if slices.Contains(paths, bsonx.Text(v)) {
			args.fail(31465, "has a duplicate field in 'on'")
		}
		args.check(expr.CheckPath(bsonx.Text(v)))
		paths = append(paths, bsonx.Text(v))
	}
	if len(paths) == 0 {
		args.fail(51187, "requires at least one field in 'on'")
	}
	return paths
}

func (m *merger) readModes(args arguments) {
	mode := func(field string, notString mongo.Code, choices ...string) string {
		v := args.typed(field, bsonx.TypeString, notString)
		if !given(v) {
			return choices[0]
		}
		if !slices.Contains(choices, bsonx.Text(v)) {
			args.fail(mongo.BadValue, "has an invalid value for '%s': %s", field, bsonx.Text(v))
		}
		return bsonx.Text(v)
	}
	if m.whenMatched = "pipeline"; args.get("whenMatched").Type != bsonx.TypeArray {
		m.whenMatched = mode("whenMatched", 51191, "merge", "replace", "keepExisting", "fail")
	}
	m.whenNotMatched = mode("whenNotMatched", mongo.TypeMismatch, "insert", "discard", "fail")
	if m.whenNotMatched != "insert" && (m.whenMatched == "fail" || m.whenMatched == "keepExisting") {
		args.fail(51181, "does not support whenMatched: %s with whenNotMatched: %s", m.whenMatched, m.whenNotMatched)
	}
	if given(args.typed("let", bsonx.TypeDocument, mongo.TypeMismatch)) && m.whenMatched != "pipeline" {
		args.fail(51199, "cannot use 'let' variables with whenMatched: %s", m.whenMatched)
	}
}

func (m *merger) isUniqueKey() bool {
	on := slices.Sorted(slices.Values(m.on))
	return slices.Equal(on, []string{"_id"}) || slices.ContainsFunc(m.catalog.Indexes(m.into), func(index mongo.IndexSpec) bool {
		return index.Unique && slices.Equal(on, slices.Sorted(slices.Values(bsonx.Names(index.Key))))
	})
}

func (m *merger) compileUpdate(args arguments) (err error) {
	let := args.get("let").Data
	if v := bsonx.Get(let, "new"); given(v) && bsonx.Text(v) != "$$ROOT" {
		return errs.New(51273, "'let' may not define a value for the reserved 'new' variable other than '$$ROOT'")
	}
	var env *expr.Env
	env, m.let = m.bindings(bsonx.With(let, "new", bsonx.String("$$ROOT")))
	m.update, err = CompileUpdate(args.get("whenMatched").Data, env)
	return err
}

// existing returns the target's document with the same key as doc, or nil.
func (m *merger) existing(doc bsonx.Doc) (bsonx.Doc, error) {
	var filter bsonx.Builder
	for _, path := range m.on {
		v := getNested(doc, path)
		switch {
		case path == "_id" && !given(v):
			return nil, nil // It will get a new id.
		case v.Type == bsonx.TypeArray:
			return nil, errs.New(51185, "$merge write error: 'on' field '%s' cannot be an array", path)
		case bsonx.IsNullish(v):
			return nil, errs.New(51132, "$merge write error: 'on' field '%s' cannot be missing, null or undefined", path)
		}
		filter.Add(path, bsonx.Object("$eq", v))
	}
	return m.catalog.Lookup(m.into, filter.Doc())
}

func (m *merger) write(doc bsonx.Doc) error {
	if m.whenMatched == "merge" || m.whenMatched == "keepExisting" {
		doc = byName(doc)
	}
	old, err := m.existing(doc)
	switch {
	case err != nil:
		return err
	case old == nil && m.whenNotMatched == "fail":
		return errs.New(mongo.MergeStageNoMatchingDocument, "$merge could not find a matching document in the target collection")
	case old == nil && m.whenNotMatched == "discard", old != nil && m.whenMatched == "keepExisting":
		return nil
	case old == nil, m.whenMatched == "fail":
		// With a match, the unique index refuses this insert.
		return m.catalog.Write(m.into, nil, doc)
	}
	if doc, err = m.combine(old, doc); err != nil {
		return err
	}
	id := bsonx.Get(old, "_id")
	if v := bsonx.Get(doc, "_id"); given(v) && !bsonx.Equal(v, id, nil) {
		return errs.New(mongo.ImmutableField, "$merge failed to update the matching document, did you attempt to modify the _id?")
	}
	var out bsonx.Builder
	return m.catalog.Write(m.into, old, out.Add("_id", id).AddAll(bsonx.With(doc, "_id", missing)).Doc())
}

// byName sorts fields as $set and $setOnInsert add them, which is how MongoDB writes these modes.
func byName(doc bsonx.Doc) bsonx.Doc {
	values := maps.Collect(bsonx.Fields(doc))
	var out bsonx.Builder
	for _, name := range slices.Sorted(maps.Keys(values)) {
		out.Add(name, values[name])
	}
	return out.Doc()
}

func (m *merger) combine(old, doc bsonx.Doc) (bsonx.Doc, error) {
	switch m.whenMatched {
	case "replace":
		return doc, nil
	case "merge":
		merged := accumulate.Plain["$mergeObjects"](nil)
		err := errors.Join(merged.Add(bsonx.Document(old)), merged.Add(bsonx.Document(doc)))
		return merged.Result().Data, err
	}
	if err := m.bind(m.let, doc); err != nil {
		return nil, err
	}
	return m.update.Apply(old)
}
