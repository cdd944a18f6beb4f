// Package writeconflict is the rule write-conflict.
package writeconflict

import "github.com/mongosleuth/mongosleuth/analyze/internal/rule"

// Rule is write-conflict.
var Rule = &rule.Rule{Name: "write-conflict", Unit: "conflicts", Start: func(*rule.Pass) rule.Checker { return checker{} }}

type checker struct{}

func (checker) Report(*rule.Sheet) {}

func (checker) Gap() rule.Gap { return rule.Unchecked("It is not written yet.", "") }
