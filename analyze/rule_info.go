package analyze

import (
	"fmt"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules"
)

// Rule describes a rule, as a configuration has it.
type Rule struct {
	Name    string `json:"name"`
	Enabled bool   `json:"enabled"`
	// Question is what a user asks that the rule answers. Rules with the same one follow each other.
	Question string `json:"question"`
	Title    string `json:"title"`
	// Doc says what it fires on, and SilentOn what looks alike but is left alone.
	Doc      string `json:"doc"`
	SilentOn string `json:"silent_on"`
	// Unit is what its findings count.
	Unit       string      `json:"unit"`
	Fix        string      `json:"fix"`
	Thresholds []Threshold `json:"thresholds"`
}

// Threshold is one of a rule's settings.
type Threshold struct {
	Name    string  `json:"name"`
	Value   float64 `json:"value"`
	Default float64 `json:"default"`
	Doc     string  `json:"doc"`
}

// Rules describes every rule, in the order in which reports list them.
func Rules(config Config) []Rule {
	var all []Rule
	for _, question := range rules.Questions {
		for _, r := range question.Rules {
			all = append(all, describeRule(r, question.Text, config))
		}
	}
	return all
}

func describeRule(r *rule.Rule, question string, config Config) Rule {
	described := Rule{
		Name: r.Name, Enabled: config.enables(r.Name), Question: question, Title: r.Title, Doc: r.Doc, SilentOn: r.Silent,
		Unit: r.Unit, Fix: r.Fix, Thresholds: []Threshold{},
	}
	for _, t := range r.Thresholds {
		value, set := config.Thresholds[r.Name][t.Name]
		if !set {
			value = t.Default
		}
		described.Thresholds = append(described.Thresholds, Threshold{t.Name, value, t.Default, t.Doc})
	}
	return described
}

// CheckRuleNames returns an error for the first name that is no rule's.
func CheckRuleNames(names []string) error {
	for _, name := range names {
		if _, err := findRule(name); err != nil {
			return err
		}
	}
	return nil
}

func findRule(name string) (*rule.Rule, error) {
	i := slices.IndexFunc(rules.All, func(r *rule.Rule) bool { return r.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("unknown rule %q: mongosleuth rules lists them", name)
	}
	return rules.All[i], nil
}
