// Package enginetest runs the text scripts that test filters, sorts,
// projections, updates, expressions and pipelines. The differential test runs
// the same scripts on real MongoDB, so their expected output is MongoDB's.
package enginetest

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/extjson"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
)

// Case is one line of a script.
type Case struct {
	// Directive heads the line's block, and says what Spec is.
	Directive string
	Spec      bsonx.Doc
	// Docs are the lines of the latest "docs" block.
	Docs []bsonx.Doc
}

// Field returns a document or an array in the Spec, or nil.
func (c Case) Field(name string) bsonx.Doc { return bsonx.Nested(bsonx.Get(c.Spec, name)) }

// Run runs each script in a directory. For each line it prints the code of the
// error, or else the documents: under "match" and "sort" only their _id,
// and under "eval" only their field r.
func Run(t *testing.T, dir string, run func(Case) ([]bsonx.Doc, error)) {
	datadriven.Walk(t, dir, func(t *testing.T, path string) {
		var docs []bsonx.Doc
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			if d.Cmd == "docs" {
				docs = nil
			}
			var out strings.Builder
			for line := range strings.SplitSeq(d.Input, "\n") {
				if d.Cmd == "docs" {
					docs = append(docs, Parse(t, line))
					continue
				}
				result, err := run(Case{d.Cmd, Parse(t, line), docs})
				fmt.Fprintf(&out, "%s →%s\n", line, outcome(d.Cmd, result, err))
			}
			return out.String()
		})
	})
}

// Eval runs a case whose Spec is an expression, on each document.
func Eval(c Case) ([]bsonx.Doc, error) {
	e, err := expr.Compile(bsonx.Document(c.Spec), &expr.Env{})
	if err != nil {
		return nil, err
	}
	var results []bsonx.Doc
	for _, doc := range c.Docs {
		v, err := e.Eval(doc)
		if err != nil {
			return nil, err
		}
		results = append(results, new(bsonx.Builder).Add("r", v).Doc())
	}
	return results, nil
}

func outcome(directive string, docs []bsonx.Doc, err error) string {
	if err != nil {
		return fmt.Sprintf(" error %d", errs.CodeOf(err))
	}
	var text string
	for _, doc := range docs {
		switch directive {
		case "match", "sort":
			text += " " + Format(bsonx.Get(doc, "_id"))
		case "eval":
			text += " " + Format(bsonx.Get(doc, "r"))
		default:
			text += "\n  " + Format(bsonx.Document(doc))
		}
	}
	return cmp.Or(text, " none")
}

var (
	bareKey = regexp.MustCompile(`([{,] ?)([$\w.\[\]]+):`)
	// suffixed is a long such as 1L or a decimal such as 1.0m.
	suffixed = regexp.MustCompile(`-?\d[\d.]*[Lm]\b`)
)

// Parse reads Extended JSON in which keys need no quotes, 1L is a long and 1.0m a decimal.
func Parse(t testing.TB, text string) bsonx.Doc {
	t.Helper()
	strict := suffixed.ReplaceAllStringFunc(bareKey.ReplaceAllString(text, `$1"$2":`), func(n string) string {
		if digits, ok := strings.CutSuffix(n, "L"); ok {
			return fmt.Sprintf(`{"$numberLong": %q}`, digits)
		}
		return fmt.Sprintf(`{"$numberDecimal": %q}`, n[:len(n)-1])
	})
	var doc bson.Raw
	if err := bson.UnmarshalExtJSON([]byte(strict), false, &doc); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return bsonx.Doc(doc)
}

// Format writes a value as [Parse] reads it.
func Format(v bsonx.Value) string {
	var parts []string
	for name, field := range bsonx.Fields(bsonx.Nested(v)) {
		if v.Type == bsonx.TypeArray {
			parts = append(parts, Format(field))
		} else {
			parts = append(parts, name+": "+Format(field))
		}
	}
	switch v.Type {
	case bsonx.TypeMissing:
		return "missing"
	case bsonx.TypeDocument:
		return "{" + strings.Join(parts, ", ") + "}"
	case bsonx.TypeArray:
		return "[" + strings.Join(parts, ", ") + "]"
	case bsonx.TypeInt64:
		return fmt.Sprint(v.Int64(), "L")
	case bsonx.TypeDecimal:
		return bson.RawValue{Type: bson.TypeDecimal128, Value: v.Data}.Decimal128().String() + "m"
	}
	return string(extjson.AppendValue(nil, v))
}

// Fuzz gives check pairs of valid documents. It starts from the lines of the
// scripts in the directories that match a pattern, each with a document of its script.
func Fuzz(f *testing.F, dir string, check func(t *testing.T, spec, doc bsonx.Doc)) {
	paths, err := filepath.Glob(filepath.Join(dir, "*"))
	if len(paths) == 0 {
		f.Fatalf("no scripts in %s: %v", dir, err)
	}
	for _, path := range paths {
		script, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		docs := []bsonx.Doc{bsonx.Empty}
		for i, line := range strings.Split(string(script), "\n") {
			if spec, _, isCase := strings.Cut(line, " →"); isCase {
				f.Add([]byte(Parse(f, spec)), []byte(docs[i%len(docs)]))
			} else if strings.HasPrefix(line, "{_id: ") {
				docs = append(docs, Parse(f, line))
			}
		}
	}
	f.Fuzz(func(t *testing.T, spec, doc []byte) {
		if bsonx.Validate(spec) == nil && bsonx.Validate(doc) == nil {
			check(t, spec, doc)
		}
	})
}
