// Package wastefulquery is the rule wasteful-query.
package wastefulquery

import "github.com/mongosleuth/mongosleuth/analyze/internal/rule"

// Rule is wasteful-query.
var Rule = &rule.Rule{Name: "wasteful-query", Unit: "operations", Start: func(*rule.Pass) rule.Checker { return checker{} }}

type checker struct{}

func (checker) Report(*rule.Sheet) {}

func (checker) Gap() rule.Gap { return rule.Unchecked("It is not written yet.", "") }
