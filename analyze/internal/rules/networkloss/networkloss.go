// Package networkloss is the rule network-loss.
package networkloss

import "github.com/mongosleuth/mongosleuth/analyze/internal/rule"

// Rule is network-loss.
var Rule = &rule.Rule{Name: "network-loss", Unit: "retransmissions", Start: func(*rule.Pass) rule.Checker { return checker{} }}

type checker struct{}

func (checker) Report(*rule.Sheet) {}

func (checker) Gap() rule.Gap { return rule.Unchecked("It is not written yet.", "") }
