package listing

import (
	"github.com/mongosleuth/mongosleuth/internal/extjson"
)

// jsonFormat writes an object on each line, and around them an array if asked.
// Every object has every field, so that tools can infer one schema.
type jsonFormat struct {
	columns []column
	// keys has what goes before each value.
	keys         []string
	array, begun bool
}

func newJSONFormat(columns []column, array bool) *jsonFormat {
	f := &jsonFormat{columns: columns, array: array}
	separator := "{"
	for _, c := range columns {
		f.keys, separator = append(f.keys, separator+`"`+c.name+`":`), ","
	}
	return f
}

func (f *jsonFormat) row(dst []byte, r *row) []byte {
	switch {
	case f.array && f.begun:
		dst = append(dst, ",\n"...)
	case f.array:
		dst = append(dst, "[\n"...)
	}
	f.begun = true
	for i := range f.columns {
		c := &f.columns[i]
		dst = append(dst, f.keys[i]...)
		start := len(dst)
		if !c.literal {
			dst = append(dst, '"')
		}
		text := len(dst)
		dst = c.value(dst, r)
		switch {
		case len(dst) == text:
			dst = append(dst[:start], "null"...)
		case c.own:
			dst = append(dst, '"')
		case !c.literal:
			dst = extjson.AppendString(dst[:start], string(dst[text:]))
		}
	}
	if f.array {
		return append(dst, '}')
	}
	return append(dst, "}\n"...)
}

func (f *jsonFormat) end(dst []byte) []byte {
	switch {
	case f.array && f.begun:
		return append(dst, "\n]\n"...)
	case f.array:
		return append(dst, "[]\n"...)
	default:
		return dst
	}
}
