package indexing

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// maxFields bounds the fields by which a query is known.
const maxFields = 8

// Use is what a query does with a field. An index serves it best with its fields in this order.
type Use uint8

// The uses.
const (
	Equality Use = iota
	Sorting
	Range
	// Pattern is a regular expression that no index can bound: it has no ^, or ignores case.
	Pattern
)

// Field is a field of a query. Its name may be kept.
type Field struct {
	Name string
	Use  Use
	// Tested is set if the filter has it, and Descending if the sort has it so.
	Tested, Descending bool
}

// Key is the fields of a query, in the order of the index that would serve it.
type Key []Field

// Key lists the query's fields: equality, then sort, then range.
func (q *Query) Key() Key {
	var key Key
	for name, condition := range q.Conditions {
		key = key.with(Field{Name: name, Use: UseOf(condition), Tested: true})
	}
	slices.SortStableFunc(key, func(a, b Field) int { return cmp.Compare(a.Use, b.Use) })
	var sorted Key
	for name, direction := range bsonx.Fields(q.Sort) {
		n, numeric := bsonx.Int(direction)
		if !numeric || strings.HasPrefix(name, "$") {
			break
		}
		sorted = sorted.with(Field{Name: name, Use: Sorting, Descending: n < 0})
	}
	ranges := slices.IndexFunc(key, func(f Field) bool { return f.Use != Equality })
	if ranges < 0 {
		ranges = len(key)
	}
	ordered := slices.Clone(key[:ranges])
	for _, f := range slices.Concat(sorted, key[ranges:]) {
		ordered = ordered.with(f)
	}
	return ordered
}

// with adds a field, unless the key has it or is full.
func (k Key) with(f Field) Key {
	// Redaction recognises a field by its spelling in the suggested key, so sentences must spell it alike.
	f.Name = strings.ToValidUTF8(bounded.Clip(f.Name), "\uFFFD")
	if i := slices.IndexFunc(k, func(known Field) bool { return known.Name == f.Name }); i >= 0 {
		k[i].Tested = k[i].Tested || f.Tested
	} else if len(k) < maxFields {
		k = append(k, f)
	}
	return k
}

// SortedByID is the key of the same query with a sort by _id.
func (k Key) SortedByID() Key {
	equal := slices.DeleteFunc(slices.Clone(k), func(f Field) bool { return f.Use != Equality })
	sorted := equal.with(Field{Name: "_id", Use: Sorting})
	for _, f := range k {
		sorted = sorted.with(f)
	}
	return sorted
}

// Conditions iterates over the fields that the filter tests, also within $and and $or.
func (q *Query) Conditions(yield func(string, bsonx.Value) bool) { mongo.Conditions(q.Filter)(yield) }

// UseOf classifies the condition on a field.
func UseOf(condition bsonx.Value) Use {
	operators := bsonx.Nested(condition)
	switch first, _ := bsonx.First(operators); {
	case condition.Type == bsonx.TypeRegex:
		return useOfRegex(condition, "")
	case !strings.HasPrefix(first, "$") || first == "$eq" || first == "$in":
		return Equality
	case bsonx.Has(operators, "$regex"):
		return useOfRegex(bsonx.Get(operators, "$regex"), bsonx.Text(bsonx.Get(operators, "$options")))
	}
	return Range
}

func useOfRegex(regex bsonx.Value, options string) Use {
	pattern, own, ok := regex.RegexOK()
	if !ok {
		pattern = bsonx.Text(regex)
	}
	anchored := strings.HasPrefix(pattern, "^") && !strings.HasPrefix(pattern, "^.") || strings.HasPrefix(pattern, `\A`)
	const redacted = "###" // in the log of a server that hides values
	if pattern != redacted && (!anchored || strings.Contains(own+options, "i")) {
		return Pattern
	}
	return Range
}

// String is the key pattern, as mongosh takes it.
func (k Key) String() string {
	pattern := bsonx.NewBuilder(0)
	for _, f := range k {
		if f.Descending {
			pattern.Add(f.Name, bsonx.Int32(-1))
		} else {
			pattern.Add(f.Name, bsonx.Int32(1))
		}
	}
	return words.Key(pattern.Doc())
}

// Names lists, in the key's order, the fields that pass a test.
func (k Key) Names(test func(Field) bool) []string {
	var names []string
	for _, f := range k {
		if test(f) {
			names = append(names, f.Name)
		}
	}
	return names
}

// By is a phrase such as "by state, total", which is empty if the filter tests no field.
func (k Key) By() string {
	tested := k.Names(func(f Field) bool { return f.Tested })
	slices.Sort(tested)
	return words.When(len(tested) > 0, "by %s", strings.Join(tested, ", "))
}

// Patterns lists the fields that are matched by a [Pattern].
func (k Key) Patterns() []string { return k.Names(func(f Field) bool { return f.Use == Pattern }) }

// Within reports whether an index begins with this key's fields: those tested for equality in any order, and then the others.
func (k Key) Within(index Key) bool {
	if len(index) < len(k) {
		return false
	}
	for i, f := range k {
		at := slices.IndexFunc(index, func(other Field) bool { return other.Name == f.Name })
		if at != i && (at < 0 || at >= len(k) || f.Use != Equality || k[at].Use != Equality) {
			return false
		}
	}
	return true
}

// OfPlan returns the first index in the summary of a plan, such as "IXSCAN { status: 1, at: -1 }", or nil.
func OfPlan(summary string) Key {
	_, rest, _ := strings.Cut(summary, "{ ")
	fields, _, whole := strings.Cut(rest, " }")
	if !whole {
		return nil
	}
	var key Key
	for field := range strings.SplitSeq(fields, ", ") {
		name, direction, _ := strings.Cut(field, ": ")
		key = key.with(Field{Name: name, Descending: strings.HasPrefix(direction, "-")})
	}
	return key
}
