package compare

import (
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// schemaAtEnd is what a report of revision 0 shows of a schema. It prefers what was observed to what was expected.
func schemaAtEnd(c analyze.Collection, declares bool) analyze.Schema {
	indexes := c.Observed.Indexes
	if !c.Observed.IndexesComplete {
		indexes = union(slices.Clone(indexes), c.Expected.Indexes, func(a, b analyze.Index) bool { return a.Name == b.Name })
	}
	s := analyze.Schema{Used: c.Operations > 0, IndexesComplete: !c.Dropped && (c.Observed.IndexesComplete || c.Expected.IndexesComplete)}
	for _, index := range indexes {
		var key bson.Raw
		if captured.HasPseudonym(index.Key) || bson.UnmarshalExtJSON([]byte(index.Key), false, &key) != nil {
			s.IndexesComplete = false
		} else if spec := (mongo.IndexSpec{Key: []byte(key)}); !spec.IsID() {
			s.Indexes = append(s.Indexes, analyze.SchemaIndex{Index: index, Parts: spec.PartDigests(), Routine: declares && index.Basis != analyze.FromDump})
		}
	}
	return s
}

// coarse leaves of indexes what a report of revision 0 would show of them.
func coarse(indexes []analyze.SchemaIndex) (shown []analyze.SchemaIndex) {
	for _, ix := range indexes {
		ix.Hidden, ix.Conditions, ix.Traits = false, nil, ""
		if ix.Partial || ix.Sparse {
			ix.Conditions = []string{"some"}
		}
		if isText(ix) || strings.Contains(ix.Key, `"_fts"`) {
			ix.Parts = []string{":" + string(mongo.TextIndex)}
		}
		shown = append(shown, ix)
	}
	return shown
}
