package restore

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server"
)

// trial is an empty bundled server, on which definitions are tried.
type trial struct{ server *server.Server }

func newTrial() trial { return trial{server.New(server.Options{})} }

// verdict is zero for a definition that is accepted.
type verdict struct {
	// refusal is why a server refuses it. It may quote the definition.
	refusal string
	// unknown is set where the bundled server lacks a feature that it uses.
	unknown bool
}

func (t trial) run(db string, command *bsonx.Builder) verdict {
	result := t.server.Run(server.Request{Body: command.Add("$db", bsonx.String(db)).Doc()})
	if result.Unsupported != "" {
		return verdict{unknown: true}
	}
	return verdict{refusal: bsonx.Text(bsonx.Get(result.Reply, "errmsg"))}
}

func (t trial) create(db, name string, options bsonx.Doc) verdict {
	return t.run(db, new(bsonx.Builder).Add("create", bsonx.String(name)).AddAll(options))
}

// createIndex gives an index without a collation the simple one, as mongorestore does.
func (t trial) createIndex(db, name string, ix index) verdict {
	if !present(ix.option("collation")) {
		ix = ix.with("collation", bsonx.Document(simpleCollation))
	}
	return t.run(db, new(bsonx.Builder).Add("createIndexes", bsonx.String(name)).Add("indexes", bsonx.Array(bsonx.Document(ix.Document))))
}

// listedOptions returns options as a server lists them, or as they are if the bundled one does not take them.
func listedOptions(options bsonx.Doc) bsonx.Doc {
	// A validator or a pipeline is listed as it is given, and may use what the bundled server lacks.
	asGiven := []string{"validator", "validationAction", "pipeline", "encryptedFields"}
	t := newTrial()
	if t.create("trial", "trial", bsonx.Without(options, asGiven...)) != (verdict{}) {
		return options
	}
	c, _ := t.server.Collection("trial", "trial")
	listed := c.Options
	for _, name := range asGiven {
		if v := bsonx.Get(options, name); bsonx.Len(bsonx.Nested(v)) > 0 || v.Type == bsonx.TypeString {
			listed = bsonx.With(listed, name, v)
		}
	}
	return listed
}

// listedIndex is to an index what [listedOptions] is to a collection.
func listedIndex(ix index) index {
	t := newTrial()
	if t.createIndex("trial", "trial", ix.with("name", bsonx.String("trial")).without("partialFilterExpression")) != (verdict{}) {
		return ix
	}
	c, _ := t.server.Collection("trial", "trial")
	return readIndex(c.Indexes[len(c.Indexes)-1].Spec).with("partialFilterExpression", ix.option("partialFilterExpression"))
}
