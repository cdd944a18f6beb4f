package compare

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// replyGroup is the replies of one shape in one run.
type replyGroup struct {
	sent, matched, differed int64
	differences             []*analyze.Difference
	// answers has no Digest: digest is the sum of the shards'. undigested is set if one of those cannot be read.
	answers    analyze.Answers
	digest     outcome.Digest
	undigested bool
}

// add reports false if the shape has a digest that was redacted.
func (g *replyGroup) add(s *analyze.ReplayShape) (readable bool) {
	g.sent, g.matched, g.differed = g.sent+s.Sent(), g.matched+s.Matched, g.differed+s.Differed
	for i := range s.Differences {
		g.differences = append(g.differences, &s.Differences[i])
	}
	if s.Answers == nil {
		g.undigested = true
		return true
	}
	digest, readable := s.Answers.Hashes()
	g.digest.Add(digest)
	g.undigested = g.undigested || !readable
	g.answers.Replies += s.Answers.Replies
	g.answers.Open += s.Answers.Open
	g.answers.Missing += s.Answers.Missing
	return readable
}

func (g *replyGroup) digested() bool { return !g.undigested && g.answers.Replies > 0 }

// doubtful counts the replies that neither matched nor differed.
func (g *replyGroup) doubtful() int64 { return g.sent - g.matched - g.differed }

// judge fills in the row's verdict, and returns the number of replies that Unjudged is a part of.
// misaligned is set if the earlier run had differences in any shape.
func (r *Reply) judge(was, is *replyGroup, misaligned bool) (total int64) {
	digested := was.digested() && is.digested()
	identical := digested && was.digest.All == is.digest.All
	alike := identical || digested && was.digest.Requests == is.digest.Requests && was.digest.Requests != 0
	r.First, r.Earlier = contrast(was.differences, is.differences)

	total, r.Unjudged = max(was.sent, is.sent), max(was.sent-was.matched, is.sent-is.matched)
	switch {
	case was.sent == 0 || is.sent == 0:
		r.Change, r.Unjudged = Inconclusive, total
		return total
	case identical:
		total, r.Unjudged = is.answers.Replies, max(was.answers.Missing, is.answers.Missing)
	case alike:
		total, r.Unjudged = max(was.answers.Replies, is.answers.Replies), max(was.answers.Open, is.answers.Open)
	}

	byCount := Same
	// Counts can say more than digests that agree only of what those leave out: later passes, and replies that never came.
	if was.sent == is.sent && (!identical || is.sent > is.answers.Replies || r.Unjudged > 0) || !alike {
		byCount = countTrend(was, is, misaligned)
	}
	switch {
	case byCount == New || byCount == Worse || byCount == Fixed:
		r.Change, r.Unjudged = byCount, 0
	case digested && was.digest.Contradicts(is.digest), !digested && r.Earlier != nil:
		r.Change, r.Unjudged = Changed, 0
	case byCount == Better:
		r.Change = Better
	case r.Unjudged > 0:
		r.Change = Inconclusive
	default:
		r.Change = Same
	}
	r.Regression = r.Change == New || r.Change == Worse || r.Change == Changed
	return total
}

// countTrend compares how many replies differ from the recording.
func countTrend(was, is *replyGroup, misaligned bool) Change {
	// Where the data is unlike the recorded data, a race decides whether a later reply counts as differed or as unverifiable.
	var slack int64
	if misaligned {
		slack = was.doubtful()
	}
	switch {
	case was.differed+is.differed == 0:
		return Same
	case was.differed == 0 && is.differed > slack:
		return New
	case is.matched == is.sent:
		return Fixed
	case was.sent != is.sent && was.differed > 0:
		return trend(exposure{float64(was.differed), float64(was.matched + was.differed)}, exposure{float64(is.differed), float64(is.matched + is.differed)})
	case is.differed > was.differed+slack:
		return Worse
	case was.differed > is.differed+is.doubtful():
		return Better
	}
	return Same
}

// contrast finds a place where both runs list a difference, with other values. Failing that, it returns the later run's first.
func contrast(was, is []*analyze.Difference) (later, earlier *analyze.Difference) {
	for _, d := range is {
		later = cmp.Or(later, d)
		for _, e := range was {
			if d.Time.Equal(e.Time) && d.Frame == e.Frame && d.Path == e.Path && d.Recorded == e.Recorded && unlike(d.Replayed.String(), e.Replayed.String()) {
				return d, e
			}
		}
	}
	return later, nil
}

// unlike reports whether two values in JSON are sure to differ. Documents and arrays may be in another order, and long values are cut.
// Pseudonyms say nothing, since each report has its own.
func unlike(a, b string) bool {
	opaque := func(json string) bool {
		return strings.HasPrefix(json, "{") || strings.HasPrefix(json, "[") || strings.HasPrefix(json, `"~`) || strings.Contains(json, "…") || strings.Contains(json, `\u`)
	}
	x, errX := strconv.ParseFloat(a, 64)
	y, errY := strconv.ParseFloat(b, 64)
	if errX == nil && errY == nil {
		const roundingError = 1e-13
		return math.Abs(x-y) > roundingError*math.Abs(x)
	}
	return a != b && !opaque(a) && !opaque(b)
}
