package aggregate

import (
	"cmp"
	"encoding/binary"
	"math"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/accumulate"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/order"
)

func (c compiler) sort(spec bsonx.Value) stage { return c.topSort(spec, math.MaxInt64) }

// topSort is a $sort of which only the first documents will be read.
func (c compiler) topSort(spec bsonx.Value, limit int64) stage {
	switch {
	case spec.Type != bsonx.TypeDocument:
		return c.fail(15973, "the $sort key specification must be an object")
	case bsonx.Len(spec.Data) == 0:
		return c.fail(15976, "$sort stage must have at least one sort key")
	}
	by := c.order(spec.Data)
	c.env.Meta.Provide(expr.SortKey)
	s := c.least(limit, func(doc bsonx.Doc) ([]byte, error) {
		key, err := by.AppendKey(nil, doc)
		return key, cmp.Or(err, by.Describe(doc))
	})
	s.sorts = true
	return s
}

// order compiles a sort pattern, which in a pipeline may not be $natural.
func (c compiler) order(pattern bsonx.Doc) *order.Sort {
	if bsonx.Has(pattern, "$natural") {
		c.fail(16410, "FieldPath field names may not start with '$'.")
	}
	by, err := order.Compile(pattern, c.env)
	c.check(err)
	return by
}

// least is a stage that gives the limit documents with the least keys, in order.
func (c compiler) least(limit int64, keyOf func(bsonx.Doc) ([]byte, error)) stage {
	return c.blocking(func(in Stream, memory *account) ([]bsonx.Doc, error) {
		best := accumulate.Ranking{N: limit}
		err := Each(in, func(doc bsonx.Doc) error {
			key, err := keyOf(doc)
			if err != nil {
				return err
			}
			before := best.Size()
			best.Offer(key, bsonx.Document(c.env.Meta.Pack(doc)))
			return memory.charge(best.Size() - before)
		})
		if err != nil {
			return nil, err
		}
		var docs []bsonx.Doc
		for _, v := range best.Values() {
			docs = append(docs, v.Data)
		}
		return docs, nil
	})
}

func (c compiler) sample(spec bsonx.Value) stage {
	args := c.arguments("$sample", spec, 28745, 28748, "size")
	args.require(28749, "size")
	size, isNumber := bsonx.Float(args.get("size"))
	if !isNumber {
		args.fail(28746, "requires 'size' to be a number")
	} else if size <= -1 {
		args.fail(28747, "requires 'size' not to be negative")
	}
	var limit int64
	if size > 0 {
		limit = int64(min(size, math.MaxInt32))
	}
	return c.least(limit, func(bsonx.Doc) ([]byte, error) {
		drawn := c.env.Rand()
		c.env.Meta.Set(expr.RandVal, bsonx.Double(1-drawn))
		return binary.BigEndian.AppendUint64(nil, math.Float64bits(drawn)), nil
	})
}

func (c compiler) skip(spec bsonx.Value) stage {
	count, whole := bsonx.ExactInt(spec)
	if !whole || count < 0 {
		return c.fail(5107200, "invalid argument to $skip stage: expected an integer that is not negative")
	}
	return stage{count: count, pipe: func(in Stream) Stream {
		left := count
		return c.mapped(in, func(doc bsonx.Doc) (bsonx.Doc, error) {
			if left > 0 {
				left, doc = left-1, nil
			}
			return doc, nil
		})
	}}
}

func (c compiler) limit(spec bsonx.Value) stage {
	count, whole := bsonx.ExactInt(spec)
	switch {
	case !whole || count < 0:
		return c.fail(5107201, "invalid argument to $limit stage: expected an integer that is not negative")
	case count == 0:
		return c.fail(15958, "the limit must be positive")
	}
	return stage{count: count, pipe: func(in Stream) Stream {
		left := count
		return streamFunc(func() (bsonx.Doc, error) {
			if left == 0 {
				return nil, nil
			}
			left--
			return in.Next()
		})
	}}
}
