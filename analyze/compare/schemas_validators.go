package compare

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Validator is a collection's validator that is not the same in both runs.
type Validator struct {
	Verdict
	Namespace string `json:"namespace"`
	// Before or After is nil where there is none.
	Before *analyze.Validator `json:"before"`
	After  *analyze.Validator `json:"after"`
	// Note is the change in a sentence.
	Note string `json:"note"`
}

func (v Validator) String() string { return v.Note }

func (v Validator) topic() topic { return topic{kind: analyze.WeakerValidator, namespace: v.Namespace} }

// compareValidators also reports whether the later run leaves the fate of a validator open.
func (p *schemaPair) compareValidators() (rows []Validator, unseen bool) {
	for _, was := range p.before.Validators {
		if len(was.Constraints) == 0 || slices.ContainsFunc(p.after.Validators, func(is analyze.Validator) bool { return sameValidator(was, is) }) {
			continue
		}
		row, known := p.validatorChange(was)
		row.Regression = row.Regression && p.after.Used && was.Level != "off"
		if known {
			rows = append(rows, row)
		}
		unseen = unseen || !known && p.after.Used && was.Level != "off"
	}
	for _, is := range p.after.Validators {
		if len(p.before.Validators) == 0 && len(is.Constraints) > 0 && (p.before.ValidatorsComplete || p.before.Start == analyze.Empty) {
			rows = append(rows, Validator{Verdict: Verdict{Change: Appeared}, Namespace: p.namespace, After: &is, Note: p.namespace + " has a new validator."})
		}
	}
	return rows, unseen
}

// validatorChange holds a validator against the later one that is nearest to it.
func (p *schemaPair) validatorChange(was analyze.Validator) (row Validator, known bool) {
	row = Validator{Namespace: p.namespace, Before: &was}
	if len(p.after.Validators) == 0 {
		loss := p.lacks(p.after.ValidatorsComplete, was.Routine)
		row.Verdict = Verdict{Change: Vanished, Regression: true}
		row.Note = fmt.Sprintf("%s lost its validator, which had %s%s.", p.namespace, words.Counted(len(was.Constraints), "constraint"),
			words.When(loss == undeclared, ": the later run does not set it"))
		return row, loss != unshown
	}
	var least validatorFaults
	for _, is := range p.after.Validators {
		if faults := faultsOf(was, is); row.After == nil || faults.count() < least.count() {
			row.After, least = &is, faults
		}
	}
	switch {
	case least.count() > len(least.unranked):
		row.Verdict = Verdict{Change: Worse, Regression: true}
	case least.count() > 0:
		row.Verdict = Verdict{Change: Changed, Regression: true}
	default:
		row.Change, row.Note = Better, p.namespace+": the validator asks all that it did, and more."
		return row, len(row.After.Constraints) > 0 || p.after.ValidatorsComplete
	}
	row.Note = fmt.Sprintf("%s: the validator %s.", p.namespace, least)
	return row, true
}

func sameValidator(a, b analyze.Validator) bool {
	return levelOf(a) == levelOf(b) && actionOf(a) == actionOf(b) && slices.EqualFunc(a.Constraints, b.Constraints, sameConstraint)
}

func sameConstraint(a, b analyze.Constraint) bool {
	return a.ID == b.ID && a.Digest == b.Digest && slices.Equal(a.Types, b.Types) && slices.Equal(a.Values, b.Values) && reflect.DeepEqual(a.Bound, b.Bound)
}

func levelOf(v analyze.Validator) string  { return cmp.Or(v.Level, "strict") }
func actionOf(v analyze.Validator) string { return cmp.Or(v.Action, "error") }

// strictness ranks the levels, and the actions. Those that it does not list refuse every invalid write.
func strictness(setting string) int {
	return map[string]int{"off": -2, "moderate": -1, "warn": -1}[setting]
}

// validatorFaults are the ways in which a validator lets in what an earlier one did not, or may do so.
type validatorFaults struct{ settings, optional, lost, loosened, unranked []string }

func (f validatorFaults) count() int {
	return len(f.settings) + len(f.optional) + len(f.lost) + len(f.loosened) + len(f.unranked)
}

func (f validatorFaults) String() string {
	clause := func(format string, what []string) string { return words.When(what != nil, format, words.Listed(what)) }
	return words.Join("; it ", strings.Join(f.settings, "; it "), clause("required %s, and no longer does", f.optional),
		clause("checked %s, and no longer does", f.lost), clause("allows more by %s than it did", f.loosened),
		clause("changed %s, which may now allow more", f.unranked))
}

func faultsOf(was, is analyze.Validator) (f validatorFaults) {
	if strictness(is.Level) < strictness(was.Level) {
		f.settings = append(f.settings, fmt.Sprintf("had the level %s, and now has %s", levelOf(was), levelOf(is)))
	}
	if strictness(is.Action) < strictness(was.Action) {
		f.settings = append(f.settings, fmt.Sprintf("had the action %s, and now has %s", actionOf(was), actionOf(is)))
	}
	if len(is.Constraints) == 0 {
		return f
	}
	byID := map[string][]analyze.Constraint{}
	for _, c := range is.Constraints {
		byID[c.ID] = append(byID[c.ID], c)
	}
	for _, c := range was.Constraints {
		var changes []Change
		for _, later := range byID[c.ID] {
			changes = append(changes, constraintChange(c, later))
		}
		field, keyword := c.Split()
		name := keyword + words.When(field != "", " of %s", field)
		switch {
		case slices.Contains(changes, Same):
		case slices.Contains(changes, Changed):
			f.unranked = append(f.unranked, name)
		case changes != nil:
			f.loosened = append(f.loosened, name)
		case keyword == mongo.Required:
			f.optional = append(f.optional, field)
		default:
			f.lost = append(f.lost, name)
		}
	}
	return f
}

// constraintChange is Same if a constraint allows no more than it did, Worse if it does, and Changed if that cannot be told.
func constraintChange(was, is analyze.Constraint) Change {
	switch _, keyword := was.Split(); {
	case sameConstraint(was, is):
		return Same
	case keyword == mongo.OfType:
		return unless(within(is.Types, was.Types))
	case keyword == mongo.OneOf:
		return unless(within(is.Values, was.Values))
	case was.Bound != nil && is.Bound != nil:
		return unless(cmp.Compare(*is.Bound, *was.Bound) != mongo.BoundOf(keyword))
	}
	return Changed
}

func unless(noWeaker bool) Change {
	if noWeaker {
		return Same
	}
	return Worse
}
