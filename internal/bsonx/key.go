package bsonx

import (
	"encoding/binary"
	"strings"
)

// AppendKey appends bytes that order as [Compare] does, so equal values get
// equal keys. No key is a prefix of another, so keys can be joined into compound
// ones, and each starts with its type's [Rank], which is never 0 or 0xff.
func AppendKey(dst []byte, v Value, c Collator) []byte {
	dst = append(dst, Rank(v.Type))
	if v.Type != TypeDocument && v.Type != TypeArray && v.Type != TypeCodeWithScope {
		return appendScalarKey(dst, v, c)
	}
	// If dst went through the recursion, the compiler would put every caller's buffer on the heap.
	return append(dst, appendKeyBody(make([]byte, 0, len(v.Data)), v, c)...)
}

// Invert flips a key in place, so that it orders descending.
func Invert(key []byte) {
	for i := range key {
		key[i] = ^key[i]
	}
}

func appendKeyBody(dst []byte, v Value, c Collator) []byte {
	switch v.Type {
	case TypeDocument, TypeArray:
		return appendFieldsKey(dst, v.Data, v.Type == TypeDocument, c)
	case TypeCodeWithScope:
		code, scope := codeAndScope(v)
		return appendFieldsKey(appendTextKey(dst, code), scope, true, nil)
	}
	return appendScalarKey(dst, v, c)
}

func appendScalarKey(dst []byte, v Value, c Collator) []byte {
	switch v.Type {
	case TypeDouble, TypeInt32, TypeInt64, TypeDecimal:
		return appendNumberKey(dst, v)
	case TypeString, TypeSymbol:
		if c != nil {
			return appendTextKey(dst, c.Key(chars(v.Data)))
		}
		return appendTextKey(dst, chars(v.Data))
	case TypeJavaScript:
		return appendTextKey(dst, chars(v.Data))
	case TypeBinary, TypeDBPointer:
		return append(binary.BigEndian.AppendUint32(dst, uint32(len(v.Data))), v.Data[4:]...)
	case TypeDate:
		return binary.BigEndian.AppendUint64(dst, binary.LittleEndian.Uint64(v.Data)^1<<63)
	case TypeTimestamp:
		return binary.BigEndian.AppendUint64(dst, binary.LittleEndian.Uint64(v.Data))
	default:
		return append(dst, v.Data...)
	}
}

func appendFieldsKey(dst, doc []byte, named bool, c Collator) []byte {
	for at := 4; at < len(doc)-1; {
		name, value, next := fieldAt(doc, at)
		dst = append(dst, Rank(value.Type))
		if named {
			dst = append(append(dst, name...), 0)
		}
		dst, at = appendKeyBody(dst, value, c), next
	}
	return append(dst, 0)
}

// appendTextKey ends the text with 00 00, and writes a zero inside it as 00 ff.
func appendTextKey(dst []byte, s string) []byte {
	for {
		before, after, found := strings.Cut(s, "\x00")
		dst = append(dst, before...)
		if !found {
			return append(dst, 0, 0)
		}
		dst, s = append(dst, 0, 0xff), after
	}
}
