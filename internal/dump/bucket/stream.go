package bucket

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// uint128 is a little-endian number that wraps round.
type uint128 [2]uint64

func (a uint128) plus(b uint128) uint128 {
	low, carry := bits.Add64(a[0], b[0], 0)
	return uint128{low, a[1] + b[1] + carry}
}

// signed undoes the zigzag coding, whose lowest bit is the sign.
func (a uint128) signed() uint128 {
	sign := -(a[0] & 1)
	return uint128{(a[0]>>1 | a[1]<<63) ^ sign, a[1]>>1 ^ sign}
}

// stream turns differences into values. Each value that differences can follow stands for a number.
type stream struct {
	simple8b
	last   bsonx.Value
	number uint128
	// step is the last difference, for the types that store how that changes.
	step uint128
	// scale makes a double a whole number. At zero its bits are taken instead.
	scale float64
}

// scales go by the upper half of a control byte.
var scales = [...]float64{0, 1, 10, 100, 1e4, 1e8}

// objectIDBytes are the bytes of an ObjectId's time and counter, from the least significant on.
var objectIDBytes = [...]int{11, 3, 10, 2, 9, 1, 0}

func (s *stream) start(v bsonx.Value) {
	*s = stream{last: v}
	var n [16]byte
	switch v.Type {
	case bsonx.TypeObjectID:
		for i, at := range objectIDBytes {
			n[i] = v.Data[at]
		}
	case bsonx.TypeString, bsonx.TypeJavaScript:
		if text := v.Data[4 : len(v.Data)-1]; len(text) <= len(n) && !bytes.HasPrefix(text, []byte{0}) {
			slices.Reverse(n[:copy(n[:], text)])
		}
	case bsonx.TypeBinary:
		copy(n[:], v.Data[5:])
	default:
		copy(n[:], v.Data)
	}
	s.number = uint128{binary.LittleEndian.Uint64(n[:]), binary.LittleEndian.Uint64(n[8:])}
}

func (s *stream) load(control byte, words []byte) {
	s.words, s.scale = words, scales[(control-firstWords)>>4]
	if f, ok := s.last.DoubleOK(); ok && s.scale == 0 {
		s.number[0] = math.Float64bits(f)
	} else if ok {
		s.number[0] = uint64(int64(math.Round(f * s.scale)))
	}
}

func (s *stream) next() (bsonx.Value, error) {
	if err := s.advance(); err != nil || s.skipped {
		return bsonx.Value{}, err
	}
	delta := s.slot.signed()
	if t := s.last.Type; t == bsonx.TypeObjectID || t == bsonx.TypeDate || t == bsonx.TypeTimestamp {
		s.step = s.step.plus(delta)
		delta = s.step
	}
	if delta == (uint128{}) {
		return s.last, nil
	}
	s.number = s.number.plus(delta)
	if s.last.Data = s.data(); s.last.Data == nil {
		return bsonx.Value{}, errColumn
	}
	return s.last, nil
}

// data is the value that the number stands for, or nil if its type has no differences.
func (s *stream) data() []byte {
	n := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(make([]byte, 0, 16), s.number[0]), s.number[1])
	switch last := s.last.Data; s.last.Type {
	case bsonx.TypeDouble:
		if s.scale != 0 {
			return bsoncore.AppendDouble(nil, float64(int64(s.number[0]))/s.scale)
		}
		return n[:len(last)]
	case bsonx.TypeBool:
		return bsoncore.AppendBoolean(nil, n[0] != 0)
	case bsonx.TypeInt32, bsonx.TypeInt64, bsonx.TypeDate, bsonx.TypeTimestamp, bsonx.TypeDecimal:
		return n[:len(last)]
	case bsonx.TypeObjectID:
		id := slices.Clone(last)
		for i, at := range objectIDBytes {
			id[at] = n[i]
		}
		return id
	case bsonx.TypeString, bsonx.TypeJavaScript:
		slices.Reverse(n)
		return bsoncore.AppendString(nil, string(bytes.TrimLeft(n, "\x00")))
	case bsonx.TypeBinary:
		if size := len(last) - 5; size <= len(n) {
			return slices.Concat(last[:5], n[:size])
		}
	}
	return nil
}
