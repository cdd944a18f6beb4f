// Package blockingtransaction is the rule blocking-transaction.
package blockingtransaction

import "github.com/mongosleuth/mongosleuth/analyze/internal/rule"

// Rule is blocking-transaction.
var Rule = &rule.Rule{Name: "blocking-transaction", Unit: "operations", Start: func(*rule.Pass) rule.Checker { return checker{} }}

type checker struct{}

func (checker) Report(*rule.Sheet) {}

func (checker) Gap() rule.Gap { return rule.Unchecked("It is not written yet.", "") }
