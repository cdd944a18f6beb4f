package search

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
)

// Meta is where the search leaves the metadata of each document that it gives. It may be nil.
func (s *Search) Meta() *expr.Meta { return s.env.Meta }

// describe makes a hit the current document, and gives it the metadata that is wanted.
func (s *Search) describe(hit *Hit) error {
	m := s.env.Meta
	if m.Reset(nil); len(m.Reads()) == 0 {
		return nil
	}
	m.Set(expr.RecordID, bsonx.Int64(int64(hit.Record)))
	if m.Wants(expr.IndexKey) && s.Index != nil && s.Text == nil && !s.ByDistance {
		m.Set(expr.IndexKey, bsonx.Document(s.Key(hit.Doc)))
	}
	if s.scanning != nil {
		if score, found := s.scores[hit.Record]; found && s.Filter.MatchedByText(hit.Doc) {
			m.Set(expr.TextScore, bsonx.Double(score))
		}
		if n := s.near; n != nil {
			m.Set(expr.GeoNearDistance, bsonx.Double(n.Reported(n.distance)))
			m.Set(expr.GeoNearPoint, n.location)
		}
	}
	var err error
	if s.sort != nil {
		err = s.sort.Describe(hit.Doc)
	}
	hit.meta = m.Current()
	return err
}
