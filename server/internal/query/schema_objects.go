package query

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/regex"
)

// The keywords of JSON Schema that restrict documents.

func (k keyword) required() test {
	k.need(k.value.Type == bsonx.TypeArray, "an array")
	names := k.names(bsonx.Values(bsonx.Nested(k.value)))
	return only(bsonx.TypeDocument, func(doc bsonx.Value) (bool, error) {
		return !slices.ContainsFunc(names, func(name string) bool {
			return bsonx.Path(doc.Data, name).Type == bsonx.TypeMissing
		}), nil
	})
}

func (k keyword) properties() test {
	tests := k.subschemas(bsonx.TypeDocument)
	names := bsonx.Names(bsonx.Nested(k.value))
	return only(bsonx.TypeDocument, func(doc bsonx.Value) (bool, error) {
		for i, name := range names {
			if v := bsonx.Path(doc.Data, name); v.Type != bsonx.TypeMissing {
				if passed, err := tests[i](v); !passed {
					return false, err
				}
			}
		}
		return true, nil
	})
}

// patternsOf compiles the field names of a patternProperties document.
func (k keyword) patternsOf(v bsonx.Value) (patterns []*regex.Regexp) {
	for name := range bsonx.Fields(bsonx.Nested(v)) {
		re, err := regex.Compile(name, "")
		if err != nil {
			k.check(badValue("%v", err))
		}
		patterns = append(patterns, re)
	}
	return patterns
}

// eachProperty applies a test to the fields whose names are chosen.
func eachProperty(chosen func(name string) (bool, error), t test) test {
	return only(bsonx.TypeDocument, func(doc bsonx.Value) (bool, error) {
		for name, v := range bsonx.Fields(doc.Data) {
			applies, err := chosen(name)
			if err != nil {
				return false, err
			}
			if applies {
				if passed, err := t(v); !passed {
					return false, err
				}
			}
		}
		return true, nil
	})
}

func (k keyword) patternProperties() test {
	tests := k.subschemas(bsonx.TypeDocument)
	for i, re := range k.patternsOf(k.value) {
		tests[i] = eachProperty(re.Match, tests[i])
	}
	return passing(tests, len(tests), len(tests))
}

func (k keyword) additionalProperties() test {
	t := k.schemaOrBool()
	patterns := k.patternsOf(k.neighbour("patternProperties"))
	listed := bsonx.Names(bsonx.Nested(k.neighbour("properties")))
	return eachProperty(func(name string) (bool, error) {
		for _, re := range patterns {
			if matched, err := re.Match(name); matched || err != nil {
				return false, err
			}
		}
		return !slices.Contains(listed, name), nil
	}, t)
}

func (k keyword) dependencies() test {
	k.need(k.value.Type == bsonx.TypeDocument, "an object")
	var tests []test
	for name, v := range bsonx.Fields(bsonx.Nested(k.value)) {
		var t test
		if v.Type == bsonx.TypeArray {
			t = keyword{name: k.name, value: v, err: k.err}.required()
		} else {
			t = k.subschema(v, k.root)
		}
		tests = append(tests, func(doc bsonx.Value) (bool, error) {
			if bsonx.Path(doc.Data, name).Type == bsonx.TypeMissing {
				return true, nil
			}
			return t(doc)
		})
	}
	return only(bsonx.TypeDocument, passing(tests, len(tests), len(tests)))
}
