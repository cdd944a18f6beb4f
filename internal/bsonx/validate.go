package bsonx

import (
	"bytes"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// MaxDepth is how deep documents may nest, as in MongoDB.
const MaxDepth = 200

var (
	errLength = errors.New("a BSON length does not fit its document")
	errDepth  = fmt.Errorf("BSON nests deeper than %d levels", MaxDepth)
)

// Validate checks the structure of a document at every depth. It accepts
// deprecated types and text that is not UTF-8, as MongoDB does.
func Validate(doc []byte) error { return validate(doc, MaxDepth) }

func validate(doc []byte, depth int) error {
	if depth < 0 {
		return errDepth
	}
	if len(doc) < 5 || length(doc) != len(doc) || doc[len(doc)-1] != 0 {
		return errLength
	}
	last := len(doc) - 1
	for at := 4; at < last; {
		kind := bsoncore.Type(doc[at])
		at = nameEnd(doc, at+1) + 1
		if at > last {
			return errLength
		}
		size := int(fixedSizes[kind])
		if kind == bsoncore.TypeString { // The commonest is spared two calls.
			if size = stringSize(doc[at:last]); size == 0 {
				return errLength
			}
		} else if size == 0 {
			var err error
			size, err = validateValue(kind, doc[at:last], depth)
			if err != nil {
				return err
			}
		}
		if size > last-at {
			return errLength
		}
		at += size
	}
	return nil
}

// validateValue returns the size of the value that data starts with, whose type is not among the fixedSizes.
func validateValue(kind bsoncore.Type, data []byte, depth int) (int, error) {
	switch kind {
	case bsoncore.TypeNull, bsoncore.TypeUndefined, bsoncore.TypeMinKey, bsoncore.TypeMaxKey:
		return 0, nil
	case bsoncore.TypeString, bsoncore.TypeSymbol, bsoncore.TypeJavaScript:
		return validateString(data)
	case bsoncore.TypeDBPointer:
		size, err := validateString(data)
		return size + 12, err
	case bsoncore.TypeEmbeddedDocument, bsoncore.TypeArray:
		if !fits(data, 0) {
			return 0, errLength
		}
		return length(data), validate(data[:length(data)], depth-1)
	case bsoncore.TypeBinary:
		if !fits(data, 5) {
			return 0, errLength
		}
		return 5 + length(data), nil
	case bsoncore.TypeRegex:
		pattern := bytes.IndexByte(data, 0) + 1
		if pattern == 0 || bytes.IndexByte(data[pattern:], 0) < 0 {
			return 0, errLength
		}
		return valueSize(kind, data, 0), nil
	case bsoncore.TypeCodeWithScope:
		if !fits(data, 0) || length(data) < 4 {
			return 0, errLength
		}
		inner := data[4:length(data)]
		code, err := validateString(inner)
		if err != nil {
			return 0, err
		}
		return length(data), validate(inner[code:], depth-1)
	default:
		return 0, fmt.Errorf("unknown BSON type 0x%02x", byte(kind))
	}
}

func validateString(data []byte) (int, error) {
	size := stringSize(data)
	if size == 0 {
		return 0, errLength
	}
	return size, nil
}

// stringSize is 0 unless data starts with a whole string.
func stringSize(data []byte) int {
	if len(data) >= 4 {
		if n := length(data); n > 0 && n <= len(data)-4 && data[3+n] == 0 {
			return 4 + n
		}
	}
	return 0
}

// fits reports whether data starts with a length that, with extra bytes, lies within it.
func fits(data []byte, extra int) bool {
	return len(data) >= 4 && length(data) >= 0 && length(data) <= len(data)-extra
}
