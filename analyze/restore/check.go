package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/internal/fieldname"
)

// DefaultTimeout is the usual [Options.Timeout].
const DefaultTimeout = 5 * time.Minute

// Options say how closely to look.
type Options struct {
	// Scan reads a deployment's documents, to count the overdue among them.
	Scan bool
	// Hash compares the documents themselves. It implies Scan.
	Hash bool
	// Timeout limits the time spent counting and reading the documents of each member. Zero is [DefaultTimeout].
	Timeout time.Duration
	// Namespaces, if not empty, are the only ones to check: db, db.collection or db.prefix*.
	Namespaces []string
	// Redacted prepares the result for redaction: it learns which field names are data, and leaves out the suggested lines that would hold any.
	Redacted bool
	// Stdin is read for the side "-".
	Stdin io.Reader
	// Analyze reads a side that is a capture, from stdin if its path is "-".
	Analyze func(path string, stdin io.Reader) (*analyze.Report, error)

	// maps is nil unless Redacted is set.
	maps *fieldname.Maps
}

// Check compares actual with expected. Each is a dump, a URI or a capture. If
// expected is empty, actual is audited alone.
func Check(ctx context.Context, expected, actual string, options Options) (*Result, error) {
	if expected == "-" && actual == "-" {
		return nil, errors.New("standard input cannot be both sides: save one as a file")
	}
	options.Timeout = cmp.Or(options.Timeout, DefaultTimeout)
	if options.Redacted {
		options.maps = new(fieldname.Maps)
	}
	c := &checker{options: options, scope: scopeOf(options.Namespaces), found: map[findingKey]int{}, result: &Result{
		Version: analyze.ReportVersion, Findings: []Finding{}, Members: []Member{}, Collections: []Collection{}, Notes: []string{},
	}}
	as := auditedRole
	if expected != "" {
		want, err := open(ctx, expected, c.scope, expectedRole, options)
		if err != nil {
			return nil, err
		}
		defer want.close()
		if err := c.expect(want); err != nil {
			return nil, err
		}
		as = actualRole
	}
	got, err := open(ctx, actual, c.scope, as, options)
	if err != nil {
		return nil, err
	}
	defer got.close()
	if err := c.check(ctx, got); err != nil {
		return nil, err
	}
	slices.SortStableFunc(c.result.Findings, func(a, b Finding) int { return cmp.Compare(b.Severity.Rank(), a.Severity.Rank()) })
	c.result.Unfinished = describeGaps(c.gaps)
	if options.Redacted {
		c.result.Maps, c.result.Redactable = captured.MapsOf(options.maps), true
		c.result.withholdLines()
	}
	return c.result, nil
}

type checker struct {
	options Options
	result  *Result
	scope   scope
	// want is nil in an audit.
	want  *state
	clock clock
	// member is the one being checked.
	member string
	// found joins the findings that several members share.
	found map[findingKey]int
	gaps  []gap
	// judged is set once anything could be checked.
	judged bool
}

type findingKey struct {
	kind                                    Kind
	namespace, index, summary, caution, fix string
}

func (c *checker) expect(want *source) error {
	c.want, c.result.Expected = want.states[0], &want.Side
	if c.want.fault != "" {
		return errors.New(strings.TrimSpace(want.Name + " " + c.want.fault + " " + c.want.refusal))
	}
	c.noteSource(want)
	if len(c.want.collections) == 0 && len(c.gaps) > 0 {
		return fmt.Errorf("%s: %s", want.Name, describeGaps(c.gaps))
	}
	if len(c.want.collections) == 0 && !c.want.accounts.any() && (want.dump == nil || len(c.want.accounts) == 0) {
		return fmt.Errorf("nothing to judge: %s shows no collection of an application, or --ns selects none", want.Name)
	}
	c.scope.expected, c.scope.databases = c.want, map[string]bool{}
	for _, coll := range c.want.collections {
		c.scope.databases[coll.db] = true
	}
	return nil
}

func (c *checker) noteSource(s *source) {
	for _, note := range s.notes {
		c.result.note(s.Name + ": " + note)
	}
	for _, st := range s.states {
		c.gaps = append(c.gaps, st.gaps...)
	}
	c.auditDescribed(s)
}

func (c *checker) check(ctx context.Context, got *source) error {
	c.result.Actual, c.clock = got.Side, newClock(append(slices.Clone(got.states), c.want))
	c.noteSource(got)
	if c.want == nil && got.dump != nil {
		c.auditRestore(got.dump)
	}
	wanted, err := c.surveyExpected(ctx, got.states)
	defer wanted.close()
	if err != nil {
		return err
	}
	for _, member := range got.states {
		c.member = member.member.Address
		if c.member != "" {
			c.result.Members = append(c.result.Members, member.member)
		}
		c.auditMember(member)
		if member.collections == nil {
			continue
		}
		if err := c.checkState(ctx, member, wanted); err != nil {
			return err
		}
	}
	if !c.judged && len(c.gaps) == 0 {
		c.gaps = append(c.gaps, gap{"nothing to judge: %s shows neither the indexes nor the documents of any collection to check", got.Name})
	}
	return nil
}

// surveyExpected reads the expected documents once for all members.
func (c *checker) surveyExpected(ctx context.Context, members []*state) (*survey, error) {
	first := members[0]
	if c.want == nil {
		return c.newSurvey(first, first.untyped), nil
	}
	prepare := func() *survey {
		s := c.newSurvey(first, c.want.untyped || first.untyped)
		for namespace, coll := range c.want.collections {
			t := c.include(s, c.want, coll, expiryOf(coll, first.collections[namespace]), first.shares[namespace])
			if t != nil && c.want.count == nil {
				s.inspectKeys(t, uniqueToBuild(coll, members))
			}
		}
		return s
	}
	s := prepare()
	err := c.run(ctx, c.want, s)
	if err == nil && c.want.count == nil && s.overflows() {
		// Which documents a cap pushes out is known only once all have been seen.
		sizes := s
		sizes.close()
		s = prepare()
		for namespace, t := range s.tallies {
			t.excess = sizes.tallies[namespace].overflow()
		}
		err = c.run(ctx, c.want, s)
	}
	return s, err
}

// include gives a collection a tally if its documents are to be read. A server counts the others itself.
func (c *checker) include(s *survey, st *state, coll *collection, e expiry, part share) *tally {
	// Stored functions are few, and one that changed is as bad as one that is gone.
	hashed := c.options.Hash || coll.name == functions && c.want != nil
	countable := st.count != nil && part.key == nil && !coll.bare && e.countable()
	if coll.view() || countable && !hashed && !c.options.Scan {
		return nil
	}
	t := &tally{collection: coll, expiry: e, share: part, expiring: map[int64]int64{}, hashed: hashed}
	s.tallies[coll.namespace()] = t
	return t
}

func (c *checker) run(ctx context.Context, st *state, s *survey) error {
	if st.survey == nil {
		return nil
	}
	if err := st.survey(ctx, s); err != nil {
		return err
	}
	c.gaps = append(c.gaps, s.gaps...)
	return s.findDuplicates()
}

func (c *checker) checkState(ctx context.Context, got *state, wanted *survey) error {
	found := c.newSurvey(got, wanted.untyped)
	defer found.close()
	want, expiries := map[string]*collection{}, map[string]expiry{}
	if c.want != nil {
		want = c.want.collections
	}
	for namespace, coll := range got.collections {
		if c.want != nil && want[namespace] == nil {
			continue
		}
		expiries[namespace] = expiryOf(want[namespace], coll)
		if wanted.tallies[namespace] != nil {
			expiries[namespace] = wanted.tallies[namespace].expiry
		}
		if t := c.include(found, got, coll, expiries[namespace], got.shares[namespace]); t != nil {
			t.ttls = ttlsOf(coll, want[namespace])
			if c.want == nil && got.count == nil {
				found.inspectAll(t)
			}
		}
	}
	if err := c.run(ctx, got, found); err != nil {
		return err
	}
	differences, err := compareDocuments(wanted, found, c.clock.now().UnixMilli())
	if err != nil {
		return err
	}
	namespaces := slices.Concat(slices.Collect(maps.Keys(want)), slices.Collect(maps.Keys(got.collections)))
	slices.Sort(namespaces)
	for _, namespace := range slices.Compact(namespaces) {
		err := c.checkCollection(ctx, pair{
			namespace: namespace, expiry: expiries[namespace], difference: differences[namespace],
			want: half{want[namespace], c.want, wanted.tallies[namespace]}, got: half{got.collections[namespace], got, found.tallies[namespace]},
		})
		if err != nil {
			return err
		}
	}
	if c.want != nil {
		c.compareAccounts(got)
	}
	return nil
}

// report records a finding on the current member.
func (c *checker) report(f Finding) {
	key := findingKey{f.Kind, f.Namespace, f.Index, f.Summary, f.Caution, f.Fix}
	i, known := c.found[key]
	if !known {
		i, c.found[key] = len(c.result.Findings), len(c.result.Findings)
		f.Members, f.Values = []string{}, append([]finding.Value{}, f.Values...)
		c.result.Findings = append(c.result.Findings, f)
	}
	if c.member != "" && !slices.Contains(c.result.Findings[i].Members, c.member) {
		c.result.Findings[i].Members = append(c.result.Findings[i].Members, c.member)
	}
}
