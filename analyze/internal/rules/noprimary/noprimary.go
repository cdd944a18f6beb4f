// Package noprimary is the rule no-primary.
package noprimary

import "github.com/mongosleuth/mongosleuth/analyze/internal/rule"

// Rule is no-primary.
var Rule = &rule.Rule{Name: "no-primary", Unit: "outages", Start: func(*rule.Pass) rule.Checker { return checker{} }}

type checker struct{}

func (checker) Report(*rule.Sheet) {}

func (checker) Gap() rule.Gap { return rule.Unchecked("It is not written yet.", "") }
