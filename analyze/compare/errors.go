package compare

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/mongosleuth/mongosleuth/analyze"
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
	return fmt.Sprintf("%s error %d on %s (%d times)", e.Change, e.Code, e.Namespace, e.After)
}

func (d *digest) addErrors(counts []analyze.ErrorCount) {
	for _, c := range counts {
		e := entry(d.errors, subject{namespace: d.names.common(c.Namespace), name: strconv.Itoa(int(c.Code))})
		*e = analyze.ErrorCount{Code: c.Code, Name: cmp.Or(e.Name, c.Name), Count: e.Count + c.Count}
	}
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
		switch {
		case is.Count == 0:
			row.Change = Vanished
		case was.Count == 0:
			row.Change = New
		default:
			row.Change = trend(before.errorRate(key.namespace, was.Count), after.errorRate(key.namespace, is.Count))
		}
		row.Regression = row.Change == New || row.Change == Worse
		rows = append(rows, row)
	}
	return worstFirst(rows)
}

func (d *digest) errorRate(namespace string, errors int64) exposure {
	return exposure{float64(errors), float64(cmp.Or(d.operations[namespace], d.Operations))}
}
