package judge

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/server"
)

// looseCollation takes strings that differ in case, accents or punctuation for equal.
var looseCollation = new(bsonx.Builder).Add("locale", bsonx.String("en")).Add("strength", bsonx.Int32(1)).Doc()

// sortsStrings reports whether a default collation of the collection could cause a difference in the order of documents.
func (p *played) sortsStrings() bool {
	d := p.result.Difference
	if bsonx.Has(p.Body, "collation") || d.Kind != match.Order && !d.Limited {
		return false
	}
	for key := range bsonx.Fields(mongo.SortOf(p.Body)) {
		if bsonx.Path(d.RecordedDoc, key).Type == bsonx.TypeString || bsonx.Path(d.ReplayedDoc, key).Type == bsonx.TypeString {
			return true
		}
	}
	return false
}

// filterNeedsCollation reports whether a default collation could cause a difference in which documents come.
func (p *played) filterNeedsCollation() bool {
	if bsonx.Has(p.Body, "collation") {
		return false
	}
	filter := p.Filter()
	if p.Conn.Wire().Redacted != wire.NotRedacted {
		return has(filter, bsonx.TypeString) // Strings that a collation takes for equal have unlike pseudonyms.
	}
	plain, err := server.CompileFilter(filter, nil)
	loose, looseErr := server.CompileFilter(filter, looseCollation)
	return err != nil || looseErr != nil || slices.ContainsFunc(p.named(), func(doc bsonx.Doc) bool {
		a, _ := plain(doc)
		b, _ := loose(doc)
		return a != b
	})
}
