// Package bucket unpacks the buckets in which MongoDB stores and dumps a time
// series. Servers group the same measurements into different buckets.
package bucket

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// A server closes a bucket at 1,000 measurements or 12 MB. These bounds leave
// room for its settings, and stop a damaged column from filling memory.
const (
	maxRows = 1 << 17
	maxSize = 4 * bsonx.MaxSize
)

var errTooLarge = errors.New("it unpacks to more than a bucket can hold")

// Measurements returns what a bucket holds. series is the collection's option timeseries.
func Measurements(bucket, series bsonx.Doc) ([]bsonx.Doc, error) {
	data := bsonx.Nested(bsonx.Get(bucket, "data"))
	if !bsonx.Has(data, bsonx.Text(bsonx.Get(series, "timeField"))) {
		return nil, errors.New("a time-series bucket has no times")
	}
	var t table
	for name, values := range bsonx.Fields(data) {
		if err := readColumn(values, func(row int, v bsonx.Value) error { return t.set(row, name, v) }); err != nil {
			return nil, fmt.Errorf("a time-series bucket is damaged: %w", err)
		}
	}
	measurements := make([]bsonx.Doc, len(t.rows))
	for i := range t.rows {
		if err := t.set(i, bsonx.Text(bsonx.Get(series, "metaField")), bsonx.Get(bucket, "meta")); err != nil {
			return nil, fmt.Errorf("a time-series bucket is damaged: %w", err)
		}
		measurements[i] = t.rows[i].Doc()
	}
	return measurements, nil
}

type table struct {
	rows []bsonx.Builder
	size int
}

func (t *table) set(row int, name string, v bsonx.Value) error {
	if t.size += len(name) + len(v.Data); t.size > maxSize {
		return errTooLarge
	}
	if row >= len(t.rows) {
		t.rows = append(t.rows, make([]bsonx.Builder, row+1-len(t.rows))...)
	}
	t.rows[row].Add(name, v)
	return nil
}

// readColumn visits the values of one field: a document by row number, or a compressed column.
func readColumn(values bsonx.Value, visit func(row int, v bsonx.Value) error) error {
	const columnSubtype = 7
	if subtype, data, ok := values.BinaryOK(); ok && subtype == columnSubtype {
		return (&column{data: data, visit: visit}).read()
	}
	if values.Type != bsonx.TypeDocument {
		return errors.New("a field is neither a column nor a document")
	}
	for name, v := range bsonx.Fields(values.Data) {
		row, err := strconv.Atoi(name)
		if err != nil || row < 0 || row >= maxRows {
			return errors.New("a value has no row number")
		}
		if err := visit(row, v); err != nil {
			return err
		}
	}
	return nil
}
