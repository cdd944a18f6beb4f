// Package burst finds the short times in which some kind of operation is far more common on a server than it was before.
package burst

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/topology"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/shape"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

const (
	windowLength = 5 * time.Second
	// A baseline needs this many calm windows and operations.
	baselineWindows, baselineOperations = 2, 30
	// baselineDecay makes the baseline follow about the last hundred windows.
	baselineDecay = 0.99
	// newNormal is the number of windows after which a burst becomes the baseline.
	newNormal = 60
	// maxSamples is how many hits of a window are described.
	maxSamples = 50
	// maxLead is how long before a burst an incident may be its cause.
	maxLead = time.Minute
)

// Detector counts operations in windows of time. Those of the kind that its rule looks for are hits. It is a [rule.Checker].
type Detector struct {
	pass           *rule.Pass
	topology       *topology.Topology
	fewest, factor *rule.Threshold
	groups         rule.Groups[Burst]
	servers        *bounded.Table[*history.Server, *baseline]
	word           func(*Burst) (string, rule.Metrics)
	judged         bool
}

type baseline struct {
	operations, hits float64
	calm, bursting   int
	window           Window
}

// Window is one server's operations in a few seconds.
type Window struct {
	Operations, Hits int64
	// Worst is the rule's measure of the worst hit.
	Worst float64

	end     time.Time
	tally   rule.Tally
	shapes  map[namedShape]int
	clients map[string]int
}

type namedShape struct{ namespace, shape string }

// Burst is the window of a server that has most hits.
type Burst struct {
	Window
	// Usual is the share of hits before the window.
	Usual float64

	// windows counts all the server's bursts, and after names an incident that came with this one.
	windows int64
	after   string
}

// NewDetector needs a pass that requires [topology.Fact]. A burst has at least fewest hits, and factor times the usual share.
// word says what happened in a burst, to follow "From 09:00:00, ".
func NewDetector(p *rule.Pass, fewest, factor *rule.Threshold, word func(*Burst) (string, rule.Metrics)) *Detector {
	return &Detector{
		pass: p, topology: topology.Fact.Of(p), fewest: fewest, factor: factor, word: word,
		groups: rule.NewGroups[Burst](p), servers: rule.NewTable[*history.Server, *baseline](p, history.MaxServers),
	}
}

// Count counts an operation, and returns the window that it falls in.
func (b *Detector) Count(op *history.Op) *Window {
	server := op.Conn().Server()
	base := b.servers.Ensure(server, func() *baseline { return &baseline{window: Window{end: b.pass.Now().Add(windowLength)}} })
	if !b.pass.Now().Before(base.window.end) {
		base.learn(b.judge(b.groups, server, base))
		base.window = Window{end: b.pass.Now().Add(windowLength)}
		b.judged = b.judged || base.ready()
	}
	base.window.Operations++
	return &base.window
}

// Hit counts an operation of a window as a hit. The worse it is, the higher its measure.
func (b *Detector) Hit(w *Window, op *history.Op, measure float64, describe func() rule.Note) {
	w.Hits++
	if !w.tally.Add(b.pass, op.Asked(), op.Namespace(), describe) {
		return
	}
	w.Worst = max(w.Worst, measure)
	if w.tally.Count > maxSamples {
		return
	}
	if w.shapes == nil {
		w.shapes, w.clients = map[namedShape]int{}, map[string]int{}
	}
	ns, spelled := op.Namespace().String(), shape.Append(nil, op.Command().Name, op.Request().Body)
	w.shapes[namedShape{ns, b.pass.Settings().Generalize(string(spelled), ns)}]++
	w.clients[words.Client(op.Conn().Client().Address(), op.Conn().Client().Application())]++
}

func (base *baseline) ready() bool {
	return base.calm >= baselineWindows && base.operations >= baselineOperations
}

func (base *baseline) learn(burst bool) {
	base.bursting++
	if !burst {
		base.bursting = 0
	} else if base.bursting < newNormal {
		return
	}
	base.calm++
	base.operations = base.operations*baselineDecay + float64(base.window.Operations)
	base.hits = base.hits*baselineDecay + float64(base.window.Hits)
}

// judge counts the current window if it is a burst, and reports whether it is.
func (b *Detector) judge(into rule.Groups[Burst], server *history.Server, base *baseline) bool {
	w := &base.window
	if !base.ready() || !b.pass.Reached(w.Hits, b.fewest) {
		return false
	}
	usual := base.hits / base.operations
	if float64(w.Hits) < b.pass.Number(b.factor)*usual*float64(w.Operations) {
		return false
	}
	f := into.Merge(rule.Where{Server: server.Name()}, &w.tally)
	f.windows++
	if w.Hits > f.Hits {
		*f = Burst{Window: *w, Usual: usual, windows: f.windows}
		if incident := b.topology.Recent(server.Deployment(), w.tally.Times.First.Add(-maxLead), w.tally.Times.Last.Add(windowLength)); incident.Kind != "" {
			f.after = fmt.Sprintf("It comes with the %s at %s.", words.Join(" on ", incident.Kind.Words(), incident.Namespace.String()), words.Clock(incident.At.Time))
		}
	}
	return true
}

func commonest(counts map[string]int) []string {
	const most = 3
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	return names[:min(len(names), most)]
}

// Report adds a finding for each server with bursts.
func (b *Detector) Report(s *rule.Sheet) {
	draft := b.groups.Draft()
	for server, base := range b.servers.All() {
		if !s.Settled || !b.pass.Now().Before(base.window.end) {
			b.judge(draft, server, base)
		}
	}
	for g := range draft.All {
		f := &g.Figures
		summary, metrics := b.word(f)
		metrics["windows"] = float64(f.windows)
		// More field names may be known as data by now.
		shapes := map[string]int{}
		for named, n := range f.shapes {
			shapes[named.namespace+" "+bounded.Clip(b.pass.Settings().Generalize(named.shape, named.namespace))] += n
		}
		s.Add(g.Where, &g.Tally, rule.Verdict{Severity: finding.Info, Metrics: metrics, Summary: words.Sentences(
			"From "+words.Clock(f.tally.Times.First)+", "+summary,
			fmt.Sprintf("Most were %s, from %s.", words.Listed(commonest(shapes)), words.Listed(commonest(f.clients))), f.after,
			words.When(f.windows > 1, "That is the worst of %d such windows.", f.windows))})
	}
}

// Gap is total until some server has shown what is usual.
func (b *Detector) Gap() rule.Gap {
	if !b.judged {
		return rule.Unchecked("There is too little traffic to show what is usual.", "Record for longer, and begin before the trouble does.")
	}
	return rule.Gap{}
}
