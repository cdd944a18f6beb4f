package search

import (
	"github.com/mongosleuth/mongosleuth/server/internal/plan"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

// scoreSize is what a score takes in a table that grows.
const scoreSize = 48

// score adds up each document's scores for the terms of a $text, from the keys of the index alone.
func (s *Search) score() error {
	s.scores = map[store.RecordID]float64{}
	steps := 0
	return s.scan.Keys(func(r plan.Range, key []byte, id store.RecordID) error {
		s.scores[id] += r.Score(key)
		if steps++; steps%1024 != 0 {
			return nil
		}
		if err := s.env.Limit.Check(len(s.scores)*scoreSize, "the text scores"); err != nil {
			return err
		}
		return s.env.Check()
	})
}
