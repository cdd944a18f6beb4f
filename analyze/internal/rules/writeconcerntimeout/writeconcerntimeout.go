// Package writeconcerntimeout is the rule write-concern-timeout.
package writeconcerntimeout

import "github.com/mongosleuth/mongosleuth/analyze/internal/rule"

// Rule is write-concern-timeout.
var Rule = &rule.Rule{Name: "write-concern-timeout", Unit: "writes", Start: func(*rule.Pass) rule.Checker { return checker{} }}

type checker struct{}

func (checker) Report(*rule.Sheet) {}

func (checker) Gap() rule.Gap { return rule.Unchecked("It is not written yet.", "") }
