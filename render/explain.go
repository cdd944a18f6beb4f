package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// layoutExplanations explains each rule once. Without any room, it explains only faults.
func layoutExplanations(p *page, groups []*ruleGroup, room int) {
	faulty := slices.ContainsFunc(groups, (*ruleGroup).isFault)
	for _, g := range causesFirst(groups) {
		if !g.isFault() && room == 0 && !p.roomy {
			continue
		}
		f := g.lead()
		p.item(f.Rule+": "+f.Subject+words.When(!g.isFault(), " [%s]", severityOf(f).Text), severityOf(f).Tone, anchor(f.Rule))
		causes := g.causes(groups)
		p.say("", words.Sentences(f.Summary,
			words.When(len(causes) > 0, "Caused by %s.", words.Listed(mapped(causes, func(c *ruleGroup) string { return c.lead().Rule }))),
			words.When(f.AcceptedBecause != "", "Accepted: %s", f.AcceptedBecause)))
		whole := g.isFault() && !g.isSymptom(causes)
		if whole && room == ampleRoom {
			p.say("First case", firstValues(f))
		}
		if whole || !faulty && !f.Accepted && room > tightRoom {
			p.say("Fix", f.Advice)
		}
		if whole {
			p.command(command{Label: "See", Text: f.Decode, Shell: true})
			layoutOthers(p, g, (room+1)/2, 3+room)
		} else {
			layoutOthers(p, g, 0, 1+room)
		}
	}
}

// firstValues has the ids and the server's message of a finding's first case, which no summary may hold.
func firstValues(f *finding.Finding) string {
	const longest = 150
	if len(f.Evidence) == 0 {
		return ""
	}
	return strings.Join(mapped(f.Evidence[0].Values, func(v finding.Value) string { return v.Name + " " + words.Cut(v.Value.String(), longest) }), ", ")
}

// layoutOthers gives the findings after a group's first. Up to told of them, which differ in kind, are explained,
// and up to named are only named.
func layoutOthers(p *page, g *ruleGroup, told, named int) {
	type kind struct{ cause, detail string }
	kinds, fixes := []kind{{g.lead().Cause, g.lead().Detail}}, []string{g.lead().Advice}
	var rest []string
	for _, f := range g.findings[1:] {
		if k := (kind{f.Cause, f.Detail}); isFault(f) && len(kinds) <= told && !slices.Contains(kinds, k) {
			p.say("Also "+f.Subject, words.Sentences(f.Summary, words.When(!slices.Contains(fixes, f.Advice), "Fix: %s", f.Advice)))
			kinds, fixes = append(kinds, k), append(fixes, f.Advice)
			continue
		}
		rest = append(rest, fmt.Sprintf("%s: %s%s", subjectBeside(f, g.lead()), measure(f).Text,
			words.When(weight(f) != weight(g.lead()), " (%s)", severityOf(f).Text)))
	}
	if len(rest) > 0 {
		p.say("Also", strings.Join(atMost(named, rest), "; ")+words.When(len(rest) > named, "; and %s more", number(len(rest)-named))+".")
	}
}

// subjectBeside is a finding's subject, without the server if that of another finding has named it.
func subjectBeside(f, other *finding.Finding) string {
	if f.Server != other.Server || f.Client == "" {
		return f.Subject
	}
	return strings.Replace(f.Subject, " → "+f.Server, "", 1)
}

// causes are the other groups that explain the group's first finding.
func (g *ruleGroup) causes(groups []*ruleGroup) []*ruleGroup {
	var causes []*ruleGroup
	for _, link := range g.lead().Causes {
		if cause := groupOf(groups, link.Rule); cause != nil && cause != g && !slices.Contains(causes, cause) {
			causes = append(causes, cause)
		}
	}
	return causes
}

// isSymptom reports whether mending the causes is all there is to do. Lost or wrong data needs mending of its own.
func (g *ruleGroup) isSymptom(causes []*ruleGroup) bool {
	unexplained := func(f *finding.Finding) bool { return isFault(f) && len(f.Causes) == 0 }
	return g.lead().Severity != finding.Error && slices.ContainsFunc(causes, (*ruleGroup).isFault) && !slices.ContainsFunc(g.findings, unexplained)
}

// causesFirst keeps the order of the groups, but puts each fault's causes before it and its effects after it.
func causesFirst(groups []*ruleGroup) []*ruleGroup {
	var ordered []*ruleGroup
	visited := map[*ruleGroup]bool{}
	var visit func(*ruleGroup)
	visit = func(g *ruleGroup) {
		if visited[g] {
			return
		}
		visited[g] = true
		for _, cause := range g.causes(groups) {
			visit(cause)
		}
		ordered = append(ordered, g)
	}
	for _, g := range groups {
		visit(g)
		for _, effect := range groups {
			if effect.isFault() && slices.Contains(effect.causes(groups), g) {
				visit(effect)
			}
		}
	}
	return ordered
}
