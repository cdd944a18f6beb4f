package rule_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

type silent struct{}

func (silent) Report(*rule.Sheet) {}

func newRule(name string, requires rule.Facts, start func(*rule.Pass)) *rule.Rule {
	return &rule.Rule{Name: name, Requires: requires, Start: func(p *rule.Pass) rule.Checker {
		start(p)
		return silent{}
	}}
}

func mustStart(t *testing.T, rules ...*rule.Rule) *rule.Run {
	t.Helper()
	run, _, err := rule.Start(rule.Settings{}, rules, nil)
	if err != nil {
		t.Fatal(err)
	}
	return run
}

func TestARequiredFactStartsOnceAndSeesEventsFirst(t *testing.T) {
	var log []string
	logged := func(name string) func(*rule.Pass) {
		return func(p *rule.Pass) {
			log = append(log, "start "+name)
			rule.On(p, rule.Opened, func(*history.Conn) { log = append(log, name) })
		}
	}
	fact := func(name string, requires ...*rule.Fact[string]) *rule.Fact[string] {
		f := &rule.Fact[string]{Name: name, Start: func(p *rule.Pass) string {
			logged(name)(p)
			return name
		}}
		for _, required := range requires {
			f.Requires = append(f.Requires, required)
		}
		return f
	}
	base := fact("base")
	derived := fact("derived", base)
	fact("unused", base)
	run := mustStart(t, newRule("a", rule.Facts{derived}, logged("a")), newRule("b", rule.Facts{base, derived}, func(p *rule.Pass) {
		logged("b of " + derived.Of(p))(p)
	}))
	s := wiretest.New(t)
	s.Connect(wiretest.Client{})
	history.New(run.Observe).Feed(s.Finish())
	want := []string{"start base", "start derived", "start a", "start b of derived", "base", "derived", "a", "b of derived"}
	if !slices.Equal(log, want) {
		t.Errorf("got %q, want %q", log, want)
	}
}

func TestReadingAnUndeclaredFactPanics(t *testing.T) {
	fact := &rule.Fact[int]{Name: "count", Start: func(*rule.Pass) int { return 1 }}
	defer func() {
		if got, want := fmt.Sprint(recover()), "careless reads the fact count, but does not require it"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}()
	mustStart(t, newRule("careful", rule.Facts{fact}, func(*rule.Pass) {}), newRule("careless", nil, func(p *rule.Pass) { fact.Of(p) }))
}

func TestAFailedStartIsAnError(t *testing.T) {
	want := errors.New("no dump")
	if _, _, err := rule.Start(rule.Settings{}, []*rule.Rule{newRule("a", nil, func(p *rule.Pass) { p.Fail(want) })}, nil); !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

func TestOnlyRulesThatReadLogsSeeThem(t *testing.T) {
	for _, logs := range []bool{false, true} {
		var pass *rule.Pass
		var opened, outcomes int
		r := newRule("a", nil, func(p *rule.Pass) {
			pass = p
			rule.On(p, rule.Opened, func(*history.Conn) { opened++ })
			rule.On(p, rule.Replayed, func(*outcome.Outcome) { outcomes++ })
		})
		r.Input.Logs = logs
		run, later := mustStart(t, r), wiretest.Epoch.Add(time.Hour)
		history.New(run.Observe).Feed([]wire.Event{
			{Kind: wire.Opened, At: wire.Position{Time: wiretest.Epoch}, Conn: &wire.Conn{ID: 1}},
			{Kind: wire.Opened, At: wire.Position{Time: later}, Conn: &wire.Conn{ID: 2, Source: wire.FromLog}},
		})
		run.Replayed(new(outcome.Outcome))
		wantOpened, wantNow := 1, wiretest.Epoch
		if logs {
			wantOpened, wantNow = 2, later
		}
		if opened != wantOpened || outcomes != 1 || !pass.Now().Equal(wantNow) {
			t.Errorf("with logs %t: %d connections, %d outcomes, and the time %v", logs, opened, outcomes, pass.Now())
		}
	}
}
