package send

import (
	"bytes"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func TestMapDB(t *testing.T) {
	// Each @ is a name that must change, and each "shop" one that must not.
	for _, request := range []string{
		`{"find": "shop", "filter": {"db": "shop", "to": "shop"}, "$db": "@"}`,
		`{"renameCollection": "@.a", "to": "@.shop", "$db": "admin"}`,
		`{"explain": {"aggregate": "c", "pipeline": [{"$out": {"db": "@", "coll": "shop"}}]}, "$db": "@"}`,
		`{"aggregate": "c", "pipeline": [{"$match": {"ns.db": "shop"}}, {"$merge": {"into": {"db": "@", "coll": "d"}}}]}`,
		`{"aggregate": "c", "pipeline": [{"$facet": {"f": [{"$unionWith": {"coll": "shop", "pipeline": [{"$lookup": {"from": {"db": "@", "coll": "d"}}}]}}]}}]}`,
		`{"aggregate": 1, "pipeline": [{"$changeStream": {}}, {"$match": {"$or": [{"ns.db": {"$in": ["@"]}}, {"ns": {"db": "@"}}, {"ns.coll": "shop"}]}}]}`,
		`{"bulkWrite": 1, "nsInfo": [{"ns": "@.c"}, {"ns": "shopping.c"}]}`,
		`{"mapReduce": "c", "out": {"replace": "shop", "db": "@"}}`,
		`{"listDatabases": 1, "filter": {"name": "@"}}`,
	} {
		named := func(db string) bsonx.Doc { return wiretest.Doc(t, "%s", strings.ReplaceAll(request, "@", db)) }
		if got := (databaseMap{"shop": "trial"}).command(named("shop")); !bytes.Equal(got, named("trial")) {
			t.Errorf("%s became %s", request, got)
		}
	}
}
