package rules

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/state"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// maxFindings bounds the findings of one rule.
const maxFindings = 2_000

// where is what a rule groups its cases by.
type where struct {
	client              netip.Addr
	application, driver string
	server              string
	namespace, detail   string
}

func from(conn *state.Conn) where {
	return where{client: conn.Owner.Address, application: conn.Owner.Application, driver: conn.Owner.Driver}
}

func (w where) to(conn *state.Conn) where {
	w.server = conn.Peer.Name
	return w
}

func (w where) in(ns *state.Namespace) where {
	w.namespace = ns.Name
	return w
}

func (w where) with(detail string) where {
	w.detail = detail
	return w
}

func (w where) fields() finding.Where {
	fields := finding.Where{Application: w.application, Driver: w.driver, Server: w.server, Namespace: w.namespace, Detail: w.detail}
	if w.client.IsValid() {
		fields.Client = w.client.String()
	}
	return fields
}

// subject is, for example, "10.0.0.5 (billing) → 10.0.0.1:27017" or "shop.orders from 10.0.0.5".
func (w where) subject() string {
	var client string
	if w.client.IsValid() {
		client = clientName(w.client, cmp.Or(w.application, w.driver))
	}
	subject := joinFilled(" → ", client, w.server)
	if client != "" {
		subject = joinFilled(" from ", w.namespace, subject)
	} else {
		subject = joinFilled(" on ", w.namespace, subject)
	}
	return joinFilled(", ", subject, w.detail)
}

func clientName(address netip.Addr, name string) string {
	if name == "" {
		return address.String()
	}
	return address.String() + " (" + name + ")"
}

func joinFilled(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

// note is what the evidence says of one case.
type note struct {
	text    string
	values  []finding.Value
	related []wire.Position
}

func named(name string, value captured.Value) []finding.Value {
	if value.IsZero() {
		return nil
	}
	return []finding.Value{{Name: name, Value: value}}
}

// keep copies a value for the evidence, if there is one.
func keep(value bsonx.Value) captured.Value {
	if value.Type == bsonx.TypeMissing {
		return captured.Value{}
	}
	return captured.Of(value)
}

// tally sums up the cases of one finding in constant space, apart from the evidence that was asked for.
type tally struct {
	count    int64
	history  history
	evidence []finding.Evidence
	logged   bool
}

// add counts a case, unless it is not selected. It calls describe only for a
// case that the evidence will list: the first few to come to light, and the earliest.
func (t *tally) add(e *env, at state.Sighting, ns *state.Namespace, describe func() note) bool {
	if !e.Selected(at.Time, at.Conn, ns) {
		return false
	}
	if len(t.evidence) == e.Evidence && at.Time.Before(t.history.first) {
		t.evidence = t.evidence[:len(t.evidence)-1]
	}
	t.count++
	t.history.add(at.Time)
	t.logged = t.logged || at.Conn.Source == wire.FromLog
	if len(t.evidence) < e.Evidence {
		n := describe()
		evidence := finding.Evidence{Time: at.Time.UTC(), File: at.File, Frame: at.Frame, Connection: at.Conn.ID, Logged: at.Conn.Logged(), Note: n.text, Values: n.values}
		for _, place := range n.related {
			if place.Frame != 0 {
				evidence.Related = append(evidence.Related, finding.Place{File: place.File, Frame: place.Frame})
			}
		}
		t.evidence = append(t.evidence, evidence)
	}
	return true
}

// group is the cases of one finding, with the rule's own figures for them.
// Figures must be safe to copy by assignment.
type group[Figures any] struct {
	where
	tally
	figures Figures
}

// groups holds a rule's findings in the making.
type groups[Figures any] struct {
	env   *env
	table *bounded.Table[where, *group[Figures]]
}

func newGroups[Figures any](e *env) groups[Figures] {
	return groups[Figures]{e, newTable[where, *group[Figures]](e, maxFindings)}
}

// scratchGroups returns groups that last for one report.
func scratchGroups[Figures any](e *env) groups[Figures] {
	return groups[Figures]{e, bounded.New[where, *group[Figures]](state.MaxNamespaces)}
}

// add counts a case, and returns its group's figures to be updated. For a
// case that is not selected, those are figures that nothing reads.
func (gs groups[Figures]) add(w where, at state.Sighting, ns *state.Namespace, describe func() note) *Figures {
	if !gs.env.Selected(at.Time, at.Conn, ns) {
		return new(Figures)
	}
	g := gs.ensure(w)
	g.add(gs.env, at, ns, describe)
	return &g.figures
}

// draft returns a copy, to which a report can add the cases that are still open.
func (gs groups[Figures]) draft() groups[Figures] {
	draft := scratchGroups[Figures](gs.env)
	for w, g := range gs.table.All() {
		copied := *g
		copied.evidence, copied.history = slices.Clone(g.evidence), g.history.clone()
		draft.table.Put(w, &copied)
	}
	return draft
}

func (gs groups[Figures]) all(yield func(*group[Figures]) bool) {
	for _, g := range gs.table.All() {
		if !yield(g) {
			return
		}
	}
}

// again notes that a case which was counted before has shown again. It returns nil if there is no such group.
func (gs groups[Figures]) again(w where, at time.Time) *Figures {
	g := gs.table.Get(w)
	if g == nil {
		return nil
	}
	g.history.touch(at)
	return &g.figures
}

// merge counts cases that were tallied apart, and returns their group's figures like add.
func (gs groups[Figures]) merge(w where, t *tally) *Figures {
	if t.count == 0 {
		return new(Figures)
	}
	g := gs.ensure(w)
	g.count, g.logged = g.count+t.count, g.logged || t.logged
	g.history.merge(&t.history)
	g.evidence = append(g.evidence, t.evidence[:min(len(t.evidence), gs.env.Evidence-len(g.evidence))]...)
	return &g.figures
}

func (gs groups[Figures]) ensure(w where) *group[Figures] {
	g := gs.table.Get(w)
	if g == nil {
		g = &group[Figures]{where: w}
		gs.table.Put(w, g)
	}
	return g
}
