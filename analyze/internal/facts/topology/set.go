package topology

import (
	"fmt"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// MaxReigns is how many of a set's latest reigns are remembered.
const MaxReigns = 16

// set is a deployment as a replica set.
type set struct {
	name string
	// voters counts the members that a hello lists. It is 0 if none was seen.
	voters            int
	majorityByDefault bool
	// reigns are the latest, in the order in which they came to light, and reign is that of the latest election.
	reigns []*Reign
	reign  *Reign
	// outage is the one that has not ended, and previous the one before.
	outage, previous *Outage
	// vacant is the latest word of a member that neither took writes nor knew of a new primary.
	vacant word
	// stood is where a log last showed a member stand for election, after it had heard from no primary for timeout.
	stood   history.Sighting
	timeout time.Duration
	scanned scan
}

func (t *Topology) setOf(server *history.Server) *set { return &t.ensure(server.Deployment()).set }

func (s *set) add(r *Reign) *Reign {
	r.set = s
	s.reigns = append(s.reigns[max(0, len(s.reigns)+1-MaxReigns):], r)
	return r
}

// precede takes a reign that has come to light only with its end.
func (s *set) precede(r *Reign) {
	if s.reign == nil || s.reign.Elected.Conn == nil {
		s.reign = r
	} else {
		r.Successor, r.Ended = s.reign, s.reign.Elected
	}
	if s.outage != nil && s.outage.Former == nil {
		s.outage.Former = r
	}
}

// reignOf returns a member's latest reign, or nil.
func (s *set) reignOf(server *history.Server) *Reign {
	for _, r := range slices.Backward(s.reigns) {
		if r.isOf(server) {
			return r
		}
	}
	return nil
}

// find returns the reign to which a primary's word belongs, or nil if it is new.
func (s *set) find(server *history.Server, term int64) *Reign {
	own := s.reignOf(server)
	if own != nil && own.restarted && own == s.reign && term != 0 && term <= own.Term {
		s.reigns, own.Term = nil, 0 // A set that was made anew counts its terms from the start.
		return nil
	}
	if r := s.inTerm(term); r != nil {
		return r
	}
	if own != nil && (own.running() || own == s.reign && !own.admitted && !own.restarted) && (term == 0 || own.Term == 0) {
		return own
	}
	return nil
}

func (s *set) inTerm(term int64) *Reign {
	for _, r := range slices.Backward(s.reigns) {
		if r.Term == term && term != 0 {
			return r
		}
	}
	return nil
}

// Suffices reports whether a write concern waits for a majority of the reign's set. A w of 0 stands for the default.
func (r *Reign) Suffices(w int64) bool {
	if w == 0 {
		return r.set.majorityByDefault || r.set.voters == 0
	}
	return w > 1 && w > int64(r.set.voters/2)
}

// Gap says what keeps the input from showing failovers. It is zero if every server is standalone or in a set whose members are seen.
func (t *Topology) Gap() rule.Gap {
	const remedy = "Give the members' logs too, or capture where the application's monitors reach all members."
	var gap rule.Gap
	seen := false
	for server := range t.Servers {
		m, d := t.members.Peek(server.Member()), t.deployments.Peek(server.Deployment())
		switch {
		case m == nil || !m.probed:
			seen = true // from its log
		case server.Role() == mongo.Router:
			gap = rule.Partial("A mongos does not show the state of its shards.", "Give the logs of the shards' members.")
		case server.Role() == "" && !m.standalone && (d == nil || d.name == ""):
			gap = rule.Partial(fmt.Sprintf("No hello shows the state of %s.", server.Name()), remedy)
			seen = seen || d != nil && d.reign != nil
		default:
			seen = true
		}
		if d != nil && d.outage != nil && d.outage.Former != nil && d.outage.Former.isOf(server) && len(d.outage.witnesses) == 0 {
			return rule.Partial(fmt.Sprintf("The input does not show the other members after %s stops being primary.", server.Name()), remedy)
		}
	}
	gap.Total = gap.Reason != "" && !seen
	return gap
}
