package text

import (
	"math"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// Finds reports whether the index has a document under one of the query's keys.
func (q *Query) Finds(doc bsonx.Doc) (bool, error) {
	scores, err := q.Index.Scores(doc, math.MaxInt)
	for term := range scores {
		if _, found := slices.BinarySearch(q.Keys, term); found {
			return true, err
		}
	}
	return false, err
}

// Accepts tests a document that the index has found for what its keys cannot
// show: case, diacritics, negation and phrases. It calls tick for each phrase.
func (q *Query) Accepts(doc bsonx.Doc, tick func() error) (bool, error) {
	hasTerm := q.sensitivity == sensitivity{}
	phrased := len(q.wanted.phrases)+len(q.banned.phrases) > 0
	if hasTerm && len(q.banned.terms) == 0 && !phrased {
		return true, nil
	}
	banned, texts := false, map[reader][]string{}
	err := q.Index.walk(doc, func(p passage) bool {
		r := q.Index.reader(p.language, q.sensitivity)
		if phrased {
			texts[r] = append(texts[r], r.phrase(p.text))
		}
		for term := range r.terms(p.text, true) {
			hasTerm, banned = hasTerm || q.wanted.terms[term], q.banned.terms[term]
			if banned || hasTerm && len(q.banned.terms) == 0 {
				break
			}
		}
		return !banned
	})
	if !hasTerm || banned || err != nil {
		return false, err
	}
	for i, phrases := range [...][]string{q.wanted.phrases, q.banned.phrases} {
		for _, phrase := range phrases {
			if err := tick(); err != nil || hasPhrase(texts, phrase) != (i == 0) {
				return false, err
			}
		}
	}
	return true, nil
}

// hasPhrase looks for a phrase anywhere in one text, also within words.
func hasPhrase(texts map[reader][]string, phrase string) bool {
	for r, list := range texts {
		wanted := r.phrase(phrase)
		if slices.ContainsFunc(list, func(text string) bool { return text != "" && strings.Contains(text, wanted) }) {
			return true
		}
	}
	return false
}
