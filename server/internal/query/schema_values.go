package query

import (
	"strings"
	"unicode/utf8"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/number"
	"github.com/mongosleuth/mongosleuth/server/internal/regex"
)

// The keywords of JSON Schema that restrict numbers, strings and arrays.

func (k keyword) bound() test {
	k.need(bsonx.IsNumber(k.value), "a number")
	op, strict, flag := Gte, Gt, "exclusiveMinimum"
	if k.name == "maximum" {
		op, strict, flag = Lte, Lt, "exclusiveMaximum"
	}
	if bsonx.Truthy(k.neighbour(flag)) {
		op = strict
	}
	return only(bsonx.TypeDouble, func(v bsonx.Value) (bool, error) {
		return new(matcher).compare(op, v, k.value), nil
	})
}

func (k keyword) exclusive() test {
	bound := strings.ToLower(strings.TrimPrefix(k.name, "exclusive"))
	if k.neighbour(bound).Type == bsonx.TypeMissing {
		k.invalid("needs '" + bound + "'")
	}
	k.need(k.value.Type == bsonx.TypeBool, "a boolean")
	return nil
}

func (k keyword) multipleOf() test {
	divisor, ok := number.Of(k.value)
	k.need(ok, "a number")
	switch {
	case divisor.Sign() <= 0 && !divisor.IsNaN():
		k.invalid("must have a positive value")
	case !divisor.IsFinite():
		k.check(badValue("$jsonSchema keyword 'multipleOf' must be finite"))
	}
	return only(bsonx.TypeDouble, func(v bsonx.Value) (bool, error) {
		n, _ := number.Of(v)
		return number.Mod(n.Decimal(), divisor.Decimal()).IsZero(), nil
	})
}

func (k keyword) pattern() test {
	k.need(k.value.Type == bsonx.TypeString, "a string")
	if k.root { // A document is no string, so MongoDB does not read the pattern.
		return nil
	}
	re, err := regex.Compile(bsonx.Text(k.value), "")
	k.check(err)
	return only(bsonx.TypeString, func(v bsonx.Value) (bool, error) { return re.Match(bsonx.Text(v)) })
}

// counting limits the characters of a string, the elements of an array or the fields of a document.
func counting(kind bsonx.Type) func(keyword) test {
	return func(k keyword) test {
		limit, ok := bsonx.ExactInt(k.value)
		if !ok || limit < 0 {
			k.invalid("must be a non-negative integer")
		}
		least := strings.HasPrefix(k.name, "min")
		return only(kind, func(v bsonx.Value) (bool, error) {
			n := int64(utf8.RuneCountInString(bsonx.Text(v)) + bsonx.Len(bsonx.Nested(v)))
			return n == limit || n > limit == least, nil
		})
	}
}

func (k keyword) uniqueItems() test {
	k.need(k.value.Type == bsonx.TypeBool, "a boolean")
	return only(bsonx.TypeArray, func(v bsonx.Value) (bool, error) {
		return !k.value.Boolean() || len(unorderedSet(v.Data)) == bsonx.Len(v.Data), nil
	})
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

func (k keyword) items() test {
	if k.value.Type != bsonx.TypeArray {
		return eachItem(nil, k.subschema(k.value, false))
	}
	return eachItem(k.subschemas(bsonx.TypeArray), nil)
}

func (k keyword) additionalItems() test {
	t := k.schemaOrBool()
	items := k.neighbour("items")
	if items.Type != bsonx.TypeArray {
		return nil
	}
	return eachItem(make([]test, bsonx.Len(items.Data)), t)
}

func (k keyword) schemaOrBool() test {
	if k.value.Type == bsonx.TypeBool {
		return func(bsonx.Value) (bool, error) { return k.value.Boolean(), nil }
	}
	return k.subschema(k.value, false)
}
