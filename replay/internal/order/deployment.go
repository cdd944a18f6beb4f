package order

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// maxDeployments bounds the deployments of a replay.
const maxDeployments = 16

// deployment is a recorded deployment that has served a request. The bundled server keeps separate data for each.
type deployment struct {
	number int
	// recorded is nil for the first deployment until it is used.
	recorded *history.Deployment
	// retired is set once another has proved to be the same, and has taken over. Only open cursors and transactions stay here.
	retired bool
	// hasData is set once it has a dump or a write.
	hasData bool
	// clustered is set once its traffic shows a $clusterTime, as that of a replica set or a sharded cluster does.
	clustered bool
	// answered is set after a successful reply. A cluster would have shown its time in that one.
	answered bool
	// collections also has an entry for each database that was listed or dropped, with no collection name.
	collections map[mongo.Namespace]*Collection
	// latest is the one that was last looked up.
	latest  *Collection
	restart *Gap

	// writing and dropping count the writes and the dropDatabases in flight.
	writing, dropping int
	// writes and drops count those begun, and overlaps the writes that began during another.
	writes, drops, overlaps uint64
}

func newDeployment(number int) *deployment {
	return &deployment{number: number, restart: noGap, collections: map[mongo.Namespace]*Collection{}}
}

// Deployment returns the number that the steps of a recorded deployment get. It reports false if there has been none.
func (s *Sequencer) Deployment(recorded *history.Deployment) (number int, used bool) {
	if d := s.find(recorded); d != nil {
		return d.number, true
	}
	return 0, false
}

// Deployments counts those that have served a request. Parts that were joined count as one.
func (s *Sequencer) Deployments() (n int) {
	for _, d := range s.deployments {
		if d.recorded != nil && !d.retired {
			n++
		}
	}
	return n
}

func (s *Sequencer) find(recorded *history.Deployment) *deployment {
	recorded = recorded.Current()
	for _, d := range s.deployments {
		if !d.retired && d.recorded.Current() == recorded {
			return d
		}
	}
	return nil
}

// place gives a draft its deployment, or skips it if there are too many.
func (s *Sequencer) place(d *draft) {
	recorded := d.call.Deployment()
	found := s.find(recorded)
	switch {
	case found != nil:
	case s.deployments[0].recorded == nil:
		found = s.deployments[0]
	case len(s.deployments) < maxDeployments:
		found = newDeployment(len(s.deployments))
		s.deployments = append(s.deployments, found)
	default:
		d.Skip = outcome.TooManyDeployments
		if d.Writes() && !recorded.Identified() {
			s.gap = s.newGap(outcome.UnidentifiedServer)
		}
		return
	}
	found.recorded = recorded
	found.clustered = found.clustered || bsonx.Has(d.Body, "$clusterTime")
	d.moveTo(found)
}

func (d *draft) moveTo(to *deployment) { d.deployment, d.Deployment = to, to.number }

// join retires one of two deployments that have proved to be the same. The earlier one stays, unless only the later has data.
func (s *Sequencer) join(whole *history.Deployment) {
	var kept *deployment
	for _, other := range s.deployments {
		if other.retired || other.recorded.Current() != whole {
			continue
		}
		if kept == nil {
			kept = other
			continue
		}
		if other.hasData && !kept.hasData {
			kept, other = other, kept
		}
		other.retired, kept.clustered = true, kept.clustered || other.clustered
	}
}

// restarted notes a new process at a server's address. The data may be lost with the old one, unless other servers hold it.
func (s *Sequencer) restarted(recorded *history.Deployment, greeting history.Greeting) {
	if d := s.find(recorded); d != nil && len(greeting.Hosts) <= 1 && greeting.Role != mongo.Router {
		d.restart = s.newGap(outcome.Restart)
	}
}

// mayBe reports whether two deployments that are replayed apart are one, or may yet prove to be.
func (d *deployment) mayBe(other *deployment) bool {
	if d.recorded.Current() == other.recorded.Current() {
		return true
	}
	return d.clustered && other.clustered && (!d.recorded.Identified() || !other.recorded.Identified())
}

// compareDeployments doubts a request whose collection was written in another deployment
// that may be the same. It then notes the request's own writes, for later requests.
func (s *Sequencer) compareDeployments(d *draft) {
	own := d.deployment
	if !own.answered {
		own.clustered = own.clustered || bsonx.Has(d.Recorded, "$clusterTime")
		own.answered = d.Recorded != nil && d.RecordedOK
	}
	for _, other := range s.deployments {
		if other != own && own.mayBe(other) && d.mayRead(other) {
			d.Divided = true
			d.suspect(outcome.UnidentifiedServer)
		}
	}
	if !d.Writes() || d.refused {
		return
	}
	s.writes++
	own.hasData = true
	written := d.Written
	if d.Command == "dropDatabase" {
		written = []*Collection{s.collection(own, mongo.Namespace{DB: d.Database})}
	}
	for _, c := range written {
		c.lastWrite = s.writes
		if d.Sent() && d.Doubt != outcome.Race && d.RecordedOK && (d.Command == "drop" || d.Command == "dropDatabase") {
			c.lastDrop = s.writes
		}
	}
}

// mayRead reports whether a request could show the writes of another deployment, were they the same.
// Those that came before the request's own deployment dropped the collection do not count.
func (d *draft) mayRead(other *deployment) bool {
	if len(d.Touched) == 0 {
		return other.writes > 0
	}
	for _, c := range d.Touched {
		var dropped uint64
		names := [...]mongo.Namespace{c.Name, {DB: c.Name.DB}}
		for _, name := range names {
			if own := d.deployment.collections[name]; own != nil {
				dropped = max(dropped, own.lastDrop)
			}
		}
		for _, name := range names {
			if theirs := other.collections[name]; theirs != nil && (theirs.lastWrite > dropped || slices.ContainsFunc(theirs.running, (*draft).Writes)) {
				return true
			}
		}
	}
	return false
}
