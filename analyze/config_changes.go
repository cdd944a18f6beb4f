package analyze

import (
	"errors"
	"fmt"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
)

// ChangeKind is a way in which one run can be worse than another. It is the key "change" of an [Acceptance].
type ChangeKind string

// The kinds of change.
const (
	MoreCalls       ChangeKind = "calls"
	MoreDocuments   ChangeKind = "documents"
	MoreBytes       ChangeKind = "bytes"
	NewScan         ChangeKind = "scan"
	CostlyShape     ChangeKind = "time"
	WeakerIndex     ChangeKind = "index"
	WeakerValidator ChangeKind = "validator"
	MoreErrors      ChangeKind = "error"
	OtherReply      ChangeKind = "reply"
	Slower          ChangeKind = "latency"
)

var changeKinds = []ChangeKind{
	MoreCalls, MoreDocuments, MoreBytes, NewScan, CostlyShape, WeakerIndex, WeakerValidator, MoreErrors, OtherReply, Slower,
}

// WorkThresholds say how much more work than before is a regression. They are set under [thresholds.compare].
type WorkThresholds struct {
	// A shape is called too often at CallsRatio times, and Calls more than, what the rest of its run explains.
	CallsRatio, Calls float64
	// A call does too much at CostRatio times what it did, and Documents or Bytes more.
	CostRatio, Documents, Bytes float64
	// ScanDocuments is the size from which a collection is large.
	ScanDocuments float64
	// TimeShare is the share of all database time that a new shape must not take.
	TimeShare float64
}

var (
	callsRatio    = rule.NewThreshold("calls_ratio", 4, "")
	moreCalls     = rule.NewThreshold("calls", 20, "")
	costRatio     = rule.NewThreshold("cost_ratio", 3, "")
	moreDocuments = rule.NewThreshold("documents", 5, "")
	moreBytes     = rule.NewThreshold("bytes", 1000, "")
	scanDocuments = rule.NewThreshold("scan_documents", 1000, "")
	timeShare     = rule.NewThreshold("time_share", 0.25, "")

	// comparison stands for a rule where thresholds are set.
	comparison = &rule.Rule{
		Name: "compare", Thresholds: []*rule.Threshold{callsRatio, moreCalls, costRatio, moreDocuments, moreBytes, scanDocuments, timeShare},
	}
)

// WorkThresholds returns those of a comparison. It fails if the configuration is not valid.
func (c *Config) WorkThresholds() (WorkThresholds, error) {
	_, settings, err := c.resolve()
	value := func(t *rule.Threshold) float64 {
		if set, ok := settings.Thresholds[t]; ok {
			return set
		}
		return t.Default
	}
	return WorkThresholds{
		value(callsRatio), value(moreCalls), value(costRatio), value(moreDocuments), value(moreBytes), value(scanDocuments), value(timeShare),
	}, err
}

func (a *Acceptance) checkChange() error {
	switch {
	case !slices.Contains(changeKinds, a.Change):
		return fmt.Errorf("unknown change %q: use one of %s", a.Change, changeKinds)
	case a.Rule != "" || a.Application != "" || a.Client != "" || a.Server != "":
		return errors.New("a change is picked by namespace and name: rule, application, client and server pick findings")
	}
	return nil
}

// AcceptedChange returns the entry that accepts a change, or nil. The names are those of its shape, index or error code.
func (c *Config) AcceptedChange(kind ChangeKind, namespace string, names ...string) *Acceptance {
	return c.acceptance(func(a Acceptance) bool {
		return a.Change == kind && a.inNamespace(namespace) && (a.Name == "" || slices.Contains(names, a.Name))
	})
}

// AcceptedFinding returns the entry that accepts a finding, or nil.
func (c *Config) AcceptedFinding(f *finding.Finding) *Acceptance {
	return c.acceptance(func(a Acceptance) bool { return a.matches(f) })
}

func (c *Config) acceptance(matches func(Acceptance) bool) *Acceptance {
	if i := slices.IndexFunc(c.Accept, matches); i >= 0 {
		return &c.Accept[i]
	}
	return nil
}
