package query

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/regex"
)

// The keywords of JSON Schema that restrict documents.

func (k keyword) required() (test, error) {
	if k.value.Type != bsonx.TypeArray {
		return nil, k.mismatch("an array")
	}
	names, err := k.names(bsonx.Values(k.value.Data))
	return only(bsonx.TypeDocument, func(doc bsonx.Value) (bool, error) {
		return !slices.ContainsFunc(names, func(name string) bool {
			return bsonx.Path(doc.Data, name).Type == bsonx.TypeMissing
		}), nil
	}), err
}

func (k keyword) properties() (test, error) {
	tests, err := k.subschemas(bsonx.TypeDocument)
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
	}), err
}

// patternsOf compiles the field names of a patternProperties document.
func patternsOf(v bsonx.Value) ([]*regex.Regexp, error) {
	var patterns []*regex.Regexp
	for name := range bsonx.Fields(bsonx.Nested(v)) {
		re, err := regex.Compile(name, "")
		if err != nil {
			return nil, badValue("%v", err)
		}
		patterns = append(patterns, re)
	}
	return patterns, nil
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

func (k keyword) patternProperties() (test, error) {
	tests, err := k.subschemas(bsonx.TypeDocument)
	if err != nil {
		return nil, err
	}
	patterns, err := patternsOf(k.value)
	for i, re := range patterns {
		tests[i] = eachProperty(re.Match, tests[i])
	}
	return passing(tests, len(tests), len(tests)), err
}

func (k keyword) additionalProperties() (test, error) {
	t, err := k.schemaOrBool()
	if err != nil {
		return nil, err
	}
	patterns, err := patternsOf(k.neighbour("patternProperties"))
	listed := bsonx.Names(bsonx.Nested(k.neighbour("properties")))
	return eachProperty(func(name string) (bool, error) {
		for _, re := range patterns {
			if matched, err := re.Match(name); matched || err != nil {
				return false, err
			}
		}
		return !slices.Contains(listed, name), nil
	}, t), err
}

func (k keyword) dependencies() (test, error) {
	if k.value.Type != bsonx.TypeDocument {
		return nil, k.mismatch("an object")
	}
	var tests []test
	for name, v := range bsonx.Fields(k.value.Data) {
		t, err := compileSchema(v, k.root)
		if v.Type == bsonx.TypeArray {
			t, err = keyword{name: k.name, value: v}.required()
		}
		if err != nil {
			return nil, err
		}
		tests = append(tests, func(doc bsonx.Value) (bool, error) {
			if bsonx.Path(doc.Data, name).Type == bsonx.TypeMissing {
				return true, nil
			}
			return t(doc)
		})
	}
	return only(bsonx.TypeDocument, passing(tests, len(tests), len(tests))), nil
}
