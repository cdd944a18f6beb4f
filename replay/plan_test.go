package replay

import (
	"slices"
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func TestADryRunNamesEveryOutput(t *testing.T) {
	for request, want := range map[string][]Output{
		`{"insert": "c", "documents": [{}]}`:                                                 {},
		`{"aggregate": "c", "pipeline": [{"$unionWith": "d"}]}`:                              {},
		`{"aggregate": "c", "pipeline": [{"$unionWith": "d"}, {"$out": "e"}]}`:               {{"shop.e", true}},
		`{"aggregate": 1, "pipeline": [{"$out": {"db": "far", "coll": "e"}}]}`:               {{"far.e", true}},
		`{"aggregate": "c", "pipeline": [{"$merge": "c"}]}`:                                  {{"shop.c", false}},
		`{"aggregate": "c", "pipeline": [{"$merge": {"into": {"db": "far", "coll": "e"}}}]}`: {{"far.e", false}},
		`{"mapReduce": "c", "out": "e"}`:                                                     {{"shop.e", true}},
		`{"mapReduce": "c", "out": {"replace": "e", "db": "far"}}`:                           {{"far.e", true}},
		`{"mapReduce": "c", "out": {"reduce": "e"}}`:                                         {{"shop.e", false}},
		`{"renameCollection": "a.b", "to": "c.d.e", "$db": "admin"}`:                         {{"a.b", false}, {"c.d.e", false}},
		`{"renameCollection": "a.b", "to": "a.c", "dropTarget": true, "$db": "admin"}`:       {{"a.b", false}, {"a.c", true}},
		`{"bulkWrite": 1, "nsInfo": [{"ns": "a.b"}, {"ns": "c.d"}], "$db": "admin"}`:         {{"a.b", false}, {"c.d", false}},
	} {
		s, options := wiretest.New(t), everything
		s.Connect(wiretest.Client{}).Send("%s", request).Reply(`{}`)
		options.DryRun = true
		outcomes := onRemote(t, newServer(t).URI, options, s.Finish())
		if last := outcomes[len(outcomes)-1]; last.Reason != DryRun || !slices.Equal(last.Outputs, want) {
			t.Errorf("%s: %s, %v", request, last.Reason, last.Outputs)
		}
	}
}
