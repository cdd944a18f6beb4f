package burst

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/changes"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// maxPause is the longest time without any run that an episode spans.
const maxPause = time.Second

// Episode is the runs of one kind that overlap on one server.
type Episode[F any] struct {
	Server *history.Server
	Kind   mongo.Code
	// Runs are in the order of their beginnings.
	Runs       []*Run[F]
	First      history.Sighting
	Last       time.Time
	Hits, Good int64
	// Behind has the episodes of the shards, if this one is on a mongos and the input shows both sides.
	Behind []*Episode[F]
}

// Span is the time from the first hit's start to the last one's end.
func (e *Episode[F]) Span() time.Duration { return e.Last.Sub(e.First.Time) }

// Share is the part of its runs' operations that are hits.
func (e *Episode[F]) Share() float64 { return float64(e.Hits) / float64(e.Hits+e.Good) }

// Most reports whether the runs that pass a test have at least half of the hits.
func (e *Episode[F]) Most(test func(*Run[F]) bool) bool {
	var hits int64
	for _, r := range e.Runs {
		if test(r) {
			hits += r.Hits
		}
	}
	return 2*hits >= e.Hits
}

// Sustained reports whether some flow had at least a share of hits for most of [Lasts], beyond doubt. An episode
// that is not sustained is a chain of short runs, or of the few hits of quiet flows.
func (e *Episode[F]) Sustained(share float64) bool {
	return slices.ContainsFunc(e.Runs, func(r *Run[F]) bool { return r.peak >= certain && r.Share() >= share && r.Span() >= Lasts*2/3 })
}

// Overlaps reports whether the episode shares any time with another stretch.
func (e *Episode[F]) Overlaps(first, last time.Time) bool {
	return first.Before(e.Last) && last.After(e.First.Time)
}

// Episodes returns the episodes so far. They include the extra runs, and leave out the runs that are explained.
func (d *Detector[S, F]) Episodes(extra []*Run[F], explained func(*Run[F]) bool) []*Episode[F] {
	runs := slices.Concat(d.closed, extra)
	for r := range d.open.All() {
		runs = append(runs, r)
	}
	episodes := gather(slices.DeleteFunc(runs, func(r *Run[F]) bool { return !r.stands() || explained(r) }))
	routed := slices.DeleteFunc(slices.Clone(episodes), func(e *Episode[F]) bool { return e.Server.Role() != mongo.Router })
	return slices.DeleteFunc(episodes, func(e *Episode[F]) bool {
		if !e.Most(func(r *Run[F]) bool { return r.First.Conn.Internal() }) {
			return false
		}
		i := slices.IndexFunc(routed, func(front *Episode[F]) bool {
			return front != e && front.Kind == e.Kind && front.Overlaps(e.First.Time, e.Last)
		})
		if i >= 0 {
			routed[i].Behind = append(routed[i].Behind, e)
		}
		return i >= 0
	})
}

// gather sorts runs by their beginnings, and returns their episodes in the same order.
func gather[F any](runs []*Run[F]) (episodes []*Episode[F]) {
	type place struct {
		server *history.Server
		kind   mongo.Code
	}
	slices.SortStableFunc(runs, func(a, b *Run[F]) int { return a.First.Time.Compare(b.First.Time) })
	latest := map[place]*Episode[F]{}
	for _, r := range runs {
		at := place{r.First.Conn.Server().Member(), r.Kind}
		e := latest[at]
		if e == nil || r.First.Time.Sub(e.Last) > maxPause {
			e = &Episode[F]{Server: at.server, Kind: r.Kind, First: r.First}
			latest[at], episodes = e, append(episodes, e)
		}
		e.Runs, e.Last = append(e.Runs, r), rule.Later(e.Last, r.Last)
		e.Hits, e.Good = e.Hits+r.Hits, e.Good+r.Good
	}
	return episodes
}

// Judged is what a rule makes of an episode.
type Judged struct {
	rule.Verdict
	// Detail tells it from other findings on the same server.
	Detail string
}

// Report adds a finding for each server and detail, in the words of its gravest episode. judge reports false for an episode that is too slight.
func Report[F any](p *rule.Pass, s *rule.Sheet, episodes []*Episode[F], judge func(*Episode[F]) (Judged, bool)) {
	type worst struct {
		rule.Verdict
		span     time.Duration
		episodes int64
		parties  rule.Parties
		// namespace is zero unless all the runs have the same.
		namespace mongo.Namespace
	}
	draft := rule.NewDraft[worst](p)
	for _, e := range episodes {
		runs := slices.DeleteFunc(slices.Clone(e.Runs), func(r *Run[F]) bool { return !r.selected() })
		j, ok := judge(e)
		if !ok || len(runs) == 0 {
			continue
		}
		var all rule.Tally
		for _, r := range runs {
			all.Merge(p, &r.tally)
		}
		w := draft.Merge(rule.Where{Server: e.Server.Name(), Detail: j.Detail}, &all)
		if w.episodes == 0 {
			w.namespace = runs[0].Namespace
		}
		for _, r := range runs {
			w.parties.Add(r.First.Conn)
			if r.Namespace != w.namespace {
				w.namespace = mongo.Namespace{}
			}
		}
		w.episodes++
		if cmp.Or(j.Severity.Rank()-w.Severity.Rank(), cmp.Compare(e.Span(), w.span)) > 0 {
			w.Verdict, w.span = j.Verdict, e.Span()
		}
	}
	for g := range draft.All {
		w := g.Figures
		w.Metrics["windows"], w.Metrics["span_seconds"] = float64(w.episodes), w.span.Seconds()
		w.Summary += words.When(w.episodes > 1, " That is the worst of %d such times.", w.episodes)
		s.Add(w.parties.Narrow(g.Where).In(w.namespace), &g.Tally, w.Verdict)
	}
}

// Severity is warning for what is grave and has lasted, and otherwise info.
func (e *Episode[F]) Severity(grave bool) finding.Severity {
	if grave && e.Span() >= Lasts {
		return finding.Warning
	}
	return finding.Info
}

// When is "From 09:00:00 to 09:00:08".
func (e *Episode[F]) When() string {
	first, last := words.Clock(e.First.Time), words.Clock(e.Last)
	if first == last {
		return "At " + first
	}
	return fmt.Sprintf("From %s to %s", first, last)
}

// Clients lists who was hit most.
func (e *Episode[F]) Clients() string {
	return e.commonest(func(r *Run[F]) string { return rule.ClientOf(r.First.Conn) })
}

// Shapes lists the namespaces and shapes that were hit most. It is empty for encrypted connections.
func (e *Episode[F]) Shapes(p *rule.Pass) string {
	return e.commonest(func(r *Run[F]) string { return r.Words(p) })
}

// Words is the run's namespace and shape, fit for showing.
func (r *Run[F]) Words(p *rule.Pass) string {
	const longest = 80
	if r.Shape == "" {
		return ""
	}
	ns := r.Namespace.String()
	return ns + " " + words.Cut(bounded.Clip(p.Settings().Generalize(r.Shape, ns)), longest)
}

func (e *Episode[F]) commonest(name func(*Run[F]) string) string {
	const most = 3
	counts := map[string]int64{}
	for _, r := range e.Runs {
		if r.selected() {
			counts[name(r)] += r.tally.Count
		}
	}
	delete(counts, "")
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
	if len(names) > most {
		return words.FirstFew(names, most)
	}
	return words.Listed(names)
}

// Change is the change that came before the episode's first runs, or nil.
func (e *Episode[F]) Change() *changes.Change {
	const early = 2 * time.Second
	for _, r := range e.Runs {
		if r.Change != nil && r.Change.At.Time.Before(e.First.Time.Add(early)) {
			return r.Change
		}
	}
	return nil
}

// Circumstances says what came just before an episode, and what ended it. It also gives the moments that it speaks of.
func (d *Detector[S, F]) Circumstances(e *Episode[F]) (string, []rule.Moment) {
	const lead, near = 10 * time.Second, 3 * time.Second
	deployment := e.Server.Deployment()
	began := e.Change()
	if began == nil {
		incident := d.topology.Recent(deployment, e.First.Time.Add(-lead), e.Last.Add(near))
		if incident.Kind == "" {
			return "", nil
		}
		return fmt.Sprintf("At %s, %s.", words.Clock(incident.At.Time), incident.Text()), nil
	}
	text, story := fmt.Sprintf("Just before, at %s, %s.", words.Clock(began.At.Time), began), []rule.Moment{began.Moment()}
	ended := d.changes.Latest(deployment, e.Last.Add(near), func(c *changes.Change) bool {
		undoes := c.Kind == began.Kind && c.Namespace == began.Namespace || c.Kind == changes.Unlock && began.Kind == changes.Lock
		return c != began && undoes && c.At.Time.After(e.Last.Add(-near)) && c.At.Time.After(e.First.Time)
	})
	if ended != nil {
		text, story = text+fmt.Sprintf(" It ends when %s.", ended), append(story, ended.Moment())
	}
	return text, story
}
