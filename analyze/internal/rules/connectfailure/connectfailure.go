// Package connectfailure is the rule connect-failure.
package connectfailure

import "github.com/mongosleuth/mongosleuth/analyze/internal/rule"

// Rule is connect-failure.
var Rule = &rule.Rule{Name: "connect-failure", Unit: "connections", Start: func(*rule.Pass) rule.Checker { return checker{} }}

type checker struct{}

func (checker) Report(*rule.Sheet) {}

func (checker) Gap() rule.Gap { return rule.Unchecked("It is not written yet.", "") }
