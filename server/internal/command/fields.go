package command

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// kind is what a field of a command may hold.
type kind uint8

const (
	anything kind = iota
	// boolean is true or false, and flag is that or a number.
	boolean
	flag
	text
	object
	// strictObject is a document, and not null.
	strictObject
	array
	// objects is an array of documents.
	objects
	numeric
	// natural is a number that is not negative.
	natural
	long
	timestamp
	binData
	// hint is an index's name or key pattern.
	hint

	// required is added to the kind of a field that must be there.
	required kind = 0x80
)

// schema lists the fields of a command, or of a document inside one.
type schema []field

type field struct {
	name string
	kind kind
}

// fields are the values that were found for a schema. Null counts as missing
// for every kind but anything, strictObject and hint.
type fields []namedValue

type namedValue struct {
	name  string
	value bsonx.Value
}

// parse checks doc against the schema, and appends what it finds to dst.
// Errors name a field as owner.field.
func (s schema) parse(dst fields, owner string, doc bsonx.Doc) (fields, error) {
	for name, value := range bsonx.Fields(doc) {
		var err error
		if dst, err = s.accept(dst, owner, name, value); err != nil {
			return nil, err
		}
	}
	return dst, s.complete(dst, owner)
}

func (s schema) accept(dst fields, owner, name string, value bsonx.Value) (fields, error) {
	for _, f := range s {
		if f.name != name {
			continue
		}
		if dst.has(name) {
			return nil, errs.New(40413, "BSON field '%s.%s' is a duplicate field", owner, name)
		}
		k := f.kind &^ required
		if k != anything && k != strictObject && k != hint && bsonx.IsNullish(value) {
			return dst, nil
		}
		return append(dst, namedValue{f.name, value}), k.check(owner, name, value)
	}
	return nil, errs.New(mongo.IDLUnknownField, "BSON field '%s.%s' is an unknown field.", owner, name)
}

func (s schema) complete(found fields, owner string) error {
	for _, f := range s {
		if f.kind&required != 0 && !found.has(f.name) {
			return errs.New(mongo.IDLFailedToParse, "BSON field '%s.%s' is missing but a required field", owner, f.name)
		}
	}
	return nil
}

func (k kind) check(owner, name string, v bsonx.Value) error {
	ok, want := true, ""
	switch k {
	case boolean:
		ok, want = v.Type == bsonx.TypeBool, "type 'bool'"
	case flag:
		ok, want = v.Type == bsonx.TypeBool || bsonx.IsNumber(v), "types '[bool, long, int, decimal, double]'"
	case text:
		ok, want = v.Type == bsonx.TypeString, "type 'string'"
	case object, strictObject:
		ok, want = v.Type == bsonx.TypeDocument, "type 'object'"
	case array, objects:
		ok, want = v.Type == bsonx.TypeArray, "type 'array'"
	case numeric, natural:
		ok, want = bsonx.IsNumber(v), "types '[long, int, decimal, double]'"
	case long:
		ok, want = v.Type == bsonx.TypeInt64, "type 'long'"
	case timestamp:
		ok, want = v.Type == bsonx.TypeTimestamp, "type 'timestamp'"
	case binData:
		ok, want = v.Type == bsonx.TypeBinary, "type 'binData'"
	}
	switch {
	case k == hint && v.Type != bsonx.TypeString && v.Type != bsonx.TypeDocument:
		return errs.New(mongo.FailedToParse, "Hint must be a string or an object")
	case !ok:
		return errs.New(mongo.TypeMismatch, "BSON field '%s.%s' is the wrong type '%s', expected %s", owner, name, bsonx.TypeName(v.Type), want)
	case k == natural && bsonx.Clamp(v) < 0:
		return errs.New(mongo.BadValue, "BSON field '%s' value must be >= 0, actual value '%d'", name, bsonx.Clamp(v))
	case k == objects:
		for i, element := range bsonx.Fields(v.Data) {
			if element.Type != bsonx.TypeDocument {
				return object.check(owner+"."+name, i, element)
			}
		}
	}
	return nil
}

func (f fields) get(name string) bsonx.Value {
	for i := range f {
		if f[i].name == name {
			return f[i].value
		}
	}
	return bsonx.Value{}
}

func (f fields) has(name string) bool { return f.get(name).Type != bsonx.TypeMissing }

func (f fields) bool(name string) bool { return bsonx.Truthy(f.get(name)) }

func (f fields) int(name string) int64 { return bsonx.Clamp(f.get(name)) }

func (f fields) text(name string) string { return bsonx.Text(f.get(name)) }

// doc returns a document or an array, and nil if the field is missing.
func (f fields) doc(name string) bsonx.Doc { return bsonx.Nested(f.get(name)) }

// with returns the fields with one set to v, or removed if v is missing.
func (f fields) with(name string, v bsonx.Value) fields {
	f = slices.DeleteFunc(slices.Clone(f), func(nv namedValue) bool { return nv.name == name })
	return append(f, namedValue{name, v})
}

// arrange returns a document of the fields that a schema has, in its order.
func (f fields) arrange(s schema) bsonx.Doc {
	var b bsonx.Builder
	for _, known := range s {
		b.Add(known.name, f.get(known.name))
	}
	return b.Doc()
}

func fieldsOf(doc bsonx.Doc) (f fields) {
	for name, value := range bsonx.Fields(doc) {
		f = append(f, namedValue{name, value})
	}
	return f
}

// oneOf checks a string field that has a fixed set of values, if it is there.
func (f fields) oneOf(owner, name string, allowed ...string) error {
	if f.has(name) && !slices.Contains(allowed, f.text(name)) {
		return errs.New(mongo.BadValue, "Enumeration value '%s' for field '%s.%s' is not a valid value.", f.text(name), owner, name)
	}
	return nil
}

const uuidSubtype = 4

func uuidValue(id [16]byte) bsonx.Value { return bsonx.Binary(uuidSubtype, id[:]) }

// single returns a document of one field.
func single(name string, v bsonx.Value) bsonx.Doc { return begin(name, v).Doc() }

func present(v bsonx.Value) bool { return v.Type != bsonx.TypeMissing }

// begin starts a document with its first field.
func begin(name string, v bsonx.Value) *bsonx.Builder { return new(bsonx.Builder).Add(name, v) }
