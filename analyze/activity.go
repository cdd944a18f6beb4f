package analyze

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

const (
	maxCommands = 1_000
	maxErrors   = 1_000
)

// activityTally counts the selected connections and requests by client, server, command and error.
type activityTally struct {
	pass     *rule.Pass
	clients  *bounded.Table[*history.Client, *party]
	older    *bounded.Table[*history.Conn, *party]
	servers  *bounded.Table[*history.Server, *party]
	commands *bounded.Table[string, *int64]
	errors   *bounded.Table[errorKey, *ErrorCount]
	// addresses counts the open connections of all clients at an address.
	addresses *bounded.Table[netip.Addr, *party]
	// counted holds the client and the server of each open connection that has been counted.
	counted *rule.PerConn[[2]*party]
}

// party is a client or a server.
type party struct {
	Activity
	open int64
}

type errorKey struct {
	code    mongo.Code
	command string
	ns      mongo.Namespace
}

func newActivityTally(p *rule.Pass) *activityTally {
	return &activityTally{
		pass: p, counted: rule.NewPerConn[[2]*party](p),
		clients:   bounded.New[*history.Client, *party](history.MaxClients),
		older:     bounded.New[*history.Conn, *party](history.MaxClients),
		servers:   bounded.New[*history.Server, *party](history.MaxServers),
		addresses: bounded.New[netip.Addr, *party](history.MaxClients),
		commands:  bounded.New[string, *int64](maxCommands),
		errors:    bounded.New[errorKey, *ErrorCount](maxErrors),
	}
}

func (t *activityTally) partiesOf(conn *history.Conn) [2]*party {
	return [2]*party{t.clientOf(conn), t.servers.Ensure(conn.Server(), newParty)}
}

// isCounted reports whether the selection has taken in an open connection, by its start or by an operation.
func (t *activityTally) isCounted(conn *history.Conn) bool { return t.counted.Of(conn)[0] != nil }

func (t *activityTally) identified(conn *history.Conn) {
	if t.pass.SelectedAt(conn.Seen(conn.Start()), mongo.Namespace{}) {
		t.count(conn)
	}
}

func (t *activityTally) count(conn *history.Conn) {
	*t.counted.Of(conn) = t.partiesOf(conn)
	for _, p := range t.counted.Of(conn) {
		if !conn.Wire().Continued {
			p.Connections++
		}
		if isNew(conn) && t.pass.SelectedTime(conn.Start().Time) {
			p.NewConnections++
		}
		p.open++
		p.PeakConnections = max(p.PeakConnections, p.open)
	}
	t.countTogether(conn, 1)
}

// isNew reports whether the input shows a connection being opened.
func isNew(conn *history.Conn) bool { return !conn.Wire().MidStream && !conn.Wire().Continued }

func (t *activityTally) release(conn *history.Conn) {
	if parties := t.counted.Of(conn); t.isCounted(conn) {
		parties[0].open--
		parties[1].open--
		t.countTogether(conn, -1)
	}
}

// activityOf is what one operation adds to the counts of its client, of its server and of the series.
func activityOf(op *history.Op) (a Activity) {
	if !op.Requested() || op.Continuation() {
		return a
	}
	a.Operations = 1
	if op.Outcome() == history.Failed {
		a.Errors = 1
	}
	if op.Login().Begun {
		a.Logins = 1
	}
	if op.Login().Failed {
		a.FailedLogins = 1
	}
	return a
}

func (a *Activity) add(other Activity) {
	a.Connections += other.Connections
	a.NewConnections += other.NewConnections
	a.PeakConnections = max(a.PeakConnections, other.PeakConnections)
	a.Operations += other.Operations
	a.Errors += other.Errors
	a.Logins += other.Logins
	a.FailedLogins += other.FailedLogins
}

// ended takes a selected operation.
func (t *activityTally) ended(op *history.Op, a Activity) {
	conn := op.Conn()
	if a.Operations == 0 {
		return
	}
	parties := *t.counted.Of(conn)
	if !t.isCounted(conn) {
		parties = t.partiesOf(conn)
		if !conn.Closing() {
			t.count(conn)
		}
	}
	for _, p := range parties {
		p.add(a)
	}
	command := op.Command().Name
	requests := t.commands.Peek(command)
	if requests == nil {
		requests = new(int64)
		t.commands.Put(command, requests)
	}
	*requests++
	if a.Errors > 0 {
		t.errors.Ensure(errorKey{op.Code(), command, op.Namespace()}, func() *ErrorCount {
			return &ErrorCount{Code: int32(op.Code()), Name: bounded.Clip(op.Failure().Name), Command: command, Namespace: op.Namespace().String()}
		}).Count++
	}
}

// fill needs the report's findings.
func (t *activityTally) fill(report *Report) {
	for name, n := range t.commands.All() {
		report.Commands[name] = *n
	}
	for _, e := range t.errors.All() {
		report.Errors = append(report.Errors, *e)
	}
	slices.SortFunc(report.Errors, func(a, b ErrorCount) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Code, b.Code), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Command, b.Command))
	})
	for c, a := range t.byOwner() {
		report.Clients = append(report.Clients, Client{c.Address().String(), c.Application(), c.Driver(), c.DriverVersion(), a})
	}
	report.Clients = slices.DeleteFunc(report.Clients, func(c Client) bool { return c.idle() })
	slices.SortFunc(report.Clients, func(a, b Client) int {
		return cmp.Or(busier(a.Activity, b.Activity), cmp.Compare(a.Address, b.Address), cmp.Compare(a.Application, b.Application), cmp.Compare(a.Driver, b.Driver))
	})
	totals := totalsByServer(report.Findings)
	members := map[*history.Server]Activity{}
	for s, p := range t.servers.All() {
		all := members[s.Member()]
		all.add(p.Activity)
		members[s.Member()] = all
	}
	for s, all := range members {
		report.Servers = append(report.Servers, Server{s.Name(), string(s.Role()), s.ReplicaSet(), all, append([]Total{}, totals[s.Name()]...)})
	}
	report.Servers = slices.DeleteFunc(report.Servers, func(s Server) bool { return s.idle() })
	slices.SortFunc(report.Servers, func(a, b Server) int {
		return cmp.Or(busier(a.Activity, b.Activity), cmp.Compare(a.Address, b.Address))
	})
}

func (a *Activity) idle() bool { return a.Connections+a.Operations == 0 }

// busier orders the busiest first.
func busier(a, b Activity) int {
	return cmp.Or(cmp.Compare(b.Operations, a.Operations), cmp.Compare(b.Connections, a.Connections))
}

func totalsByServer(findings []finding.Finding) map[string][]Total {
	totals := map[string][]Total{}
	for _, f := range findings {
		i := slices.IndexFunc(totals[f.Server], func(t Total) bool { return t.Rule == f.Rule })
		if i < 0 {
			i, totals[f.Server] = len(totals[f.Server]), append(totals[f.Server], Total{Rule: f.Rule})
		}
		total := &totals[f.Server][i]
		total.Findings, total.Count, total.PerSecond = total.Findings+1, total.Count+f.Count, total.PerSecond+f.Metrics["per_second"]
	}
	return totals
}
