package render

import (
	"fmt"
	"io"

	"github.com/mongosleuth/mongosleuth/analyze"
)

// Rules lists rules, one to a line.
func Rules(w io.Writer, rules []analyze.Rule, style Style) error {
	return draw(w, rules, style, func(p *page, rules []analyze.Rule) {
		p.room = len(rules)
		addTable(p, []column{{Title: "Rule"}, {Title: "Fires when"}}, rules, func(r analyze.Rule) []cell {
			return []cell{text(r.Name), text(offMark(r) + r.Title)}
		})
		p.command("For what a rule detects, its thresholds and the usual fix", "mongosleuth rules RULE")
	})
}

// Rule describes one rule in full.
func Rule(w io.Writer, rule analyze.Rule, style Style) error {
	return draw(w, rule, style, func(p *page, r analyze.Rule) {
		p.item(r.Name+": "+offMark(r)+r.Title, "", r.Name)
		p.say("", r.Doc)
		p.say("Counts", r.Unit)
		p.say("Silent on", r.SilentOn)
		p.say("Fix", r.Fix)
		var thresholds []string
		for _, t := range r.Thresholds {
			value := fmt.Sprint(t.Value)
			if t.Value != t.Default {
				value += fmt.Sprintf(" (default %v)", t.Default)
			}
			thresholds = append(thresholds, fmt.Sprintf("%s = %s: %s", t.Name, value, t.Doc))
		}
		p.list("Thresholds", thresholds)
	})
}

func offMark(r analyze.Rule) string {
	if r.Enabled {
		return ""
	}
	return "(off) "
}
