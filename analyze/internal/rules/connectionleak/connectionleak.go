// Package connectionleak is the rule connection-leak.
package connectionleak

import "github.com/mongosleuth/mongosleuth/analyze/internal/rule"

// Rule is connection-leak.
var Rule = &rule.Rule{Name: "connection-leak", Unit: "connections", Start: func(*rule.Pass) rule.Checker { return checker{} }}

type checker struct{}

func (checker) Report(*rule.Sheet) {}

func (checker) Gap() rule.Gap { return rule.Unchecked("It is not written yet.", "") }
