package expr

import (
	"encoding/binary"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

func typeOf(c call) (value, error)   { return bsonx.String(bsonx.TypeName(c.args[0].Type)), nil }
func isNumber(c call) (value, error) { return bsonx.Bool(bsonx.IsNumber(c.args[0])), nil }
func isArray(c call) (value, error)  { return bsonx.Bool(c.args[0].Type == bsonx.TypeArray), nil }

func binarySize(c call) (value, error) {
	switch v := c.args[0]; {
	case c.anyNull():
		return bsonx.Null, nil
	case v.Type == bsonx.TypeString || v.Type == bsonx.TypeBinary:
		// Besides its length, the one has a terminator and the other a subtype.
		return integer(len(v.Data) - 5), nil
	default:
		return c.wrongType(51276, "a string or BinData argument", v)
	}
}

func bsonSize(c call) (value, error) {
	switch {
	case c.anyNull():
		return bsonx.Null, nil
	case c.args[0].Type != bsonx.TypeDocument:
		return c.wrongType(31393, "a document", c.args[0])
	}
	return integer(len(c.args[0].Data)), nil
}

// timestampPart gives the 32 bits of a timestamp that start at shift.
func timestampPart(shift int, notTimestamp mongo.Code) function {
	return func(c call) (value, error) {
		switch {
		case c.anyNull():
			return bsonx.Null, nil
		case c.args[0].Type != bsonx.TypeTimestamp:
			return c.wrongType(notTimestamp, "a timestamp", c.args[0])
		}
		return bsonx.Int64(int64(uint32(binary.LittleEndian.Uint64(c.args[0].Data) >> shift))), nil
	}
}
