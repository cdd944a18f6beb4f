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
	// err is the first mistake in the outermost schema. Reading goes on past it, but no test is then run.
	err *error
}

func (k keyword) check(err error) {
	if *k.err == nil {
		*k.err = err
	}
}

// need records a mismatch unless the value is of the kind that the keyword wants.
func (k keyword) need(ok bool, want string) {
	if !ok {
		k.check(errs.New(mongo.TypeMismatch, "$jsonSchema keyword '%s' must be %s", k.name, want))
	}
}

func (k keyword) invalid(reason string) {
	k.check(errs.New(mongo.FailedToParse, "$jsonSchema keyword '%s' %s", k.name, reason))
}

func (k keyword) neighbour(name string) bsonx.Value { return bsonx.Get(k.schema, name) }

// keywordKind compiles a keyword. It gives a nil test for one that restricts nothing by itself.
type keywordKind struct {
	name    string
	compile func(keyword) test
}

// keywordKinds are in the order in which MongoDB reads keywords, after refusing unknown ones. That
// decides which of several mistakes is reported. It is filled in init because keywords hold schemas.
var keywordKinds []keywordKind

func init() {
	keywordKinds = []keywordKind{
		{"description", keyword.annotation}, {"title", keyword.annotation}, {"type", keyword.types}, {"bsonType", keyword.types},
		{"pattern", keyword.pattern}, {"maxLength", counting(bsonx.TypeString)}, {"minLength", counting(bsonx.TypeString)},
		{"multipleOf", keyword.multipleOf},
		{"maximum", keyword.bound}, {"exclusiveMaximum", keyword.exclusive}, {"minimum", keyword.bound}, {"exclusiveMinimum", keyword.exclusive},
		{"minItems", counting(bsonx.TypeArray)}, {"maxItems", counting(bsonx.TypeArray)}, {"uniqueItems", keyword.uniqueItems},
		{"items", keyword.items}, {"additionalItems", keyword.additionalItems},
		{"required", keyword.required}, {"properties", keyword.properties},
		{"patternProperties", keyword.patternProperties}, {"additionalProperties", keyword.additionalProperties},
		{"minProperties", counting(bsonx.TypeDocument)}, {"maxProperties", counting(bsonx.TypeDocument)}, {"dependencies", keyword.dependencies},
		{"allOf", keyword.combination}, {"anyOf", keyword.combination}, {"oneOf", keyword.combination}, {"not", keyword.not},
		{"enum", keyword.enum},
	}
}

// rank is the keyword's place in keywordKinds, or -1.
func (k keyword) rank() int {
	return slices.IndexFunc(keywordKinds, func(kind keywordKind) bool { return kind.name == k.name })
}

// compileSchema reads a JSON Schema, in MongoDB's dialect of draft 4.
func compileSchema(schema bsonx.Value) (t test, err error) {
	t = keyword{err: &err}.subschema(schema, true)
	return t, err
}

func (k keyword) subschema(schema bsonx.Value, root bool) test {
	if schema.Type != bsonx.TypeDocument {
		k.check(errs.New(mongo.TypeMismatch, "a $jsonSchema must be an object"))
	}
	if *k.err != nil {
		return nil
	}
	keywords := make([]keyword, 0, bsonx.Len(schema.Data))
	for name, v := range bsonx.Fields(schema.Data) {
		keywords = append(keywords, keyword{name, v, schema.Data, root, k.err})
	}
	slices.SortStableFunc(keywords, func(a, b keyword) int { return a.rank() - b.rank() })
	var tests []test
	for _, k := range keywords {
		if k.name == "encrypt" || k.name == "encryptMetadata" {
			k.check(errs.Unsupported("$jsonSchema keyword " + k.name))
		} else if rank := k.rank(); rank < 0 {
			k.invalid("is unknown or not supported")
		} else if t := keywordKinds[rank].compile(k); t != nil {
			tests = append(tests, t)
		}
	}
	return passing(tests, len(tests), len(tests))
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

// annotation is a keyword that is only for people to read.
func (k keyword) annotation() test {
	k.need(k.value.Type == bsonx.TypeString, "a string")
	return nil
}

func (k keyword) not() test { return passing([]test{k.subschema(k.value, k.root)}, 0, 0) }

var jsonTypes = map[string]string{
	"object": "object", "array": "array", "number": "number", "boolean": "bool", "string": "string", "null": "null",
}

func (k keyword) types() test {
	if k.name == "type" && k.neighbour("bsonType").Type != bsonx.TypeMissing {
		k.invalid("cannot be given together with 'bsonType'")
	}
	var set typeSet
	for _, name := range k.names(bsonx.OneOrMany(k.value)) {
		if name == "integer" {
			k.invalid("does not support the type 'integer'")
		}
		if k.name == "type" {
			name = jsonTypes[name]
			if name == "" {
				k.check(badValue("$jsonSchema keyword 'type' names an unknown type"))
			}
		}
		k.check(set.addNamed(name))
	}
	return func(v bsonx.Value) (bool, error) { return set[v.Type], nil }
}

// names reads one or more distinct strings.
func (k keyword) names(values []bsonx.Value) (names []string) {
	for _, v := range values {
		k.need(v.Type == bsonx.TypeString, "made of strings")
		names = append(names, bsonx.Text(v))
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if len(values) == 0 || len(names) < len(values) {
		k.invalid("cannot be empty or hold duplicates")
	}
	return names
}

func (k keyword) enum() test {
	k.need(k.value.Type == bsonx.TypeArray, "an array")
	allowed := unorderedSet(bsonx.Nested(k.value))
	if len(allowed) == 0 || len(allowed) < bsonx.Len(k.value.Data) {
		k.invalid("cannot be empty or hold duplicates")
	}
	return func(v bsonx.Value) (bool, error) { return allowed[unorderedKey(v)], nil }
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
func (k keyword) subschemas(container bsonx.Type) (tests []test) {
	want := "an object"
	if container == bsonx.TypeArray {
		want = "an array"
	}
	k.need(k.value.Type == container, want)
	for _, v := range bsonx.Fields(bsonx.Nested(k.value)) {
		tests = append(tests, k.subschema(v, k.root && container == bsonx.TypeArray && k.name != "items"))
	}
	return tests
}

func (k keyword) combination() test {
	tests := k.subschemas(bsonx.TypeArray)
	switch {
	case len(tests) == 0:
		k.check(badValue("$jsonSchema keyword '%s' must be a nonempty array", k.name))
	case k.name == "allOf":
		return passing(tests, len(tests), len(tests))
	case k.name == "anyOf":
		return passing(tests, 1, len(tests))
	}
	return passing(tests, 1, 1)
}
