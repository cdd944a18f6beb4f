// Package slowreader is the rule slow-reader.
package slowreader

import "github.com/mongosleuth/mongosleuth/analyze/internal/rule"

// Rule is slow-reader.
var Rule = &rule.Rule{Name: "slow-reader", Unit: "replies", Start: func(*rule.Pass) rule.Checker { return checker{} }}

type checker struct{}

func (checker) Report(*rule.Sheet) {}

func (checker) Gap() rule.Gap { return rule.Unchecked("It is not written yet.", "") }
