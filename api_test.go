package mongosleuth_test

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

const module = "github.com/mongosleuth/mongosleuth"

// exportData opens the compiler's description of a package.
func exportData(path string) (io.ReadCloser, error) {
	file, err := exec.Command("go", "list", "-export", "-f", "{{.Export}}", path).Output()
	if err != nil {
		return nil, err
	}
	return os.Open(strings.TrimSpace(string(file)))
}

// reached maps each named type of the module that a caller can get at to the first way there.
type reached map[*types.TypeName]string

func (r reached) object(o types.Object, way string) {
	if field, ok := o.(*types.Var); o.Exported() || ok && field.Embedded() {
		r.walk(o.Type(), way+"."+o.Name())
	}
}

func (r reached) isNew(name *types.TypeName, way string) bool {
	if name.Pkg() == nil || !strings.HasPrefix(name.Pkg().Path(), module) || r[name] != "" {
		return false
	}
	r[name] = way
	return true
}

func (r reached) walk(typ types.Type, way string) {
	switch t := typ.(type) {
	case *types.Alias:
		r.isNew(t.Obj(), way)
		r.walk(t.Rhs(), way)
	case *types.Named:
		for argument := range t.TypeArgs().Types() {
			r.walk(argument, way)
		}
		if r.isNew(t.Obj(), way) {
			for method := range t.Methods() {
				r.object(method, way)
			}
			r.walk(t.Underlying(), way)
		}
	case *types.Struct:
		for field := range t.Fields() {
			r.object(field, way)
		}
	case *types.Interface:
		for method := range t.Methods() {
			r.object(method, way)
		}
		for embedded := range t.EmbeddedTypes() {
			r.walk(embedded, way)
		}
	case *types.Union:
		for term := range t.Terms() {
			r.walk(term.Type(), way)
		}
	case *types.Signature:
		r.walk(t.Params(), way)
		r.walk(t.Results(), way)
	case *types.Tuple:
		for variable := range t.Variables() {
			r.walk(variable.Type(), way)
		}
	case *types.TypeParam:
		r.walk(t.Constraint(), way)
	case *types.Map:
		r.walk(t.Key(), way)
		r.walk(t.Elem(), way)
	case interface{ Elem() types.Type }:
		r.walk(t.Elem(), way)
	}
}

func TestNoInternalTypeShows(t *testing.T) {
	root, err := importer.ForCompiler(token.NewFileSet(), "gc", exportData).Import(module)
	if err != nil {
		t.Fatal(err)
	}
	all := reached{}
	for _, name := range root.Scope().Names() {
		all.object(root.Scope().Lookup(name), root.Name())
	}
	sawEvidence := false
	for name, way := range all {
		sawEvidence = sawEvidence || name.Name() == "Evidence"
		if strings.Contains(name.Pkg().Path(), "/internal/") {
			t.Errorf("%s shows %s", way, name.Type())
		}
	}
	if !sawEvidence {
		t.Error("the walk did not get as far as a finding's evidence")
	}
}
