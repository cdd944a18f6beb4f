package aggregate

import (
	"cmp"
	"sort"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/calendar"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/number"
)

// bounds is the window option of one output. Its zero value is the whole partition.
type bounds struct {
	// low and high are offsets from the current row, and missing where unbounded.
	low, high bsonx.Value
	// fromCurrent and toCurrent mark a bound that is "current": the row itself, without others at its position.
	fromCurrent, toCurrent bool
	// position is set if offsets are in values of this field, instead of in rows.
	position *expr.Expr
	// unit is set if those values are dates.
	unit *calendar.Unit
}

// span is the rows from start up to end. From one row to the next, neither goes back.
type span struct{ start, end int }

func (w *windows) bounds(spec bsonx.Value) (b bounds) {
	if !given(spec) {
		return b
	}
	bad := mongo.FailedToParse
	args := w.arguments("'window'", spec, bad, bad, "documents", "range", "unit")
	documents, values := args.typed("documents", bsonx.TypeArray, bad), args.typed("range", bsonx.TypeArray, bad)
	b.unit = timeUnit(args)
	switch {
	case given(documents) && given(values), b.unit != nil && !given(values):
		args.fail(bad, "takes either 'documents', or 'range' with an optional 'unit'")
	case given(documents):
		if b.readOffsets(args, documents, true); w.sortBy == nil && (given(b.low) || given(b.high)) {
			args.fail(5339901, "with document-based bounds requires a sortBy")
		}
	case given(values):
		b.readOffsets(args, values, b.unit != nil)
		if b.position = w.position(args, 5339902); b.position != nil && w.sortBy.Parts[0].Descending {
			args.fail(8947401, "with range-based bounds requires an ascending sortBy")
		}
	}
	return b
}

// timeUnit reads the field unit, and gives nil without one.
func timeUnit(args arguments) *calendar.Unit {
	name := args.typed("unit", bsonx.TypeString, mongo.FailedToParse)
	if !given(name) {
		return nil
	}
	unit, err := calendar.ParseUnit(bsonx.Text(name))
	args.check(err)
	return &unit
}

func (b *bounds) readOffsets(args arguments, list bsonx.Value, whole bool) {
	offsets := bsonx.Values(list.Data)
	if len(offsets) != 2 {
		args.fail(mongo.FailedToParse, "requires its bounds to be an array of two")
		return
	}
	b.fromCurrent, b.toCurrent = bsonx.Text(offsets[0]) == "current", bsonx.Text(offsets[1]) == "current"
	for i, v := range offsets {
		switch bsonx.Text(v) {
		case "unbounded":
			offsets[i] = missing
		case "current":
			offsets[i] = bsonx.Int32(0)
		default:
			offsets[i] = args.constant(v, mongo.FailedToParse, "its bounds")
			if n, exact := bsonx.ExactInt(offsets[i]); !bsonx.IsNumber(offsets[i]) || whole && (!exact || n != int64(int32(n))) {
				args.fail(mongo.FailedToParse, "requires each bound to be 'unbounded', 'current' or a suitable number")
			}
		}
	}
	if b.low, b.high = offsets[0], offsets[1]; given(b.low) && given(b.high) && bsonx.Compare(b.low, b.high, nil) > 0 {
		args.fail(5339900, "requires that its lower bound not exceed its upper bound")
	}
}

// spans returns the window of each row.
func (b bounds) spans(rows []row) ([]span, error) {
	edge := func(i int, offset bsonx.Value, past int) (int, error) {
		n, _ := bsonx.Int(offset)
		return max(0, min(i+int(n)+past, len(rows))), nil
	}
	if b.position != nil {
		positions, err := b.positions(rows)
		if err != nil {
			return nil, err
		}
		edge = func(i int, offset bsonx.Value, past int) (int, error) {
			limit, err := advance(positions[i], offset, b.unit)
			return sort.Search(len(rows), func(j int) bool { return bsonx.Compare(positions[j], limit, nil) >= past }), err
		}
	}
	spans := make([]span, len(rows))
	var previous span
	for i := range rows {
		s := span{0, len(rows)}
		var lowErr, highErr error
		if b.fromCurrent {
			s.start = i
		} else if given(b.low) {
			s.start, lowErr = edge(i, b.low, 0)
		}
		if b.toCurrent {
			s.end = i + 1
		} else if given(b.high) {
			s.end, highErr = edge(i, b.high, 1)
		}
		if err := cmp.Or(lowErr, highErr); err != nil {
			return nil, err
		}
		previous = span{max(s.start, previous.start), max(s.start, s.end, previous.end)}
		spans[i] = previous
	}
	return spans, nil
}

func (b bounds) positions(rows []row) ([]bsonx.Value, error) {
	return column(rows, func(doc bsonx.Doc) (bsonx.Value, error) {
		switch v, err := b.position.Eval(doc); {
		case b.unit != nil && v.Type != bsonx.TypeDate:
			return v, errs.New(5429513, "Invalid range: Expected the sortBy field to be a Date, but it was %s", bsonx.TypeName(v.Type))
		case b.unit == nil && v.Type == bsonx.TypeDate:
			return v, errs.New(5429413, "Invalid range: For windows that involve date or time ranges, a unit must be provided.")
		case b.unit == nil && !bsonx.IsNumber(v):
			return v, errs.New(5429414, "Invalid range: Expected the sortBy field to be a number, but it was %s", bsonx.TypeName(v.Type))
		default:
			return v, err
		}
	})
}

// advance adds a step to a number or, with a unit, to a date.
func advance(v, step bsonx.Value, unit *calendar.Unit) (bsonx.Value, error) {
	by, _ := number.Of(step)
	if unit == nil {
		n, _ := number.Of(v)
		return number.Add(n, by).Value(), nil
	}
	amount, _ := by.Truncate()
	date, err := calendar.Add(v.DateTime(), *unit, amount, time.UTC)
	return bsonx.Date(date), err
}
