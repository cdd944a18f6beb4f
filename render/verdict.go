package render

import (
	"fmt"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// layoutVerdict says whether anything is wrong, and if nothing is, how much that means.
func layoutVerdict(p *page, r *analyze.Report, groups []*ruleGroup) {
	var verdict paragraph
	switch n := r.Abandoned(); {
	case len(groups) > 0 && groups[0].isFault():
		verdict = paragraph{Label: "Verdict", Text: describeFaults(r, groups), Tone: tone(groups[0].lead().Severity)}
	case n > 0:
		verdict = paragraph{Label: "Verdict", Tone: toneWarning, Text: fmt.Sprintf("%s failed in the rehearsal, and the application gave %s up. "+
			"Turn on retryable writes, or send a write again in a way that is safe to repeat.", words.Counted(n, "write"), words.Verb(n, "it", "them"))}
	default:
		verdict.Text, verdict.Tone = describeHealth(r, groups)
	}
	p.add(block{Paragraph: &verdict})
}

func describeFaults(r *analyze.Report, groups []*ruleGroup) string {
	rules := map[finding.Severity]int{}
	first, last := groups[0].lead().First, groups[0].lead().Last
	for _, g := range groups {
		if g.isFault() {
			rules[g.lead().Severity]++
		}
		for _, f := range g.findings {
			if isFault(f) && f.First.Before(first) {
				first = f.First
			}
			if isFault(f) && f.Last.After(last) {
				last = f.Last
			}
		}
	}
	counted := func(s finding.Severity) string {
		return words.When(rules[s] > 0, "%s", words.Counted(rules[s], string(s)))
	}
	clock := clockFor(r.Capture)
	when := fmt.Sprintf("from %s to %s", clock(first), clock(last))
	switch {
	case r.Capture.End.Sub(last) < time.Second:
		when = "from " + clock(first) + " until the input ends"
	case clock(first) == clock(last):
		when = "at " + clock(first)
	}
	return words.Sentences(headline(groups[0].lead().Rule), fmt.Sprintf("%s, %s.", words.Join(" and ", counted(finding.Error), counted(finding.Warning)), when))
}

// headline is the title of a rule as a sentence. It is empty for a rule of another release.
func headline(name string) string {
	rules := analyze.Rules(analyze.Config{})
	if i := slices.IndexFunc(rules, func(r analyze.Rule) bool { return r.Name == name }); i >= 0 {
		return rules[i].Title + "."
	}
	return ""
}

func describeHealth(r *analyze.Report, groups []*ruleGroup) (string, tone) {
	none := "No findings"
	if slices.ContainsFunc(r.Findings, func(f finding.Finding) bool { return f.Accepted }) {
		none = "No faults but accepted ones"
	} else if len(groups) > 0 {
		none = "No findings above info"
	}
	short := 0
	for _, rule := range r.Rules {
		if rule.Status != analyze.Checked {
			short++
		}
	}
	shortfall := fmt.Sprintf("%d of %d rules could not be checked in full.", short, len(r.Rules))
	switch err := r.Judged(); {
	case r.Whole() != nil:
		return none + ", but there is " + r.Whole().Error() + ".", toneWarning
	// Encrypted traffic holds nothing for a gate to judge, yet some rules need no more.
	case err != nil && (len(r.Clients) == 0 || short == len(r.Rules)):
		return none + ", but there was " + err.Error() + ".", toneWarning
	case 2*short > len(r.Rules):
		return none + ", but that means little: " + shortfall, toneWarning
	case short > 0:
		return none + ". " + shortfall, toneGood
	default:
		return none + ".", toneGood
	}
}
