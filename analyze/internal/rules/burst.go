package rules

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/state"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/shape"
)

const (
	burstWindow = 5 * time.Second
	// A baseline needs this many calm windows and operations.
	baselineWindows, baselineOperations = 2, 30
	// baselineDecay makes the baseline follow about the last hundred windows.
	baselineDecay = 0.99
	// newNormal is after how many windows a burst is the baseline.
	newNormal = 60
	// burstSamples is how many hits of a window are described.
	burstSamples = 50
	// burstLead is how long before a burst an incident may be its cause.
	burstLead = time.Minute
)

// bursts finds, for each server, the windows in which some kind of operation,
// a hit, is far more common than it was before.
type bursts struct {
	quiet
	*env
	fewest, factor *Threshold
	groups         groups[burstFigures]
	servers        *bounded.Table[*state.Server, *baseline]
	judged         bool
}

type baseline struct {
	operations, hits float64
	calm, bursting   int
	window           window
}

type window struct {
	start            time.Time
	operations, hits int64
	tally
	// worst is the rule's measure of the worst hit.
	worst   float64
	shapes  map[namedShape]int
	clients map[string]int
}

type namedShape struct{ namespace, shape string }

type burstFigures struct {
	windows int64
	// The rest describes the window with most hits.
	start            time.Time
	operations, hits int64
	usual, worst     float64
	shapes           map[namedShape]int
	clients          []string
	after            string
}

func newBursts(e *env, fewest, factor *Threshold) bursts {
	return bursts{
		env: e, fewest: fewest, factor: factor,
		groups: newGroups[burstFigures](e), servers: newTable[*state.Server, *baseline](e, state.MaxServers),
	}
}

// operation counts an operation, and returns the window that it falls in.
func (b *bursts) operation(op *state.Op) *window {
	server := op.Conn.Peer
	base := b.servers.Peek(server)
	if base == nil {
		base = &baseline{window: window{start: b.Now}}
		b.servers.Put(server, base)
	}
	if b.since(base.window.start) >= burstWindow {
		base.learn(b.count(b.groups, server, base))
		base.window = window{start: b.Now}
		b.judged = b.judged || base.ready()
	}
	base.window.operations++
	return &base.window
}

func (w *window) hit(e *env, op *state.Op, measure float64, describe func() note) {
	w.hits++
	if !w.add(e, op.Asked(), op.NS, describe) {
		return
	}
	if w.worst = max(w.worst, measure); w.count > burstSamples {
		return
	}
	if w.shapes == nil {
		w.shapes, w.clients = map[namedShape]int{}, map[string]int{}
	}
	spelled := shape.Append(nil, op.Request.Command, op.Request.Body)
	w.shapes[namedShape{op.NS.Name, shape.Generalize(string(spelled), op.NS.Name, e.Maps)}]++
	w.clients[clientName(op.Conn.Owner.Address, op.Conn.Owner.Application)]++
}

func (base *baseline) ready() bool {
	return base.calm >= baselineWindows && base.operations >= baselineOperations
}

func (base *baseline) learn(burst bool) {
	if base.bursting++; !burst {
		base.bursting = 0
	} else if base.bursting < newNormal {
		return
	}
	base.calm++
	base.operations = base.operations*baselineDecay + float64(base.window.operations)
	base.hits = base.hits*baselineDecay + float64(base.window.hits)
}

// count counts the current window if it is a burst, and reports whether it is.
func (b *bursts) count(into groups[burstFigures], server *state.Server, base *baseline) bool {
	w := &base.window
	if !base.ready() || !b.reached(w.hits, b.fewest) {
		return false
	}
	usual := base.hits / base.operations
	if float64(w.hits) < b.number(b.factor)*usual*float64(w.operations) {
		return false
	}
	f := into.merge(where{server: server.Name}, &w.tally)
	if f.windows++; w.hits > f.hits {
		*f = burstFigures{
			windows: f.windows, start: w.history.first, operations: w.operations, hits: w.hits, usual: usual, worst: w.worst,
			shapes: w.shapes, clients: commonest(w.clients),
		}
		if incident, ok := b.RecentIncident(server, w.history.first.Add(-burstLead), w.history.last.Add(burstWindow)); ok {
			f.after = fmt.Sprintf("It comes with the %s at %s.", joinFilled(" on ", incident.Kind.Words(), incident.Namespace), clock(incident.At.Time))
		}
	}
	return true
}

func commonest(counts map[string]int) []string {
	const most = 3
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	return names[:min(len(names), most)]
}

// describe adds a finding for each server with bursts. lead words the worst one.
func (b *bursts) describe(s *sheet, lead func(*burstFigures) (string, metrics)) {
	draft := b.groups.draft()
	for server, base := range b.servers.All() {
		if !s.settled || b.since(base.window.start) >= burstWindow {
			b.count(draft, server, base)
		}
	}
	for g := range draft.all {
		f := &g.figures
		summary, figures := lead(f)
		figures["windows"] = float64(f.windows)
		// More field names may be known as data by now.
		shapes := map[string]int{}
		for named, n := range f.shapes {
			shapes[named.namespace+" "+state.Clip(shape.Generalize(named.shape, named.namespace, b.Maps))] += n
		}
		s.add(g.where, &g.tally, verdict{severity: finding.Info, metrics: figures, summary: sentences(summary,
			fmt.Sprintf("Most were %s, from %s.", listed(commonest(shapes)), listed(f.clients)), f.after,
			when(f.windows > 1, "That is the worst of %d such windows.", f.windows))})
	}
}

func (b *bursts) gap() Gap {
	if !b.judged {
		return Gap{true, "There is too little traffic to show what is usual.", "Record for longer, and begin before the trouble does."}
	}
	return Gap{}
}
