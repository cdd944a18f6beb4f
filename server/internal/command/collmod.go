package command

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

var (
	collModFields = schema{
		{"index", object}, {"validator", object}, {"validationLevel", text}, {"validationAction", text},
		{"viewOn", text}, {"pipeline", objects}, {"changeStreamPreAndPostImages", object}, {"expireAfterSeconds", anything},
		{"cappedSize", numeric}, {"cappedMax", numeric}, {"timeseries", object}, {"dryRun", flag},
	}
	collModIndexFields = schema{
		{"name", text}, {"keyPattern", object}, {"expireAfterSeconds", numeric}, {"hidden", flag}, {"unique", flag}, {"prepareUnique", flag},
	}
)

func (c *call) collMod(ns mongo.Namespace) error {
	coll := c.collection(ns)
	if coll == nil {
		return errs.New(mongo.NamespaceNotFound, "ns does not exist")
	}
	options, err := c.modifiedOptions(coll)
	if err != nil {
		return err
	}
	var index *store.Index
	if c.fields.has("index") {
		if index, err = c.modifiedIndex(coll); err != nil {
			return err
		}
	}
	if c.fields.bool("dryRun") {
		return nil
	}
	var request bsonx.Builder
	for _, f := range c.fields {
		request.Add(f.name, f.value)
	}
	return c.atomically(func() error {
		if coll.IsView() {
			if err := c.defineView(store.NewMeta(ns, coll.UUID, options)); err != nil {
				return err
			}
		}
		return c.txn.Modify(coll, options, index, request.Doc())
	})
}

func (c *call) modifiedOptions(coll *store.Collection) (bsonx.Doc, error) {
	options := fieldsOf(coll.Options)
	for _, f := range c.fields {
		switch name := f.name; {
		case name == "dryRun":
		case coll.IsView() != (name == "viewOn" || name == "pipeline"):
			return nil, errs.New(mongo.InvalidOptions, "option not supported on this kind of collection: %s", name)
		case name == "cappedSize":
			options = options.with("size", f.value)
		case name == "cappedMax":
			options = options.with("max", f.value)
		case name == "expireAfterSeconds" && bsonx.Text(f.value) == "off":
			options = options.with(name, bsonx.Value{})
		case name == "timeseries":
			series, err := modifiedSeries(options.doc(name), f.value.Data)
			if err != nil {
				return nil, err
			}
			options = options.with(name, bsonx.Document(series))
		default:
			options = options.with(name, f.value)
		}
	}
	// Any change to validation makes MongoDB list its defaults.
	if c.fields.has("validator") || c.fields.has("validationLevel") || c.fields.has("validationAction") {
		options = append(options, namedValue{"validationLevel", bsonx.String("strict")}, namedValue{"validationAction", bsonx.String("error")})
	}
	return c.newOptions(options)
}

// modifiedIndex returns the index with its new options, and replies with what changes.
func (c *call) modifiedIndex(coll *store.Collection) (*store.Index, error) {
	f, err := collModIndexFields.parse(nil, "collMod.index", c.fields.doc("index"))
	switch {
	case err != nil:
		return nil, err
	case f.has("name") == f.has("keyPattern"):
		return nil, errs.New(mongo.InvalidOptions, "Must specify either index name or key pattern.")
	case len(f) == 1:
		return nil, errs.New(mongo.InvalidOptions, "no expireAfterSeconds, hidden, unique, or prepareUnique field")
	}
	which := f.get("name")
	if !present(which) {
		which = f.get("keyPattern")
	}
	index, err := findIndex(coll, which)
	if err != nil {
		return nil, err
	}
	if index.Name == mongo.IDIndex {
		return nil, errs.New(mongo.BadValue, "can't change the _id index")
	}
	spec := fieldsOf(index.Spec)
	if f.has("expireAfterSeconds") {
		if spec, err = c.modifyExpiry(spec, f.int("expireAfterSeconds")); err != nil {
			return nil, err
		}
	}
	for _, option := range []string{"hidden", "prepareUnique"} {
		if f.has(option) && f.bool(option) != spec.bool(option) {
			c.add(option+"_old", bsonx.Bool(spec.bool(option)))
			c.add(option+"_new", bsonx.Bool(f.bool(option)))
			spec = spec.with(option, trueOrMissing(f.bool(option)))
		}
	}
	if f.has("unique") && (!f.bool("unique") || !index.Unique) {
		if err := checkConvertible(coll, index, f.bool("unique")); err != nil {
			return nil, err
		}
		c.add("unique_new", bsonx.Bool(true))
		spec = spec.with("unique", bsonx.Bool(true)).with("prepareUnique", bsonx.Value{})
	}
	return store.NewIndex(spec.arrange(indexFields))
}

func (c *call) modifyExpiry(spec fields, seconds int64) (fields, error) {
	const name = "expireAfterSeconds"
	if err := checkExpiry(mongo.InvalidOptions, spec.doc("key"), bsonx.Int64(seconds)); err != nil {
		return nil, err
	}
	if spec.has(name) {
		c.add(name+"_old", bsonx.Int64(spec.int(name)))
	}
	c.add(name+"_new", bsonx.Int64(seconds))
	return spec.with(name, bsonx.Int32(int32(seconds))), nil
}

// checkConvertible says why an index cannot be made unique.
func checkConvertible(coll *store.Collection, index *store.Index, unique bool) error {
	// Violations are listed up to this many bytes, as in MongoDB.
	const maxViolations = 8 << 20
	switch {
	case !unique:
		return errs.New(mongo.BadValue, "'Unique: false' option is not supported")
	case !bsonx.Truthy(bsonx.Get(index.Spec, "prepareUnique")):
		return errs.New(mongo.InvalidOptions, "Cannot make index unique with 'prepareUnique=false'. Run collMod to set it first.")
	}
	var violations bsonx.Builder
	for _, group := range index.Duplicates() {
		var ids bsonx.Builder
		for i := 0; i < len(group) && violations.Size()+ids.Size() < maxViolations; i++ {
			ids.Push(bsonx.Get(coll.Record(group[i]), "_id"))
		}
		if ids.Len() > 0 {
			violations.Push(bsonx.Object("ids", ids.Array()))
		}
	}
	if violations.Len() == 0 {
		return nil
	}
	return &errs.Error{
		Code:    mongo.CannotConvertIndexToUnique,
		Message: "Cannot convert the index to unique. Please resolve conflicting documents before running collMod again.",
		Extra:   single("violations", violations.Array()),
	}
}
