package render

import (
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// layoutRuleList lists rules, one to a line, under the questions that they answer.
func layoutRuleList(p *page, rules []analyze.Rule) {
	columns := []column{{Title: "Rule"}, {Title: "Fires when"}}
	for _, r := range rules {
		columns[0].Width = max(columns[0].Width, len(r.Name))
	}
	for len(rules) > 0 {
		n := 1
		for n < len(rules) && rules[n].Question == rules[0].Question {
			n++
		}
		addExcerpt(p, rules[0].Question, n, table{Columns: columns, Bare: true}, rules[:n], func(r analyze.Rule) []cell {
			return []cell{text(r.Name), text(ruleTitle(r))}
		})
		rules = rules[n:]
	}
	p.command(command{Label: "For what a rule detects, its thresholds and the usual fix", Text: "mongosleuth rules RULE"})
}

// layoutRule describes one rule in full.
func layoutRule(p *page, r analyze.Rule) {
	p.item(r.Name+": "+ruleTitle(r), "", r.Name)
	p.say("", r.Doc)
	p.say("Counts", r.Unit)
	p.say("Silent on", r.SilentOn)
	p.say("Fix", r.Fix)
	p.list("Thresholds", mapped(r.Thresholds, func(t analyze.Threshold) string {
		return fmt.Sprintf("%s = %v%s: %s", t.Name, t.Value, words.When(t.Value != t.Default, " (default %v)", t.Default), t.Doc)
	}))
}

func ruleTitle(r analyze.Rule) string { return words.When(!r.Enabled, "(off) ") + r.Title }
