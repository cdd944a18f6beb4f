// Package destructivewrite is the rule destructive-write.
package destructivewrite

import "github.com/mongosleuth/mongosleuth/analyze/internal/rule"

// Rule is destructive-write.
var Rule = &rule.Rule{Name: "destructive-write", Unit: "documents", Start: func(*rule.Pass) rule.Checker { return checker{} }}

type checker struct{}

func (checker) Report(*rule.Sheet) {}

func (checker) Gap() rule.Gap { return rule.Unchecked("It is not written yet.", "") }
