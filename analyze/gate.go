package analyze

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// AtLeast returns the findings of a severity or worse that are not accepted.
func (r *Report) AtLeast(severity finding.Severity) []finding.Finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f finding.Finding) bool {
		return f.Accepted || f.Severity.Rank() < severity.Rank()
	})
}

// Whole returns an error if evidence was skipped or could not be made sense of.
func (r *Report) Whole() error {
	for _, w := range r.Warnings {
		switch w.Code {
		case wire.SkippedEvidence:
			return errors.New("no verdict: a file that may hold evidence could not be read")
		case wire.TangledLog:
			return errors.New("no verdict: a log is out of order, or mixes servers")
		}
	}
	return nil
}

// Judged returns an error if there was nothing to judge, or evidence was skipped, so that a gate must not pass.
func (r *Report) Judged() error { return cmp.Or(r.Whole(), r.anything()) }

func (r *Report) anything() error {
	someRule := slices.ContainsFunc(r.Rules, func(s RuleStatus) bool { return s.Status != Unchecked })
	switch {
	case r.Replay.Run != nil:
		return r.Replay.Judged()
	case len(r.Findings) > 0:
		return nil
	case r.Capture.Messages == 0 && (r.Capture.LogEntries == 0 || r.Capture.Connections == 0):
		return errors.New("nothing to judge: the input holds no readable MongoDB traffic")
	case len(r.Clients) == 0:
		return errors.New("nothing to judge: --since, --until, --client, --port and --ns select no traffic")
	case !someRule:
		return errors.New("nothing to judge: no rule could be checked")
	}
	return nil
}

// Require returns an error unless each of the rules was checked in full or
// found a fault: silence from any other proves nothing.
func (r *Report) Require(rules []string) error {
	var failures []error
	for _, rule := range rules {
		i := slices.IndexFunc(r.Rules, func(s RuleStatus) bool { return s.Rule == rule })
		fired := slices.ContainsFunc(r.Findings, func(f finding.Finding) bool { return f.Rule == rule })
		if i < 0 {
			failures = append(failures, fmt.Errorf("required rule %s is not among the rules that ran", rule))
		} else if s := r.Rules[i]; s.Status != Checked && !fired {
			failures = append(failures, fmt.Errorf("required rule %s is %s: %s %s", rule, s.Status, s.Reason, s.Remedy))
		}
	}
	return errors.Join(failures...)
}
