package update

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// MaxDepth is how deep a stored document may nest, as in MongoDB.
const MaxDepth = 180

// CheckID says why a value may not be a document's _id.
func CheckID(id bsonx.Value) error {
	switch id.Type {
	case bsonx.TypeArray, bsonx.TypeRegex, bsonx.TypeUndefined:
		return errs.New(mongo.InvalidIDField, "The '_id' value cannot be of type %s", bsonx.TypeName(id.Type))
	}
	return checkIDFields(bsonx.Nested(id))
}

func checkIDFields(doc []byte) error {
	for name, v := range bsonx.Fields(doc) {
		if strings.HasPrefix(name, "$") && name != "$ref" && name != "$id" && name != "$db" {
			return errs.New(mongo.DollarPrefixedFieldName, "_id fields may not contain '$'-prefixed fields: %s is not valid for storage.", name)
		}
		if err := checkIDFields(bsonx.Nested(v)); err != nil {
			return err
		}
	}
	return nil
}

func dollarPrefixed(name string) error {
	return errs.New(mongo.DollarPrefixedFieldName, "The dollar ($) prefixed field '%s' is not allowed at the top of an updated document", name)
}

var (
	errImmutableID = errs.New(mongo.ImmutableField, "Performing an update on the path '_id' would modify the immutable field '_id'")
	errArrayID     = errs.New(mongo.NotSingleValueField, "After applying the update, the (immutable) field '_id' was found to be an array")
	errTooLarge    = errs.New(mongo.BSONObjectTooLarge, "Resulting document after update is larger than %d", bsonx.MaxSize)
	errTooDeep     = errs.New(mongo.Overflow, "Document exceeds maximum nesting depth of %d", MaxDepth)
)

// checkStorable says why doc may not take the place of old.
func checkStorable(old, doc bsonx.Doc) error {
	if before, after := bsonx.Get(old, "_id"), bsonx.Get(doc, "_id"); !bsonx.Identical(before, after) {
		if err := CheckID(after); err != nil {
			return err
		}
		if before.Type != bsonx.TypeMissing && !bsonx.Equal(before, after, nil) {
			return errImmutableID
		}
	}
	if len(doc) > bsonx.MaxSize {
		return errTooLarge
	}
	if TooDeep(doc) {
		return errTooDeep
	}
	return nil
}

// TooDeep reports whether a document nests deeper than [MaxDepth]. An empty document or array adds no level.
func TooDeep(doc bsonx.Doc) bool { return nestsDeeper(doc, MaxDepth) }

func nestsDeeper(doc []byte, levels int) bool {
	const leastLevelSize = 7
	if len(doc) <= leastLevelSize*levels {
		return false
	}
	for _, v := range bsonx.Fields(doc) {
		if levels == 0 || nestsDeeper(bsonx.Nested(v), levels-1) {
			return true
		}
	}
	return false
}
