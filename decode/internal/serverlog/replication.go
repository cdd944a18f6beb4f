package serverlog

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
)

const (
	primary = "PRIMARY"
	// maxHosts is the most members that a replica set can have.
	maxHosts = 50
	// newsDelay is how long the other members may take to hear of an election.
	newsDelay = 15 * time.Second
)

// replicationHandlers has the entries about a replica set, by id.
var replicationHandlers = map[int64]func(*line){
	idConfig: configure,  // New replica set config in use
	20722:    configure,  // Node is a member of a replica set, after a rotation
	idSelf:   findSelf,   // Found self in config
	21358:    transition, // Replica set state transition
	21215:    hearOfPeer, // Member is in new state
	21216:    losePeer,   // Member is now in state DOWN
	21200:    syncFailed, // Initial sync attempt failed

	21827:   newTerm,      // Updating term
	4615652: stand,        // Starting an election, since we've seen no PRIMARY in election timeout period
	21450:   win,          // Election succeeded, assuming primary role
	21331:   takeWrites,   // Transition to primary complete
	21579:   obeyStepDown, // Attempting to step down in response to replSetStepDown command
	21809:   loseMajority, // Can't see a majority of the set, relinquishing primary
	21612:   rollBack,     // Rollback summary
}

func readConfig(attr gjson.Result) (set string, hosts []string) {
	config := attr.Get("config")
	for _, host := range config.Get("members.#.host").Array() {
		if len(hosts) < maxHosts {
			hosts = append(hosts, bounded.Clip(host.Str))
		}
	}
	return bounded.Clip(config.Get("_id").Str), hosts
}

func configure(l *line) {
	m := l.resolve(0)
	m.set, m.hosts = readConfig(l.attr)
	state := l.attr.Get("memberState").Str
	if state != "" {
		m.enter(l.at, state)
	}
	if state == primary {
		takeWrites(l)
	}
}

func findSelf(l *line) {
	l.self = bounded.Clip(l.attr.Get("hostAndPort").Str)
	l.resolve(0).introduce(l.at)
}

func (m *member) introduce(at wire.Position) {
	if m.self != "" {
		m.notify(at, wire.Notice{Kind: wire.Configured, Self: m.self, Set: m.set, Hosts: m.hosts})
	}
}

func transition(l *line) {
	m, state := l.resolve(0), l.attr.Get("newState").Str
	if l.attr.Get("oldState").Str == primary {
		m.primary = m.ownName()
		m.abdicate(l.at)
	}
	if m.enter(l.at, state); state == primary {
		m.elected = l.at.Time
		m.notify(l.at, wire.Notice{Kind: wire.Elected})
	}
}

func (m *member) ownName() string { return cmp.Or(m.self, "itself") }

func (m *member) enter(at wire.Position, state string) {
	if state == primary {
		m.primary = m.ownName()
	}
	m.notify(at, wire.Notice{Kind: wire.InState, State: bounded.Clip(state), Set: m.set, Hosts: m.hosts})
}

// hearOfPeer reports an election whose winner's own log is not among the inputs.
// The first primary that a member hears of may have been one for long.
func hearOfPeer(l *line) {
	m, winner := l.resolve(0), bounded.Clip(l.attr.Get("hostAndPort").Str)
	news := wire.Notice{Kind: wire.Heard, Server: wire.ParseMember(winner), Witness: m.address, State: bounded.Clip(l.attr.Get("newState").Str)}
	if news.State != primary {
		m.notify(l.at, news)
		return
	}
	known := slices.ContainsFunc(m.logs.members, func(other *member) bool {
		sameSet := other.set == m.set || other.set == "" || m.set == ""
		return other != m && sameSet && (other.self == winner && other.primary == winner || l.at.Time.Sub(other.elected).Abs() < newsDelay)
	})
	if m.primary != "" && m.primary != winner && !known {
		m.elected, news.Kind = l.at.Time, wire.Elected
	}
	m.notify(l.at, news)
	m.primary = winner
}

func losePeer(l *line) {
	m := l.resolve(0)
	news := wire.Notice{Kind: wire.Heard, Server: wire.ParseMember(l.attr.Get("hostAndPort").Str), Witness: m.address, State: "DOWN"}
	if text := l.attr.Get("heartbeatMessage").Str; strings.Contains(text, "refused") {
		news.Why = wire.Gone
	}
	m.notify(l.at, news)
}

func syncFailed(l *line) {
	const longest = 2 << 10
	reason := l.attr.Get("error").String()
	l.resolve(0).notify(l.at, wire.Notice{Kind: wire.SyncFailed, Error: strings.Clone(reason[:min(len(reason), longest)])})
}
