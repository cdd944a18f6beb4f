// Package poolsaturation is the rule pool-saturation.
package poolsaturation

import "github.com/mongosleuth/mongosleuth/analyze/internal/rule"

// Rule is pool-saturation.
var Rule = &rule.Rule{Name: "pool-saturation", Unit: "episodes", Start: func(*rule.Pass) rule.Checker { return checker{} }}

type checker struct{}

func (checker) Report(*rule.Sheet) {}

func (checker) Gap() rule.Gap { return rule.Unchecked("It is not written yet.", "") }
