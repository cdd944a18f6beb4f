package query

import (
	"strings"
	"unicode/utf8"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/number"
	"github.com/mongosleuth/mongosleuth/server/internal/regex"
)

// The keywords of JSON Schema that restrict numbers, strings and arrays.

func (k keyword) bound() (test, error) {
	if !bsonx.IsNumber(k.value) {
		return nil, k.mismatch("a number")
	}
	op, strict, flag := Gte, Gt, "exclusiveMinimum"
	if k.name == "maximum" {
		op, strict, flag = Lte, Lt, "exclusiveMaximum"
	}
	if bsonx.Truthy(k.neighbour(flag)) {
		op = strict
	}
	return only(bsonx.TypeDouble, func(v bsonx.Value) (bool, error) {
		return new(matcher).compare(op, v, k.value), nil
	}), nil
}

func (k keyword) exclusive() error {
	bound := strings.ToLower(strings.TrimPrefix(k.name, "exclusive"))
	switch {
	case k.neighbour(bound).Type == bsonx.TypeMissing:
		return k.invalid("needs '" + bound + "'")
	case k.value.Type != bsonx.TypeBool:
		return k.mismatch("a boolean")
	}
	return nil
}

func (k keyword) multipleOf() (test, error) {
	divisor, ok := number.Of(k.value)
	switch {
	case !ok:
		return nil, k.mismatch("a number")
	case divisor.Sign() <= 0 && !divisor.IsNaN():
		return nil, k.invalid("must have a positive value")
	case !divisor.IsFinite():
		return nil, badValue("$jsonSchema keyword 'multipleOf' must be finite")
	}
	return only(bsonx.TypeDouble, func(v bsonx.Value) (bool, error) {
		n, _ := number.Of(v)
		return number.Mod(n.Decimal(), divisor.Decimal()).IsZero(), nil
	}), nil
}

func (k keyword) pattern() (test, error) {
	if k.value.Type != bsonx.TypeString {
		return nil, k.mismatch("a string")
	}
	if k.root { // A document is no string, so MongoDB does not read the pattern.
		return nil, nil
	}
	re, err := regex.Compile(bsonx.Text(k.value), "")
	return only(bsonx.TypeString, func(v bsonx.Value) (bool, error) { return re.Match(bsonx.Text(v)) }), err
}

// count limits the characters of a string, the elements of an array or the fields of a document.
func (k keyword) count(kind bsonx.Type) (test, error) {
	limit, ok := bsonx.ExactInt(k.value)
	if !ok || limit < 0 {
		return nil, k.invalid("must be a non-negative integer")
	}
	least := strings.HasPrefix(k.name, "min")
	return only(kind, func(v bsonx.Value) (bool, error) {
		n := int64(utf8.RuneCountInString(bsonx.Text(v)) + bsonx.Len(bsonx.Nested(v)))
		return n == limit || n > limit == least, nil
	}), nil
}

func (k keyword) uniqueItems() (test, error) {
	if k.value.Type != bsonx.TypeBool {
		return nil, k.mismatch("a boolean")
	}
	return only(bsonx.TypeArray, func(v bsonx.Value) (bool, error) {
		return !k.value.Boolean() || len(unorderedSet(v.Data)) == bsonx.Len(v.Data), nil
	}), nil
}

// eachItem applies the listed tests to the first elements of an array, and rest to the others. Any test may be nil.
func eachItem(listed []test, rest test) test {
	return only(bsonx.TypeArray, func(array bsonx.Value) (bool, error) {
		for i, v := range bsonx.Values(array.Data) {
			t := rest
			if i < len(listed) {
				t = listed[i]
			}
			if t == nil {
				continue
			}
			if passed, err := t(v); !passed {
				return false, err
			}
		}
		return true, nil
	})
}

func (k keyword) items() (test, error) {
	if k.value.Type != bsonx.TypeArray {
		t, err := compileSchema(k.value, false)
		return eachItem(nil, t), err
	}
	tests, err := k.subschemas(bsonx.TypeArray)
	return eachItem(tests, nil), err
}

func (k keyword) additionalItems() (test, error) {
	t, err := k.schemaOrBool()
	items := k.neighbour("items")
	if items.Type != bsonx.TypeArray {
		return nil, err
	}
	return eachItem(make([]test, bsonx.Len(items.Data)), t), err
}

func (k keyword) schemaOrBool() (test, error) {
	if k.value.Type == bsonx.TypeBool {
		return func(bsonx.Value) (bool, error) { return k.value.Boolean(), nil }, nil
	}
	return compileSchema(k.value, false)
}
