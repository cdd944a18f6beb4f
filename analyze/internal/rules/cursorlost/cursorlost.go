// Package cursorlost is the rule cursor-lost.
package cursorlost

import "github.com/mongosleuth/mongosleuth/analyze/internal/rule"

// Rule is cursor-lost.
var Rule = &rule.Rule{Name: "cursor-lost", Unit: "cursors", Start: func(*rule.Pass) rule.Checker { return checker{} }}

type checker struct{}

func (checker) Report(*rule.Sheet) {}

func (checker) Gap() rule.Gap { return rule.Unchecked("It is not written yet.", "") }
