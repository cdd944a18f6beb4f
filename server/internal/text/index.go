package text

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// The fields that stand for a term and its score in the key of a text index.
const (
	TermField  = "_fts"
	ScoreField = "_ftsx"
)

const (
	wildcard = "$**"
	// maxWeight is the least weight that is too large.
	maxWeight = 100_000
)

// Index is a checked definition of a text index.
type Index struct {
	// Key, Weights, Language, Override and Version are as listIndexes shows them.
	Key, Weights       bsonx.Doc
	Language, Override string
	Version            int32

	language *language
	// fields are the weights by path, without the wildcard.
	fields   []field
	wildcard bool
	// longest is the length of the longest of their paths.
	longest int
}

type field struct {
	path   string
	weight float64
}

func cannotCreate(format string, args ...any) error {
	return errs.New(mongo.CannotCreateIndex, format, args...)
}

// NewIndex reads a specification, as a client gives it or as it is listed.
func NewIndex(spec bsonx.Doc) (*Index, error) {
	option := func(name, usual string) string {
		if v := bsonx.Get(spec, name); v.Type != bsonx.TypeMissing {
			return bsonx.Text(v)
		}
		return usual
	}
	ix := &Index{Language: option("default_language", "english"), Override: option("language_override", "language"), Version: 3}
	if v := bsonx.Get(spec, "textIndexVersion"); v.Type != bsonx.TypeMissing {
		if n := bsonx.Clamp(v); n < 1 || n > 3 {
			return nil, cannotCreate("bad textIndexVersion: %d", n)
		}
		ix.Version = int32(bsonx.Clamp(v))
	}
	weights := map[string]int64{}
	if err := cmp.Or(ix.readKey(bsonx.Nested(bsonx.Get(spec, "key")), weights), ix.readWeights(bsonx.Get(spec, "weights"), weights)); err != nil {
		return nil, err
	}
	switch ix.language = findLanguage(ix.Language); {
	case ix.Version == 1: // It takes any language and any field.
	case ix.language == nil:
		return nil, cannotCreate("default_language is not valid")
	case ix.Override == "" || ix.Override[0] == '$' || strings.Contains(ix.Override, "."):
		return nil, cannotCreate("language_override is not valid")
	}
	return ix, nil
}

// readKey moves the text fields of a key into weights, and leaves the fields of the term and the score in their place.
func (ix *Index) readKey(given bsonx.Doc, weights map[string]int64) error {
	var key bsonx.Builder
	names, values := bsonx.Names(given), bsonx.Values(given)
	placed := false
	for i := 0; i < len(names); i++ {
		switch name := names[i]; {
		case name == ScoreField || name == TermField && placed:
			return cannotCreate("a text index may not have the reserved fields _fts and _ftsx")
		case bsonx.Text(values[i]) != "text":
			if direction := bsonx.Clamp(values[i]); direction != 1 && direction != -1 {
				return cannotCreate("expected value 1 or -1 for non-text key in compound index")
			}
			key.Add(name, values[i])
			continue
		case placed && bsonx.Text(values[i-1]) != "text":
			return cannotCreate("'text' fields in index must all be adjacent")
		case name != TermField:
			weights[name] = 1
		default:
			if i++; i == len(names) || names[i] != ScoreField || bsonx.Clamp(values[i]) != 1 {
				return cannotCreate("expected _ftsx: 1 after _fts")
			}
		}
		if !placed {
			key.Add(TermField, bsonx.String("text")).Add(ScoreField, bsonx.Int32(1))
		}
		placed = true
	}
	ix.Key = key.Doc()
	return nil
}

func (ix *Index) readWeights(given bsonx.Value, weights map[string]int64) error {
	switch {
	case bsonx.Text(given) == wildcard:
		weights[wildcard] = 1
	case given.Type != bsonx.TypeDocument && given.Type != bsonx.TypeMissing:
		return cannotCreate("text index option 'weights' must be an object")
	}
	for path, weight := range bsonx.Fields(bsonx.Nested(given)) {
		weights[path] = bsonx.Clamp(weight)
	}
	if len(weights) == 0 {
		return cannotCreate("text index option 'weights' must specify fields or the wildcard")
	}
	var listed bsonx.Builder
	for _, path := range slices.Sorted(maps.Keys(weights)) {
		switch weight := weights[path]; {
		case weight <= 0 || weight >= maxWeight:
			return cannotCreate("the text index weight of '%s' must be a number in the exclusive interval (0,%d)", path, maxWeight)
		case path == wildcard:
			ix.wildcard = true
		case strings.Contains("."+path+".", "..") || strings.Contains("."+path, ".$"):
			return cannotCreate("a weight cannot be on a path with a part that is empty or starts with '$': '%s'", path)
		default:
			ix.fields, ix.longest = append(ix.fields, field{path, float64(weight)}), max(ix.longest, len(path))
		}
		listed.Add(path, bsonx.Int32(int32(weights[path])))
	}
	ix.Weights = listed.Doc()
	return nil
}

// Paths lists the fields that terms depend on, and is nil if any may matter.
func (ix *Index) Paths() []string {
	if ix.wildcard {
		return nil
	}
	return append(bsonx.Names(ix.Weights), ix.Override)
}

func (ix *Index) reader(l *language, s sensitivity) reader { return reader{l, ix.Version == 2, s} }

// Scores returns the terms of a document, each with its score. It gives up
// once there are more than most. An index of version 1 has none.
func (ix *Index) Scores(doc bsonx.Doc, most int) (map[string]float64, error) {
	if ix.Version == 1 {
		return nil, nil
	}
	scores, counts := map[string]float64{}, map[string]int{}
	err := ix.walk(doc, func(p passage) bool {
		if len(counts) > reusedCounts {
			counts = map[string]int{}
		}
		clear(counts)
		total := 0
		for term := range ix.reader(p.language, sensitivity{}).terms(p.text, false) {
			if counts[term], total = counts[term]+1, total+1; len(counts) > most {
				break
			}
		}
		for term, count := range counts {
			// Each repetition counts half as much as the one before it.
			score := p.weight * (2 - math.Ldexp(1, 1-count)) * (0.5*float64(count)/float64(total) + 0.5)
			if len(term) == len(p.text) && strings.Map(lowerASCII, p.text) == strings.Map(lowerASCII, term) {
				score *= 1.1
			}
			scores[term] += float64(score) // The conversion keeps the product from being fused with the sum.
		}
		return len(scores) <= most
	})
	return scores, err
}

// reusedCounts is the size of the largest table that is cheaper to clear than to replace.
const reusedCounts = 64
