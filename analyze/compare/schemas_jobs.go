package compare

import (
	"reflect"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// job is one of the things that an index does. Different indexes can take them over.
type job int

const (
	searching job = iota
	guarding
	expiring
)

// unmet returns the jobs of an earlier index that none of the later ones does.
func unmet(was analyze.SchemaIndex, later []analyze.SchemaIndex) (jobs []job) {
	for j, had := range [...]bool{searching: !was.Hidden, guarding: was.Unique, expiring: was.ExpireAfterSeconds != nil} {
		if had && !slices.ContainsFunc(later, func(is analyze.SchemaIndex) bool { return job(j).doneBy(is, was) }) {
			jobs = append(jobs, job(j))
		}
	}
	return jobs
}

// doneBy reports whether an index does a job at least as well as an earlier one. A hidden index still guards and expires.
func (j job) doneBy(is, was analyze.SchemaIndex) bool {
	switch {
	case !holdsAll(is, was):
		return false
	case j == expiring:
		return is.ExpireAfterSeconds != nil && *is.ExpireAfterSeconds <= *was.ExpireAfterSeconds && slices.Equal(fieldsOf(is), fieldsOf(was))
	case is.Traits != was.Traits:
		return false
	case j == guarding:
		return is.Unique && within(fieldsOf(is), fieldsOf(was))
	case is.Hidden || isText(is) != isText(was):
		return false
	case isText(was):
		// A query of a text index must give all the fields before the words.
		return within(was.Parts, is.Parts) && slices.IndexFunc(was.Parts, isTextPart) == slices.IndexFunc(is.Parts, isTextPart)
	}
	return len(is.Parts) >= len(was.Parts) && sameOrder(was.Parts, is.Parts[:len(was.Parts)])
}

// holdsAll reports whether an index holds every document that an earlier one held.
func holdsAll(is, was analyze.SchemaIndex) bool {
	return within(is.Conditions, was.Conditions) && (!is.Sparse || was.Sparse || len(is.Parts) == 1)
}

func within(some, all []string) bool {
	return !slices.ContainsFunc(some, func(one string) bool { return !slices.Contains(all, one) })
}

var reversal = strings.NewReplacer(":1", ":-1", ":-1", ":1")

// sameOrder knows that an index can be read backwards.
func sameOrder(a, b []string) bool {
	return slices.Equal(a, b) || slices.EqualFunc(a, b, func(x, y string) bool { return x == reversal.Replace(y) })
}

func sameKey(a, b analyze.SchemaIndex) bool { return sameOrder(a.Parts, b.Parts) }

// identical overlooks a name that redaction has changed along with the key.
func identical(a, b analyze.SchemaIndex) bool {
	return (a.Name == b.Name || a.Key != b.Key) && slices.Equal(a.Parts, b.Parts) && slices.Equal(a.Conditions, b.Conditions) && a.Traits == b.Traits &&
		a.Unique == b.Unique && a.Sparse == b.Sparse && a.Hidden == b.Hidden && reflect.DeepEqual(a.ExpireAfterSeconds, b.ExpireAfterSeconds)
}

func fieldsOf(ix analyze.SchemaIndex) (fields []string) {
	for _, part := range ix.Parts {
		field, _, _ := strings.Cut(part, ":")
		fields = append(fields, field)
	}
	return fields
}

func isTextPart(part string) bool { return strings.HasSuffix(part, ":"+string(mongo.TextIndex)) }

func isText(ix analyze.SchemaIndex) bool { return slices.ContainsFunc(ix.Parts, isTextPart) }
