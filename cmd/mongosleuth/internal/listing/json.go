package listing

import "github.com/mongosleuth/mongosleuth/internal/extjson"

// jsonFormat writes an object on each line, and around them an array if asked.
// Every object has every field, so that tools can infer one schema.
type jsonFormat struct {
	*layout
	array, begun bool
	scratch      []byte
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
		f.scratch = c.value(f.scratch[:0], r)
		switch {
		case len(f.scratch) == 0:
			dst = append(dst, "null"...)
		case c.literal:
			dst = append(dst, f.scratch...)
		case c.own:
			dst = append(append(append(dst, '"'), f.scratch...), '"')
		default:
			dst = extjson.AppendString(dst, string(f.scratch))
		}
	}
	for _, body := range f.bodies {
		dst = appendKey(dst, ',', body.name)
		if m := body.message(r); m != nil {
			dst = f.append(dst, r, m)
		} else {
			dst = append(dst, "null"...)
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
