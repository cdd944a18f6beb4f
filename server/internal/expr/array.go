package expr

import (
	"cmp"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

var size = taking(bsonx.TypeArray, 17124, func(array value) value { return integer(bsonx.Len(array.Data)) })

func in(c call) (value, error) {
	if c.args[1].Type != bsonx.TypeArray {
		return c.wrongType(40081, "an array as its second argument", c.args[1])
	}
	for _, element := range bsonx.Fields(c.args[1].Data) {
		if bsonx.Equal(c.args[0], element, c.Collator) {
			return yes, nil
		}
	}
	return no, nil
}

func indexOfArray(c call) (value, error) {
	switch {
	case c.load(0):
		return bsonx.Null, nil
	case c.args[0].Type != bsonx.TypeArray:
		return c.wrongType(40090, "an array as its first argument", c.args[0])
	}
	start, end, err := c.searchRange()
	if err != nil {
		return missing, err
	}
	c.load(1)
	for i, element := range bsonx.Values(c.args[0].Data) {
		if i >= start && i < end && bsonx.Equal(c.args[1], element, c.Collator) {
			return integer(i), nil
		}
	}
	return integer(-1), nil
}

func arrayElemAt(c call) (value, error) {
	index, whole := int32Of(c.args[1])
	switch {
	case c.anyNull() || c.args[0].Type != bsonx.TypeArray:
	case !bsonx.IsNumber(c.args[1]):
		return c.wrongType(28690, "a numeric index", c.args[1])
	case !whole:
		return c.fail(28691, "requires an index that is a 32-bit integer")
	}
	return element(c, index)
}

func elementAt(index int) function { return func(c call) (value, error) { return element(c, index) } }

// element returns an element of the first argument. A negative index counts from the end.
func element(c call, index int) (value, error) {
	array := c.args[0]
	switch {
	case c.anyNull():
		return bsonx.Null, nil
	case array.Type != bsonx.TypeArray:
		return c.wrongType(28689, "an array", array)
	case index < 0:
		index += bsonx.Len(array.Data)
	}
	for _, v := range bsonx.Fields(array.Data) {
		if index == 0 {
			return v, nil
		}
		index--
	}
	return missing, nil
}

// wholeArgument reads argument i as an int32. The codes are for another type and for another number.
func (c call) wholeArgument(i int, notNumber, notWhole mongo.Code) (int, error) {
	n, whole := int32Of(c.args[i])
	switch {
	case !bsonx.IsNumber(c.args[i]):
		return 0, wrongType(notNumber, c.name, "a numeric argument", c.args[i])
	case !whole:
		return 0, errs.New(notWhole, "%s requires that argument %d be a 32-bit integer", c.name, i+1)
	}
	return n, nil
}

func slice(c call) (value, error) {
	switch noArray, noPosition := c.load(0), c.load(1); {
	case noArray || noPosition:
		return bsonx.Null, nil
	case c.args[0].Type != bsonx.TypeArray:
		return c.wrongType(28724, "an array as its first argument", c.args[0])
	}
	elements := bsonx.Values(c.args[0].Data)
	position, err := c.wholeArgument(1, 28725, 28726)
	if err != nil || c.load(2) {
		return bsonx.Null, err
	}
	start, count := min(position, len(elements)), len(elements)
	if position < 0 {
		start = max(0, len(elements)+position)
	}
	if c.given(2) {
		if count, err = c.wholeArgument(2, 28727, 28728); err != nil {
			return missing, err
		}
		if count <= 0 {
			return c.fail(28729, "requires a positive third argument, found: %d", count)
		}
	} else if position >= 0 {
		start, count = 0, position
	}
	return bsonx.Array(elements[start:min(start+count, len(elements))]...), nil
}

// eachArray visits the operands, which must be arrays. It stops at a null one, and then reports false.
func eachArray(f frame, operands []*node, name string, notArray mongo.Code, visit func(array bsonx.Doc)) (bool, error) {
	size := 0
	for _, operand := range operands {
		v, err := operand.eval(f)
		if err != nil || bsonx.IsNullish(v) {
			return false, err
		}
		if v.Type != bsonx.TypeArray {
			return false, wrongType(notArray, name, "arrays", v)
		}
		size += len(v.Data)
		if err := cmp.Or(f.limit.CheckSize(size), f.hold(len(v.Data))); err != nil {
			return false, err
		}
		visit(v.Data)
	}
	return true, nil
}

func concatArrays(_ *Env, f frame, operands []*node) (value, error) {
	var out bsonx.Builder
	complete, err := eachArray(f, operands, "$concatArrays", 28664, func(array bsonx.Doc) {
		for _, v := range bsonx.Fields(array) {
			out.Push(v)
		}
	})
	if !complete {
		return bsonx.Null, err
	}
	return out.Array(), nil
}

var reverseArray = taking(bsonx.TypeArray, 34435, func(array value) value {
	elements := bsonx.Values(array.Data)
	slices.Reverse(elements)
	return bsonx.Array(elements...)
})

func numberRange(c call) (value, error) {
	args := [3]int{2: 1}
	c.load(0)
	c.load(1)
	for i := range c.args {
		if i == 2 {
			c.load(i)
		}
		var err error
		if args[i], err = c.wholeArgument(i, mongo.Code(34443+2*i), mongo.Code(34444+2*i)); err != nil {
			return missing, err
		}
	}
	start, end, step := args[0], args[1], args[2]
	if step == 0 {
		return c.fail(34449, "requires a non-zero step value")
	}
	const elementSize = 16 // As MongoDB reckons it, so that the same ranges are refused.
	if err := c.Limit.CheckSize((end - start) / step * elementSize); err != nil {
		return missing, err
	}
	var out bsonx.Builder
	for i := start; step > 0 && i < end || step < 0 && i > end; i += step {
		out.Push(integer(i))
	}
	return out.Array(), nil
}

var zipSignature = signature{34460, 34464, []param{{"inputs", optional}, {"defaults", optional}, {"useLongestLength", optional}}}

func parseZip(p *parser, name string, spec value) *node {
	fields := p.fields(zipSignature, name, spec)
	list := func(field value, notArray mongo.Code) []*node {
		if field.Type == bsonx.TypeArray {
			return p.operands(field)
		}
		if field.Type != bsonx.TypeMissing {
			p.check(wrongType(notArray, name, "an array of expressions", field))
		}
		return nil
	}
	inputs, defaults, longest := list(fields[0], 34461), list(fields[1], 34462), bsonx.Truthy(fields[2])
	switch {
	case fields[2].Type != bsonx.TypeMissing && fields[2].Type != bsonx.TypeBool:
		return p.check(wrongType(34463, name, "a bool for useLongestLength", fields[2]))
	case len(inputs) == 0:
		return p.fail(34465, "$zip requires at least one input array")
	case len(defaults) > 0 && !longest:
		return p.fail(34466, "cannot specify defaults unless useLongestLength is true")
	case len(defaults) > 0 && len(defaults) != len(inputs):
		return p.fail(34467, "defaults and inputs must have the same length")
	}
	return &node{varies: true, operands: slices.Concat(inputs, defaults), eval: func(f frame) (value, error) {
		return zip(f, inputs, defaults, longest)
	}}
}

func zip(f frame, inputs, defaults []*node, longest bool) (value, error) {
	var arrays [][]value
	var lengths []int
	complete, err := eachArray(f, inputs, "$zip", 34468, func(array bsonx.Doc) {
		arrays, lengths = append(arrays, bsonx.Values(array)), append(lengths, bsonx.Len(array))
	})
	if !complete {
		return bsonx.Null, err
	}
	rows, padding := slices.Min(lengths), slices.Repeat([]value{bsonx.Null}, len(inputs))
	if longest && rows != slices.Max(lengths) {
		given, err := evalAll(f, defaults)
		if err != nil {
			return missing, err
		}
		rows = slices.Max(lengths)
		copy(padding, given)
	}
	var out bsonx.Builder
	for i := range rows {
		row := slices.Clone(padding)
		for j, array := range arrays {
			if i < len(array) {
				row[j] = array[i]
			}
		}
		if err := f.limit.CheckSize(out.Push(bsonx.Array(row...)).Size()); err != nil {
			return missing, err
		}
	}
	return out.Array(), nil
}

var sortArraySignature = signature{2942500, 2942501, []param{{"input", 2942502}, {"sortBy", 2942503}}}

func parseSortArray(p *parser, name string, spec value) *node {
	fields := p.fields(sortArraySignature, name, spec)
	input, compare := p.maybe(fields[0]), p.elementOrder(fields[1])
	return p.apply(name, []*node{input}, nullable(func(c call) (value, error) {
		if c.args[0].Type != bsonx.TypeArray {
			return c.wrongType(2942504, "an array as its input", c.args[0])
		}
		elements := bsonx.Values(c.args[0].Data)
		slices.SortStableFunc(elements, compare)
		return bsonx.Array(elements...), nil
	})).neverConstant()
}

// elementOrder reads sortBy.
func (p *parser) elementOrder(sortBy value) func(a, b value) int {
	check := func(direction value, code mongo.Code) {
		if sign, whole := int32Of(direction); !whole || sign != 1 && sign != -1 {
			p.fail(code, "$sortArray requires a sort order of 1 or -1")
		}
	}
	switch {
	case bsonx.IsNumber(sortBy):
		check(sortBy, 2942506)
	case sortBy.Type != bsonx.TypeDocument:
		check(sortBy, 2942507)
	case bsonx.Len(sortBy.Data) == 0:
		p.fail(2942505, "$sortArray requires a sort pattern that is not empty")
	}
	for path, direction := range bsonx.Fields(bsonx.Nested(sortBy)) {
		check(direction, 2942505)
		if CheckPath(path) != nil {
			p.fail(2942505, "$sortArray cannot sort by the path %q", path)
		}
	}
	return ElementOrder(sortBy, p.env.Collator)
}

// ElementOrder is the order of $sortArray and of the $sort in $push, for a direction or
// a pattern that has been checked. Unlike a query's sort, it compares arrays whole.
func ElementOrder(by bsonx.Value, collator bsonx.Collator) func(a, b bsonx.Value) int {
	direction := func(v value) int { return bsonx.Compare(v, bsonx.Int32(0), nil) }
	if by.Type != bsonx.TypeDocument {
		sign := direction(by)
		return func(a, b value) int { return sign * bsonx.Compare(a, b, collator) }
	}
	key := func(element value, path string) value {
		if element.Type != bsonx.TypeDocument {
			return bsonx.Null
		}
		return bsonx.OrNull(bsonx.Path(element.Data, path))
	}
	return func(a, b value) int {
		for path, v := range bsonx.Fields(by.Data) {
			if order := bsonx.Compare(key(a, path), key(b, path), collator); order != 0 {
				return direction(v) * order
			}
		}
		return 0
	}
}
