package update

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/order"
)

// stepSeparator joins the steps of a path in a Trace, since names may hold dots.
const stepSeparator = "\x00"

// Trace is what [Describe] cannot tell from the two documents. It is empty for
// most updates, and shares no memory with the request.
type Trace struct {
	marks map[string]mark
	// computed is set for a pipeline, whose change is described in whichever way is shorter.
	computed bool
}

// mark says what an update did at a path.
type mark uint8

const (
	// whole marks a document or an array that was set as a whole.
	whole mark = 1 << iota
	// rewritten marks a value that counts as changed though it is the same, and those around it.
	rewritten
	// padded marks an array that was filled up with nulls, which are not listed.
	padded
)

func (t *Trace) mark(at *place, m mark) {
	if t.marks == nil {
		t.marks = map[string]mark{}
	}
	t.marks[at.join(stepSeparator)] |= m
}

// Size is about the memory that the trace takes.
func (t Trace) Size() (size int) {
	const mapBytes, markBytes = 256, 48
	for path := range t.marks {
		size = max(size, mapBytes) + markBytes + len(path)
	}
	return size
}

func (t Trace) has(at *place, m mark) bool {
	return len(t.marks) > 0 && t.marks[at.join(stepSeparator)]&m != 0
}

func (t Trace) changed(before, after bsonx.Value, at *place) bool {
	return !bsonx.Identical(before, after) || t.has(at, rewritten)
}

// Describe returns the updateDescription of a change event. With expanded it
// has disambiguatedPaths too.
func Describe(before, after bsonx.Doc, trace Trace, expanded bool) bsonx.Doc {
	var updated, removed, truncated, ambiguous bsonx.Builder
	for _, c := range trace.documents(before, after, nil).changes {
		path := c.at.path()
		switch {
		case c.truncates:
			truncated.Push(new(bsonx.Builder).Add("field", bsonx.String(path)).Add("newSize", c.value).Document())
		case c.value.Type == bsonx.TypeMissing:
			removed.Push(bsonx.String(path))
		default:
			updated.Add(path, c.value)
		}
		if expanded {
			ambiguous.Add(path, disambiguate(before, c.at))
		}
	}
	var b bsonx.Builder
	b.Add("updatedFields", updated.Document()).Add("removedFields", removed.Array()).Add("truncatedArrays", truncated.Array())
	if expanded {
		b.Add("disambiguatedPaths", ambiguous.Document())
	}
	return b.Doc()
}

// disambiguate spells out a path in which a field's name has a dot or looks
// like a position. For any other it returns a missing value.
func disambiguate(doc bsonx.Doc, at *place) bsonx.Value {
	var steps bsonx.Builder
	parent, needed := bsonx.Document(doc), false
	for i, step := range strings.Split(at.join(stepSeparator), stepSeparator) {
		if position, _ := strconv.Atoi(step); parent.Type == bsonx.TypeArray {
			steps.Push(bsonx.Int32(int32(position)))
		} else {
			steps.Push(bsonx.String(step))
			needed = needed || strings.Contains(step, ".") || i > 0 && order.IsPosition(step)
		}
		parent = bsonx.Get(bsonx.Nested(parent), step)
	}
	if !needed {
		return bsonx.Value{}
	}
	return steps.Array()
}

// change sets a value, removes it if that is missing, or truncates an array to that length.
type change struct {
	at        *place
	value     bsonx.Value
	truncates bool
}

// delta is a list of changes, with the size that it has in MongoDB's oplog.
// MongoDB describes a pipeline's result by a delta only where that is shorter.
type delta struct {
	changes []change
	size    int
}

// The sizes of the parts of a delta in the oplog.
const (
	entryOverhead   = 15
	documentSize    = 5
	sectionSize     = 8
	arraySize       = 9
	truncationSize  = 7
	fieldOverhead   = 2
	prefixedByKind  = 1
	removedBodySize = 1
)

func worthADelta(before, after bsonx.Doc) bool {
	return Trace{computed: true}.documents(before, after, nil).size+entryOverhead < len(after)
}

func (d *delta) add(name string, inner delta) {
	d.changes = append(d.changes, inner.changes...)
	d.size += fieldOverhead + len(name) + inner.size
}

func setting(v bsonx.Value, at *place) delta { return delta{[]change{{at: at, value: v}}, len(v.Data)} }

// values describes a changed value, and reports whether it did so by what changed inside it.
func (t Trace) values(before, after bsonx.Value, at *place) (delta, bool) {
	if before.Type == after.Type && bsonx.Nested(after) != nil && !t.has(at, whole) {
		inside := t.documents
		if after.Type == bsonx.TypeArray {
			inside = t.arrays
		}
		if d := inside(before.Data, after.Data, at); !t.computed || d.size < len(after.Data) {
			return d, true
		}
	}
	return setting(after, at), false
}

// documents pairs fields while they keep their order. One that moved counts as added.
func (t Trace) documents(before, after []byte, parent *place) delta {
	type pair struct {
		name          string
		before, after bsonx.Value
	}
	var changed []pair
	var removed, updated, added, nested delta
	names, values, gone := bsonx.Names(after), bsonx.Values(after), map[string]bool{}
	for name, old := range bsonx.Fields(before) {
		if len(names) == 0 || names[0] != name {
			gone[name] = true
			continue
		}
		if t.changed(old, values[0], &place{parent, name}) {
			changed = append(changed, pair{name, old, values[0]})
		}
		names, values = names[1:], values[1:]
	}
	if !t.computed {
		slices.SortFunc(changed, func(a, b pair) int { return compareNames(a.name, b.name) })
	}
	for _, p := range changed {
		if d, inside := t.values(p.before, p.after, &place{parent, p.name}); inside {
			d.size += prefixedByKind
			nested.add(p.name, d)
		} else {
			updated.add(p.name, d)
		}
	}
	for i, name := range names {
		added.add(name, setting(values[i], &place{parent, name}))
		delete(gone, name)
	}
	for _, name := range slices.Sorted(maps.Keys(gone)) {
		removed.add(name, delta{[]change{{at: &place{parent, name}}}, removedBodySize})
	}
	all := delta{size: documentSize + nested.size}
	for _, section := range []delta{removed, updated, added} {
		if section.size > 0 {
			all.size += sectionSize + section.size
		}
	}
	all.changes = slices.Concat(removed.changes, updated.changes, added.changes, nested.changes)
	return all
}

func (t Trace) arrays(before, after []byte, parent *place) delta {
	d := delta{size: arraySize}
	old, values := bsonx.Values(before), bsonx.Values(after)
	if len(values) < len(old) {
		d.changes = []change{{at: parent, value: bsonx.Int32(int32(len(values))), truncates: true}}
		d.size += truncationSize
	}
	for i, v := range values {
		var was bsonx.Value
		if i < len(old) {
			was = old[i]
		}
		name := strconv.Itoa(i)
		isPadding := i >= len(old) && i < len(values)-1 && v.Type == bsonx.TypeNull && t.has(parent, padded)
		if isPadding || !t.changed(was, v, &place{parent, name}) {
			continue
		}
		inner, _ := t.values(was, v, &place{parent, name})
		inner.size += prefixedByKind
		d.add(name, inner)
	}
	return d
}
