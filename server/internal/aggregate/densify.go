package aggregate

import (
	"cmp"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/calendar"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// maxDensified is MongoDB's limit on the documents that one $densify makes up.
const maxDensified = 500_000

type densify struct {
	compiler
	field      string
	partitions []string
	step       bsonx.Value
	unit       *calendar.Unit
	// mode is "full", "partition", or empty where low and high are given.
	mode      string
	low, high bsonx.Value
}

func (c compiler) densify(spec bsonx.Value) stage {
	args := c.arguments("$densify", spec, mongo.FailedToParse, mongo.IDLUnknownField, "field", "partitionByFields", "range")
	args.require(mongo.IDLFailedToParse, "field", "range")
	d := &densify{compiler: c, field: args.path("field", mongo.TypeMismatch), partitions: partitionFields(args)}
	d.readRange(c.arguments("$densify's range", args.get("range"), mongo.TypeMismatch, mongo.IDLUnknownField, "step", "unit", "bounds"))
	if d.mode == "partition" && len(d.partitions) == 0 {
		args.fail(5733408, "requires 'partitionByFields' with the bounds 'partition'")
	}
	var pattern bsonx.Builder
	for _, path := range d.partitions {
		if overlaps(path, d.field) {
			args.fail(8993000, "cannot partition by the field that it densifies")
		}
		if d.mode != "full" {
			pattern.Add(path, bsonx.Int32(1))
		}
	}
	if c.err != nil { // A path that is not valid cannot be a field's name.
		return stage{}
	}
	steps := []stage{c.sort(pattern.Add(d.field, bsonx.Int32(1)).Document()), c.blocking(d.run)}
	return stage{pipe: func(in Stream) Stream { return c.chain(in, steps) }, sorts: true}
}

func (d *densify) readRange(args arguments) {
	args.require(mongo.IDLFailedToParse, "step", "bounds")
	d.step, d.unit, d.mode = args.get("step"), timeUnit(args), bsonx.Text(args.get("bounds"))
	if step, isNumber := bsonx.Float(d.step); !isNumber {
		args.fail(mongo.TypeMismatch, "requires 'step' to be a number")
	} else if _, whole := bsonx.ExactInt(d.step); !(step > 0) {
		args.fail(5733401, "requires 'step' to be greater than zero")
	} else if d.unit != nil && !whole {
		args.fail(6586400, "requires 'step' to be a whole number of units")
	}
	switch list := args.get("bounds"); {
	case d.mode == "full" || d.mode == "partition":
	case list.Type == bsonx.TypeString:
		args.fail(5946802, "requires 'bounds' to be 'full', 'partition' or an array")
	case list.Type != bsonx.TypeArray:
		args.fail(5733404, "requires 'bounds' to be 'full', 'partition' or an array")
	case bsonx.Len(list.Data) != 2:
		args.fail(5733403, "requires 'bounds' to have exactly two elements")
	default:
		if d.low, d.high = bsonx.Get(list.Data, "0"), bsonx.Get(list.Data, "1"); d.compare(d.low, d.high) > 0 {
			args.fail(5733402, "requires 'bounds' to be in ascending order")
		} else if !d.fits(d.low) || !d.fits(d.high) {
			args.fail(5733406, "requires 'bounds' to be two numbers or, with a unit, two dates")
		} else if d.unit == nil && (d.low.Type != d.step.Type || d.high.Type != d.step.Type) {
			args.fail(5876900, "requires its bounds and its step to have the same type")
		}
	}
}

func (d *densify) fits(v bsonx.Value) bool {
	return d.unit == nil && bsonx.IsNumber(v) || d.unit != nil && v.Type == bsonx.TypeDate
}

// sequence is how far one partition has been filled.
type sequence struct {
	// template holds the fields of the partition.
	template bsonx.Doc
	next     bsonx.Value
}

// densifying is one run of a $densify.
type densifying struct {
	densify
	memory    *account
	sequences []*sequence
	index     map[string]*sequence
	docs      []bsonx.Doc
	made      int
}

func (d *densify) run(in Stream, memory *account) ([]bsonx.Doc, error) {
	r := &densifying{densify: *d, memory: memory, index: map[string]*sequence{}}
	if d.mode == "" && len(d.partitions) == 0 {
		r.sequenceOf(bsonx.Empty, d.low)
	}
	err := Each(in, r.take)
	for i := 0; err == nil && d.mode != "partition" && i < len(r.sequences); i++ {
		err = r.fillTo(r.sequences[i], r.high, d.mode == "full")
	}
	return r.docs, err
}

func (r *densifying) sequenceOf(doc bsonx.Doc, start bsonx.Value) *sequence {
	template := bsonx.Empty
	for _, path := range r.partitions {
		template = setNested(template, path, getNested(doc, path))
	}
	key := string(bsonx.AppendKey(nil, bsonx.Document(template), r.env.Collator))
	if r.index[key] == nil {
		r.index[key] = &sequence{template, start}
		r.sequences = append(r.sequences, r.index[key])
	}
	return r.index[key]
}

func (r *densifying) take(doc bsonx.Doc) (err error) {
	if v := getNested(doc, r.field); !bsonx.IsNullish(v) {
		if !r.fits(v) {
			return errs.New(5733201, "$densify requires its field to be numeric or, with a unit, a date")
		}
		if r.mode == "partition" || !given(r.low) {
			r.low = v
		}
		if r.mode != "" {
			r.high = v
		}
		s := r.sequenceOf(doc, r.low)
		if err = r.fillTo(s, slices.MinFunc([]bsonx.Value{v, r.high}, r.compare), false); err == nil && r.compare(s.next, v) == 0 {
			s.next, err = advance(s.next, r.step, r.unit)
		}
	}
	doc = r.env.Meta.Pack(doc)
	r.docs = append(r.docs, doc)
	return cmp.Or(err, r.memory.charge(len(doc)+perItem))
}

// fillTo makes up the documents of a sequence that come before a value or, if inclusive, at it.
func (r *densifying) fillTo(s *sequence, end bsonx.Value, inclusive bool) (err error) {
	for err == nil && (r.compare(s.next, end) < 0 || inclusive && r.compare(s.next, end) == 0) {
		if r.made++; r.made > maxDensified {
			return errs.New(5897900, "$densify would generate more than its limit of %d documents", maxDensified)
		}
		doc := setNested(s.template, r.field, s.next)
		r.docs = append(r.docs, doc)
		s.next, err = advance(s.next, r.step, r.unit)
		err = cmp.Or(err, r.memory.charge(len(doc)+perItem))
	}
	return err
}
