package text

import (
	"maps"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// Request is the operand of a $text. What it means depends on the index.
type Request struct {
	search, language string
	sensitivity
}

// ParseRequest checks the operand of a $text.
func ParseRequest(v bsonx.Value) (Request, error) {
	if v.Type != bsonx.TypeDocument {
		return Request{}, errs.New(mongo.BadValue, "$text expects an object")
	}
	if !bsonx.Has(v.Data, "$search") {
		return Request{}, errs.New(mongo.NoSuchKey, `Missing expected field "$search"`)
	}
	var err error
	read := 0
	get := func(name string, want bsonx.Type) bsonx.Value {
		option := bsonx.Get(v.Data, name)
		if option.Type == want {
			read++
		} else if option.Type != bsonx.TypeMissing && err == nil {
			err = errs.New(mongo.TypeMismatch, "%q had the wrong type. Expected %s, found %s", name, bsonx.TypeName(want), bsonx.TypeName(option.Type))
		}
		return option
	}
	r := Request{search: bsonx.Text(get("$search", bsonx.TypeString)), language: bsonx.Text(get("$language", bsonx.TypeString))}
	r.keepCase, r.keepDiacritics = bsonx.Truthy(get("$caseSensitive", bsonx.TypeBool)), bsonx.Truthy(get("$diacriticSensitive", bsonx.TypeBool))
	if err == nil && read != bsonx.Len(v.Data) {
		err = errs.New(mongo.BadValue, "extra fields in $text")
	}
	return r, err
}

// Query is a request as one index reads it.
type Query struct {
	Index *Index
	// Keys are the terms to look up in the index, sorted and distinct.
	Keys []string
	// wanted has words of which a document needs one, and phrases that it needs all of. It may have nothing of banned.
	wanted, banned pattern
	sensitivity
}

type pattern struct {
	terms   map[string]bool
	phrases []string
}

// Query reads a request.
func (ix *Index) Query(r Request) (*Query, error) {
	l := ix.language
	if r.language != "" {
		l = findLanguage(r.language)
	}
	switch {
	case ix.Version == 1:
		return nil, errs.Unsupported("$text with textIndexVersion 1")
	case l == nil:
		return nil, errs.New(mongo.BadValue, "unsupported language: %.100q for text index version %d", r.language, ix.Version)
	}
	q := &Query{Index: ix, sensitivity: r.sensitivity}
	wanted, banned := q.split(r.search)
	termsOf := func(words string, s sensitivity) map[string]bool {
		terms := map[string]bool{}
		for term := range ix.reader(l, s).terms(readable(words), false) {
			terms[term] = true
		}
		return terms
	}
	q.Keys = slices.Sorted(maps.Keys(termsOf(wanted, sensitivity{})))
	q.wanted.terms, q.banned.terms = termsOf(wanted, q.sensitivity), termsOf(banned, q.sensitivity)
	return q, nil
}

// spaces lacks the tab, which MongoDB takes for part of a word here.
const spaces = " \n\v\f\r"

// split notes the phrases of a search, and returns the words that are wanted and those that are banned.
// A hyphen after a space negates all up to the next space. The words of a wanted phrase are wanted too.
func (q *Query) split(search string) (wanted, banned string) {
	var plain, negated strings.Builder
	negating, spaced, phrase := false, true, -1
	for at := 0; at < len(search); at++ {
		c := search[at]
		if strings.IndexByte(spaces, c) >= 0 {
			spaced = true
			continue
		}
		if spaced && phrase < 0 {
			negating = c == '-'
		}
		into, words := &q.wanted, &plain
		if spaced = false; negating {
			into, words = &q.banned, &negated
		}
		switch {
		case c == '"' && phrase < 0:
			phrase = at + 1
		case c == '"':
			into.phrases, phrase = append(into.phrases, search[phrase:at]), -1
		case c != '-':
			length := strings.IndexAny(search[at:], spaces+`-"`)
			if length < 0 {
				length = len(search) - at
			}
			if !negating || phrase < 0 {
				words.WriteString(search[at : at+length])
				words.WriteByte(' ')
			}
			at += length - 1
		}
	}
	return plain.String(), negated.String()
}

// Describe gives the query as explain shows it.
func (q *Query) Describe() bsonx.Doc {
	list := func(texts []string) bsonx.Value {
		var b bsonx.Builder
		for _, s := range texts {
			b.Push(bsonx.String(s))
		}
		return b.Array()
	}
	return new(bsonx.Builder).
		Add("terms", list(slices.Sorted(maps.Keys(q.wanted.terms)))).Add("negatedTerms", list(slices.Sorted(maps.Keys(q.banned.terms)))).
		Add("phrases", list(q.wanted.phrases)).Add("negatedPhrases", list(q.banned.phrases)).Doc()
}
