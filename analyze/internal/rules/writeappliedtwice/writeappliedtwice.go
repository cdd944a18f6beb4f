// Package writeappliedtwice is the rule write-applied-twice.
package writeappliedtwice

import "github.com/mongosleuth/mongosleuth/analyze/internal/rule"

// Rule is write-applied-twice.
var Rule = &rule.Rule{Name: "write-applied-twice", Unit: "writes", Start: func(*rule.Pass) rule.Checker { return checker{} }}

type checker struct{}

func (checker) Report(*rule.Sheet) {}

func (checker) Gap() rule.Gap { return rule.Unchecked("It is not written yet.", "") }
