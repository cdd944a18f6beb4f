package rule_test

import (
	"fmt"
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func TestAGroupWhoseNameWasEvictedIsStillReported(t *testing.T) {
	var gs rule.Groups[int]
	var seen []history.Sighting
	run := mustStart(t, newRule("a", nil, func(p *rule.Pass) {
		gs = rule.NewGroups[int](p)
		rule.On(p, rule.Ended, func(op *history.Op) {
			if op.Command().Name == "find" {
				seen = append(seen, op.Asked())
			}
		})
	}))
	s := wiretest.New(t)
	old := s.Connect(wiretest.Client{Address: "10.0.0.5", MidStream: true})
	app := s.Connect(wiretest.Client{Address: "10.0.0.5", Application: "billing"})
	const find = `{"find": "c", "$db": "d", "lsid": {"id": {"$binary": {"base64": "AAAAAAAAAAAAAAAAAAAAAQ==", "subType": "04"}}}}`
	app.Send(find).Reply(`{"ok": 1}`)
	old.Send(find).Reply(`{"ok": 1}`)
	history.New(run.Observe).Feed(s.Finish())
	named, nameless := seen[0], seen[1]
	add := func(at history.Sighting, detail string) {
		gs.Add(rule.From(at.Conn).With(detail), at, func() rule.Note { return rule.Note{} })
	}
	add(named, "x")
	add(nameless, "x")
	for i := range rule.MaxFindings - 1 {
		add(named, fmt.Sprint(i))
	}
	for range 1000 {
		add(named, "x")
	}
	var count int64
	for g := range gs.All {
		if g.Detail == "x" {
			count += g.Count
		}
	}
	if count != 1002 {
		t.Errorf("%d cases are reported, want 1002", count)
	}
}
