package command

import (
	"cmp"
	"math"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/collation"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
)

// keptOptions are the options that a collection keeps, in the order in which they are listed.
var keptOptions = schema{
	{"capped", flag}, {"size", numeric}, {"max", numeric}, {"changeStreamPreAndPostImages", object},
	{"storageEngine", object}, {"indexOptionDefaults", object}, {"validator", object}, {"validationLevel", text},
	{"validationAction", text}, {"viewOn", text}, {"pipeline", objects}, {"collation", object},
	{"clusteredIndex", anything}, {"expireAfterSeconds", numeric}, {"timeseries", object},
}

// newOptions checks the options of a collection or a view, and returns them as they are listed.
func (c *call) newOptions(f fields) (bsonx.Doc, error) {
	if f.has("encryptedFields") {
		return nil, errs.Unsupported("encryptedFields")
	}
	for _, step := range []func(fields) (fields, error){
		cappedOptions, c.validatorOptions, viewOptions, collationOption, imagesOption, clusteredOption, c.timeSeriesOption, expiryOption,
	} {
		var err error
		if f, err = step(f); err != nil {
			return nil, err
		}
	}
	return f.arrange(keptOptions), nil
}

// unlessRestoring drops the refusal of a definition that an earlier release took, while a data directory comes back.
func (c *call) unlessRestoring(refusal error) error {
	if c.engine.store.Restoring {
		return nil
	}
	return refusal
}

func cappedOptions(f fields) (fields, error) {
	const maxCappedSize = 1 << 50
	switch capped := f.bool("capped"); {
	case !capped && (f.has("size") || f.has("max")):
		return nil, errs.New(mongo.InvalidOptions, "the 'capped' field needs to be true when either the 'size' or 'max' fields are present")
	case !capped:
		return f.with("capped", bsonx.Value{}), nil
	case !f.has("size"):
		return nil, errs.New(mongo.InvalidOptions, "the 'size' field is required when 'capped' is true")
	case f.int("size") < 1 || f.int("size") > maxCappedSize:
		return nil, errs.New(mongo.BadValue, "BSON field 'size' value must be between 1 and %d, actual value '%d'", int64(maxCappedSize), f.int("size"))
	case f.int("max") > math.MaxInt32:
		return nil, errs.New(mongo.BadValue, "BSON field 'max' value must be < 2^31, actual value '%d'", f.int("max"))
	}
	var limit bsonx.Value
	if f.int("max") > 0 {
		limit = bsonx.Integer(f.int("max"))
	} else if f.has("max") {
		limit = bsonx.Int32(math.MaxInt32)
	}
	return f.with("capped", bsonx.Bool(true)).with("size", bsonx.Integer(f.int("size"))).with("max", limit), nil
}

func (c *call) validatorOptions(f fields) (fields, error) {
	err := cmp.Or(f.oneOf(c.name, "validationLevel", "off", "strict", "moderate"), f.oneOf(c.name, "validationAction", "error", "warn"))
	if err != nil || !bsonx.Filled(f.doc("validator")) {
		return f.with("validator", bsonx.Value{}), err
	}
	env, err := c.env(nil, f)
	if err != nil {
		return nil, err
	}
	_, err = query.Compile(f.doc("validator"), env)
	return f, err
}

func viewOptions(f fields) (fields, error) {
	switch {
	case !f.has("viewOn") && f.has("pipeline"):
		return nil, errs.New(mongo.InvalidOptions, "'pipeline' requires 'viewOn' to also be specified")
	case !f.has("viewOn"):
		return f, nil
	case f.text("viewOn") == "":
		return nil, errs.New(mongo.BadValue, "'viewOn' cannot be empty")
	}
	for _, option := range keptOptions {
		if name := option.name; f.has(name) && name != "viewOn" && name != "pipeline" && name != "collation" {
			return nil, errs.New(mongo.InvalidOptions, "option not supported on a view: %s", name)
		}
	}
	if !f.has("pipeline") {
		f = f.with("pipeline", bsonx.Array())
	}
	return f, nil
}

// collationOption spells out a collation, and leaves out the simple one.
func collationOption(f fields) (fields, error) {
	collator, err := collation.Parse(f.doc("collation"))
	if collator == nil {
		return f.with("collation", bsonx.Value{}), err
	}
	return f.with("collation", bsonx.Document(collation.Spec(collator))), nil
}

func imagesOption(f fields) (fields, error) {
	const name = "changeStreamPreAndPostImages"
	if !f.has(name) {
		return f, nil
	}
	images, err := schema{{"enabled", boolean | required}}.parse(nil, name, f.doc(name))
	if !images.bool("enabled") {
		f = f.with(name, bsonx.Value{})
	}
	return f, err
}

func clusteredOption(f fields) (fields, error) {
	const name = "clusteredIndex"
	if !f.bool(name) {
		return f.with(name, bsonx.Value{}), nil
	}
	index, err := schema{{"v", numeric}, {"key", object | required}, {"name", text}, {"unique", flag | required}}.parse(nil, name, f.doc(name))
	switch err := cmp.Or(object.check("create", name, f.get(name)), err); {
	case err != nil:
		return nil, err
	case !bsonx.Equal(index.get("key"), bsonx.Document(idKey), nil):
		return nil, errs.New(mongo.InvalidIndexSpecificationOption, "The clusteredIndex option is only supported for key: {_id: 1}")
	case !index.bool("unique"):
		return nil, errs.New(5979700, "The clusteredIndex option requires unique: true to be specified")
	}
	spec := begin("v", bsonx.Int32(2)).Add("key", bsonx.Document(idKey)).
		Add("name", bsonx.String(cmp.Or(index.text("name"), mongo.IDIndex))).Add("unique", bsonx.Bool(true))
	return f.with(name, spec.Document()), nil
}

func expiryOption(f fields) (fields, error) {
	const name = "expireAfterSeconds"
	switch {
	case !f.has(name):
		return f, nil
	case !f.has("timeseries") && !f.has("clusteredIndex"):
		return nil, errs.New(mongo.InvalidOptions, "'%s' is only supported on time-series collections or when the 'clusteredIndex' option is specified", name)
	case !bsonx.IsNumber(f.get(name)) || f.int(name) < 0:
		return nil, errs.New(mongo.InvalidOptions, "'%s' must be a number that is not negative", name)
	}
	return f.with(name, bsonx.Int64(f.int(name))), nil
}
