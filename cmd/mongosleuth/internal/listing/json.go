package listing

import (
	"github.com/mongosleuth/mongosleuth/internal/extjson"
)

// jsonFormat writes an object on each line, and around them an array if asked.
// Every object has every field, so that tools can infer one schema.
type jsonFormat struct {
	columns      []column
	array, begun bool
}

func (f *jsonFormat) row(dst []byte, r *row) []byte {
	switch {
	case f.array && f.begun:
		dst = append(dst, ",\n"...)
	case f.array:
		dst = append(dst, "[\n"...)
	}
	f.begun = true
	separator := byte('{')
	for i := range f.columns {
		c := &f.columns[i]
		dst, separator = appendKey(dst, separator, c.name), ','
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

func appendKey(dst []byte, separator byte, name string) []byte {
	return append(append(append(dst, separator, '"'), name...), '"', ':')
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
