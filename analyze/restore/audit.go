package restore

import (
	"fmt"
	"maps"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// auditDescribed reports a dump that holds documents alone.
func (c *checker) auditDescribed(s *source) {
	var bare []string
	collections := s.states[0].collections
	for _, namespace := range slices.Sorted(maps.Keys(collections)) {
		if collections[namespace].undescribed {
			bare = append(bare, namespace)
		}
	}
	if len(bare) == 0 {
		return
	}
	c.report(Finding{Kind: noIndexDefinitions, Severity: finding.Error, Summary: fmt.Sprintf(
		"%s carries no index definitions for %s. A restore from it brings back no indexes, so nothing expires and nothing is kept unique. "+
			"Keep the definitions elsewhere, or dump with mongodump.", s.Name, words.FirstFew(bare, named))})
}

func (c *checker) auditMember(st *state) {
	switch {
	case st.fault != "":
		f := Finding{Kind: memberUnhealthy, Severity: finding.Error, Summary: st.member.Address + " " + st.fault}
		if st.refusal != "" {
			f.Values = []finding.Value{{Name: "error", Value: captured.Text(st.refusal)}}
		}
		c.report(f)
	case st.lagging:
		c.report(Finding{Kind: memberLagging, Severity: finding.Warning,
			Summary: "The member had not caught up with the others after " + catchUpTime.String() + ", so what it lacks may still arrive."})
	}
}

// auditTTLs reports what keeps a collection's TTL indexes from working.
func (c *checker) auditTTLs(p pair) {
	for _, ix := range p.got.indexes {
		seconds := ix.option("expireAfterSeconds")
		if !present(seconds) {
			continue
		}
		if monitor := p.got.state.member.TTLMonitor; monitor != nil && !*monitor {
			c.report(Finding{
				Kind: ttlMonitorOff, Severity: finding.Warning, Namespace: p.namespace, Index: ix.Name,
				Summary: "The TTL monitor is off, so this index deletes nothing.",
				Fix:     "db.adminCommand({setParameter: 1, ttlMonitorEnabled: true})",
				Caution: "Run it on each member named. The overdue documents of every TTL index will then be deleted.",
			})
		}
		if seconds.Type == bsonx.TypeInt32 || c.want != nil {
			continue
		}
		f := Finding{Kind: ttlOptionType, Severity: finding.Warning, Namespace: p.namespace, Index: ix.Name, Summary: fmt.Sprintf(
			"expireAfterSeconds has the type %s and not int. MongoDB accepts that, but a strict driver or peer may refuse the index.", bsonx.TypeName(seconds.Type))}
		if _, usable := bsonx.Int(seconds); !usable {
			f.Severity, f.Summary = finding.Error, fmt.Sprintf(
				"expireAfterSeconds has the type %s and is no number of seconds, so the index expires nothing or cannot be restored.", bsonx.TypeName(seconds.Type))
		}
		c.report(f)
	}
}

// auditBuilds reports the indexes that are listed but not yet in force.
func (c *checker) auditBuilds(p pair) {
	for _, name := range p.got.building {
		f := Finding{Kind: indexBuilding, Severity: finding.Warning, Namespace: p.namespace, Index: name,
			Summary: "The index is still being built. Until it is done it serves no query, expires nothing and lets in duplicates, which then fail the build."}
		if c.want != nil {
			f.Severity = finding.Error
		}
		c.report(f)
	}
}
