// Package writerolledback is the rule write-rolled-back.
package writerolledback

import "github.com/mongosleuth/mongosleuth/analyze/internal/rule"

// Rule is write-rolled-back.
var Rule = &rule.Rule{Name: "write-rolled-back", Unit: "writes", Start: func(*rule.Pass) rule.Checker { return checker{} }}

type checker struct{}

func (checker) Report(*rule.Sheet) {}

func (checker) Gap() rule.Gap { return rule.Unchecked("It is not written yet.", "") }
