package topology

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// MaxIncidents is how many of the latest incidents are remembered.
const MaxIncidents = 200

// Kind is a kind of incident, as reports name it.
type Kind string

// The kinds.
const (
	Restarted   Kind = "restart"
	Elected     Kind = "election"
	Restored    Kind = "restore"
	IndexBuild  Kind = "index-build"
	SteppedDown Kind = "step-down"
	ShutDown    Kind = "shutdown"
	RolledBack  Kind = "rollback"
	Unreachable Kind = "member-loss"
)

// Words is the kind as it stands in a sentence.
func (k Kind) Words() string { return strings.ReplaceAll(string(k), "-", " ") }

// Incident is an event on a server. The zero Incident is none.
type Incident struct {
	Kind Kind
	At   history.Sighting
	// Namespace is set for an index build.
	Namespace mongo.Namespace
	// confirmed is set once both a log and a capture have shown it.
	confirmed bool
	// server is nil if it is that of the connection.
	server *history.Server
	// reign is set on an election and a step-down, and refuses on a member that is unreachable because its process is gone.
	reign   *Reign
	refuses bool
}

// Server is where it happened, which need not be where it was seen.
func (i Incident) Server() *history.Server { return cmp.Or(i.server, i.At.Conn.Server()).Member() }

// Text is a clause in the present tense, such as "db1:27017 is elected primary".
func (i Incident) Text() string {
	server := i.Server().Name()
	switch i.Kind {
	case Restarted:
		return server + " has restarted"
	case Elected:
		if i.reign.Hearsay() {
			return server + " is first named as the new primary"
		}
		return server + " is elected primary"
	case SteppedDown:
		switch {
		case i.reign.Cause == ByIsolation:
			return server + " steps down, having lost its majority"
		case i.reign.Asker != "":
			return server + " steps down at the request of " + i.reign.Asker
		}
		return server + " steps down"
	case ShutDown:
		return server + " shuts down"
	case RolledBack:
		return server + " rolls back"
	case Unreachable:
		if i.refuses {
			return server + " goes down"
		}
		return server + " stops answering"
	case Restored:
		return fmt.Sprintf("%s at %s begins to write to %s", RestoreTool, i.At.Conn.Client().Address(), server)
	default:
		return fmt.Sprintf("an index build on %s begins", i.Namespace)
	}
}

// Incidents iterates over the incidents, in the order in which they came to light.
func (t *Topology) Incidents() iter.Seq[Incident] { return slices.Values(t.incidents) }

// Overflowed reports whether older incidents have made room for newer.
func (t *Topology) Overflowed() bool { return t.dropped }

// Recent returns the latest incident of a deployment between two times, or else an index build that is still running, or else none.
func (t *Topology) Recent(d *history.Deployment, since, until time.Time) Incident {
	for _, incident := range slices.Backward(t.incidents) {
		if !incident.At.Time.Before(since) && !incident.At.Time.After(until) && incident.At.Conn.Server().Deployment() == d.Current() {
			return incident
		}
	}
	if known := t.deployments.Peek(d.Current()); known != nil {
		return known.building
	}
	return Incident{}
}

func (t *Topology) record(incident Incident) {
	if t.confirm(incident) {
		return
	}
	if len(t.incidents) == MaxIncidents {
		t.incidents, t.dropped = slices.Delete(t.incidents, 0, 1), true
	}
	t.incidents = append(t.incidents, incident)
}

// confirm reports whether an incident has been shown already: a restart by the other kind of input,
// or a state by any sign since the server last started. Elections and step-downs are known by their reigns.
func (t *Topology) confirm(incident Incident) bool {
	const delay = time.Minute // Clients learn of an incident only with their next heartbeat.
	at := incident.At
	for i, old := range slices.Backward(t.incidents) {
		if at.Time.Sub(old.At.Time) > delay {
			break
		}
		if old.Server() != incident.Server() {
			continue
		}
		switch state := incident.Kind == ShutDown || incident.Kind == RolledBack || incident.Kind == Unreachable; {
		case state && old.Kind == Restarted:
			return false
		case old.Kind != incident.Kind || old.Kind == Elected || old.Kind == SteppedDown:
		case state || old.At.Conn.Logged() != at.Conn.Logged() && !old.confirmed:
			t.incidents[i].confirmed = true
			return true
		}
	}
	return false
}
