package render

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// shortfall is the rules that were checked as far as each other, for the same reason.
type shortfall struct {
	rules          []string
	reason, remedy string
}

var statusLabels = map[analyze.Status]string{analyze.Checked: "Checked", analyze.Partial: "Partly checked", analyze.Unchecked: "Not checked"}

// byReason groups the rules of one status, with the largest group first.
func byReason(rules []analyze.RuleStatus, status analyze.Status) []shortfall {
	var groups []shortfall
	for _, rule := range rules {
		if rule.Status != status {
			continue
		}
		i := slices.IndexFunc(groups, func(g shortfall) bool { return g.reason == rule.Reason })
		if i < 0 {
			i, groups = len(groups), append(groups, shortfall{reason: rule.Reason})
		}
		g := &groups[i]
		g.rules = append(g.rules, rule.Rule)
		if !strings.Contains(g.remedy, rule.Remedy) {
			g.remedy = words.Sentences(g.remedy, rule.Remedy)
		}
	}
	slices.SortStableFunc(groups, func(a, b shortfall) int { return len(b.rules) - len(a.rules) })
	return groups
}

// layoutRules names every rule, with why it fell short and what would help.
func layoutRules(p *page, rules []analyze.RuleStatus) {
	p.section("Rules")
	for _, status := range []analyze.Status{analyze.Checked, analyze.Partial, analyze.Unchecked} {
		for _, g := range byReason(rules, status) {
			p.say(statusLabels[status], words.Sentences(strings.Join(g.rules, ", ")+".", g.reason, g.remedy))
		}
	}
}

// layoutLimits ends a short report with the warnings about the input, and sums up what could not be checked.
func layoutLimits(p *page, r *analyze.Report, room int) {
	var lines []paragraph
	for _, w := range r.Warnings {
		if room <= tightRoom {
			w.Message = firstSentence(w.Message) + "."
		}
		lines = append(lines, paragraph{Label: "Warning", Text: w.Message})
	}
	for _, status := range []analyze.Status{analyze.Unchecked, analyze.Partial} {
		if groups := byReason(r.Rules, status); len(groups) > 0 {
			// One remedy is worth its lines if it would bring back a third of the rules.
			remedy := words.When(3*len(groups[0].rules) > len(r.Rules), "%s", groups[0].remedy)
			lines = append(lines, paragraph{Label: statusLabels[status], Text: words.Sentences(sumUp(groups, room), remedy)})
		}
	}
	if len(lines) == 0 {
		lines = append(lines, paragraph{Text: "Every rule was checked in full."})
	}
	p.section("Limits (--full has the remedies, the evidence and all the rest)")
	for _, line := range lines {
		line.Joined = true
		p.add(block{Paragraph: &line})
	}
}

// sumUp is, for example, "17 rules (TLS hides the messages); index-lost (no reply shows the indexes)."
func sumUp(groups []shortfall, room int) string {
	var parts, others []string
	for i, g := range groups {
		if i > room && len(groups) > room+2 {
			others = append(others, g.rules...)
			continue
		}
		parts = append(parts, fmt.Sprintf("%s (%s)", nameRules(g.rules, room), asClause(firstSentence(g.reason))))
	}
	if len(others) > 0 {
		parts = append(parts, nameRules(others, room)+" for other reasons")
	}
	return strings.Join(parts, "; ") + "."
}

func nameRules(rules []string, room int) string {
	if len(rules) > max(1, room-tightRoom) {
		return words.Counted(len(rules), "rule")
	}
	return strings.Join(rules, ", ")
}

// firstSentence leaves out the full stop.
func firstSentence(text string) string {
	first, _, _ := strings.Cut(text, ". ")
	return strings.TrimSuffix(first, ".")
}

// asClause lowers the first letter of a sentence, unless it begins an abbreviation.
func asClause(sentence string) string {
	letters := []rune(sentence)
	if len(letters) > 1 && !unicode.IsUpper(letters[1]) {
		letters[0] = unicode.ToLower(letters[0])
	}
	return string(letters)
}
