package bsonx

import (
	"encoding/binary"
	"math"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// MaxSize is the size in bytes of the largest document that MongoDB stores.
const MaxSize = 16 << 20

// Values that have no content.
var (
	Null      = Value{Type: TypeNull}
	Undefined = Value{Type: TypeUndefined}
	MinKey    = Value{Type: TypeMinKey}
	MaxKey    = Value{Type: TypeMaxKey}
)

// Empty is the document, or the array, with nothing in it.
var Empty = Doc{5, 0, 0, 0, 0}

var falseByte, trueByte = []byte{0}, []byte{1}

// Bool returns a boolean value.
func Bool(b bool) Value {
	if b {
		return Value{Type: TypeBool, Data: trueByte}
	}
	return Value{Type: TypeBool, Data: falseByte}
}

// Int32 returns an int value.
func Int32(n int32) Value {
	data := make([]byte, 4)
	binary.LittleEndian.PutUint32(data, uint32(n))
	return Value{Type: TypeInt32, Data: data}
}

// Int64 returns a long value.
func Int64(n int64) Value { return word(TypeInt64, uint64(n)) }

// Integer returns an int value where n fits one, and else a long.
func Integer(n int64) Value {
	if n == int64(int32(n)) {
		return Int32(int32(n))
	}
	return Int64(n)
}

// Double returns a double value.
func Double(f float64) Value { return word(TypeDouble, math.Float64bits(f)) }

// Date returns the date that is millis after the Unix epoch.
func Date(millis int64) Value { return word(TypeDate, uint64(millis)) }

// Timestamp returns a timestamp value.
func Timestamp(seconds, increment uint32) Value {
	return word(TypeTimestamp, uint64(seconds)<<32|uint64(increment))
}

func word(t Type, bits uint64) Value {
	data := make([]byte, 8)
	binary.LittleEndian.PutUint64(data, bits)
	return Value{Type: t, Data: data}
}

// String returns a string value.
func String(s string) Value {
	return Value{Type: TypeString, Data: bsoncore.AppendString(make([]byte, 0, len(s)+5), s)}
}

// ObjectID returns an ObjectId value.
func ObjectID(id [12]byte) Value { return Value{Type: TypeObjectID, Data: id[:]} }

// Binary returns a binary value, with a copy of data.
func Binary(subtype byte, data []byte) Value {
	return Value{Type: TypeBinary, Data: bsoncore.AppendBinary(nil, subtype, data)}
}

// Object returns a document of one field as a value.
func Object(name string, v Value) Value { return new(Builder).Add(name, v).Document() }

// Document returns a document as a value.
func Document(doc []byte) Value { return Value{Type: TypeDocument, Data: doc} }

// Array returns an array of the given values, of which none may be missing.
func Array(values ...Value) Value {
	size := 5
	for _, v := range values {
		size += 4 + len(v.Data)
	}
	b := NewBuilder(size)
	for _, v := range values {
		b.Push(v)
	}
	return b.Array()
}

// Values returns the elements of an array or the values of a document.
func Values(doc []byte) []Value {
	values := make([]Value, 0, Len(doc))
	for _, v := range Fields(doc) {
		values = append(values, v)
	}
	return values
}

// Builder writes one document or array. Its zero value is ready for use, and
// it must not be added to once its result is taken.
type Builder struct {
	buf []byte
	n   int
}

// NewBuilder returns a Builder with room for a document of about size bytes.
func NewBuilder(size int) Builder { return Builder{buf: make([]byte, 4, max(size, 5))} }

// Add appends a field, unless the value is missing.
func (b *Builder) Add(name string, v Value) *Builder {
	if v.Type != TypeMissing {
		b.start()
		b.buf = AppendField(b.buf, name, v)
		b.n++
	}
	return b
}

// AddAll appends every field of doc.
func (b *Builder) AddAll(doc []byte) *Builder {
	for name, v := range Fields(doc) {
		b.Add(name, v)
	}
	return b
}

// Push appends an array element, unless the value is missing.
func (b *Builder) Push(v Value) *Builder {
	if v.Type != TypeMissing {
		b.start()
		b.buf = strconv.AppendInt(append(b.buf, byte(v.Type)), int64(b.n), 10)
		b.buf = append(append(b.buf, 0), v.Data...)
		b.n++
	}
	return b
}

// Len counts the fields or elements so far.
func (b *Builder) Len() int { return b.n }

// Size is the size in bytes that the result would have now.
func (b *Builder) Size() int { return max(len(b.buf), 4) + 1 }

// Doc returns the finished document.
func (b *Builder) Doc() Doc {
	if b.n == 0 {
		return Empty
	}
	return End(b.buf, 0)
}

// Document returns the finished document as a value.
func (b *Builder) Document() Value { return Document(b.Doc()) }

// Array returns the finished array as a value.
func (b *Builder) Array() Value { return Value{Type: TypeArray, Data: b.Doc()} }

func (b *Builder) start() {
	if b.buf == nil {
		b.buf = make([]byte, 4, 64)
	}
}

// AppendField appends a field to a document that is being written in dst.
func AppendField(dst []byte, name string, v Value) []byte {
	return append(append(append(append(dst, byte(v.Type)), name...), 0), v.Data...)
}

// Begin starts a field that holds a document or an array, to be written in
// place. Its second result is for [End].
func Begin(dst []byte, t Type, name string) ([]byte, int) {
	dst = AppendField(dst, name, Value{Type: t})
	return append(dst, 0, 0, 0, 0), len(dst)
}

// End finishes the document or array whose length is to be at dst[start].
func End(dst []byte, start int) []byte {
	dst = append(dst, 0)
	binary.LittleEndian.PutUint32(dst[start:], uint32(len(dst)-start))
	return dst
}
