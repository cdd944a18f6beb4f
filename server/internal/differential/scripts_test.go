//go:build integration

package differential

import (
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
	"github.com/mongosleuth/mongosleuth/server/internal/enginetest"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// TestScriptsOnMongod shows that the engine's scripts expect what real MongoDB
// does. With -rewrite it writes their expected output.
func TestScriptsOnMongod(t *testing.T) {
	p := newPair(t, mongotest.Standalone(t))
	for _, pkg := range []string{"query", "order", "project", "update", "expr", "number", "calendar", "accumulate", "aggregate"} {
		enginetest.Run(t, "../"+pkg+"/testdata/script", p.runCase)
	}
}

func (p *pair) runCase(c enginetest.Case) ([]bsonx.Doc, error) {
	docs := bson.A{}
	for _, d := range c.Docs {
		docs = append(docs, bson.Raw(d))
	}
	p.fill(docs)
	spec := bson.Raw(c.Spec)
	options := func(command bson.D) bson.D {
		for name, v := range bsonx.Fields(c.Spec) {
			command = append(command, bson.E{Key: name, Value: bson.RawValue{Type: bson.Type(v.Type), Value: v.Data}})
		}
		return command
	}
	command := doc("aggregate", "c", "pipeline", bson.A{spec}, "cursor", doc())
	switch c.Directive {
	case "match":
		command = find(spec, "hint", doc("$natural", 1))
	case "eval":
		command = aggregate(bson.A{doc("$replaceWith", doc("r", spec))})
	case "pipeline":
		command = options(doc("aggregate", "c", "cursor", doc()))
	case "write":
		reply := p.real(encode(p.t, options(doc("aggregate", "c", "cursor", doc()))))
		if code, failed := bsonx.Int(bsonx.Get(reply, "code")); failed {
			return nil, errs.New(mongo.Code(code), "%s", errorText(reply))
		}
		command = find(doc())
	case "sort", "find":
		command = options(doc("find", "c"))
	case "update":
		reply := p.real(encode(p.t, doc("update", "c", "updates", bson.A{options(doc("multi", len(docs) > 1))})))
		if code, failed := bsonx.Int(bsonx.Path(reply, "writeErrors.0.code")); failed {
			return nil, errs.New(mongo.Code(code), "%s", errorText(reply))
		}
		command = find(doc())
	}
	reply := p.real(encode(p.t, command))
	if code, failed := bsonx.Int(bsonx.Get(reply, "code")); failed {
		return nil, errs.New(mongo.Code(code), "%s", errorText(reply))
	}
	var found []bsonx.Doc
	for _, v := range bsonx.Fields(bsonx.Path(reply, "cursor.firstBatch").Data) {
		found = append(found, v.Data)
	}
	return found, nil
}
