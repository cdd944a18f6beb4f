package expr

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/calendar"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/number"
)

// target is what to convert to. The subtype and format concern binary data.
type target struct {
	kind    bsonx.Type
	subtype value
	format  string
}

// conversion is a shorthand such as $toInt.
func conversion(to target) operator {
	return func(p *parser, name string, spec value) *node {
		operands := p.operands(spec)
		if len(operands) != 1 {
			return p.fail(50723, "%s requires a single argument, got %d", name, len(operands))
		}
		return p.apply(name, operands, nullable(func(c call) (value, error) { return to.convert(c.args[0]) }))
	}
}

var convertSignature = signature{mongo.FailedToParse, mongo.FailedToParse, []param{
	{"to", mongo.FailedToParse}, {"input", mongo.FailedToParse}, {"format", optional}, {"onError", optional}, {"onNull", optional},
}}

func parseConvert(p *parser, name string, spec value) *node {
	operands := p.arguments(convertSignature, name, spec)
	onError, onNull := operands[3], operands[4]
	return &node{operands: operands, eval: func(f frame) (value, error) {
		args, err := evalAll(f, operands[:3])
		if err != nil {
			return missing, err
		}
		to, known, err := parseTarget(args[0], args[2])
		switch {
		case err != nil:
			return missing, err
		case bsonx.IsNullish(args[1]):
			return orElse(f, onNull)
		case !known:
			return bsonx.Null, nil
		}
		v, err := to.convert(args[1])
		return recoverWith(f, onError, v, err)
	}}
}

// orElse evaluates an onNull argument, and gives null without one.
func orElse(f frame, onNull *node) (value, error) {
	if onNull == nil {
		return bsonx.Null, nil
	}
	return onNull.eval(f)
}

// recoverWith evaluates an onError argument, if there is one and a conversion failed.
func recoverWith(f frame, onError *node, v value, err error) (value, error) {
	if errs.CodeOf(err) == mongo.ConversionFailure && onError != nil {
		return onError.eval(f)
	}
	return v, err
}

// parseTarget reads 'to' and 'format'. A null type is not known.
func parseTarget(to, format value) (t target, known bool, err error) {
	if to.Type == bsonx.TypeDocument {
		to, t.subtype = bsonx.Get(to.Data, "type"), bsonx.Get(to.Data, "subtype")
	}
	if known = !bsonx.IsNullish(to); known {
		if t.kind, err = parseType(to); err != nil {
			return t, false, err
		}
	}
	t.format, err = parseBinaryFormat(format)
	return t, known, err
}

func parseType(to value) (bsonx.Type, error) {
	if to.Type == bsonx.TypeString {
		kind, ok := bsonx.TypeByName(bsonx.Text(to))
		if !ok {
			return 0, errs.New(mongo.BadValue, "Unknown type name: %s", bsonx.Text(to))
		}
		return kind, nil
	}
	code, whole := int32Of(to)
	if !whole || code < -1 || code > int(bsonx.TypeMaxKey) || bsonx.TypeName(bsonx.Type(code)) == "" {
		return 0, errs.New(mongo.FailedToParse, "$convert requires 'to' to be the name or the number of a BSON type")
	}
	return bsonx.Type(code), nil
}

func cannotConvert(format string, args ...any) (value, error) {
	return missing, errs.New(mongo.ConversionFailure, format+" in $convert with no onError value", args...)
}

func (t target) convert(v value) (value, error) {
	n, isNumber := number.Of(v)
	switch {
	case t.kind == bsonx.TypeBool:
		return bsonx.Bool(bsonx.Truthy(v)), nil
	case t.kind == bsonx.TypeBinary && (v.Type == bsonx.TypeString || v.Type == bsonx.TypeBinary):
		return t.toBinary(v)
	case t.kind == v.Type && (isNumber || v.Type == bsonx.TypeString || v.Type == bsonx.TypeDate || v.Type == bsonx.TypeObjectID):
		return v, nil
	case t.kind == bsonx.TypeString:
		return t.toString(v)
	case v.Type == bsonx.TypeString:
		return t.fromString(bsonx.Text(v))
	case t.kind == bsonx.TypeDate && (v.Type == bsonx.TypeTimestamp || v.Type == bsonx.TypeObjectID):
		date, err := coerceToDate(v)
		return bsonx.Date(date), err
	case t.kind == bsonx.TypeDate && isNumber && v.Type != bsonx.TypeInt32:
		return t.fromNumber(n)
	case !bsonx.IsNumber(value{Type: t.kind}):
	case isNumber:
		return t.fromNumber(n)
	case v.Type == bsonx.TypeBool:
		return t.fromNumber(number.Int32(int32(min(v.Data[0], 1))))
	case v.Type == bsonx.TypeDate && t.kind != bsonx.TypeInt32:
		return t.fromNumber(number.Int64(v.DateTime()))
	}
	return t.unsupported(v.Type)
}

func (t target) unsupported(from bsonx.Type) (value, error) {
	return cannotConvert("Unsupported conversion from %s to %s", bsonx.TypeName(from), bsonx.TypeName(t.kind))
}

func (t target) fromNumber(n number.Number) (value, error) {
	i, fits := n.Truncate()
	switch f := n.Float(); {
	case t.kind == bsonx.TypeDecimal:
		return n.Decimal().Value(), nil
	case t.kind == bsonx.TypeDouble:
		if math.IsInf(f, 0) == n.IsInf() && (n.IsZero() || !(math.Abs(f) < 0x1p-1022)) {
			return bsonx.Double(f), nil
		}
	case !fits:
	case t.kind == bsonx.TypeInt64:
		return bsonx.Int64(i), nil
	case t.kind == bsonx.TypeDate:
		return bsonx.Date(i), nil
	case i == int64(int32(i)) && (n.Kind() != number.KindDouble || f >= math.MinInt32 && f <= math.MaxInt32):
		return bsonx.Int32(int32(i)), nil
	}
	return cannotConvert("Conversion would overflow target type")
}

func (t target) fromString(text string) (value, error) {
	switch t.kind {
	case bsonx.TypeDate:
		date, err := calendar.Parse(text, nil)
		return bsonx.Date(date), err
	case bsonx.TypeObjectID:
		if id, err := hex.DecodeString(text); err == nil && len(id) == 12 {
			return bsonx.ObjectID([12]byte(id)), nil
		}
	case bsonx.TypeInt32, bsonx.TypeInt64:
		if i, err := strconv.ParseInt(text, 10, 64); err == nil {
			return t.fromNumber(number.Int64(i))
		}
	case bsonx.TypeDouble:
		if f, ok := parseDouble(text); ok {
			return bsonx.Double(f), nil
		}
	case bsonx.TypeDecimal:
		if n, ok := number.ParseDecimal(text); ok {
			return n.Value(), nil
		}
	default:
		return t.unsupported(bsonx.TypeString)
	}
	return cannotConvert("Failed to parse %s '%s'", bsonx.TypeName(t.kind), text)
}

// parseDouble refuses hexadecimal, and what would overflow or underflow.
func parseDouble(text string) (float64, bool) {
	f, err := strconv.ParseFloat(text, 64)
	if math.IsNaN(f) {
		f = number.NaN
	}
	digits, _, _ := strings.Cut(strings.ToLower(text), "e")
	underflowed := math.Abs(f) < 0x1p-1022 && strings.ContainsAny(digits, "123456789")
	return f, err == nil && !underflowed && !strings.ContainsAny(digits, "x_")
}

func (t target) toString(v value) (value, error) {
	switch v.Type {
	case bsonx.TypeDouble:
		return bsonx.String(shortestDigits(v.Double())), nil
	case bsonx.TypeInt32, bsonx.TypeInt64, bsonx.TypeDecimal, bsonx.TypeDate:
		text, err := coerceToString(v)
		return bsonx.String(text), err
	case bsonx.TypeBool:
		return bsonx.String(strconv.FormatBool(bsonx.Truthy(v))), nil
	case bsonx.TypeObjectID:
		return bsonx.String(hex.EncodeToString(v.Data)), nil
	case bsonx.TypeBinary:
		return t.fromBinary(v)
	}
	return t.unsupported(v.Type)
}

func shortestDigits(f float64) string {
	switch magnitude := math.Abs(f); {
	case math.IsInf(f, 0):
		return number.Double(f).DecimalString()
	case magnitude >= 1e16 || magnitude < 1e-4 && f != 0:
		return strconv.FormatFloat(f, 'e', -1, 64)
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}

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
