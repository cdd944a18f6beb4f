package compare

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Index is an index that is not the same in both runs.
type Index struct {
	Verdict
	Namespace string `json:"namespace"`
	// Name is that of the earlier run, if it has the index.
	Name string `json:"name"`
	// Before or After is nil where the index does not exist.
	Before *analyze.Index `json:"before"`
	After  *analyze.Index `json:"after"`
	// Note is the change in a sentence.
	Note string `json:"note"`
}

func (i Index) String() string { return i.Note }

func (i Index) topic() topic {
	return topic{analyze.WeakerIndex, i.Namespace, i.Name, plainKey(cmp.Or(i.Before, i.After).Key)}
}

// compareIndexes also reports whether the later run leaves the fate of any index open.
func (p *schemaPair) compareIndexes() (rows []Index, unseen bool) {
	later := p.after.Indexes
	accounted := make([]bool, len(later))
	for _, was := range p.before.Indexes {
		row := Index{Namespace: p.namespace, Name: was.Name, Before: &was.Index}
		loss := p.lacks(p.after.IndexesComplete, was.Routine)
		var is *analyze.SchemaIndex
		if at := p.successor(was); at >= 0 {
			is, accounted[at] = &later[at], true
		}
		// Only one index at a time can have a name, or a key with the same filter and collation.
		if is != nil && (is.Name == was.Name || sameKey(was, *is) && slices.Equal(was.Conditions, is.Conditions) && was.Traits == is.Traits) {
			loss = shown
		} else if altered, ok := p.altered(was); ok {
			is, loss = altered, shown
		}
		weaker := unmet(was, later)
		if is != nil {
			row.After, weaker = &is.Index, unmet(was, append(slices.Clip(later), *is))
		}
		switch {
		case is != nil && identical(was, *is):
			continue
		case loss == unshown:
			unseen = unseen || weaker != nil && p.after.Used
			continue
		case is == nil:
			row.Change, row.Note = Vanished, fmt.Sprintf("%s lost its %s%s.", p.namespace, describeIndex(was),
				words.When(loss == undeclared, ": the later run does not create it"))
		case weaker != nil:
			row.Change, row.Note = Worse, fmt.Sprintf("%s: the index %s %s.", p.namespace, plainKey(was.Key), weakening(was, *is, weaker))
		default:
			row.Change, row.Note = Changed, fmt.Sprintf("%s: the %s became the %s%s.", p.namespace, describeIndex(was), describeIndex(*is),
				words.When(is.Name != was.Name, ", named %s", is.Name))
		}
		row.Regression = weaker != nil && p.after.Used
		rows = append(rows, row)
	}
	for i, is := range later {
		if !accounted[i] && (p.before.IndexesComplete || p.before.Start == analyze.Empty) {
			rows = append(rows, Index{
				Verdict: Verdict{Change: Appeared}, Namespace: p.namespace, Name: is.Name, After: &is.Index,
				Note: fmt.Sprintf("%s has a new %s.", p.namespace, describeIndex(is)),
			})
		}
	}
	return rows, unseen
}

// successor finds the index that took the place of an earlier one, or returns -1.
func (p *schemaPair) successor(was analyze.SchemaIndex) int {
	for _, fits := range []func(analyze.SchemaIndex) bool{
		func(is analyze.SchemaIndex) bool { return identical(was, is) },
		func(is analyze.SchemaIndex) bool { return !was.Hidden && unmet(was, []analyze.SchemaIndex{is}) == nil },
		func(is analyze.SchemaIndex) bool { return is.Name == was.Name },
		func(is analyze.SchemaIndex) bool { return sameKey(was, is) },
		func(is analyze.SchemaIndex) bool {
			isNew := !slices.ContainsFunc(p.before.Indexes, func(other analyze.SchemaIndex) bool { return sameKey(other, is) })
			return isNew && (within(fieldsOf(was), fieldsOf(is)) || within(fieldsOf(is), fieldsOf(was)))
		},
	} {
		if at := slices.IndexFunc(p.after.Indexes, fits); at >= 0 {
			return at
		}
	}
	return -1
}

// altered applies what the later run did to an index that it does not show. The result is nil for a drop.
func (p *schemaPair) altered(was analyze.SchemaIndex) (is *analyze.SchemaIndex, ok bool) {
	for _, a := range p.after.Altered {
		switch {
		case a.Name != was.Name && (a.Name != "" || !slices.Equal(a.Parts, was.Parts)):
			continue
		case a.Dropped:
			return nil, true
		case a.ExpireAfterSeconds != nil:
			was.ExpireAfterSeconds = a.ExpireAfterSeconds
		}
		was.Hidden, is, ok = was.Hidden || a.Hidden, &was, true
	}
	return is, ok
}

// weakening says how an index fails at the jobs that it had.
func weakening(was, is analyze.SchemaIndex, jobs []job) string {
	var faults []string
	if !sameKey(was, is) {
		faults = append(faults, "became "+plainKey(is.Key))
	}
	switch {
	case was.Traits != is.Traits:
		faults = append(faults, "has another collation or wildcard projection")
	case holdsAll(is, was):
	case was.Partial || was.Sparse:
		faults = append(faults, "has another filter, which may leave out documents that it held")
	default:
		faults = append(faults, "held every document, and is now "+words.Join(" and ", words.When(is.Partial, "partial"), words.When(is.Sparse, "sparse")))
	}
	if slices.Contains(jobs, searching) && is.Hidden {
		faults = append(faults, "was visible to queries, and is now hidden")
	}
	switch {
	case !slices.Contains(jobs, guarding):
	case !is.Unique:
		faults = append(faults, "was unique, and no longer is")
	case !within(fieldsOf(is), fieldsOf(was)):
		faults = append(faults, "was unique by itself, and is now only together with more fields")
	}
	switch {
	case !slices.Contains(jobs, expiring):
	case is.ExpireAfterSeconds == nil:
		faults = append(faults, fmt.Sprintf("expired documents after %s, and no longer does", lifetime(was)))
	case *is.ExpireAfterSeconds > *was.ExpireAfterSeconds:
		faults = append(faults, fmt.Sprintf("expired documents after %s, and now does after %s", lifetime(was), lifetime(is)))
	}
	return strings.Join(faults, "; it ")
}

func describeIndex(ix analyze.SchemaIndex) string {
	kind := words.Join(" ", words.When(ix.Hidden, "hidden"), words.When(ix.Unique, "unique"), words.When(ix.Sparse, "sparse"), words.When(ix.Partial, "partial"))
	text := words.Join(" ", kind, "index", plainKey(ix.Key))
	if ix.ExpireAfterSeconds != nil {
		text += " with a TTL of " + lifetime(ix)
	}
	return text
}

// lifetime is exact, so that two that differ never read the same.
func lifetime(ix analyze.SchemaIndex) string {
	const minute, hour, day = 60, 3600, 86400
	switch seconds := *ix.ExpireAfterSeconds; {
	case seconds <= 0 || seconds%minute != 0:
		return fmt.Sprint(seconds, " s")
	case seconds%hour != 0:
		return fmt.Sprint(seconds/minute, " min")
	case seconds%day != 0:
		return fmt.Sprint(seconds/hour, " h")
	default:
		return words.Counted(seconds/day, "day")
	}
}

var plainField = regexp.MustCompile(`"([\w.$*]+)": `)

// plainKey leaves out the quotes that a key pattern can do without. Redaction finds the names by the row's quoted key.
func plainKey(key string) string { return plainField.ReplaceAllString(key, "$1: ") }
