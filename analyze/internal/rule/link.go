package rule

import (
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
)

// Cause says that a finding of the named rule explains another finding, if Key gives the same for both and is not empty.
type Cause struct {
	Rule string
	Key  func(*finding.Where) string
}

// SameNamespace is the key of a cause in the same collection.
func SameNamespace(w *finding.Where) string { return w.Namespace }

// SameClient is the key of a cause in the same client.
func SameClient(w *finding.Where) string { return w.Client + " " + w.Application }

// SameAddress is the key of a cause in any client at the same address.
func SameAddress(w *finding.Where) string { return w.Client }

// SameClientAndNamespace is the key of a cause in the same client and collection.
func SameClientAndNamespace(w *finding.Where) string { return SameClient(w) + " " + w.Namespace }

// Anywhere is the key of a cause that can lie anywhere.
func Anywhere(*finding.Where) string { return "anywhere" }

const (
	// maxLinks bounds the causes, and the effects, of one finding.
	maxLinks = 10
	// maxLag is how long after a cause's last case an effect may begin. Drivers retry for up to two minutes.
	maxLag = 2 * time.Minute
	// maxLead is how long an effect may show before its cause does.
	maxLead = 3 * time.Second
)

func (r *Run) link(findings []finding.Finding) {
	byRule := map[string][]*finding.Finding{}
	for i, f := range findings {
		byRule[f.Rule] = append(byRule[f.Rule], &findings[i])
	}
	for _, c := range r.checks {
		for _, cause := range c.rule.Causes {
			byKey := map[string][]*finding.Finding{}
			for _, f := range byRule[cause.Rule] {
				byKey[cause.Key(&f.Where)] = append(byKey[cause.Key(&f.Where)], f)
			}
			for _, effect := range byRule[c.rule.Name] {
				key := cause.Key(&effect.Where)
				if key == "" {
					continue
				}
				for _, origin := range byKey[key] {
					link(origin, effect)
				}
			}
		}
	}
}

func link(origin, effect *finding.Finding) {
	// A lasting state may come to light only after its effects.
	apart := origin.First.Sub(effect.First) > maxLead || effect.First.Sub(origin.Last) > maxLag
	if origin.Recurring() && apart || len(origin.Effects) == maxLinks || len(effect.Causes) == maxLinks {
		return
	}
	origin.Effects = append(origin.Effects, finding.Link{ID: effect.ID, Rule: effect.Rule, Subject: effect.Subject})
	effect.Causes = append(effect.Causes, finding.Link{ID: origin.ID, Rule: origin.Rule, Subject: origin.Subject})
}
