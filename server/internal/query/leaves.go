package query

import (
	"encoding/binary"
	"iter"
	"math"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/regex"
)

// regexOperator reads {$regex: pattern, $options: options}.
func regexOperator(path string, v, extra bsonx.Value) (Node, error) {
	pattern, options, isRegex := v.RegexOK()
	switch {
	case !isRegex && v.Type != bsonx.TypeString:
		return Node{}, badValue("$regex has to be a string")
	case extra.Type != bsonx.TypeMissing && extra.Type != bsonx.TypeString:
		return Node{}, badValue("$options has to be a string")
	case options != "" && extra.Type != bsonx.TypeMissing:
		return Node{}, errs.New(51075, "options set in both $regex and $options")
	}
	pattern, options = pattern+bsonx.Text(v), options+bsonx.Text(extra)
	if strings.Contains(pattern+options, "\x00") {
		return Node{}, badValue("Regular expression cannot contain an embedded null byte")
	}
	return regexNode(path, bsonx.Value{Type: bsonx.TypeRegex, Data: bsoncore.AppendRegex(nil, pattern, options)})
}

func regexNode(path string, operand bsonx.Value) (Node, error) {
	re, err := regex.Compile(operand.Regex())
	return Node{Op: Regex, Path: path, Value: operand, test: func(v bsonx.Value) (bool, error) {
		if bsonx.Rank(v.Type) == bsonx.Rank(bsonx.TypeString) {
			return re.Match(bsonx.Text(bsonx.Value{Type: bsonx.TypeString, Data: v.Data}))
		}
		return bsonx.Identical(v, operand), nil
	}}, err
}

func sizeNode(path string, operand bsonx.Value) (Node, error) {
	size, ok := bsonx.ExactInt(operand)
	if !ok || size < 0 || size > math.MaxInt32 {
		return Node{}, badValue("Failed to parse $size. Expected a non-negative 32-bit integer")
	}
	return Node{Op: Size, Path: path, Value: operand, test: func(v bsonx.Value) (bool, error) {
		return v.Type == bsonx.TypeArray && bsonx.Len(v.Data) == int(size), nil
	}}, nil
}

// typeSet is a set of BSON types.
type typeSet [256]bool

func (s *typeSet) addNamed(name string) error {
	if name == "number" {
		s[bsonx.TypeInt32], s[bsonx.TypeInt64], s[bsonx.TypeDouble], s[bsonx.TypeDecimal] = true, true, true, true
		return nil
	}
	t, ok := bsonx.TypeByName(name)
	if !ok || t == bsonx.TypeMissing {
		return badValue("Unknown type name alias: %s", name)
	}
	s[t] = true
	return nil
}

func (s *typeSet) add(v bsonx.Value) error {
	if v.Type == bsonx.TypeString {
		return s.addNamed(bsonx.Text(v))
	}
	if !bsonx.IsNumber(v) {
		return errs.New(mongo.TypeMismatch, "type must be represented as a number or a string")
	}
	code, ok := bsonx.ExactInt(v)
	if !ok || code == 0 || code != int64(int8(code)) || bsonx.TypeName(bsonx.Type(code)) == "" {
		return badValue("Invalid numerical type code")
	}
	s[bsonx.Type(code)] = true
	return nil
}

func typeNode(path string, operand bsonx.Value) (Node, error) {
	var set typeSet
	for _, v := range bsonx.OneOrMany(operand) {
		if err := set.add(v); err != nil {
			return Node{}, err
		}
	}
	if set == (typeSet{}) {
		return Node{}, errs.New(mongo.FailedToParse, "%s must match at least one type", path)
	}
	return Node{Op: Type, Path: path, Value: operand, test: func(v bsonx.Value) (bool, error) { return set[v.Type], nil }}, nil
}

// AcceptsType reports whether a Type node passes values of type t.
func (n *Node) AcceptsType(t bsonx.Type) bool {
	accepted, _ := n.test(bsonx.Value{Type: t}) // A test of the type cannot fail.
	return accepted
}

func modNode(path string, operand bsonx.Value) (Node, error) {
	if operand.Type != bsonx.TypeArray || bsonx.Len(operand.Data) != 2 {
		return Node{}, badValue("malformed mod, needs to be an array of a divisor and a remainder")
	}
	divisor, divisorOK := bsonx.Int(bsonx.Get(operand.Data, "0"))
	remainder, remainderOK := bsonx.Int(bsonx.Get(operand.Data, "1"))
	switch {
	case !divisorOK || !remainderOK:
		return Node{}, badValue("malformed mod, divisor and remainder must be numbers that fit 64 bits")
	case divisor == 0:
		return Node{}, badValue("divisor cannot be 0")
	}
	return Node{Op: Mod, Path: path, test: func(v bsonx.Value) (bool, error) {
		n, ok := bsonx.Int(v)
		return ok && n%divisor == remainder, nil
	}}, nil
}

func bitsNode(name, path string, operand bsonx.Value) (Node, error) {
	positions, err := bitPositions(name, operand)
	all, want := strings.HasPrefix(name, "$bitsAll"), strings.HasSuffix(name, "Set")
	return Node{Op: Bits, Path: path, test: func(v bsonx.Value) (bool, error) {
		n, ok := bsonx.ExactInt(v)
		_, data, isBinary := v.BinaryOK()
		if !ok && !isBinary {
			return false, nil
		}
		for at := range positions {
			set := n>>min(at, 63)&1 == 1
			if isBinary {
				set = at/8 < len(data) && data[at/8]>>(at%8)&1 == 1
			}
			if (set == want) != all {
				return !all, nil
			}
		}
		return all, nil
	}}, err
}

// bitPositions reads a list of positions, or a mask as a number or as binary data.
func bitPositions(name string, operand bsonx.Value) (iter.Seq[int], error) {
	_, mask, isBinary := operand.BinaryOK()
	switch {
	case operand.Type == bsonx.TypeArray:
		var positions []int
		for _, v := range bsonx.Fields(operand.Data) {
			at, ok := bsonx.ExactInt(v)
			if !ok || at < 0 || at > math.MaxInt32 {
				return nil, badValue("bit positions of %s must be non-negative 32-bit integers", name)
			}
			positions = append(positions, int(at))
		}
		return slices.Values(positions), nil
	case bsonx.IsNumber(operand):
		n, ok := bsonx.ExactInt(operand)
		if !ok || n < 0 {
			return nil, errs.New(mongo.FailedToParse, "the mask of %s must be a non-negative integer", name)
		}
		mask = binary.LittleEndian.AppendUint64(nil, uint64(n))
	case !isBinary:
		return nil, badValue("%s takes an Array, a number, or a BinData", name)
	}
	return func(yield func(int) bool) {
		for at := range 8 * len(mask) {
			if mask[at/8]>>(at%8)&1 == 1 && !yield(at) {
				return
			}
		}
	}, nil
}
