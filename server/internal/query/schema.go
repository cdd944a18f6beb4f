package query

import (
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// keyword is one keyword of a JSON Schema, with the schema that holds it,
// since some are read together with their neighbours.
type keyword struct {
	name   string
	value  bsonx.Value
	schema bsonx.Doc
	// root says that the schema describes the whole document.
	root bool
}

func (k keyword) mismatch(want string) error {
	return errs.New(mongo.TypeMismatch, "$jsonSchema keyword '%s' must be %s", k.name, want)
}

func (k keyword) invalid(reason string) error {
	return errs.New(mongo.FailedToParse, "$jsonSchema keyword '%s' %s", k.name, reason)
}

func (k keyword) neighbour(name string) bsonx.Value { return bsonx.Get(k.schema, name) }

// keywordOrder is that in which MongoDB reads keywords, after refusing unknown
// ones. It decides which of several mistakes is reported.
var keywordOrder = strings.Fields(`description title type bsonType pattern maxLength minLength multipleOf
	maximum exclusiveMaximum minimum exclusiveMinimum minItems maxItems uniqueItems items additionalItems
	required properties patternProperties additionalProperties minProperties maxProperties dependencies
	allOf anyOf oneOf not enum`)

// compileSchema reads a JSON Schema, in MongoDB's dialect of draft 4.
func compileSchema(schema bsonx.Value, root bool) (test, error) {
	if schema.Type != bsonx.TypeDocument {
		return nil, errs.New(mongo.TypeMismatch, "a $jsonSchema must be an object")
	}
	var keywords []keyword
	for name, v := range bsonx.Fields(schema.Data) {
		keywords = append(keywords, keyword{name, v, schema.Data, root})
	}
	slices.SortStableFunc(keywords, func(a, b keyword) int {
		return slices.Index(keywordOrder, a.name) - slices.Index(keywordOrder, b.name)
	})
	var tests []test
	for _, k := range keywords {
		t, err := k.compile()
		if err != nil {
			return nil, err
		}
		if t != nil {
			tests = append(tests, t)
		}
	}
	return passing(tests, len(tests), len(tests)), nil
}

// passing requires that a value pass from least to most of the tests.
func passing(tests []test, least, most int) test {
	return func(v bsonx.Value) (bool, error) {
		count := 0
		for _, t := range tests {
			passed, err := t(v)
			if err != nil {
				return false, err
			}
			if passed {
				count++
			}
		}
		return least <= count && count <= most, nil
	}
}

// only applies a test to values of one type, or of any numeric type, and passes the others.
func only(kind bsonx.Type, t test) test {
	return func(v bsonx.Value) (bool, error) {
		if v.Type == kind || kind == bsonx.TypeDouble && bsonx.IsNumber(v) {
			return t(v)
		}
		return true, nil
	}
}

// compile returns a nil test for a keyword that restricts nothing by itself.
func (k keyword) compile() (test, error) {
	switch k.name {
	case "title", "description":
		if k.value.Type != bsonx.TypeString {
			return nil, k.mismatch("a string")
		}
		return nil, nil
	case "type", "bsonType":
		return k.types()
	case "enum":
		return k.enum()
	case "allOf", "anyOf", "oneOf":
		return k.combination()
	case "not":
		t, err := compileSchema(k.value, k.root)
		return passing([]test{t}, 0, 0), err
	case "minimum", "maximum":
		return k.bound()
	case "exclusiveMinimum", "exclusiveMaximum":
		return nil, k.exclusive()
	case "multipleOf":
		return k.multipleOf()
	case "pattern":
		return k.pattern()
	case "minLength", "maxLength":
		return k.count(bsonx.TypeString)
	case "minItems", "maxItems":
		return k.count(bsonx.TypeArray)
	case "minProperties", "maxProperties":
		return k.count(bsonx.TypeDocument)
	case "uniqueItems":
		return k.uniqueItems()
	case "items":
		return k.items()
	case "additionalItems":
		return k.additionalItems()
	case "required":
		return k.required()
	case "properties":
		return k.properties()
	case "patternProperties":
		return k.patternProperties()
	case "additionalProperties":
		return k.additionalProperties()
	case "dependencies":
		return k.dependencies()
	case "encrypt", "encryptMetadata":
		return nil, errs.Unsupported("$jsonSchema keyword " + k.name)
	}
	return nil, k.invalid("is unknown or not supported")
}

var jsonTypes = map[string]string{
	"object": "object", "array": "array", "number": "number", "boolean": "bool", "string": "string", "null": "null",
}

func (k keyword) types() (test, error) {
	if k.name == "type" && k.neighbour("bsonType").Type != bsonx.TypeMissing {
		return nil, k.invalid("cannot be given together with 'bsonType'")
	}
	names, err := k.names(bsonx.OneOrMany(k.value))
	if err != nil {
		return nil, err
	}
	var set typeSet
	for _, name := range names {
		if name == "integer" {
			return nil, k.invalid("does not support the type 'integer'")
		}
		if k.name == "type" {
			if name = jsonTypes[name]; name == "" {
				return nil, badValue("$jsonSchema keyword 'type' names an unknown type")
			}
		}
		if err := set.addNamed(name); err != nil {
			return nil, err
		}
	}
	return func(v bsonx.Value) (bool, error) { return set[v.Type], nil }, nil
}

// names reads one or more distinct strings.
func (k keyword) names(values []bsonx.Value) ([]string, error) {
	var names []string
	for _, v := range values {
		if v.Type != bsonx.TypeString {
			return nil, k.mismatch("made of strings")
		}
		names = append(names, bsonx.Text(v))
	}
	if slices.Sort(names); len(values) == 0 || len(slices.Compact(names)) < len(values) {
		return nil, k.invalid("cannot be empty or hold duplicates")
	}
	return names, nil
}

func (k keyword) enum() (test, error) {
	if k.value.Type != bsonx.TypeArray {
		return nil, k.mismatch("an array")
	}
	allowed := unorderedSet(k.value.Data)
	if len(allowed) == 0 || len(allowed) < bsonx.Len(k.value.Data) {
		return nil, k.invalid("cannot be empty or hold duplicates")
	}
	return func(v bsonx.Value) (bool, error) { return allowed[unorderedKey(v)], nil }, nil
}

func unorderedSet(array []byte) map[string]bool {
	set := map[string]bool{}
	for _, v := range bsonx.Fields(array) {
		set[unorderedKey(v)] = true
	}
	return set
}

// unorderedKey is the same for values that JSON Schema holds equal, to which field order is nothing.
func unorderedKey(v bsonx.Value) string {
	if bsonx.Nested(v) == nil {
		return string(bsonx.AppendKey(nil, v, nil))
	}
	var fields []string
	for name, field := range bsonx.Fields(v.Data) {
		fields = append(fields, "\x01"+name+"\x00"+unorderedKey(field))
	}
	slices.Sort(fields)
	return string(bsonx.Rank(v.Type)) + strings.Join(fields, "") + "\x00"
}

// subschemas compiles each value in the keyword's array or document.
func (k keyword) subschemas(container bsonx.Type) ([]test, error) {
	if k.value.Type != container {
		return nil, k.mismatch("an " + bsonx.TypeName(container))
	}
	var tests []test
	for _, v := range bsonx.Fields(k.value.Data) {
		t, err := compileSchema(v, k.root && container == bsonx.TypeArray && k.name != "items")
		if err != nil {
			return nil, err
		}
		tests = append(tests, t)
	}
	return tests, nil
}

func (k keyword) combination() (test, error) {
	tests, err := k.subschemas(bsonx.TypeArray)
	switch {
	case err != nil:
		return nil, err
	case len(tests) == 0:
		return nil, badValue("$jsonSchema keyword '%s' must be a nonempty array", k.name)
	case k.name == "allOf":
		return passing(tests, len(tests), len(tests)), nil
	case k.name == "anyOf":
		return passing(tests, 1, len(tests)), nil
	}
	return passing(tests, 1, 1), nil
}
