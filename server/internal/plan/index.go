package plan

import (
	"bytes"
	"math"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/collation"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/geo"
	"github.com/mongosleuth/mongosleuth/server/internal/order"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
	"github.com/mongosleuth/mongosleuth/server/internal/text"
)

// Index is a checked index definition. It holds no entries.
type Index struct {
	mongo.IndexSpec
	// Collator is that of the specification's collation, or nil.
	Collator bsonx.Collator
	// Kind is "" for an ordinary index. Others are "text", "2d" and "2dsphere",
	// which only their operators choose, and "hashed" and "wildcard", which have no keys.
	Kind string
	// Text is set for a text index.
	Text *text.Index
	// Geo is set for a 2d or a 2dsphere index.
	Geo *geo.Index
	// Flaw says why MongoDB refuses an index that an earlier release took, and so may have
	// saved. Where it leaves the keys in doubt, Text and Geo are nil and the index has none.
	Flaw    error
	pattern order.Pattern
	// tuples visits the values of each of a document's keys, and is nil for a kind without keys.
	// It may stop early once the keys are sure to take more than room.
	tuples  func(doc bsonx.Doc, room int64, visit func([]bsonx.Value)) (order.Multikey, error)
	partial *query.Filter
}

func cannotCreate(format string, args ...any) error {
	return errs.New(mongo.CannotCreateIndex, format, args...)
}

// NewIndex checks a collation, a key pattern and a partial filter.
func NewIndex(spec mongo.IndexSpec) (*Index, error) {
	collator, err := collation.Parse(spec.Collation)
	if err != nil {
		return nil, err
	}
	spec.Unique = spec.Unique || spec.Name == mongo.IDIndex
	ix := &Index{IndexSpec: spec, Collator: collator}
	for path, v := range bsonx.Fields(spec.Key) {
		if err := ix.addField(path, v); err != nil {
			return nil, err
		}
	}
	switch ix.Kind {
	case "":
		ix.tuples = ix.plainTuples
	case "text":
		ix.Flaw = ix.defineText()
	case "2d", "2dsphere":
		ix.Flaw = ix.defineGeo()
	}
	if v := bsonx.Get(spec.Key, text.TermField); v.Type != bsonx.TypeMissing && bsonx.Text(v) != "text" {
		ix.Flaw = cannotCreate("Index key contains an illegal field name: '%s'", text.TermField)
	}
	switch {
	case len(ix.pattern) == 0:
		return nil, cannotCreate("Index keys cannot be empty.")
	case ix.Kind == "hashed" && ix.Unique:
		return nil, errs.New(16764, "Currently hashed indexes cannot guarantee uniqueness. Use a regular index.")
	case ix.Kind == "wildcard" && (ix.Unique || ix.Sparse):
		return nil, cannotCreate("Index type 'wildcard' does not support the unique and sparse options")
	case ix.Partial == nil:
		return ix, nil
	case ix.Sparse:
		return nil, cannotCreate(`cannot mix "partialFilterExpression" and "sparse" options`)
	}
	if ix.partial, err = query.CompilePlain(spec.Partial, &expr.Env{Collator: ix.Collator}); err != nil {
		return nil, err
	}
	return ix, checkPartial(ix.partial.Clauses())
}

// dropCollator is for a kind that takes no collation. It returns the flaw of having one.
func (ix *Index) dropCollator() error {
	if ix.Collator == nil {
		return nil
	}
	ix.Collator = nil
	return cannotCreate("Index type '%s' does not support collation", ix.Kind)
}

func (ix *Index) addField(path string, v bsonx.Value) error {
	kind := bsonx.Text(v)
	direction, isNumber := bsonx.Float(v)
	stem, wildcard := strings.CutSuffix("."+path, ".$**")
	switch {
	case isNumber && (direction == 0 || math.IsNaN(direction)):
		return cannotCreate("Values in the index key pattern can't be 0 or NaN.")
	case !isNumber && v.Type != bsonx.TypeString:
		return cannotCreate("Values in v:2 index key pattern cannot be of type %s", bsonx.TypeName(v.Type))
	case !isNumber && !slices.Contains([]string{"hashed", "text", "2d", "2dsphere", "2dsphere_bucket"}, kind):
		return cannotCreate("Unknown index plugin '%s'", kind)
	case wildcard && isNumber:
		kind = "wildcard"
	case wildcard && (kind != "text" || stem != ""):
		return cannotCreate("The key pattern value for a wildcard index must be a non-zero number")
	}
	switch {
	case kind != "" && ix.Kind != "" && kind != ix.Kind:
		return cannotCreate("Can't use more than one index plugin for a single index.")
	case kind == "hashed" && ix.Kind == kind:
		return errs.New(31303, "A maximum of one index field is allowed to be hashed")
	case len(ix.pattern) == order.MaxParts:
		return errs.New(13103, "too many compound keys")
	case kind != "":
		ix.Kind = kind
	}
	ix.pattern = append(ix.pattern, order.Part{Path: path, Descending: direction < 0})
	for i, step := range strings.Split(stem, ".")[1:] {
		inDBRef := i > 0 && (step == "$ref" || step == "$id" || step == "$db")
		if step == "" || step[0] == '$' && !inDBRef {
			return cannotCreate("Index key contains an empty or illegal field name: '%s'", path)
		}
	}
	return nil
}

func checkPartial(nodes []query.Node) error {
	for _, n := range nodes {
		switch n.Op {
		case query.And, query.Or:
			if err := checkPartial(n.Children); err != nil {
				return err
			}
		case query.Eq, query.Lt, query.Lte, query.Gt, query.Gte, query.In, query.Exists, query.Type, query.Geo:
		default:
			return cannotCreate("Expression not supported in partial index")
		}
	}
	return nil
}

func (ix *Index) plainTuples(doc bsonx.Doc, _ int64, visit func([]bsonx.Value)) (order.Multikey, error) {
	return ix.pattern.Tuples(doc, visit)
}

// Reads lists the top-level fields that keys depend on, or gives nil if that is not known.
func (ix *Index) Reads() (names []string) {
	paths := bsonx.Names(ix.Key)
	if ix.Partial != nil || ix.Text != nil && ix.Text.Paths() == nil {
		return nil
	}
	if ix.Text != nil {
		paths = append(paths, ix.Text.Paths()...)
	}
	for _, path := range paths {
		top, _, _ := strings.Cut(path, ".")
		names = append(names, top)
	}
	return names
}

// SameKeys reports whether another index has the same entries for the documents that both hold.
func (ix *Index) SameKeys(other *Index) bool {
	return ix.Unique == other.Unique && bytes.Equal(ix.Key, other.Key) && (ix.Text == nil || other.Text != nil && bytes.Equal(ix.Text.Weights, other.Text.Weights)) &&
		(ix.Geo == nil || other.Geo != nil && ix.Geo.Grid == other.Geo.Grid)
}

// Keys returns a document's keys, sorted and distinct, and none if the index leaves it out.
func (ix *Index) Keys(doc bsonx.Doc) ([][]byte, order.Multikey, error) {
	return ix.KeysWithin(new(KeyRoom), doc, math.MaxInt64)
}

// KeyBytes is the memory that keys take on their way into an index.
func KeyBytes(keys ...[]byte) (total int64) {
	const overhead = 128
	for _, key := range keys {
		total += overhead + int64(cap(key))
	}
	return total
}

// KeyRoom holds the keys of most documents, which have one of a few fields.
type KeyRoom struct {
	keys  [1][]byte
	bytes [40]byte
}

// KeysWithin is [Index.Keys] that gives up once the keys of an array take more than room. They are good until one is used again.
func (ix *Index) KeysWithin(one *KeyRoom, doc bsonx.Doc, room int64) ([][]byte, order.Multikey, error) {
	if ix.tuples == nil {
		return nil, 0, nil
	}
	if covered, err := ix.partial.Match(doc); !covered {
		return nil, 0, err
	}
	if !ix.Sparse && ix.Kind == "" {
		if key, ok := ix.pattern.AppendOnlyKey(one.bytes[:0], doc, ix.Collator); ok {
			return append(one.keys[:0], key), 0, nil
		}
	}
	return ix.severalKeys(doc, room)
}

func (ix *Index) severalKeys(doc bsonx.Doc, room int64) ([][]byte, order.Multikey, error) {
	var keys [][]byte
	multikey, err := ix.tuples(doc, room, func(tuple []bsonx.Value) {
		if ix.holds(tuple) && (room >= 0 || len(keys) < 2) {
			key := ix.pattern.AppendKey(make([]byte, 0, 32), tuple, ix.Collator)
			keys, room = append(keys, key), room-KeyBytes(key)
		}
	})
	if room < 0 && len(keys) > 1 {
		return nil, 0, errs.OutOfMemory("the keys of a document in index " + ix.Name)
	}
	slices.SortFunc(keys, bytes.Compare)
	return slices.CompactFunc(keys, bytes.Equal), multikey, err
}

// holds reports whether a tuple has a key, which in a sparse index takes a field that is there.
func (ix *Index) holds(tuple []bsonx.Value) bool {
	return !ix.Sparse || slices.ContainsFunc(tuple, func(v bsonx.Value) bool { return v.Type != bsonx.TypeMissing })
}

// KeyValue returns the fields behind one of a document's keys, as a duplicate key error shows them.
func (ix *Index) KeyValue(doc bsonx.Doc, key []byte) bsonx.Doc {
	var b bsonx.Builder
	// The document has keys, so this cannot fail.
	_, _ = ix.tuples(doc, math.MaxInt64, func(tuple []bsonx.Value) {
		if b.Len() > 0 || !bytes.Equal(key, ix.pattern.AppendKey(nil, tuple, ix.Collator)) {
			return
		}
		if ix.Geo != nil {
			tuple = ix.shownCells(tuple)
		}
		for i, v := range tuple {
			if ix.Text != nil && ix.pattern[i].Path == text.ScoreField {
				v = shownScore(v)
			}
			b.Add(ix.pattern[i].Path, bsonx.OrNull(v))
		}
	})
	return b.Doc()
}

// ForDistinct returns the index from whose keys alone MongoDB answers a
// distinct that has no filter, or nil if it reads the documents.
func ForDistinct(path string, collator bsonx.Collator, candidates []Candidate) *Index {
	var best *Index
	for _, c := range candidates {
		ix := c.Index
		usable := ix.Kind == "" && !ix.Hidden && ix.Partial == nil && ix.Collator == nil && collator == nil && ix.pattern[0].Path == path
		if usable && (best == nil || len(ix.pattern) < len(best.pattern)) {
			best = ix
		}
	}
	return best
}

// Distinct calls visit with the values that distinct finds in a document's keys
// for one of the index's fields. Unlike the document, they hold null for a
// missing field and undefined for an empty array, and arrays within an array
// give their elements.
func (ix *Index) Distinct(doc bsonx.Doc, path string, visit func(bsonx.Value)) {
	at := slices.IndexFunc(ix.pattern, func(p order.Part) bool { return p.Path == path })
	// The document is in the index, so this cannot fail.
	_, _ = ix.pattern.Tuples(doc, func(tuple []bsonx.Value) {
		switch v := tuple[at]; {
		case !ix.holds(tuple):
		case v.Type == bsonx.TypeArray:
			for _, element := range bsonx.Fields(v.Data) {
				visit(element)
			}
		default:
			visit(bsonx.OrNull(v))
		}
	})
}
