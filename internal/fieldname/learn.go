package fieldname

import (
	"hash/maphash"
	"math"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

const (
	// sampleElements is how much of each array [Maps.Sample] looks at.
	sampleElements = 32
	// maxKeys bounds the keys that are counted. At that many, counting starts again.
	maxKeys = 200_000
)

// These are counted beside the types of values.
const (
	unknownType = bsonx.TypeMissing
	dataKey     = bsonx.Type(0xfe)
)

// tally counts the different keys of each parent in each namespace, by the type of their values.
type tally struct {
	keys   map[uint64]struct{}
	counts map[uint64]int
}

type group struct {
	namespace string
	parent    Map
	kind      bsonx.Type
	// place is set at the top level, where one collection may hold documents of many sorts.
	place place
}

// place is where in a message a document stands, and how many fields it has.
type place struct {
	under  string
	fields int
}

var seed = maphash.MakeSeed()

// add returns how many keys a group has with this one.
func (t *tally) add(g group, key string) int {
	if t.keys == nil || len(t.keys) == maxKeys {
		t.keys, t.counts = map[uint64]struct{}{}, map[uint64]int{}
	}
	id := maphash.Comparable(seed, g)
	hash := id ^ maphash.String(seed, key)
	if _, seen := t.keys[hash]; !seen {
		t.keys[hash] = struct{}{}
		t.counts[id]++
	}
	return t.counts[id]
}

// Learn counts the keys in a document, which is a request or a reply if p is a [Message].
func (m *Maps) Learn(p Parent, doc bsonx.Doc) { m.learn(p, "", doc, math.MaxInt) }

// Key is one sighting of a field name.
type Key struct {
	Name string
	// Under is the field that holds it, and empty at the top of a document.
	Under string
	Data  bool
}

// Keys visits the field names that [Maps.Learn] would count, with what is known of them by now.
func (m *Maps) Keys(p Parent, doc bsonx.Doc, visit func(Key)) {
	lister := Maps{known: m.known, visit: visit}
	lister.Learn(p, doc)
}

// Sample is [Maps.Learn] for the start of each array only.
func (m *Maps) Sample(p Parent, doc bsonx.Doc) { m.learn(p, "", doc, sampleElements) }

// LearnPath counts the keys in a field path. A wildcard in it shows a map at once.
func (m *Maps) LearnPath(p Parent, path string) { m.learnField(p, place{}, path, unknownType) }

func (m *Maps) learn(p Parent, under string, doc bsonx.Doc, elements int) {
	at := place{under, bsonx.Len(doc)}
	// What lies outside a reply's documents is about the server, and full of long lists of counters.
	isReply := p.envelope == mongo.Message && bsonx.Has(doc, "ok")
	for name, value := range bsonx.Fields(doc) {
		if isReply && p.envelope.Field(name).Holds == mongo.HoldsNone {
			continue
		}
		m.learnValue(m.learnField(p, at, name, value.Type), name, value, elements)
		if value.Type == bsonx.TypeString && holdsPath(p, under, name) {
			m.LearnPath(Top(p.namespace), bsonx.Text(value))
		}
	}
}

// holdsPath reports whether an option names a field without a $: the key of a distinct, or a field of a join.
func holdsPath(p Parent, under, option string) bool {
	if p.envelope != nil {
		return p.envelope.Field(option).Part == mongo.PartField
	}
	return mongo.IsJoin(under) && mongo.JoinOption(option) == mongo.PartField
}

func (m *Maps) learnValue(p Parent, name string, value bsonx.Value, elements int) {
	switch value.Type {
	case bsonx.TypeDocument:
		m.learn(p, name, value.Data, elements)
	case bsonx.TypeArray:
		left := elements
		for _, element := range bsonx.Fields(value.Data) {
			if left == 0 {
				break
			}
			left--
			m.learnValue(p, name, element, elements)
		}
	case bsonx.TypeString:
		if text := bsonx.Text(value); IsReference(text) {
			m.LearnPath(Top(p.namespace), strings.TrimLeft(text, "$"))
		}
	}
}

func (m *Maps) learnField(p Parent, at place, path string, kind bsonx.Type) Parent {
	return m.walk(p, path, func(in Parent, start, end int, data bool) {
		key, g := path[start:end], group{namespace: in.namespace, parent: in.asMap(), kind: kind}
		if end < len(path) {
			g.kind = bsonx.TypeDocument
		}
		isTop, limit := in.field == "", manyKeys
		switch {
		case in.envelope != nil, !in.literal && IsNumber(key):
			return
		case m.visit != nil:
			m.visit(Key{key, in.field, data})
			return
		case isTop:
			g.place, limit = at, manyTopKeys
		case key == Wildcard && !in.literal:
			m.Add(g.parent)
		case in.literal && strings.Contains(key, "."):
			g.parent.Dotted = true
			m.Add(g.parent)
		case data:
			g.kind, limit = dataKey, fewDataKeys
		}
		if !m.known[g.parent] && m.tally.add(g, key) >= limit {
			m.Add(g.parent)
		}
	})
}
