// Package staleread is the rule stale-read.
package staleread

import "github.com/mongosleuth/mongosleuth/analyze/internal/rule"

// Rule is stale-read.
var Rule = &rule.Rule{Name: "stale-read", Unit: "reads", Start: func(*rule.Pass) rule.Checker { return checker{} }}

type checker struct{}

func (checker) Report(*rule.Sheet) {}

func (checker) Gap() rule.Gap { return rule.Unchecked("It is not written yet.", "") }
