package order_test

import (
	"slices"
	"testing"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
)

func TestReuseSparesTheStepsThatAreKept(t *testing.T) {
	s := wiretest.New(t)
	conn := s.Connect(wiretest.Client{})
	for _, name := range []string{"a", "b", "c", "d"} {
		conn.Send(`{"find": %q}`, name).Batch(0, "")
	}
	sequencer := order.New(order.Options{})
	var kept, all []*order.Step
	var names []string
	history.New(func(event history.Event) {
		sequencer.Observe(event)
		steps := sequencer.Steps()
		for _, step := range steps {
			if step.Command != "find" {
				continue
			}
			if all, names = append(all, step), append(names, step.Touched[0].Name.Collection); len(all) == 2 {
				step.Keep()
				kept = append(kept, step)
			}
		}
		sequencer.Reuse(steps)
	}).Feed(s.Finish())
	if !slices.Equal(names, []string{"a", "b", "c", "d"}) || kept[0].Touched[0].Name.Collection != "b" {
		t.Errorf("the steps are on %v, and the kept one on %v", names, kept[0].Touched[0].Name)
	}
	if all[2] != all[3] {
		t.Error("a step was not used again")
	}
}
