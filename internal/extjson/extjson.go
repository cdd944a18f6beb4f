// Package extjson appends raw BSON as Extended JSON v2, without unmarshalling it.
//
// It expects documents that passed [bsonx.Validate], and then cannot fail:
// deprecated types have their Extended JSON form, and bytes that are not UTF-8
// become U+FFFD. Control characters and direction overrides are escaped, so
// the output is safe to print on a terminal.
package extjson

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"math"
	"slices"
	"strconv"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// Format says how values are written. Its zero value is relaxed Extended JSON.
type Format struct {
	// Canonical keeps the type of every number and date.
	Canonical bool
}

// AppendValue appends v as relaxed Extended JSON. A missing value is null.
func AppendValue(dst []byte, v bsonx.Value) []byte { return Format{}.AppendValue(dst, v) }

// AppendDocument appends doc as a JSON object.
func (f Format) AppendDocument(dst, doc []byte) []byte {
	dst = append(dst, '{')
	start := len(dst)
	for name, value := range bsonx.Fields(doc) {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst = f.AppendValue(append(AppendString(dst, name), ':'), value)
	}
	return append(dst, '}')
}

func (f Format) appendArray(dst, array []byte) []byte {
	dst = append(dst, '[')
	start := len(dst)
	for _, value := range bsonx.Fields(array) {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst = f.AppendValue(dst, value)
	}
	return append(dst, ']')
}

// AppendValue appends v. A missing value is null.
func (f Format) AppendValue(dst []byte, v bsonx.Value) []byte {
	switch v.Type {
	case bsonx.TypeString:
		return AppendString(dst, bsonx.Text(v))
	case bsonx.TypeDocument:
		return f.AppendDocument(dst, v.Data)
	case bsonx.TypeArray:
		return f.appendArray(dst, v.Data)
	case bsonx.TypeInt32:
		return f.appendInt(dst, `{"$numberInt":"`, int64(int32(binary.LittleEndian.Uint32(v.Data))))
	case bsonx.TypeInt64:
		return f.appendInt(dst, `{"$numberLong":"`, int64(binary.LittleEndian.Uint64(v.Data)))
	case bsonx.TypeDouble:
		return f.appendDouble(dst, math.Float64frombits(binary.LittleEndian.Uint64(v.Data)))
	case bsonx.TypeBool:
		return strconv.AppendBool(dst, v.Data[0] != 0)
	case bsonx.TypeObjectID:
		return appendObjectID(dst, v.Data)
	case bsonx.TypeDate:
		return f.appendDate(dst, v.DateTime())
	case bsonx.TypeBinary:
		return appendBinary(dst, v.Data[4], v.Data[5:])
	case bsonx.TypeTimestamp:
		seconds, ordinal := v.Timestamp()
		dst = strconv.AppendUint(append(dst, `{"$timestamp":{"t":`...), uint64(seconds), 10)
		dst = strconv.AppendUint(append(dst, `,"i":`...), uint64(ordinal), 10)
		return append(dst, "}}"...)
	default:
		return f.appendRare(dst, v)
	}
}

func (f Format) appendRare(dst []byte, v bsonx.Value) []byte {
	switch v.Type {
	case bsonx.TypeDecimal:
		dst = append(append(dst, `{"$numberDecimal":"`...), bson.NewDecimal128(v.Decimal128()).String()...)
		return append(dst, `"}`...)
	case bsonx.TypeRegex:
		pattern, options := v.Regex()
		sorted := []rune(options)
		slices.Sort(sorted)
		dst = AppendString(append(dst, `{"$regularExpression":{"pattern":`...), pattern)
		return append(AppendString(append(dst, `,"options":`...), string(sorted)), "}}"...)
	case bsonx.TypeJavaScript:
		return append(AppendString(append(dst, `{"$code":`...), v.JavaScript()), '}')
	case bsonx.TypeCodeWithScope:
		code, scope := v.CodeWithScope()
		dst = AppendString(append(dst, `{"$code":`...), code)
		return append(f.AppendDocument(append(dst, `,"$scope":`...), scope), '}')
	case bsonx.TypeSymbol:
		return append(AppendString(append(dst, `{"$symbol":`...), v.Symbol()), '}')
	case bsonx.TypeDBPointer:
		namespace, id := v.DBPointer()
		dst = AppendString(append(dst, `{"$dbPointer":{"$ref":`...), namespace)
		return append(appendObjectID(append(dst, `,"$id":`...), id[:]), "}}"...)
	case bsonx.TypeUndefined:
		return append(dst, `{"$undefined":true}`...)
	case bsonx.TypeMinKey:
		return append(dst, `{"$minKey":1}`...)
	case bsonx.TypeMaxKey:
		return append(dst, `{"$maxKey":1}`...)
	default:
		return append(dst, "null"...)
	}
}

func (f Format) appendInt(dst []byte, wrapper string, n int64) []byte {
	if !f.Canonical {
		return strconv.AppendInt(dst, n, 10)
	}
	return append(strconv.AppendInt(append(dst, wrapper...), n, 10), `"}`...)
}

func (f Format) appendDouble(dst []byte, x float64) []byte {
	switch {
	case math.IsNaN(x):
		return append(dst, `{"$numberDouble":"NaN"}`...)
	case math.IsInf(x, 1):
		return append(dst, `{"$numberDouble":"Infinity"}`...)
	case math.IsInf(x, -1):
		return append(dst, `{"$numberDouble":"-Infinity"}`...)
	case f.Canonical:
		return append(appendFinite(append(dst, `{"$numberDouble":"`...), x), `"}`...)
	default:
		return appendFinite(dst, x)
	}
}

// appendFinite always writes a point or an exponent, so that x reads back as a double.
func appendFinite(dst []byte, x float64) []byte {
	// Every reply has one, as its ok.
	if x == 1 {
		return append(dst, "1.0"...)
	}
	start := len(dst)
	dst = strconv.AppendFloat(dst, x, 'G', -1, 64)
	if !bytes.ContainsAny(dst[start:], ".E") {
		dst = append(dst, ".0"...)
	}
	return dst
}

func (f Format) appendDate(dst []byte, millis int64) []byte {
	const year10000 = 253402300800000
	if f.Canonical || millis < 0 || millis >= year10000 {
		return append(strconv.AppendInt(append(dst, `{"$date":{"$numberLong":"`...), millis, 10), `"}}`...)
	}
	return append(time.UnixMilli(millis).UTC().AppendFormat(append(dst, `{"$date":"`...), time.RFC3339Nano), `"}`...)
}

func appendObjectID(dst, id []byte) []byte {
	return append(hex.AppendEncode(append(dst, `{"$oid":"`...), id), `"}`...)
}

func appendBinary(dst []byte, subtype byte, data []byte) []byte {
	// The old subtype repeats the length inside the data.
	if subtype == bson.TypeBinaryBinaryOld && len(data) >= 4 && int(binary.LittleEndian.Uint32(data)) == len(data)-4 {
		data = data[4:]
	}
	dst = base64.StdEncoding.AppendEncode(append(dst, `{"$binary":{"base64":"`...), data)
	return append(hex.AppendEncode(append(dst, `","subType":"`...), []byte{subtype}), `"}}`...)
}
