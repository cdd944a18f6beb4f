package send

import (
	"context"
	"iter"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/deployment"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
)

// Definitions returns, by their recorded names, the options of a target's views and of its collections that expire documents
// without an index. mapped gives the target's name for a database. One that the login may not list is taken to have none.
func Definitions(ctx context.Context, target *deployment.Topology, databases iter.Seq[string], mapped func(db string) string) (map[mongo.Namespace]bsonx.Doc, error) {
	conn, err := target.Dial(ctx, 0)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	has := func(option string) bsonx.Value {
		return bsonx.Object("options."+option, bsonx.Object("$exists", bsonx.Bool(true)))
	}
	filter := bsonx.Object("$or", bsonx.Array(has("viewOn"), has("expireAfterSeconds")))
	defined := map[mongo.Namespace]bsonx.Doc{}
	for db := range databases {
		if db == "" || db == "admin" || (mongo.Namespace{DB: db}).ServerState() || ctx.Err() != nil {
			continue
		}
		reply, _ := conn.Do(mapped(db), new(bsonx.Builder).Add("listCollections", bsonx.Int32(1)).Add("filter", filter))
		for _, entry := range bsonx.Fields(mongo.BatchOf(reply).Documents) {
			if len(defined) < order.MaxCollections {
				name := mongo.Namespace{DB: db, Collection: bsonx.Text(bsonx.Get(entry.Data, "name"))}
				defined[name] = bsonx.Nested(bsonx.Get(entry.Data, "options"))
			}
		}
	}
	return defined, nil
}
