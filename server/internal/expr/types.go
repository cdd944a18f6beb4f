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
	v := c.args[0]
	if v.Type != bsonx.TypeString && v.Type != bsonx.TypeBinary {
		return c.wrongType(51276, "a string or BinData argument", v)
	}
	// Besides its length, the one has a terminator and the other a subtype.
	return integer(len(v.Data) - 5), nil
}

var bsonSize = taking(bsonx.TypeDocument, 31393, func(doc value) value { return integer(len(doc.Data)) })

// timestampPart gives the 32 bits of a timestamp that start at shift.
func timestampPart(shift int, notTimestamp mongo.Code) function {
	return nullable(taking(bsonx.TypeTimestamp, notTimestamp, func(timestamp value) value {
		return bsonx.Int64(int64(uint32(binary.LittleEndian.Uint64(timestamp.Data) >> shift)))
	}))
}
