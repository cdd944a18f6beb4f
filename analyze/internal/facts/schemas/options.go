package schemas

import (
	"cmp"
	"slices"
	"unique"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// ownExpiry is the name of the [Index] that stands for a collection's own expireAfterSeconds.
const ownExpiry = "(collection)"

// Validator is a collection's validation. Level and Action are empty where the input does not show them.
type Validator struct {
	Level, Action string
	// Declared is set if the input gave the rules, and Repeated if it did so by create, which a migration does only once.
	Declared, Repeated bool
	// rules is shared, since a suite may give one validator to thousands of collections. It is zero if they are unknown.
	rules unique.Handle[string]
}

// Rules returns the validator's filter, and whether the input shows it.
func (v Validator) Rules() (bsonx.Doc, bool) {
	if v.rules == (unique.Handle[string]{}) {
		return nil, false
	}
	return bsonx.Doc(v.rules.Value()), true
}

// create takes the options of a collection that is there already for what the application wants it to have.
func (c *collection) create(op *history.Op) {
	body, exists := op.Request().Body, op.Code() == mongo.NamespaceExists
	if op.Outcome() == history.Failed && !op.Ran() && !exists {
		return
	}
	// Workers that start together race to make a collection, so a refusal can come first.
	c.existed = exists && (c.existed || !c.used)
	c.filled = c.filled || bsonx.Has(body, "viewOn")
	c.use()
	switch {
	case !exists:
		// From MongoDB 7.0 on, create also succeeds if the collection is there with the same options.
		c.described, c.changed = true, op.Reply().At.Time
		c.setOptions(body, true)
	case !c.described && !c.made && bsonx.Has(body, "validator"):
		c.setOptions(body, true)
	}
	c.validator.Repeated = c.validator.Repeated || c.validator.Declared && bsonx.Has(body, "validator")
}

// listedAs takes a collection's entry in listCollections. With nameOnly it has no options.
func (c *collection) listedAs(options bsonx.Doc, op *history.Op) {
	c.existed = c.existed || !c.used && !c.made && !c.filled
	if options != nil && !op.Request().At.Time.Before(c.changed) {
		earlier := c.validator
		c.described = true
		c.setOptions(options, false)
		c.validator.Declared, c.validator.Repeated = earlier.Declared, earlier.Repeated
	}
}

// setOptions takes all the options of a collection.
func (c *collection) setOptions(options bsonx.Doc, declared bool) {
	c.validator = Validator{Level: "strict", Action: "error", rules: unique.Make("")}
	c.validator.modify(options, declared)
	field, seconds, expires := mongo.OwnTTL(options)
	if field == "" {
		return
	}
	if own := c.find(mongo.IndexSpec{Name: ownExpiry}); own != nil {
		own.TTL, own.Expires, own.Declared = seconds, expires, own.Declared || declared
		return
	}
	key := slices.Clone(bsonx.Object(field, bsonx.Int32(1)).Data)
	c.indexes = append(c.indexes, Index{
		IndexSpec: mongo.IndexSpec{Name: ownExpiry, Key: key, TTL: seconds, Expires: expires},
		Own:       true, Declared: declared, Repeated: declared, Seeded: c.listed && !declared,
	})
}

func (v *Validator) modify(options bsonx.Doc, declared bool) {
	if rules := bsonx.Nested(bsonx.Get(options, "validator")); rules != nil {
		v.rules, v.Declared = unique.Make(string(rules)), declared
	}
	v.Level = cmp.Or(bounded.Clip(bsonx.Text(bsonx.Get(options, "validationLevel"))), v.Level)
	v.Action = cmp.Or(bounded.Clip(bsonx.Text(bsonx.Get(options, "validationAction"))), v.Action)
}

func (c *collection) modify(op *history.Op) {
	body := op.Request().Body
	if op.Outcome() == history.Failed && !op.Ran() || bsonx.Truthy(bsonx.Get(body, "dryRun")) {
		return
	}
	c.use()
	c.changed = op.Reply().At.Time
	if c.made && !c.described {
		c.setOptions(nil, false)
	}
	c.described = c.described || c.made || bsonx.Has(body, "validator")
	c.validator.modify(body, true)
	if change := bsonx.Nested(bsonx.Get(body, "index")); change != nil {
		c.modifyIndex(mongo.CopyIndexSpec(change))
	}
	if own := c.find(mongo.IndexSpec{Name: ownExpiry}); own != nil && bsonx.Has(body, "expireAfterSeconds") {
		own.TTL, own.Expires = bsonx.Int(bsonx.Get(body, "expireAfterSeconds"))
	}
}
