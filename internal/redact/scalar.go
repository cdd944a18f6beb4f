package redact

import (
	"encoding/binary"
	"math"
	"math/big"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// scalar returns the pseudonym of a value that is no document or array.
func (w *walk) scalar(v bsonx.Value) bsonx.Value {
	switch v.Type {
	case bsonx.TypeString, bsonx.TypeSymbol, bsonx.TypeJavaScript:
		text, _, _ := bsoncore.ReadString(v.Data)
		v.Data = bsoncore.AppendString(nil, w.key.text(text))
	case bsonx.TypeInt32, bsonx.TypeInt64, bsonx.TypeDouble, bsonx.TypeDecimal:
		return w.number(v)
	case bsonx.TypeObjectID:
		return bsonx.ObjectID([12]byte(w.key.sum(bytesDomain, v.Data)))
	case bsonx.TypeDate:
		return w.date(v, w.start.Add(-ttlGrace))
	case bsonx.TypeTimestamp:
		// A server replaces an empty timestamp with its own.
		if binary.LittleEndian.Uint64(v.Data) != 0 {
			v.Data = binary.LittleEndian.AppendUint64(nil, w.key.number(timeDomain, v.Data))
		}
	case bsonx.TypeBinary:
		return w.binary(v.Data[4], v.Data[5:])
	case bsonx.TypeRegex:
		pattern, options, _, _ := bsoncore.ReadRegex(v.Data)
		v.Data = bsoncore.AppendRegex(nil, w.pattern(pattern), regexOptions(options))
	case bsonx.TypeDBPointer:
		namespace, id, _, _ := bsoncore.ReadDBPointer(v.Data)
		namespace = w.key.text(namespace)
		v.Data = bsoncore.AppendDBPointer(nil, namespace, [12]byte(w.key.sum(bytesDomain, id[:])))
	case bsonx.TypeCodeWithScope:
		code, scope, _, _ := bsoncore.ReadCodeWithScope(v.Data)
		v.Data = bsoncore.AppendCodeWithScope(nil, w.key.text(code), w.opaque(bsonx.Document(scope)).Data)
	case bsonx.TypeBool:
		return bsonx.Bool(v.Data[0] != 0)
	default:
		v.Data = nil
	}
	return v
}

// number gives equal pseudonyms to numbers that are equal, whatever their types. So a pseudonym
// must fit each type that the original fits, and no other.
func (w *walk) number(v bsonx.Value) bsonx.Value {
	whole, isWhole := bsonx.ExactInt(v)
	if isWhole && whole == int64(int32(whole)) {
		return numberAs(v.Type, int64(int32(w.key.permute(uint32(whole)))), 0)
	}
	nearest, _ := bsonx.Float(v)
	isDouble := bsonx.Equal(v, bsonx.Double(nearest), nil)
	hash := int64(w.key.number(numberDomain, bsonx.AppendKey(nil, v, nil)) >> 1)
	switch {
	case isWhole && isDouble:
		return numberAs(v.Type, hash>>10|1<<32, 0)
	case isWhole:
		return numberAs(v.Type, hash|1<<62|1, 0)
	case isDouble:
		return numberAs(v.Type, hash>>11, 5)
	}
	return numberAs(v.Type, hash, 1)
}

// numberAs makes a number of a type that can hold it exactly.
func numberAs(t bsonx.Type, whole, tenths int64) bsonx.Value {
	switch t {
	case bsonx.TypeInt32:
		return bsonx.Int32(int32(whole))
	case bsonx.TypeInt64:
		return bsonx.Int64(whole)
	case bsonx.TypeDouble:
		return bsonx.Double(float64(whole) + float64(tenths)/10)
	}
	digits, exponent := big.NewInt(whole), 0
	if tenths != 0 {
		digits, exponent = digits.Add(digits.Mul(digits, big.NewInt(10)), big.NewInt(tenths)), -1
	}
	decimal, _ := bson.ParseDecimal128FromBigInt(digits, exponent)
	high, low := decimal.GetBytes()
	return bsonx.Value{Type: t, Data: bsoncore.AppendDecimal128(nil, high, low)}
}

// ttlGrace is how old a date must be before ttl-not-expiring suspects that it is overdue.
const ttlGrace = 2 * time.Minute

// The pseudonyms of dates lie in these spans of milliseconds, which every driver can show: the years 100 to 1899, and 3000 to 8999.
var (
	pastDates   = yearSpan(100, 1900)
	futureDates = yearSpan(3000, 9000)
)

func yearSpan(from, to int) [2]int64 {
	start := func(year int) int64 { return time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli() }
	return [2]int64{start(from), start(to) - start(from)}
}

// date keeps a date by which a TTL index expires documents. Of any other it shows only whether it lies before a time.
func (w *walk) date(v bsonx.Value, divide time.Time) bsonx.Value {
	if w.known.expiring[w.collection][w.field] {
		return v
	}
	span := futureDates
	if v.DateTime() < divide.UnixMilli() {
		span = pastDates
	}
	return bsonx.Date(span[0] + int64(w.key.number(timeDomain, v.Data)&math.MaxInt64)%span[1])
}

// binary keeps the subtype, and the length unless that is too short for pseudonyms to differ.
func (w *walk) binary(subtype byte, data []byte) bsonx.Value {
	const shortest = 8
	if subtype == bson.TypeBinaryBinaryOld && len(data) >= 4 {
		data = data[4:] // a second length
	}
	var pseudonym []byte
	if len(data) > 0 {
		pseudonym = make([]byte, max(len(data), shortest))
		copy(pseudonym, w.key.sum(bytesDomain, data))
	}
	return bsonx.Value{Type: bsonx.TypeBinary, Data: bsoncore.AppendBinary(nil, subtype, pseudonym)}
}

// pattern keeps of a regular expression whether an index can bound it.
func (w *walk) pattern(pattern string) string {
	for _, anchor := range []string{"^.", "^", `\A`} {
		if rest, anchored := strings.CutPrefix(pattern, anchor); anchored {
			return anchor + w.key.text(rest)
		}
	}
	return w.key.text(pattern)
}

func regexOptions(options string) (known string) {
	for _, option := range "ilmsux" {
		if strings.ContainsRune(options, option) {
			known += string(option)
		}
	}
	return known
}
