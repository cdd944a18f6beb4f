package compare

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Error is one error code on one namespace, in both runs.
type Error struct {
	Verdict
	Code      int32  `json:"code"`
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Before    int64  `json:"before"`
	After     int64  `json:"after"`
}

func (e Error) String() string {
	return fmt.Sprintf("%s%s failed with error %s, up from %d.", words.When(e.Namespace != "", "%s: ", e.Namespace),
		words.Counted(e.After, "operation"), words.Error(mongo.Error{Code: mongo.Code(e.Code), Name: e.Name}), e.Before)
}

func (e Error) topic() topic {
	return topic{analyze.MoreErrors, e.Namespace, strconv.Itoa(int(e.Code)), e.Name}
}

func (d *digest) addErrors(counts []analyze.ErrorCount) {
	for _, c := range counts {
		e := entry(d.errors, subject{namespace: d.names.common(c.Namespace), name: strconv.Itoa(int(c.Code))})
		*e = analyze.ErrorCount{Code: c.Code, Name: cmp.Or(e.Name, c.Name), Count: e.Count + c.Count}
	}
}

// settingUp reports whether the error answers a drop or a create that had nothing to do. Each new collection of a test suite brings some.
func settingUp(code mongo.Code) bool {
	return code == mongo.NamespaceNotFound || code == mongo.NamespaceExists
}

// racing reports whether a healthy run meets the error now and then, as when two transactions collide or a stream is closed while it waits.
func racing(code mongo.Code) bool {
	return code.Transient() || slices.Contains([]mongo.Code{mongo.NoSuchTransaction, mongo.CursorKilled, mongo.QueryPlanKilled}, code)
}

// compareErrors compares errors per operation, so that more traffic is not more failure.
func compareErrors(before, after *digest) []Error {
	rows := []Error{}
	for _, key := range subjects(before.errors, after.errors) {
		was, is := entry(before.errors, key), entry(after.errors, key)
		row := Error{
			Code: cmp.Or(is.Code, was.Code), Name: cmp.Or(is.Name, was.Name), Namespace: key.namespace,
			Before: was.Count, After: is.Count,
		}
		rate := trend(before.errorRate(key.namespace, was.Count), after.errorRate(key.namespace, is.Count))
		code := mongo.Code(row.Code)
		// A new test of a unique key or a validator adds a few operations that fail, on a collection that the suite makes.
		tested := (code == mongo.DuplicateKey || code == mongo.DocumentValidationFailure) && after.makes(key.namespace) &&
			after.operations[key.namespace]-before.operations[key.namespace] >= is.Count
		switch {
		case is.Count == 0:
			row.Change = Vanished
		case was.Count == 0 && (settingUp(code) || (racing(code) || tested) && rate != Worse):
			row.Change = Appeared
		case was.Count == 0:
			row.Change = New
		case settingUp(code) && rate == Worse:
			row.Change = Changed
		default:
			row.Change = rate
		}
		row.Regression = row.Change == New || row.Change == Worse
		rows = append(rows, row)
	}
	return worstFirst(rows)
}

func (d *digest) errorRate(namespace string, errors int64) exposure {
	return exposure{float64(errors), float64(cmp.Or(d.operations[namespace], d.Operations))}
}
