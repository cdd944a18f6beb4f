package fieldname

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Wildcard stands for the keys of a map.
const Wildcard = "*"

const (
	// A nested document is a map once manyKeys of its keys have held values of one type, and a
	// collection's documents are once manyTopKeys have in one place. A wide record mixes its types.
	manyKeys    = 20
	manyTopKeys = 100
	// fewDataKeys is how many keys that are no identifiers make a nested document a map.
	fewDataKeys = 3
	// maxPosition is the length of the longest number that is taken for a position in an array.
	maxPosition = 3
	// maxDimensions is how many positions may follow each other. More numbers in a row are such as an address or a date.
	maxDimensions = 2
	// maxMaps bounds the known maps. Past it, every nested document counts as one.
	maxMaps = 10_000
	// maxEntry bounds the name of a map within maps.
	maxEntry = 128
)

// Map names documents whose keys are data: those in any field of one name, or
// the top-level ones of a namespace.
type Map struct {
	// Field ends in ".*" for the documents that are the values of another map.
	Field     string `json:"field,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// Dotted is set if keys hold dots, so that a path does not show where its key ends.
	Dotted bool `json:"dotted,omitempty"`
}

// Maps learns which documents are maps, and judges field names by that. The
// zero value knows of none. It is not safe for concurrent use.
type Maps struct {
	known map[Map]bool
	tally tally
	// visit, if set, is given the keys in place of the tally.
	visit func(Key)
}

// Add takes over maps that are already known.
func (m *Maps) Add(known ...Map) {
	if m.known == nil {
		m.known = map[Map]bool{}
	}
	for _, k := range known {
		if !m.known[k] && len(m.known) < maxMaps {
			k.Field, k.Namespace = strings.Clone(k.Field), strings.Clone(k.Namespace)
			m.known[k], m.known[Map{Field: k.Field, Namespace: k.Namespace}] = true, true
		}
	}
}

// List returns the known maps in a fixed order.
func (m *Maps) List() []Map {
	list := slices.DeleteFunc(slices.Collect(maps.Keys(m.known)), func(k Map) bool {
		return !k.Dotted && m.known[Map{k.Field, k.Namespace, true}]
	})
	slices.SortFunc(list, func(a, b Map) int {
		return cmp.Or(cmp.Compare(a.Field, b.Field), cmp.Compare(a.Namespace, b.Namespace))
	})
	return list
}

// Parent is the document in which a name stands.
type Parent struct {
	namespace string
	// field is the name under which the document stands, and empty at the top.
	field string
	// entry is set, to such as "tenants.*", if that name is itself the key of a map.
	entry string
	// literal is set where a dot is part of a name, as it is in a stored document.
	literal bool
	// envelope is set in the parts of a message that lie outside its documents.
	envelope *mongo.Place
}

// Top is the parent of the field paths of a namespace.
func Top(namespace string) Parent { return Parent{namespace: namespace} }

// Stored is the parent of the fields of a whole document of a namespace.
func Stored(namespace string) Parent { return Parent{namespace: namespace, literal: true} }

// Message is the parent of the fields of a request or a reply on a namespace.
func Message(namespace string) Parent { return Parent{namespace: namespace, envelope: mongo.Message} }

// enter follows a name that MongoDB puts around documents, and reports false for any other.
func (p Parent) enter(name string) (Parent, bool) {
	top := Top(p.namespace)
	if p.envelope != nil {
		place := p.envelope.Field(name)
		if place.Holds == mongo.HoldsBelow {
			top.envelope = place
		}
		top.literal = place.Holds == mongo.HoldsStored
		return top, place.Holds != mongo.HoldsNone
	}
	// Change events, listed indexes and pipelines hold top-level names further down.
	switch name {
	case "fullDocument", "fullDocumentBeforeChange":
		top.literal = true
		return top, true
	case "$match", "updatedFields", "documentKey", "partialFilterExpression", "wildcardProjection", "keyPattern", "sortBy", "restrictSearchWithMatch":
		return top, true
	case "key", "pipeline":
		return top, p.field == ""
	}
	return p, false
}

// asMap is what would describe the parent if it were a map.
func (p Parent) asMap() Map {
	if p.field == "" {
		return Map{Namespace: p.namespace}
	}
	return Map{Field: cmp.Or(p.entry, p.field)}
}

func (m *Maps) isMap(p Parent, dotted bool) bool {
	switch {
	case len(m.known) == 0 || p.envelope != nil:
		return false
	case p.field == "":
		return m.known[Map{Namespace: p.namespace, Dotted: dotted}]
	}
	return m.known[Map{Field: p.field, Dotted: dotted}] || p.entry != "" && m.known[Map{Field: p.entry, Dotted: dotted}] ||
		!dotted && len(m.known) >= maxMaps
}

// Rewrite returns a name or a dotted path with each key that is data replaced
// by what hide makes of it, and the parent of the names in its value.
func (m *Maps) Rewrite(p Parent, path string, hide func(key string) string) (string, Parent) {
	var rewritten []byte
	copied := 0
	child := m.walk(p, path, func(_ Parent, start, end int, data bool) {
		if data {
			rewritten = append(append(rewritten, path[copied:start]...), hide(path[start:end])...)
			copied = end
		}
	})
	if rewritten == nil {
		return path, child
	}
	return string(rewritten) + path[copied:], child
}

// walk visits the parts of a path that are no operators, and returns the parent of the names in its value.
func (m *Maps) walk(p Parent, path string, visit func(in Parent, start, end int, data bool)) Parent {
	if child, ok := p.enter(path); ok {
		return child
	}
	for start, end := 0, 0; start <= len(path); start = end + 1 {
		end = len(path)
		if dot := strings.IndexByte(path[start:], '.'); dot >= 0 && !p.literal && !m.isMap(p, true) {
			end = start + dot
		}
		name := path[start:end]
		if isOperator(name) {
			p.literal = false
			continue
		}
		isPosition := !p.literal && IsNumber(name) && IsPosition(path, start)
		data := name != "_id" && m.isMap(p, false) || !isPosition && !IsIdentifier(name)
		visit(p, start, end, data)
		if isPosition && !data {
			continue
		}
		child := Parent{namespace: p.namespace, field: cmp.Or(name, Wildcard)}
		if data {
			child.entry = cmp.Or(p.entry, p.field)
			if len(child.entry) < maxEntry {
				child.entry += "." + Wildcard
			}
		}
		p = child
	}
	p.literal = p.field != "" && !isOperator(path)
	return p
}

// isOperator also knows the positional operators and the wildcard of an index.
func isOperator(name string) bool {
	rest, ok := strings.CutPrefix(name, "$")
	if inner, positional := strings.CutPrefix(rest, "["); positional {
		rest = strings.TrimSuffix(inner, "]")
	}
	return ok && (rest == "" || rest == "**" || IsIdentifier(rest))
}

// IsNumber reports whether a part of a path is a position in an array, or a number used as a key.
func IsNumber(part string) bool { return part != "" && runEnd(part, 0, isDigit) == len(part) }

// IsPosition reports whether the part of a dotted path that begins at start is taken for a position in an array.
// That depends on all the numbers in a row with it.
func IsPosition(path string, start int) bool {
	numbers := 0
	inRow := func(part string) bool {
		if !IsNumber(part) {
			return false
		}
		if numbers++; len(part) > maxPosition {
			numbers += maxDimensions
		}
		return numbers <= maxDimensions
	}
	for part := range strings.SplitSeq(path[start:], ".") {
		if !inRow(part) {
			break
		}
	}
	for before := path[:start]; numbers > 0 && before != ""; {
		before = before[:len(before)-1]
		dot := strings.LastIndexByte(before, '.')
		if !inRow(before[dot+1:]) {
			break
		}
		before = before[:dot+1]
	}
	return 0 < numbers && numbers <= maxDimensions
}

// IsReference reports whether a string is plausibly a field path or a variable
// of an expression, such as "$items.0.price" or "$$ROOT", and not a value such as a hash.
func IsReference(text string) bool {
	path, ok := strings.CutPrefix(text, "$")
	if !ok {
		return false
	}
	first := true
	for part := range strings.SplitSeq(strings.TrimPrefix(path, "$"), ".") {
		if !IsIdentifier(part) && (first || !IsNumber(part) && !IsIdentifier(strings.TrimPrefix(part, "$"))) {
			return false
		}
		first = false
	}
	return true
}
