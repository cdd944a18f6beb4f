package aggregate

import (
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
)

// missing is the value of a field that is not there.
var missing bsonx.Value

func given(v bsonx.Value) bool { return v.Type != bsonx.TypeMissing }

// arguments reads the fields of a stage's document.
type arguments struct {
	compiler
	// owner is the stage or the part of one that error messages begin with.
	owner string
	doc   bsonx.Doc
}

// arguments starts reading. The codes are for a spec that is no document, and for a field that is not known.
func (c compiler) arguments(owner string, spec bsonx.Value, notDocument, unknown mongo.Code, known ...string) arguments {
	a := arguments{compiler: c, owner: owner}
	if spec.Type != bsonx.TypeDocument {
		a.fail(notDocument, "must be an object, but found %s", bsonx.TypeName(spec.Type))
		return a
	}
	a.doc = spec.Data
	for name := range bsonx.Fields(a.doc) {
		if !slices.Contains(known, name) {
			a.fail(unknown, "has an unknown field '%s'", name)
		}
	}
	return a
}

func (a arguments) fail(code mongo.Code, format string, args ...any) {
	a.check(errs.New(code, a.owner+" "+format, args...))
}

func (a arguments) get(name string) bsonx.Value { return bsonx.Get(a.doc, name) }

// require fails with code unless all the fields are there.
func (a arguments) require(code mongo.Code, names ...string) {
	for _, name := range names {
		if !given(a.get(name)) {
			a.fail(code, "requires the field '%s'", name)
		}
	}
}

// typed returns a field that, if it is there, must be of a type.
func (a arguments) typed(name string, want bsonx.Type, code mongo.Code) bsonx.Value {
	v := a.get(name)
	if given(v) && v.Type != want {
		a.fail(code, "requires '%s' to be of type %s, but found %s", name, bsonx.TypeName(want), bsonx.TypeName(v.Type))
		return missing
	}
	return v
}

// path returns a field that holds a dotted path, or "".
func (a arguments) path(name string, notString mongo.Code) string {
	v := a.typed(name, bsonx.TypeString, notString)
	if given(v) {
		a.check(expr.CheckPath(bsonx.Text(v)))
	}
	return bsonx.Text(v)
}

// expression compiles a field, or gives nil if it is not there.
func (a arguments) expression(name string) *expr.Expr {
	if v := a.get(name); given(v) {
		return a.compile(v)
	}
	return nil
}

// getNested follows a path through documents only.
func getNested(doc bsonx.Doc, path string) bsonx.Value {
	name, rest, dotted := strings.Cut(path, ".")
	v := bsonx.Get(doc, name)
	switch {
	case !dotted:
		return v
	case v.Type != bsonx.TypeDocument:
		return missing
	}
	return getNested(v.Data, rest)
}

// setNested sets a path, and puts documents in place of whatever else is in its way.
func setNested(doc bsonx.Doc, path string, v bsonx.Value) bsonx.Doc {
	name, rest, dotted := strings.Cut(path, ".")
	if dotted {
		inner := bsonx.Empty
		if old := bsonx.Get(doc, name); old.Type == bsonx.TypeDocument {
			inner = old.Data
		}
		v = bsonx.Document(setNested(inner, rest, v))
	}
	return bsonx.With(doc, name, v)
}

// overlaps reports whether two paths are the same, or one leads through the other.
func overlaps(a, b string) bool {
	return strings.HasPrefix(a+".", b+".") || strings.HasPrefix(b+".", a+".")
}

// rootOf returns the first step of a path.
func rootOf(path string) string {
	root, _, _ := strings.Cut(path, ".")
	return root
}

// allBut is the keeps of a stage that changes the fields in which these paths start.
func allBut(changed ...string) func(string) bool {
	return func(path string) bool {
		return !slices.ContainsFunc(changed, func(other string) bool { return rootOf(other) == rootOf(path) })
	}
}
