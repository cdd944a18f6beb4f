package update

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/collation"
	"github.com/mongosleuth/mongosleuth/server/internal/enginetest"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
)

// run applies an update statement to a document, or else upserts, in which case it is not Modified.
func run(statement, doc bsonx.Doc) (Result, error) {
	c := enginetest.Case{Spec: statement}
	collator, err := collation.Parse(c.Field("collation"))
	if err != nil {
		return Result{}, err
	}
	env := &expr.Env{Collator: collator, Now: time.Unix(7, 0)}
	u, err := Compile(bsonx.Get(statement, "u"), c.Field("arrayFilters"), env)
	if err != nil {
		return Result{}, err
	}
	filter, err := query.Compile(c.Field("q"), env)
	if err != nil {
		return Result{}, err
	}
	if bsonx.Truthy(bsonx.Get(statement, "upsert")) {
		doc, err := u.Upsert(filter, func() bsonx.Value { return bsonx.String("generated") })
		return Result{Doc: doc}, err
	}
	if matched, err := filter.Match(doc); !matched {
		return Result{Doc: doc}, err
	}
	return u.Apply(doc, filter)
}

func TestScripts(t *testing.T) {
	enginetest.Run(t, "testdata/script", func(c enginetest.Case) ([]bsonx.Doc, error) {
		result, err := run(c.Spec, c.Docs[0])
		if bsonx.Truthy(bsonx.Get(c.Spec, "upsert")) {
			return []bsonx.Doc{c.Docs[0], result.Doc}, err
		}
		return []bsonx.Doc{result.Doc}, err
	})
}

func mustRun(t *testing.T, u string, doc bsonx.Doc) Result {
	t.Helper()
	result, err := run(enginetest.Parse(t, "{u: "+u+"}"), doc)
	if err != nil {
		t.Fatalf("%s: %v", u, err)
	}
	return result
}

func TestWhatCountsAsModified(t *testing.T) {
	doc := enginetest.Parse(t, `{_id: 0, n: 1, l: [null]}`)
	for u, want := range map[string]bool{
		`{$set: {n: 1}}`: false, `{$inc: {n: 0}}`: false, `{$unset: {x: 1}}`: false, `{$addToSet: {l: null}}`: false,
		`{$max: {n: 1.0}}`: false, `{_id: 0, n: 1, l: [null]}`: false, `[]`: false,
		`{$set: {n: 1.0}}`: true, `{$unset: {l.0: 1}}`: true, `{$push: {l: {$each: [], $sort: 1}}}`: true, `{n: 1, l: [null]}`: true,
	} {
		if got := mustRun(t, u, doc).Modified; got != want {
			t.Errorf("%s: modified is %t", u, got)
		}
	}
}

func TestClockAndGeneratedID(t *testing.T) {
	result, err := run(enginetest.Parse(t, `{q: {a: 1}, u: {$currentDate: {d: true, t: {$type: "timestamp"}}}, upsert: true}`), nil)
	want := enginetest.Parse(t, `{_id: "generated", a: 1, d: {$date: 7000L}, t: {$timestamp: {t: 7, i: 1}}}`)
	if err != nil || !bsonx.Identical(bsonx.Document(result.Doc), bsonx.Document(want)) {
		t.Errorf("got %v, %v", result.Doc, err)
	}
}

func TestDescribe(t *testing.T) {
	doc := enginetest.Parse(t, `{_id: 0, o: {x: 1, 0: 1}, l: ["long enough to be worth keeping", 2], e: [], pad: "`+strings.Repeat("x", 99)+`"}`)
	for u, want := range map[string]string{
		`{$inc: {o.x: 1}, $unset: {e: 1}}`:     `[{o.x: 2}, ["e"], [], {}]`,
		`{$set: {o: {x: 2, 0: 1}, n.m: 1}}`:    `[{o: {x: 2, 0: 1}, n: {m: 1}}, [], [], {}]`,
		`{$push: {l: 3, e: 1}}`:                `[{e: [1], l.2: 3}, [], [], {}]`,
		`{$pop: {l: -1}}`:                      `[{l: [2]}, [], [], {}]`,
		`{$set: {o.0: 2}}`:                     `[{o.0: 2}, [], [], {o.0: ["o", "0"]}]`,
		`[{$set: {l: {$slice: ["$l", 1]}}}]`:   `[{}, [], [{field: "l", newSize: 1}], {}]`,
		`[{$set: {o: {$literal: {x: 2}}}}]`:    `[{o: {x: 2}}, [], [], {}]`,
		`[{$replaceWith: {_id: 0, other: 1}}]`: "replaced",
	} {
		result, got := mustRun(t, u, doc), "replaced"
		if !result.Replaced {
			got = enginetest.Format(bsonx.Array(bsonx.Values(Describe(doc, result.Doc, result.Trace, true))...))
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", u, got, want)
		}
	}
}

func TestGrowthIsRefused(t *testing.T) {
	doc := enginetest.Parse(t, `{_id: 0, l: [`+strings.Repeat("[], ", 9999)+`[]]}`)
	for u, want := range map[string]mongo.Code{
		`{$set: {l.$[].1499999: 1}}`:                                   mongo.BSONObjectTooLarge,
		fmt.Sprintf(`{$set: {l.$[]: %q}}`, strings.Repeat("x", 1<<14)): mongo.BSONObjectTooLarge,
		`{$set: {` + strings.Repeat("a.", MaxDepth+1) + `a: 1}}`:       mongo.Overflow,
		`{$unset: {` + strings.Repeat("a.", 10_000) + `a: 1}}`:         mongo.Overflow,
	} {
		if _, err := run(enginetest.Parse(t, "{u: "+u+"}"), doc); errs.CodeOf(err) != want {
			t.Errorf("%.40s: got %v, want code %d", u, err, want)
		}
	}
}

// FuzzUpdate requires valid BSON of every result and description, with the same _id.
func FuzzUpdate(f *testing.F) {
	enginetest.Fuzz(f, "testdata/script", func(t *testing.T, statement, doc bsonx.Doc) {
		result, err := run(statement, doc)
		if err != nil {
			return
		}
		if err := bsonx.Validate(result.Doc); err != nil {
			t.Fatal(err)
		}
		if id := bsonx.Get(doc, "_id"); result.Modified && id.Type != bsonx.TypeMissing && !bsonx.Equal(id, bsonx.Get(result.Doc, "_id"), nil) {
			t.Error("the _id changed")
		}
		if err := bsonx.Validate(Describe(doc, result.Doc, result.Trace, true)); err != nil {
			t.Error(err)
		}
	})
}

func BenchmarkCompileAndApply(b *testing.B) {
	spec := bsonx.Document(enginetest.Parse(b, `{$set: {status: "paid"}, $inc: {version: 1}}`))
	doc, env := enginetest.Parse(b, `{_id: 1, customer: "c17", status: "open", total: 12.5, version: 3}`), new(expr.Env)
	for b.Loop() {
		u, _ := Compile(spec, nil, env)
		if result, err := u.Apply(doc, nil); !result.Modified {
			b.Fatal(err)
		}
	}
}
