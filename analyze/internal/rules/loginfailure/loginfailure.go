// Package loginfailure is the rule login-failure.
package loginfailure

import "github.com/mongosleuth/mongosleuth/analyze/internal/rule"

// Rule is login-failure.
var Rule = &rule.Rule{Name: "login-failure", Unit: "logins", Start: func(*rule.Pass) rule.Checker { return checker{} }}

type checker struct{}

func (checker) Report(*rule.Sheet) {}

func (checker) Gap() rule.Gap { return rule.Unchecked("It is not written yet.", "") }
