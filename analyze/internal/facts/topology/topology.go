// Package topology knows the servers, and what happens to their deployments: restarts, failovers, restores and index builds.
//
// Hellos, heartbeats, replies to writes and logs all become the word of a member (word.go, member.go).
// From those follow each primary's reign (reign.go, set.go), the outages between
// reigns (outage.go) and the writes that a reign's end has cost (loss.go, rejoin.go).
package topology

import (
	"cmp"
	"net/netip"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/changes"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Fact is the servers and their incidents so far.
var Fact = &rule.Fact[*Topology]{Name: "topology", Requires: rule.Facts{changes.Fact}, Start: start}

const (
	// restorePause is the longest that a restore may be silent and still count as running.
	restorePause = 5 * time.Minute
	// slowBuild is how long an index build must take to count as an incident.
	slowBuild = time.Second
)

// Topology is the state of [Fact].
type Topology struct {
	pass        *rule.Pass
	changes     *changes.Changes
	servers     *bounded.Table[*history.Server, *server]
	members     *bounded.Table[*history.Server, *member]
	deployments *bounded.Table[*history.Deployment, *deployment]
	// restorers holds the open connections over which a restore has written.
	restorers    map[*history.Conn]struct{}
	incidents    []Incident
	outages      []*Outage
	dropped      bool
	forgotOutage bool
	onRollback   []func(*Reign)

	// latestMember is that of latestServer, which most events repeat.
	latestServer *history.Server
	latestMember *member
	latestWrite  write
}

type server struct {
	connections int
	// deserted is set from the end of its last connection until the next one opens.
	deserted bool
}

type deployment struct {
	Upheavals
	set
	building  Incident
	restorers int
}

// Upheavals are the latest events that may have changed a deployment's data unseen. Each is zero if there was none.
type Upheavals struct {
	// Restore is the first write of the latest restore, and Restoring the time of its latest write.
	Restart, Restore history.Sighting
	Restoring        time.Time
	// Running is when all that restarted were running again, which can be well before a reply shows the latest Restart.
	Running time.Time
	// Unwatched is the end of the latest time in which a restart could have passed unnoticed.
	Unwatched time.Time
}

// Latest is the time of the latest restart, or write of a restore.
func (u Upheavals) Latest() time.Time { return rule.Later(u.Restart.Time, u.Restoring) }

func start(p *rule.Pass) *Topology {
	t := &Topology{
		pass: p, changes: changes.Fact.Of(p), restorers: map[*history.Conn]struct{}{},
		servers:     bounded.New[*history.Server, *server](history.MaxServers),
		members:     bounded.New[*history.Server, *member](history.MaxServers),
		deployments: bounded.New[*history.Deployment, *deployment](history.MaxServers),
	}
	rule.On(p, rule.Opened, t.opened)
	rule.On(p, rule.Began, t.began)
	rule.On(p, rule.Ended, t.ended)
	rule.On(p, rule.Closing, t.closing)
	rule.On(p, rule.Closed, t.closed)
	rule.On(p, rule.Joined, t.joined)
	rule.On(p, rule.Noticed, t.noticed)
	rule.On(p, rule.Troubled, t.troubled)
	return t
}

// Servers iterates over the servers that traffic or a log has shown.
func (t *Topology) Servers(yield func(*history.Server) bool) {
	for s := range t.servers.All() {
		if !yield(s) {
			return
		}
	}
}

// Upheavals returns those of a deployment, which may be nil.
func (t *Topology) Upheavals(d *history.Deployment) Upheavals {
	if known := t.deployments.Peek(d.Current()); known != nil {
		return known.Upheavals
	}
	return Upheavals{}
}

// Restoring reports whether a restore into a deployment is under way, and may yet create indexes.
func (t *Topology) Restoring(d *history.Deployment, now time.Time) bool {
	known := t.deployments.Peek(d.Current())
	return known != nil && known.restorers > 0 && now.Sub(known.Restoring) < restorePause
}

// RestoreTool is the application name of MongoDB's tool for restoring dumps.
const RestoreTool = "mongorestore"

// IsRestore reports whether a connection is that of [RestoreTool].
func IsRestore(conn *history.Conn) bool { return conn.Client().Application() == RestoreTool }

// CouldBeMember reports whether a connection can come from the member on a host, rather than from an application there.
func CouldBeMember(conn *history.Conn, host netip.Addr) bool {
	client := conn.Client()
	namedAfterDriver := client.Application() != "" && strings.HasPrefix(client.Driver(), client.Application())
	return (conn.Internal() || namedAfterDriver) && (client.Address() == host || client.Address().IsLoopback() && host.IsLoopback())
}

func (t *Topology) serverOf(conn *history.Conn) *server {
	return t.servers.Ensure(conn.Server(), func() *server { return new(server) })
}

func (t *Topology) deploymentOf(conn *history.Conn) *deployment {
	return t.ensure(conn.Server().Deployment())
}

func (t *Topology) ensure(d *history.Deployment) *deployment {
	return t.deployments.Ensure(d, func() *deployment { return new(deployment) })
}

// joined carries over what was known of a deployment that has proved to be part of another.
func (t *Topology) joined(d *history.Deployment) {
	part := t.deployments.Peek(d)
	if part == nil {
		return
	}
	t.deployments.Delete(d)
	whole := t.ensure(d.Current())
	if part.Restart.Time.After(whole.Restart.Time) {
		whole.Restart = part.Restart
	}
	if part.Restoring.After(whole.Restoring) {
		whole.Restore, whole.Restoring = part.Restore, part.Restoring
	}
	whole.Unwatched, whole.building = rule.Later(whole.Unwatched, part.Unwatched), cmp.Or(whole.building, part.building)
	whole.Running = rule.Later(whole.Running, part.Running)
	whole.restorers += part.restorers
	t.absorb(&whole.set, &part.set)
}

// restarted takes what shows that a connection's server has been running again since some time.
func (t *Topology) restarted(conn *history.Conn, shown history.Sighting, since time.Time) {
	d := t.deploymentOf(conn)
	d.Restart, d.Running = shown, rule.Later(d.Running, since)
	t.record(Incident{Kind: Restarted, At: shown})
}

func (t *Topology) opened(conn *history.Conn) {
	s := t.serverOf(conn)
	// A server that gives no process id may have restarted while nothing was connected to it.
	if s.deserted && !conn.Server().ShowsRestarts() {
		t.deploymentOf(conn).Unwatched = conn.Start().Time
	}
	s.connections, s.deserted = s.connections+1, false
}

func (t *Topology) closing(conn *history.Conn) {
	t.disconnect(conn)
	t.hangUp(conn)
	if _, restores := t.restorers[conn]; restores {
		t.deploymentOf(conn).restorers--
	}
}

// closed leaves a restore running if the input ends while its connection is open.
func (t *Topology) closed(conn *history.Conn) {
	delete(t.restorers, conn)
	if !conn.Closing() {
		t.disconnect(conn)
	}
}

func (t *Topology) disconnect(conn *history.Conn) {
	if s := t.servers.Peek(conn.Server()); s != nil {
		s.connections--
		s.deserted = s.connections == 0
	}
}

func (t *Topology) began(call *history.Call) {
	t.asked(call)
	if call.Command().Name == "createIndexes" && !call.Conn().Logged() {
		t.deploymentOf(call.Conn()).building = Incident{Kind: IndexBuild, At: call.Asked(), Namespace: call.Namespace()}
	}
}

func (t *Topology) ended(op *history.Op) {
	t.latestWrite = write{}
	if !op.Conn().Logged() && (op.Ending() == wire.Answered || !op.Requested()) {
		t.replied(op)
	}
	if IsRestore(op.Conn()) && mongo.Writes(op.Command(), op.Request().Body) {
		t.restored(op)
	}
	if op.Command().Name == "createIndexes" {
		t.deploymentOf(op.Conn()).building = Incident{}
		if took, ok := op.Latency(); ok && took >= slowBuild && op.Reply().OK && !op.Conn().Internal() {
			t.record(Incident{Kind: IndexBuild, At: op.Asked(), Namespace: op.Namespace()})
		}
	}
}

// restored takes a write of a restore.
func (t *Topology) restored(op *history.Op) {
	conn, d := op.Conn(), t.deploymentOf(op.Conn())
	if !t.Restoring(conn.Server().Deployment(), t.pass.Now()) {
		d.Restore = op.Asked()
		t.record(Incident{Kind: Restored, At: op.Asked()})
	}
	if _, known := t.restorers[conn]; !known && !conn.Closing() {
		t.restorers[conn] = struct{}{}
		d.restorers++
	}
	d.Restoring = t.pass.Now()
}
