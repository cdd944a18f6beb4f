package topology

import (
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
	Restarted  Kind = "restart"
	Elected    Kind = "election"
	Restored   Kind = "restore"
	IndexBuild Kind = "index-build"
)

// Words is the kind as it stands in a sentence.
func (k Kind) Words() string { return strings.ReplaceAll(string(k), "-", " ") }

// Incident is an event on the server of the connection that showed it. The zero Incident is none.
type Incident struct {
	Kind Kind
	At   history.Sighting
	// Namespace is set for an index build.
	Namespace mongo.Namespace
	// confirmed is set once both a log and a capture have shown it.
	confirmed bool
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

// confirm reports whether a capture shows an incident that a log has shown already, or the other way round.
func (t *Topology) confirm(incident Incident) bool {
	const delay = time.Minute // Clients learn of an incident only with their next heartbeat.
	at := incident.At
	for i, old := range slices.Backward(t.incidents) {
		if at.Time.Sub(old.At.Time) > delay {
			break
		}
		if old.Kind == incident.Kind && old.At.Conn.Server() == at.Conn.Server() && old.At.Conn.Logged() != at.Conn.Logged() && !old.confirmed {
			t.incidents[i].confirmed = true
			return true
		}
	}
	return false
}
