package replay

import (
	"slices"
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

func TestADryRunNamesEveryOutput(t *testing.T) {
	for request, want := range map[string][]outcome.Output{
		`{"insert": "c", "documents": [{}]}`:                                                 {},
		`{"aggregate": "c", "pipeline": [{"$unionWith": "d"}]}`:                              {},
		`{"aggregate": "c", "pipeline": [{"$unionWith": "d"}, {"$out": "e"}]}`:               {{Namespace: "shop.e", Replaced: true}},
		`{"aggregate": 1, "pipeline": [{"$out": {"db": "far", "coll": "e"}}]}`:               {{Namespace: "far.e", Replaced: true}},
		`{"aggregate": "c", "pipeline": [{"$merge": "c"}]}`:                                  {{Namespace: "shop.c"}},
		`{"aggregate": "c", "pipeline": [{"$merge": {"into": {"db": "far", "coll": "e"}}}]}`: {{Namespace: "far.e"}},
		`{"mapReduce": "c", "out": "e"}`:                                                     {{Namespace: "shop.e", Replaced: true}},
		`{"mapReduce": "c", "out": {"replace": "e", "db": "far"}}`:                           {{Namespace: "far.e", Replaced: true}},
		`{"mapReduce": "c", "out": {"reduce": "e"}}`:                                         {{Namespace: "shop.e"}},
		`{"renameCollection": "a.b", "to": "c.d.e", "$db": "admin"}`:                         {{Namespace: "a.b"}, {Namespace: "c.d.e"}},
		`{"renameCollection": "a.b", "to": "a.c", "dropTarget": true, "$db": "admin"}`:       {{Namespace: "a.b"}, {Namespace: "a.c", Replaced: true}},
		`{"bulkWrite": 1, "nsInfo": [{"ns": "a.b"}, {"ns": "c.d"}], "$db": "admin"}`:         {{Namespace: "a.b"}, {Namespace: "c.d"}},
	} {
		s, options := wiretest.New(t), everything
		s.Connect(wiretest.Client{}).Send("%s", request).Reply(`{}`)
		options.DryRun = true
		outcomes := onRemote(t, newServer(t).URI, options, s.Finish())
		if last := outcomes[len(outcomes)-1]; last.Reason != outcome.DryRun || !slices.Equal(last.Outputs, want) {
			t.Errorf("%s: %s, %v", request, last.Reason, last.Outputs)
		}
	}
}
