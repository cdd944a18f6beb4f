package coverage_test

import (
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/coverage"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func TestGap(t *testing.T) {
	const checked, partial, unchecked = "checked", "partial", "unchecked"
	inputs := [...]rule.Input{{}, {Closes: true}, {ConnectionsOnly: true}, {ConnectionsOnly: true, Logs: true, LogsShow: "some"}}
	for _, tc := range []struct {
		name string
		want [len(inputs)]string
		play func(*wiretest.Script)
	}{
		{"an exchange", [...]string{checked, checked, checked, checked}, func(s *wiretest.Script) {
			s.Connect(wiretest.Client{}).Send(`{"find": "c"}`).Batch(0, "")
		}},
		{"no reply at all", [...]string{unchecked, partial, checked, checked}, func(s *wiretest.Script) { s.Dial(wiretest.Client{}).Send(`{"hello": 1}`) }},
		{"replies to handshakes alone", [...]string{unchecked, checked, checked, checked}, func(s *wiretest.Script) {
			s.Connect(wiretest.Client{}).Send(`{"find": "c"}`)
		}},
		{"TLS", [...]string{unchecked, unchecked, checked, checked}, func(s *wiretest.Script) { s.Connect(wiretest.Client{Encrypted: true}) }},
		{"refused connections", [...]string{unchecked, unchecked, checked, checked}, func(s *wiretest.Script) {
			s.Emit(wire.Event{Kind: wire.Troubled, Trouble: &wire.Trouble{Kind: wire.Refused}})
		}},
		{"a log", [...]string{unchecked, unchecked, unchecked, partial}, func(s *wiretest.Script) { s.Dial(wiretest.Client{Source: wire.FromLog}) }},
	} {
		t.Run(tc.name, func(t *testing.T) {
			run, pass, err := rule.Start(rule.Settings{}, nil, rule.Facts{coverage.Fact})
			if err != nil {
				t.Fatal(err)
			}
			s := wiretest.New(t)
			tc.play(s)
			history.New(run.Observe).Feed(s.Finish())
			for i, in := range inputs {
				got := checked
				if gap := coverage.Fact.Of(pass).Gap(in); gap.Total {
					got = unchecked
				} else if gap.Reason != "" {
					got = partial
				}
				if got != tc.want[i] {
					t.Errorf("%+v is %s, want %s", in, got, tc.want[i])
				}
			}
		})
	}
}
