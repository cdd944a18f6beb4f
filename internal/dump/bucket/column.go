package bucket

import (
	"errors"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// A compressed column is a row of parts, each led by a control byte: a BSON
// element without a name, words of differences from the value before, or a
// section of documents or arrays. A section starts with a model that has all
// their fields, and then interleaves the parts of one stream for each field.
const (
	endOfColumn = 0x00
	firstWords  = 0x80
	lastWords   = 0xdf
	// flatSection is the first form of a section, in which an array is one value.
	flatSection     = 0xf0
	documentSection = 0xf1
	arraySection    = 0xf2
)

var errColumn = errors.New("a column is cut short or malformed")

type column struct {
	// data is what remains to be read.
	data  []byte
	row   int
	visit func(row int, v bsonx.Value) error
}

func (c *column) read() error {
	var s stream
	for !c.ends(&s) {
		if s.drained() && len(c.data) > 0 && flatSection <= c.data[0] && c.data[0] <= arraySection {
			last, err := c.section()
			if err != nil {
				return err
			}
			s.start(last)
			continue
		}
		v, err := c.next(&s)
		if err == nil {
			err = c.emit(v)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ends reports whether a stream has no more values, and consumes the byte that says so.
func (c *column) ends(s *stream) bool {
	if !s.drained() || len(c.data) == 0 || c.data[0] != endOfColumn {
		return false
	}
	c.data = c.data[1:]
	return true
}

func (c *column) emit(v bsonx.Value) error {
	if c.row++; c.row > maxRows {
		return errTooLarge
	}
	if v.Type == bsonx.TypeMissing {
		return nil
	}
	return c.visit(c.row-1, v)
}

// next returns a stream's next value, which is missing where the row lacks the field.
func (c *column) next(s *stream) (bsonx.Value, error) {
	if !s.drained() {
		return s.next()
	}
	if len(c.data) < 2 {
		return bsonx.Value{}, errColumn
	}
	if control := c.data[0]; firstWords <= control && control <= lastWords {
		end := 1 + 8*(int(control&0xf)+1)
		if len(c.data) < end {
			return bsonx.Value{}, errColumn
		}
		s.load(control, c.data[1:end])
		c.data = c.data[end:]
		return s.next()
	}
	v, err := c.value(bsonx.Type(c.data[0]), c.data[2:])
	s.start(v)
	return v, err
}

// value reads a value at the start of data, and goes on after it.
func (c *column) value(t bsonx.Type, data []byte) (bsonx.Value, error) {
	v, rest, ok := bsoncore.ReadValue(data, t)
	if !ok || t == bsonx.TypeMissing || bsonx.Validate(new(bsonx.Builder).Add("", v).Doc()) != nil {
		return bsonx.Value{}, errColumn
	}
	c.data = rest
	return v, nil
}

// section reads a section, and returns its last value.
func (c *column) section() (last bsonx.Value, err error) {
	kind, root := c.data[0], bsonx.TypeDocument
	if kind == arraySection {
		root = bsonx.TypeArray
	}
	model, err := c.value(root, c.data[1:])
	if err != nil {
		return last, err
	}
	var streams []*stream
	tree := newField("", model, kind != flatSection, &streams)
	if len(streams) == 0 {
		return last, errColumn
	}
	for err == nil && !c.ends(streams[0]) {
		if last, err = tree.next(c); err == nil {
			err = c.emit(last)
		}
	}
	return last, err
}

// field is part of a section's model. It has either a stream or fields of its own.
type field struct {
	name   string
	kind   bsonx.Type
	stream *stream
	fields []field
}

func newField(name string, model bsonx.Value, intoArrays bool, streams *[]*stream) field {
	f := field{name: name, kind: model.Type}
	if model.Type != bsonx.TypeDocument && (model.Type != bsonx.TypeArray || !intoArrays) {
		f.stream = new(stream)
		f.stream.start(model)
		*streams = append(*streams, f.stream)
		return f
	}
	for name, v := range bsonx.Fields(model.Data) {
		f.fields = append(f.fields, newField(name, v, intoArrays, streams))
	}
	return f
}

func (f *field) next(c *column) (bsonx.Value, error) {
	if f.stream != nil {
		return c.next(f.stream)
	}
	var b bsonx.Builder
	for i := range f.fields {
		v, err := f.fields[i].next(c)
		if err != nil {
			return v, err
		}
		b.Add(f.fields[i].name, v)
	}
	// Only what is empty in the model can be empty in a row.
	if b.Len() == 0 && len(f.fields) > 0 {
		return bsonx.Value{}, nil
	}
	return bsonx.Value{Type: f.kind, Data: b.Doc()}, nil
}
