package rules_test

import (
	"os"
	"slices"
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules"
)

// A rule that reads a fact which it does not require panics here.
func TestEachRuleStartsAlone(t *testing.T) {
	for _, r := range rules.All {
		run, _, err := rule.Start(rule.Settings{}, []*rule.Rule{r}, nil)
		if err != nil || len(run.Findings(false)) > 0 {
			t.Errorf("%s fails to start, or finds something in no input: %v", r.Name, err)
		}
	}
}

func TestEachPackageIsListed(t *testing.T) {
	entries, err := os.ReadDir(".")
	if err != nil {
		t.Fatal(err)
	}
	names := map[string]bool{}
	for _, r := range rules.All {
		names[r.Name] = true
	}
	if packages := slices.DeleteFunc(entries, func(e os.DirEntry) bool { return !e.IsDir() }); len(packages) != len(names) {
		t.Errorf("there are %d packages, but All has %d different rules", len(packages), len(names))
	}
	for _, r := range rules.All {
		for _, cause := range r.Causes {
			if !names[cause.Rule] {
				t.Errorf("%s has the unknown cause %s", r.Name, cause.Rule)
			}
		}
	}
}
