package restore

import (
	"context"
	"errors"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/fieldname"
)

// Maps are looked for in the first sampleFirst documents of a collection, and in one in sampleEvery of the others that are read.
const (
	sampleFirst = 200
	sampleEvery = 100
)

const lineWithheld = "Its line for mongosh may hold data, so only a report with values shows it."

func (s *survey) sample(t *tally, doc bsonx.Doc) {
	if s.maps != nil && (t.seen.documents < sampleFirst || t.seen.documents%sampleEvery == 0) {
		s.maps.Sample(fieldname.Stored(t.namespace()), doc)
	}
}

// sample reads the first documents of a collection, of which a count or a scan shows no field names.
func (n *node) sample(ctx context.Context, c *collection, maps *fieldname.Maps) error {
	enough, left := errors.New("enough"), bsonx.MaxSize
	err := n.each(ctx, c.db, bson.D{{Key: "find", Value: c.name}, {Key: "limit", Value: sampleFirst}}, func(doc bsonx.Doc) error {
		maps.Sample(fieldname.Stored(c.namespace()), doc)
		left -= len(doc)
		if left < 0 {
			return enough
		}
		return nil
	})
	if errors.Is(err, enough) {
		return nil
	}
	return err
}

// keyPatterns returns the paths after which a server names the indexes of the collections. Any of these may be nil.
func keyPatterns(collections ...*collection) (patterns []string) {
	for _, c := range collections {
		if c == nil {
			continue
		}
		for _, ix := range c.indexes {
			patterns = append(patterns, patternText(ix.Key), patternText(bsonx.Nested(ix.option("weights"))))
		}
	}
	return patterns
}

// withholdLines takes out the suggested lines that redaction would change, as they would then build another index.
func (r *Result) withholdLines() {
	for i, redacted := range captured.Redact(captured.NewRedactor(), r).Findings {
		if f := &r.Findings[i]; f.Fix != redacted.Fix {
			f.Fix, f.Caution = "", strings.TrimSpace(f.Caution+" "+lineWithheld)
		}
	}
}
