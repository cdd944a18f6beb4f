package aggregate_test

import (
	"errors"
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server"
	"github.com/mongosleuth/mongosleuth/server/internal/enginetest"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// collection is a server that holds some documents in test.c.
type collection struct{ *server.Server }

func newCollection(docs ...bsonx.Doc) collection {
	c := collection{server.New(server.Options{})}
	for _, doc := range docs {
		_, _ = c.run("insert", new(bsonx.Builder).Add("documents", bsonx.Array(bsonx.Document(doc))).Doc()) // A fuzzed one may be refused.
	}
	return c
}

// run returns the first batch of a command on the collection.
func (c collection) run(name string, options ...bsonx.Doc) ([]bsonx.Doc, error) {
	var body bsonx.Builder
	body.Add(name, bsonx.String("c")).Add("$db", bsonx.String("test"))
	if name == "aggregate" {
		body.Add("cursor", bsonx.Document(bsonx.Empty))
	}
	for _, fields := range options {
		body.AddAll(fields)
	}
	result := c.Run(server.Request{Body: body.Doc()})
	if code, failed := bsonx.Int(bsonx.Get(result.Reply, "code")); failed {
		return nil, &errs.Error{Code: mongo.Code(code), Message: bsonx.Text(bsonx.Get(result.Reply, "errmsg")), Unsupported: result.Unsupported}
	}
	var docs []bsonx.Doc
	for _, v := range bsonx.Fields(bsonx.Path(result.Reply, "cursor.firstBatch").Data) {
		docs = append(docs, v.Data)
	}
	return docs, nil
}

func TestScripts(t *testing.T) {
	enginetest.Run(t, "testdata/script", func(script enginetest.Case) ([]bsonx.Doc, error) {
		c := newCollection(script.Docs...)
		docs, err := c.run("aggregate", script.Spec)
		if err == nil && script.Directive == "write" {
			return c.run("find")
		}
		return docs, err
	})
}

func TestUnsupportedStagesAreNamed(t *testing.T) {
	for stage, name := range map[string]string{
		`{$listCatalog: {}}`:                           "$listCatalog",
		`{$facet: {a: [{$search: {}}]}}`:               "$search",
		`{$group: {_id: null, a: {$accumulator: {}}}}`: "$accumulator",
	} {
		_, err := newCollection().run("aggregate", enginetest.Parse(t, "{pipeline: ["+stage+"]}"))
		if e, ok := errors.AsType[*errs.Error](err); !ok || e.Unsupported != name {
			t.Errorf("%s: got %v, want %s named", stage, err, name)
		}
	}
}

// FuzzPipeline requires valid documents, or an error other than the one that a panic becomes.
func FuzzPipeline(f *testing.F) {
	limit := enginetest.Parse(f, `{maxTimeMS: 500}`)
	others := []bsonx.Doc{enginetest.Parse(f, `{_id: 8, k: "a", x: 3, n: 1.5m, to: [0, 9]}`), enginetest.Parse(f, `{_id: 9, x: 9, l: [1, {}]}`)}
	enginetest.Fuzz(f, "testdata/script", func(t *testing.T, spec, doc bsonx.Doc) {
		pipeline := new(bsonx.Builder).Add("pipeline", bsonx.Get(spec, "pipeline")).Doc()
		docs, err := newCollection(doc, others[0], others[1]).run("aggregate", pipeline, limit)
		if errs.CodeOf(err) == mongo.InternalError {
			t.Fatal(err)
		}
		for _, doc := range docs {
			if err := bsonx.Validate(doc); err != nil {
				t.Error(err)
			}
		}
	})
}
