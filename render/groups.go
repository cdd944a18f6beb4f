package render

import (
	"cmp"
	"slices"
	"strings"

	"github.com/olekukonko/tablewriter/pkg/twwidth"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// ruleGroup is the findings of one rule. The one that speaks for it comes first.
type ruleGroup struct{ findings []*finding.Finding }

// weight orders findings by how much they matter. One that is accepted matters least.
func weight(f *finding.Finding) int {
	if f.Accepted {
		return 0
	}
	return f.Severity.Rank()
}

func isFault(f *finding.Finding) bool { return weight(f) >= finding.Warning.Rank() }

// groupByRule returns the groups that matter most first, and among equals a cause before its effects.
func groupByRule(findings []finding.Finding) []*ruleGroup {
	sorted := make([]*finding.Finding, len(findings))
	for i := range findings {
		sorted[i] = &findings[i]
	}
	slices.SortStableFunc(sorted, func(a, b *finding.Finding) int { return weight(b) - weight(a) })
	var groups []*ruleGroup
	for _, f := range sorted {
		g := groupOf(groups, f.Rule)
		if g == nil {
			g = new(ruleGroup)
			groups = append(groups, g)
		}
		g.findings = append(g.findings, f)
	}
	groups = causesFirst(groups)
	slices.SortStableFunc(groups, func(a, b *ruleGroup) int { return weight(b.lead()) - weight(a.lead()) })
	return groups
}

func groupOf(groups []*ruleGroup, rule string) *ruleGroup {
	for _, g := range groups {
		if g.lead().Rule == rule {
			return g
		}
	}
	return nil
}

func (g *ruleGroup) lead() *finding.Finding { return g.findings[0] }

func (g *ruleGroup) isFault() bool { return isFault(g.lead()) }

func severityOf(f *finding.Finding) cell {
	if f.Accepted {
		return text("accepted")
	}
	return cell{Text: string(f.Severity), Tone: tone(f.Severity)}
}

// stretches are the units that count spans of time, of which the length says more than the number.
var stretches = []string{"outages", "episodes"}

// measure sums up findings of one rule.
func measure(findings ...*finding.Finding) cell {
	var total int64
	var seconds float64
	for _, f := range findings {
		total, seconds = total+f.Count, seconds+f.Metrics["seconds"]
	}
	if seconds > 0 && slices.Contains(stretches, findings[0].Unit) {
		return cell{Text: words.Duration(words.Seconds(seconds)), Order: seconds}
	}
	return count(total)
}

// places names as many of the group's namespaces, clients and servers as fit a width.
func (g *ruleGroup) places(width int) string {
	namespaces := g.distinct(func(f *finding.Finding) string { return f.Namespace })
	clients := g.distinct(func(f *finding.Finding) string { return cmp.Or(f.Application, f.Client) })
	servers := g.distinct(func(f *finding.Finding) string { return f.Server })
	if len(namespaces)+len(clients) == 0 {
		// With no more than a server, a subject's detail is what tells findings apart.
		subjects := strings.Join(g.distinct(func(f *finding.Finding) string { return f.Subject }), "; ")
		if len(servers) == 0 || twwidth.Width(subjects) <= width {
			return subjects
		}
	}
	var phrase string
	for few := 8; few > 0; few-- {
		what, who, where := words.FirstFew(namespaces, few), words.FirstFew(clients, few), words.FirstFew(servers, few)
		if who == "" {
			phrase = words.Join(" on ", what, where)
		} else {
			phrase = words.Join(" from ", what, words.Join(" → ", who, where))
		}
		if twwidth.Width(phrase) > width && what+who != "" {
			phrase = words.Join(" from ", what, who)
		}
		if twwidth.Width(phrase) <= width {
			return phrase
		}
	}
	if len(namespaces) > 1 && len(clients) > 0 {
		return words.Counted(len(namespaces), "namespace") + " from " + words.FirstFew(clients, 1)
	}
	return phrase
}

// distinct lists the different values of a field, but for the empty one.
func (g *ruleGroup) distinct(field func(*finding.Finding) string) []string {
	var values []string
	seen := map[string]bool{"": true}
	for _, f := range g.findings {
		if value := field(f); !seen[value] {
			values, seen[value] = append(values, value), true
		}
	}
	return values
}

// layoutRuleRows is the table with one row for each rule that found something.
func layoutRuleRows(p *page, groups []*ruleGroup) {
	if len(groups) == 0 {
		return
	}
	t := &table{Columns: []column{{Title: "Severity"}, {Title: "Finding"}, {Title: "Where", OneLine: true}, {Title: "Count", Numeric: true}}}
	const where = 2
	// The first rows overfill the column of places, to learn how wide it can be.
	for _, g := range groups {
		rule := g.lead().Rule
		t.Rows = append(t.Rows, []cell{severityOf(g.lead()), {Text: rule, Link: anchor(rule)}, text(g.places(2 * terminalWidth)), measure(g.findings...)})
	}
	if !p.roomy {
		width := fitColumns(t, terminalWidth)[where]
		for i, g := range groups {
			t.Rows[i][where] = text(g.places(width))
		}
	}
	p.add(block{Table: t})
}
