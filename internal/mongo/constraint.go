package mongo

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// Constraint is one thing that a filter or a $jsonSchema asks of a document.
type Constraint struct {
	// Path is the field, with $[] for the elements of an array. It is empty for the document as a whole.
	Path string
	// Keyword is that of $jsonSchema, or an operator. One that says the same as a keyword is given as that keyword.
	Keyword string
	Value   bsonx.Value
}

// The keywords that several spellings have in common.
const (
	Required = "required"
	OfType   = "bsonType"
	OneOf    = "enum"
)

var sameKeyword = map[string]string{"type": OfType, "$type": OfType, "$in": OneOf, "$gte": "minimum", "$lte": "maximum"}

// Constraints takes a validator or a partial filter apart. A document must meet all the parts.
func Constraints(filter bsonx.Doc) (all []Constraint) {
	for name, value := range bsonx.Fields(filter) {
		first, _ := bsonx.First(bsonx.Nested(value))
		switch {
		case name == "$comment":
		case name == "$jsonSchema":
			all = appendSchema(all, "", bsonx.Nested(value))
		case name == "$and":
			for _, branch := range bsonx.Fields(bsonx.Nested(value)) {
				all = append(all, Constraints(bsonx.Nested(branch))...)
			}
		case strings.HasPrefix(name, "$"):
			all = append(all, Constraint{"", name, value})
		case value.Type == bsonx.TypeDocument && strings.HasPrefix(first, "$"):
			for operator, operand := range bsonx.Fields(value.Data) {
				all = append(all, condition(name, operator, operand))
			}
		default:
			all = append(all, condition(name, "$eq", value))
		}
	}
	return all
}

func condition(path, operator string, operand bsonx.Value) Constraint {
	if operator == "$exists" && bsonx.Truthy(operand) {
		return Constraint{Path: path, Keyword: Required}
	}
	return Constraint{path, cmp.Or(sameKeyword[operator], operator), operand}
}

func appendSchema(all []Constraint, path string, schema bsonx.Doc) []Constraint {
	below := func(name string) string { return strings.TrimPrefix(path+"."+name, ".") }
	for keyword, value := range bsonx.Fields(schema) {
		on, isBool := value.BooleanOK()
		switch keyword = cmp.Or(sameKeyword[keyword], keyword); {
		case keyword == "title", keyword == "description", keyword == OfType && path == "":
		case isBool && on == strings.HasPrefix(keyword, "additional"):
			// additionalProperties: true and uniqueItems: false ask nothing.
		case keyword == Required:
			for _, name := range bsonx.Texts(bsonx.Nested(value)) {
				all = append(all, Constraint{Path: below(name), Keyword: Required})
			}
		case keyword == "properties":
			for name, property := range bsonx.Fields(bsonx.Nested(value)) {
				all = appendSchema(all, below(name), bsonx.Nested(property))
			}
		case keyword == "items" && value.Type == bsonx.TypeDocument:
			all = appendSchema(all, below("$[]"), value.Data)
		case keyword == "allOf":
			for _, part := range bsonx.Fields(bsonx.Nested(value)) {
				all = appendSchema(all, path, bsonx.Nested(part))
			}
		default:
			all = append(all, Constraint{path, keyword, value})
		}
	}
	return all
}

// BoundOf is -1 for a keyword that sets a lower bound, 1 for one that sets an upper bound, and otherwise 0.
func BoundOf(keyword string) int {
	switch {
	case strings.HasPrefix(keyword, "min") || keyword == "$gt":
		return -1
	case strings.HasPrefix(keyword, "max") || keyword == "$lt":
		return 1
	}
	return 0
}

// Digest stands for the value, whatever the order of its fields and the width of its numbers. It is empty without a value.
// The order of an array counts only in an expression and in a value to equal.
func (c Constraint) Digest() string {
	if c.Value.Type == bsonx.TypeMissing {
		return ""
	}
	hasher := bsonx.Hasher{Number: bsonx.HashNumber, AnyArrayOrder: c.Keyword != "$expr" && c.Keyword != "$eq" && c.Keyword != "items"}
	return fmt.Sprintf("%08x", uint32(hasher.Hash(c.Value)))
}

// Types returns the names of the types that an [OfType] constraint allows, sorted.
func (c Constraint) Types() (names []string) {
	for _, value := range bsonx.OneOrMany(c.Value) {
		name := bsonx.Text(value)
		if code, ok := bsonx.Int(value); ok {
			name = bsonx.TypeName(bsonx.Type(code))
		}
		switch _, known := bsonx.TypeByName(name); {
		case name == "number":
			names = append(names, "decimal", "double", "int", "long")
		case name == "boolean":
			names = append(names, "bool")
		case known:
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Digest stands for some texts in a saved report. It is the same in every release, and too short to hold much of them.
func Digest(texts ...string) string {
	var hash uint64
	for _, text := range texts {
		hash = bsonx.Mix(hash, bsonx.HashText(text))
	}
	return fmt.Sprintf("%08x", uint32(hash))
}
