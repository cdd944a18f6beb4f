package compare

import (
	"fmt"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
)

// shapesTaking gives a run one shape for each time, in milliseconds.
func shapesTaking(millis ...time.Duration) *analyze.Report {
	r := run(1)
	r.Shapes = nil
	for i, ms := range millis {
		shape := run(1, took(100, ms*time.Millisecond)).Shapes[0]
		shape.Command, shape.Shape = "find", fmt.Sprintf("find {f%d: ?}", i)
		r.Shapes = append(r.Shapes, shape)
	}
	return r
}

func TestABusyMachineIsNotBlamedOnAShape(t *testing.T) {
	type verdict struct {
		regressions      int
		noted, noVerdict bool
	}
	options := Defaults()
	options.FailOnLatency = true
	for name, c := range map[string]struct {
		after *analyze.Report
		want  verdict
	}{
		"one is slower":         {shapesTaking(5, 1, 1, 1), verdict{regressions: 1}},
		"half are":              {shapesTaking(5, 5, 1, 1), verdict{regressions: 2}},
		"all are":               {shapesTaking(3, 3, 4, 3), verdict{noted: true}},
		"one far more than all": {shapesTaking(30, 3, 3, 3), verdict{regressions: 1, noted: true}},
		"all far too much":      {shapesTaking(9, 9, 9, 9), verdict{noVerdict: true}},
	} {
		before := shapesTaking(1, 1, 1, 1)
		result, err := Runs(side(before), side(c.after), options)
		if err != nil {
			t.Fatal(err)
		}
		quiet, _ := Runs(side(before), side(c.after), Defaults())
		got := verdict{len(result.Regressions), len(result.Unchecked) > len(quiet.Unchecked), result.Unjudged != ""}
		if got != c.want || len(quiet.Regressions) > 0 || quiet.Unjudged != "" {
			t.Errorf("%s: %+v, want %+v; without the option %q", name, got, c.want, quiet.Regressions)
		}
	}
}
