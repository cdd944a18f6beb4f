package aggregate

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
)

type unwinder struct {
	// indexPath is empty unless the position is wanted.
	path, indexPath string
	preserve        bool
	// memory holds the document that is being taken apart.
	memory *account
}

func (c compiler) unwind(spec bsonx.Value) stage {
	if spec.Type == bsonx.TypeString {
		spec = bsonx.Object("path", spec)
	}
	args := c.arguments("$unwind", spec, 15981, 28811, "path", "preserveNullAndEmptyArrays", "includeArrayIndex")
	reference := bsonx.Text(args.typed("path", bsonx.TypeString, 28808))
	u := unwinder{preserve: bsonx.Truthy(args.typed("preserveNullAndEmptyArrays", bsonx.TypeBool, 28809)), memory: c.memory.open()}
	if index := args.get("includeArrayIndex"); given(index) {
		if u.indexPath = bsonx.Text(index); u.indexPath == "" {
			args.fail(28810, "requires a non-empty string for 'includeArrayIndex'")
		} else if u.indexPath[0] == '$' {
			args.fail(28822, "requires 'includeArrayIndex' not to be prefixed with a '$'")
		}
		args.check(expr.CheckPath(u.indexPath))
	}
	var prefixed bool
	if u.path, prefixed = strings.CutPrefix(reference, "$"); reference == "" {
		args.fail(28812, "requires a path")
	} else if !prefixed {
		args.fail(28818, "requires its path to be prefixed with a '$': %s", reference)
	}
	args.check(expr.CheckPath(u.path))
	return stage{pipe: u.pipe, keeps: allBut(u.path, u.indexPath), removes: []string{u.path}, sets: []string{u.indexPath}}
}

func (u unwinder) pipe(in Stream) Stream {
	var doc bsonx.Doc
	var elements []bsonx.Value
	next := 0
	return streamFunc(func() (_ bsonx.Doc, err error) {
		for next == len(elements) {
			if doc, err = in.Next(); doc == nil || err != nil {
				return nil, err
			}
			switch v := getNested(doc, u.path); {
			case v.Type == bsonx.TypeArray:
				if err := u.memory.holdOnly(len(doc) + perValue*bsonx.Len(v.Data)); err != nil {
					return nil, err
				}
				if elements, next = bsonx.Values(v.Data), 0; len(elements) == 0 && u.preserve {
					if u.path != u.indexPath {
						doc = setNested(doc, u.path, missing)
					}
					return u.numbered(doc, bsonx.Null), nil
				}
			case u.preserve || !bsonx.IsNullish(v):
				return u.numbered(doc, bsonx.Null), nil
			}
		}
		next++
		return u.numbered(setNested(doc, u.path, elements[next-1]), bsonx.Int64(int64(next-1))), nil
	})
}

func (u unwinder) numbered(doc bsonx.Doc, index bsonx.Value) bsonx.Doc {
	if u.indexPath == "" {
		return doc
	}
	return setNested(doc, u.indexPath, index)
}
