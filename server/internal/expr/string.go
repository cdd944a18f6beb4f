package expr

import (
	"cmp"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/number"
)

func concat(_ *Env, f frame, operands []*node) (value, error) {
	var out strings.Builder
	for _, operand := range operands {
		v, err := operand.eval(f)
		if err != nil || bsonx.IsNullish(v) {
			return bsonx.Null, err
		}
		if v.Type != bsonx.TypeString {
			return missing, wrongType(16702, "$concat", "strings", v)
		}
		if err := cmp.Or(f.limit.CheckSize(out.Len()+len(v.Data)), f.hold(len(v.Data))); err != nil {
			return missing, err
		}
		out.WriteString(bsonx.Text(v))
	}
	return bsonx.String(out.String()), nil
}

func split(c call) (value, error) {
	text, separator := bsonx.Text(c.args[0]), bsonx.Text(c.args[1])
	switch {
	case c.args[0].Type != bsonx.TypeString:
		return c.wrongType(40085, "a string as its first argument", c.args[0])
	case c.args[1].Type != bsonx.TypeString:
		return c.wrongType(40086, "a string as its second argument", c.args[1])
	case separator == "":
		return c.fail(40087, "requires a non-empty separator")
	}
	var out bsonx.Builder
	for part := range strings.SplitSeq(text, separator) {
		if err := c.Limit.CheckSize(out.Push(bsonx.String(part)).Size()); err != nil {
			return missing, err
		}
	}
	return out.Array(), nil
}

// shiftLetters changes the case of ASCII letters, the only ones whose case MongoDB knows.
func shiftLetters(v value, from, to byte) (string, error) {
	text, err := coerceToString(v)
	out := []byte(text)
	for i, c := range out {
		if c >= from && c < from+26 {
			out[i] = c - from + to
		}
	}
	return string(out), err
}

func changeCase(from, to byte) function {
	return func(c call) (value, error) {
		text, err := shiftLetters(c.args[0], from, to)
		return bsonx.String(text), err
	}
}

func strcasecmp(c call) (value, error) {
	a, firstErr := shiftLetters(c.args[0], 'a', 'A')
	b, secondErr := shiftLetters(c.args[1], 'a', 'A')
	return bsonx.Int32(int32(strings.Compare(a, b))), cmp.Or(firstErr, secondErr)
}

var strLenBytes = taking(bsonx.TypeString, 34473, func(s value) value { return integer(len(bsonx.Text(s))) })

var strLenCP = taking(bsonx.TypeString, 34471, func(s value) value { return integer(utf8.RuneCountInString(bsonx.Text(s))) })

func integer(i int) value { return bsonx.Integer(int64(i)) }

func substrBytes(c call) (value, error) {
	text, err := coerceToString(c.args[0])
	switch {
	case err != nil:
		return missing, err
	case !bsonx.IsNumber(c.args[1]):
		return c.wrongType(16034, "a numeric starting index", c.args[1])
	case !bsonx.IsNumber(c.args[2]):
		return c.wrongType(16035, "a numeric length", c.args[2])
	}
	start, err := byteIndex(c.args[1])
	if err != nil {
		return missing, err
	}
	if start < 0 {
		return c.fail(50752, "requires a starting index that is not negative, found: %d", start)
	}
	length, err := byteIndex(c.args[2])
	if err != nil {
		return missing, err
	}
	text = text[min(start, int64(len(text))):]
	switch {
	case text != "" && !utf8.RuneStart(text[0]):
		return c.fail(28656, "has a starting index that is a UTF-8 continuation byte")
	case length < 0 || length >= int64(len(text)):
		return bsonx.String(text), nil
	case !utf8.RuneStart(text[length]):
		return c.fail(28657, "has an ending index in the middle of a UTF-8 character")
	}
	return bsonx.String(text[:length]), nil
}

// byteIndex truncates a double but rounds a decimal, which out of range counts as negative.
func byteIndex(v value) (int64, error) {
	if v.Type != bsonx.TypeDecimal {
		return coerceToLong(v)
	}
	n, _ := number.Of(v)
	if i, ok := n.Nearest(); ok {
		return i, nil
	}
	return math.MinInt64, nil
}

func substrCP(c call) (value, error) {
	text, err := coerceToString(c.args[0])
	start, wholeStart := int32Of(c.args[1])
	length, wholeLength := int32Of(c.args[2])
	switch {
	case err != nil:
		return missing, err
	case !bsonx.IsNumber(c.args[1]):
		return c.wrongType(34450, "a numeric starting index", c.args[1])
	case !wholeStart:
		return c.fail(34451, "requires a starting index that is a 32-bit integer")
	case !bsonx.IsNumber(c.args[2]):
		return c.wrongType(34452, "a numeric length", c.args[2])
	case !wholeLength:
		return c.fail(34453, "requires a length that is a 32-bit integer")
	case length < 0:
		return c.fail(34454, "requires a length that is not negative")
	case start < 0:
		return c.fail(34455, "requires a starting index that is not negative")
	}
	text = text[byteOffset(text, start):]
	return bsonx.String(text[:byteOffset(text, length)]), nil
}

// byteOffset returns where the code point with that index starts, or the end of the text.
func byteOffset(text string, index int) int {
	for offset := range text {
		if index == 0 {
			return offset
		}
		index--
	}
	return len(text)
}

// searchRange reads the optional third and fourth arguments of the $indexOf operators.
func (c call) searchRange() (start, end int, err error) {
	bounds := [2]int{0, math.MaxInt32}
	for i := range c.args[2:] {
		c.load(2 + i)
		arg, whole := c.args[2+i], false
		if bounds[i], whole = int32Of(arg); !whole {
			return 0, 0, wrongType(40096, c.name, "an integral index", arg)
		}
		if bounds[i] < 0 {
			return 0, 0, errs.New(40097, "%s requires a nonnegative index, found: %d", c.name, bounds[i])
		}
	}
	return bounds[0], bounds[1], nil
}

// indexOf checks the arguments of a search in a string, and then runs it.
func indexOf(c call, badText, badToken mongo.Code, find func(text, token string, start, end int) int) (value, error) {
	switch {
	case c.load(0):
		return bsonx.Null, nil
	case c.args[0].Type != bsonx.TypeString:
		return c.wrongType(badText, "a string as its first argument", c.args[0])
	case c.load(1) || c.args[1].Type != bsonx.TypeString:
		return c.wrongType(badToken, "a string as its second argument", c.args[1])
	}
	start, end, err := c.searchRange()
	return integer(find(bsonx.Text(c.args[0]), bsonx.Text(c.args[1]), start, end)), err
}

func indexOfBytes(c call) (value, error) {
	return indexOf(c, 40091, 40092, func(text, token string, start, end int) int {
		if end = min(end, len(text)); start <= end {
			if at := strings.Index(text[start:end], token); at >= 0 {
				return start + at
			}
		}
		return -1
	})
}

// indexOfCP differs from indexOfBytes in that a match need only start before the end.
func indexOfCP(c call) (value, error) {
	return indexOf(c, 40093, 40094, func(text, token string, start, end int) int {
		if text == "" && token == "" && start == 0 {
			return 0
		}
		rest := text[byteOffset(text, start):]
		if at := strings.Index(rest, token); at >= 0 && rest != "" {
			if index := start + utf8.RuneCountInString(rest[:at]); index < end {
				return index
			}
		}
		return -1
	})
}

// whitespace is what $trim removes unless told otherwise.
const whitespace = "\x00 \t\n\v\f\r\u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"

func trimming(left, right bool) operator {
	return named(signature{50696, 50694, []param{{"input", 50695}, {"chars", optional}}}, func(c call) (value, error) {
		null := c.load(0)
		text, cutset := bsonx.Text(c.args[0]), whitespace
		switch {
		case !null && c.args[0].Type != bsonx.TypeString:
			return c.wrongType(50699, "its input to be a string", c.args[0])
		case null || c.load(1):
			return bsonx.Null, nil
		case c.given(1) && c.args[1].Type != bsonx.TypeString:
			return c.wrongType(50700, "'chars' to be a string", c.args[1])
		case c.given(1):
			cutset = bsonx.Text(c.args[1])
		}
		if left {
			text = strings.TrimLeft(text, cutset)
		}
		if right {
			text = strings.TrimRight(text, cutset)
		}
		return bsonx.String(text), nil
	})
}

// replacing replaces the first limit occurrences, or all of them for -1.
func replacing(limit int) operator {
	s := signature{51751, 51750, []param{{"input", 51749}, {"find", 51748}, {"replacement", 51747}}}
	return named(s, func(c call) (value, error) {
		for i := range c.args {
			c.load(i)
		}
		for i, code := range []mongo.Code{51746, 51745, 51744} {
			if !bsonx.IsNullish(c.args[i]) && c.args[i].Type != bsonx.TypeString {
				return c.wrongType(code, "that '"+s.params[i].name+"' be a string", c.args[i])
			}
		}
		if c.anyNull() {
			return bsonx.Null, nil
		}
		text, find, replacement := bsonx.Text(c.args[0]), bsonx.Text(c.args[1]), bsonx.Text(c.args[2])
		if limit < 0 {
			if err := c.Limit.CheckSize(len(text) + strings.Count(text, find)*(len(replacement)-len(find))); err != nil {
				return missing, err
			}
		}
		return bsonx.String(strings.Replace(text, find, replacement, limit)), nil
	})
}
