package rule_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/topology"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

// Rule is the worked example of CONTRIBUTING.md.
var Rule = &rule.Rule{
	Name: "unacknowledged-write", Unit: "writes",
	Title:    "A client writes without asking for a reply",
	Doc:      "A write has w:0, so its client never learns whether it failed.",
	Silent:   "Writes during a restore.",
	Fix:      "Write with w:1 or more.",
	Requires: rule.Facts{topology.Fact},
	Start:    start,
}

type checker struct {
	topology *topology.Topology
	groups   rule.Groups[struct{}]
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{topology.Fact.Of(p), rule.NewGroups[struct{}](p)}
	rule.On(p, rule.Ended, c.ended)
	return c
}

func (c *checker) ended(op *history.Op) {
	if op.Ending() != wire.NotAsked || op.NumStatements() == 0 || c.topology.Restoring(op.Deployment(), op.Asked().Time) {
		return
	}
	c.groups.Add(rule.From(op.Conn()).In(op.Namespace()), op.Asked(), func() rule.Note {
		return rule.Note{Text: op.Command().Name + " asks for no reply"}
	})
}

func (c *checker) Report(s *rule.Sheet) {
	for g := range c.groups.All {
		s.Add(g.Where, &g.Tally, rule.Verdict{Severity: finding.Info, Summary: fmt.Sprintf("Writes with w:0: %d.", g.Count)})
	}
}

func TestTheManualsExampleRule(t *testing.T) {
	const insert = `{"insert": "visits", "documents": [{"_id": 1}]}`
	s := wiretest.New(t)
	s.Connect(wiretest.Client{Application: "shop"}).Send(insert).Reply(`{"n": 1}`).Post(insert)
	s.Connect(wiretest.Client{Application: topology.RestoreTool}).Post(insert)
	run, _, err := rule.Start(rule.Settings{Evidence: 1}, []*rule.Rule{Rule}, nil)
	if err != nil {
		t.Fatal(err)
	}
	history.New(run.Observe).Feed(s.Finish())
	if found := run.Findings(false); len(found) != 1 || found[0].Count != 1 || found[0].Subject != "shop.visits from 10.0.0.5 (shop)" {
		t.Errorf("found %+v", found)
	}

	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	_, shown, found := strings.Cut(read("../../../CONTRIBUTING.md"), "```go\n")
	shown, _, _ = strings.Cut(shown, "```")
	if !found || !strings.Contains(read("example_test.go"), shown) {
		t.Error("CONTRIBUTING.md shows other code than this file has")
	}
}
