package latencyspike_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func TestAStallShowsBeforeItEndsAndBlamesNobody(t *testing.T) {
	a, err := analyze.New(analyze.Options{})
	if err != nil {
		t.Fatal(err)
	}
	s := wiretest.New(t)
	c := s.Connect(ruletest.App)
	ask(s, c, byRef, 20, server(fast))
	c.Send(byRef)
	s.Wait(6 * time.Second)
	history.New(a.Observe).Feed(s.Take())
	if got := ruletest.Outline(a.Report(analyze.Capture{}, nil).Findings); got != "warning 1" {
		t.Errorf("found %q", got)
	}
}
