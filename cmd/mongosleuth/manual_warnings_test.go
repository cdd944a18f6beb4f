package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var (
	// codeLine is a row of the page's tables, or a line of its list of full tables.
	codeLine = regexp.MustCompile("(?m)^(?:\\| `[a-z-]+` \\||`too-many-.*)")
	codeSpan = regexp.MustCompile("`([a-z-]+)`")
)

func TestManualHasEveryWarningCode(t *testing.T) {
	var documented []string
	for _, line := range codeLine.FindAllString(manual(t)["docs/warnings.md"], -1) {
		for _, span := range codeSpan.FindAllStringSubmatch(line, -1) {
			documented = append(documented, span[1])
		}
	}
	given := readSource(t).warningCodes()
	for _, code := range given {
		if !slices.Contains(documented, code) {
			t.Errorf("docs/warnings.md lacks %s", code)
		}
	}
	for _, code := range documented {
		if !slices.Contains(given, code) {
			t.Errorf("docs/warnings.md has %s, which no code gives", code)
		}
	}
}

// source is the module's code, without its tests.
type source struct {
	t         *testing.T
	positions *token.FileSet
	// files are by their folder.
	files map[string][]*ast.File
}

func readSource(t *testing.T) *source {
	t.Helper()
	s := &source{t, token.NewFileSet(), map[string][]*ast.File{}}
	err := fs.WalkDir(os.DirFS(top), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == "testdata" || entry.IsDir() && name != "." && name[0] == '.':
			return fs.SkipDir
		case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(s.positions, path.Join(top, name), nil, parser.SkipObjectResolution)
		s.files[path.Dir(name)] = append(s.files[path.Dir(name)], file)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// place is where an expression stands: its folder, and the nodes around it from the outside in.
type place struct {
	dir    string
	around []ast.Node
}

func (s *source) walk(dir string, visit func(ast.Node, place)) {
	for _, file := range s.files[dir] {
		ast.PreorderStack(file, nil, func(n ast.Node, around []ast.Node) bool {
			visit(n, place{dir, around})
			return true
		})
	}
}

// warningCodes gives every value that the Code of a literal wire.Warning can have.
func (s *source) warningCodes() (codes []string) {
	for dir := range s.files {
		s.walk(dir, func(n ast.Node, at place) {
			literal, ok := n.(*ast.CompositeLit)
			if !ok || !isWarning(literal, at) {
				return
			}
			for _, element := range literal.Elts {
				if field, ok := element.(*ast.KeyValueExpr); ok && types.ExprString(field.Key) == "Code" {
					codes = append(codes, s.values(field.Value, at)...)
				}
			}
		})
	}
	return codes
}

func isWarning(literal *ast.CompositeLit, at place) bool {
	if list, ok := at.around[len(at.around)-1].(*ast.CompositeLit); ok && literal.Type == nil {
		return list.Type != nil && types.ExprString(list.Type) == "[]wire.Warning"
	}
	return literal.Type != nil && types.ExprString(literal.Type) == "wire.Warning"
}

// values gives the strings that an expression can stand for. One that it cannot follow fails the test.
func (s *source) values(expr ast.Expr, at place) (values []string) {
	switch e := expr.(type) {
	case *ast.BasicLit:
		text, _ := strconv.Unquote(e.Value)
		return []string{text}
	case *ast.BinaryExpr:
		for _, left := range s.values(e.X, at) {
			for _, right := range s.values(e.Y, at) {
				values = append(values, left+right)
			}
		}
	case *ast.Ident:
		if values = s.arguments(e.Name, at); values == nil {
			values = s.declared(at.dir, e.Name)
		}
	case *ast.SelectorExpr:
		if e.Sel.Name == "Code" {
			return nil // It is the copy of another warning.
		}
		if row, ok := e.X.(*ast.IndexExpr); ok {
			values = s.declared(at.dir, types.ExprString(row.X))
		}
		for dir := range s.files {
			if path.Base(dir) == types.ExprString(e.X) {
				values = append(values, s.declared(dir, e.Sel.Name)...)
			}
		}
	}
	if values == nil {
		s.t.Errorf("%s: cannot tell which warning codes %s stands for", s.positions.Position(expr.Pos()), types.ExprString(expr))
	}
	return values
}

// declared gives the value of a constant, or the first column of a table with keyed rows.
func (s *source) declared(dir, name string) (values []string) {
	s.walk(dir, func(n ast.Node, at place) {
		spec, ok := n.(*ast.ValueSpec)
		if !ok || spec.Names[0].Name != name || len(spec.Values) == 0 {
			return
		}
		table, ok := spec.Values[0].(*ast.CompositeLit)
		if !ok {
			values = s.values(spec.Values[0], at)
			return
		}
		for _, row := range table.Elts {
			if keyed, ok := row.(*ast.KeyValueExpr); ok {
				row = keyed.Value
			}
			if columns, ok := row.(*ast.CompositeLit); ok {
				row = columns.Elts[0]
			}
			values = append(values, s.values(row, at)...)
		}
	})
	return values
}

// arguments gives what the package's calls pass for a parameter of the function around a place.
func (s *source) arguments(parameter string, at place) (values []string) {
	name, signature := at.function()
	if signature == nil {
		return nil
	}
	var parameters []string
	for _, field := range signature.Params.List {
		for _, ident := range field.Names {
			parameters = append(parameters, ident.Name)
		}
	}
	index := slices.Index(parameters, parameter)
	if index < 0 {
		return nil
	}
	s.walk(at.dir, func(n ast.Node, caller place) {
		// A local function is called by its name alone, and a method after a dot.
		if call, ok := n.(*ast.CallExpr); ok && index < len(call.Args) && calledAs(call) == name {
			values = append(values, s.values(call.Args[index], caller)...)
		}
	})
	return values
}

func calledAs(call *ast.CallExpr) string {
	if method, ok := call.Fun.(*ast.SelectorExpr); ok {
		return "." + method.Sel.Name
	}
	return types.ExprString(call.Fun)
}

// function gives the innermost named function around a place, with its name as [calledAs] has it.
func (p place) function() (string, *ast.FuncType) {
	for _, n := range slices.Backward(p.around) {
		switch n := n.(type) {
		case *ast.FuncDecl:
			if n.Recv != nil {
				return "." + n.Name.Name, n.Type
			}
			return n.Name.Name, n.Type
		case *ast.AssignStmt:
			if literal, ok := n.Rhs[0].(*ast.FuncLit); ok {
				return types.ExprString(n.Lhs[0]), literal.Type
			}
		}
	}
	return "", nil
}
