// Package serverfailure is the rule server-failure.
package serverfailure

import "github.com/mongosleuth/mongosleuth/analyze/internal/rule"

// Rule is server-failure.
var Rule = &rule.Rule{Name: "server-failure", Unit: "failures", Start: func(*rule.Pass) rule.Checker { return checker{} }}

type checker struct{}

func (checker) Report(*rule.Sheet) {}

func (checker) Gap() rule.Gap { return rule.Unchecked("It is not written yet.", "") }
