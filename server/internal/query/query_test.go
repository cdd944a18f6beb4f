package query

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/enginetest"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
)

func TestScripts(t *testing.T) {
	enginetest.Run(t, "testdata/script", func(c enginetest.Case) ([]bsonx.Doc, error) {
		filter, err := Compile(c.Spec, new(expr.Env))
		if err != nil {
			return nil, err
		}
		return slices.DeleteFunc(slices.Clone(c.Docs), func(doc bsonx.Doc) bool {
			matched, failure := filter.Match(doc)
			err = errors.Join(err, failure)
			return !matched
		}), err
	})
}

func TestUnsupportedOperatorsAreNamed(t *testing.T) {
	for filter, name := range map[string]string{
		`{$where: "true"}`:               "$where",
		`{a: {$not: {$_internalEq: 1}}}`: "$_internalEq",
		`{$jsonSchema: {encrypt: {}}}`:   "$jsonSchema keyword encrypt",
		`{a: {$regex: "prefix\\Krest"}}`: `\K in a regular expression`,
	} {
		_, err := Compile(enginetest.Parse(t, filter), new(expr.Env))
		if e, ok := errors.AsType[*errs.Error](err); !ok || e.Unsupported != name {
			t.Errorf("%s: got %v, want %s named", filter, err, name)
		}
	}
}

func TestAmbiguousPathsAreCutShort(t *testing.T) {
	const depth = 80
	doc := enginetest.Parse(t, "{a: "+strings.Repeat("[{0: ", depth)+"1"+strings.Repeat("}]", depth)+"}")
	filter, _ := Compile(enginetest.Parse(t, "{a"+strings.Repeat(".0", 2*depth)+": 2}"), new(expr.Env))
	if _, err := filter.Match(doc); errs.CodeOf(err) != mongo.BadValue {
		t.Errorf("got %v", err)
	}
}

func TestIDEquality(t *testing.T) {
	for filter, want := range map[string]bool{
		`{_id: 1}`: true, `{_id: {a: 1}}`: true, `{_id: null}`: true,
		`{}`: false, `{a: 1}`: false, `{_id: 1, a: 1}`: false, `{_id: {$gt: 1}}`: false, `{_id: [1]}`: false,
		`{_id: {$regularExpression: {pattern: "a", options: ""}}}`: false,
	} {
		if _, got := IDEquality(enginetest.Parse(t, filter)); got != want {
			t.Errorf("%s: got %t", filter, got)
		}
	}
}

func TestDistinct(t *testing.T) {
	doc := enginetest.Parse(t, `{a: [{b: 1}, {b: [2, [3]]}, {c: 4}, 5]}`)
	for path, want := range map[string]string{"a.b": "[1, 2, [3]]", "a.1.b": "[2, [3]]", "a.3": "[5]", "x": "[]"} {
		var found []bsonx.Value
		Distinct(doc, path, func(v bsonx.Value) { found = append(found, v) })
		if got := enginetest.Format(bsonx.Array(found...)); got != want {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
}

// FuzzFilter requires that a document passes either a filter or its negation.
func FuzzFilter(f *testing.F) {
	enginetest.Fuzz(f, "testdata/script", func(t *testing.T, spec, doc bsonx.Doc) {
		env := &expr.Env{Random: func() float64 { return 0.5 }}
		filter, err := Compile(spec, env)
		if err != nil {
			return
		}
		negation, err := Compile(new(bsonx.Builder).Add("$nor", bsonx.Array(bsonx.Document(spec))).Doc(), env)
		if err != nil {
			t.Fatal(err)
		}
		matched, err := filter.Match(doc)
		if opposite, failure := negation.Match(doc); err == nil && failure == nil && matched == opposite {
			t.Errorf("the filter and its negation both give %t", matched)
		}
	})
}

func BenchmarkCompileAndMatch(b *testing.B) {
	spec := enginetest.Parse(b, `{status: "open", total: {$gte: 10}}`)
	doc, env := enginetest.Parse(b, `{_id: 1, customer: "c17", status: "open", total: 12.5}`), new(expr.Env)
	for b.Loop() {
		filter, _ := Compile(spec, env)
		if matched, err := filter.Match(doc); !matched {
			b.Fatal(err)
		}
	}
}
