package analyze_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/selection"
)

func TestAFaultWithoutANamespaceShowsForTheClientsOfOne(t *testing.T) {
	for namespace, want := range map[string]int{"shop": 1, "other": 0} {
		options := mongosleuth.AnalysisOptions{Config: analyze.Config{Rules: []string{"reconnect-churn"}}}
		options.Selection = &selection.Selection{Namespaces: []string{namespace}}
		report := played(t, options, func(s *wiretest.Script) {
			for range 100 {
				s.Connect(shop).Send(`{"find": "orders"}`).Batch(0, "").Close(wire.Client)
				s.Wait(time.Second)
			}
		})
		equal(t, "findings under --ns "+namespace, len(report.Findings), want)
	}
}
