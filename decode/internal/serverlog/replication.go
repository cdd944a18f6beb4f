package serverlog

import (
	"cmp"
	"slices"
	"strings"
	"time"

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
	21392: configure,  // New replica set config in use
	20722: configure,  // Node is a member of a replica set, after a rotation
	21393: findSelf,   // Found self in config
	21358: transition, // Replica set state transition
	21215: hearOfPeer, // Member is in new state
	21200: syncFailed, // Initial sync attempt failed
}

func configure(l *line) {
	m, config := l.resolve(0), l.attr.Get("config")
	m.set, m.hosts = bounded.Clip(config.Get("_id").Str), nil
	for _, host := range config.Get("members.#.host").Array() {
		if len(m.hosts) < maxHosts {
			m.hosts = append(m.hosts, bounded.Clip(host.Str))
		}
	}
	if state := l.attr.Get("memberState").Str; state != "" {
		m.enter(l.at, state)
	}
}

func findSelf(l *line) {
	l.self = bounded.Clip(l.attr.Get("hostAndPort").Str)
	l.resolve(0)
}

func transition(l *line) {
	m, state := l.resolve(0), l.attr.Get("newState").Str
	if l.attr.Get("oldState").Str == primary {
		m.primary = m.ownName()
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
	if l.attr.Get("newState").Str != primary {
		return
	}
	m, winner := l.resolve(0), bounded.Clip(l.attr.Get("hostAndPort").Str)
	known := slices.ContainsFunc(m.logs.members, func(other *member) bool {
		sameSet := other.set == m.set || other.set == "" || m.set == ""
		return other != m && sameSet && (other.self == winner && other.primary == winner || l.at.Time.Sub(other.elected).Abs() < newsDelay)
	})
	if m.primary != "" && m.primary != winner && !known {
		m.elected = l.at.Time
		m.notify(l.at, wire.Notice{Kind: wire.Elected, Server: addressOf(winner)})
	}
	m.primary = winner
}

func syncFailed(l *line) {
	const longest = 2 << 10
	reason := l.attr.Get("error").String()
	l.resolve(0).notify(l.at, wire.Notice{Kind: wire.SyncFailed, Error: strings.Clone(reason[:min(len(reason), longest)])})
}
