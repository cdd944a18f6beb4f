// Package deadconnection is the rule dead-connection.
package deadconnection

import "github.com/mongosleuth/mongosleuth/analyze/internal/rule"

// Rule is dead-connection.
var Rule = &rule.Rule{Name: "dead-connection", Unit: "requests", Start: func(*rule.Pass) rule.Checker { return checker{} }}

type checker struct{}

func (checker) Report(*rule.Sheet) {}

func (checker) Gap() rule.Gap { return rule.Unchecked("It is not written yet.", "") }
