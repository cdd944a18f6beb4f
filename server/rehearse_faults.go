package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/server/internal/command"
	"github.com/mongosleuth/mongosleuth/server/rehearsal"
)

const (
	// rejoinPause lets a deposed primary's clients get their errors before its rollback, and connect again after it.
	rejoinPause = 100 * time.Millisecond
	// newsPause lets a driver hear of a step-down before the write at which it was due gets its error, so that what it does next is no race.
	newsPause = 10 * time.Millisecond
	// electionPatience is how long a fault waits for a primary, which frozen or killed members can keep from being elected.
	electionPatience = 2 * time.Second
)

// Kill ends members, by their place in [Listener.Hosts], at one moment and as kill -9 does. Their ports
// close, and they keep only their data. Without the primary, a majority that is left elects another.
func (l *Listener) Kill(members ...int) { l.stage.kill(l.stage.members(members)) }

// Restart starts members that were killed. With a data directory, each reads its own.
func (l *Listener) Restart(members ...int) error {
	return l.stage.restart(l.stage.members(members), false)
}

func (s *stage) members(places []int) (members []*command.Engine) {
	for _, i := range places {
		members = append(members, s.server.set.Members()[i])
	}
	return members
}

func (s *stage) hostsOf(members []*command.Engine) (hosts []string) {
	for _, m := range members {
		hosts = append(hosts, s.listener.hosts[m.Index()])
	}
	return hosts
}

func (s *stage) kill(members []*command.Engine) {
	s.starting.Lock()
	defer s.starting.Unlock()
	// The ports go first, since a driver connects again at once, and a dead process accepts nothing.
	for _, m := range members {
		s.listener.transport.Shut(m.Index())
	}
	s.server.set.Kill(members...)
	for _, m := range members {
		s.listener.transport.HangUp(m.Index())
	}
	if data := s.server.data.Load(); data != nil {
		for _, m := range members {
			if err := data.abandon(m); err != nil {
				s.warn(err)
			}
		}
	}
}

// restart leaves a member down if it cannot start.
func (s *stage) restart(members []*command.Engine, withoutIndexes bool) (err error) {
	s.starting.Lock()
	defer s.starting.Unlock()
	data := s.server.data.Load()
	fails := func(m *command.Engine, cause error) bool {
		if cause != nil {
			err = errors.Join(err, fmt.Errorf("%s cannot start again: %w", s.listener.hosts[m.Index()], cause))
		}
		return cause != nil
	}
	members = slices.DeleteFunc(slices.Clone(members), func(m *command.Engine) bool {
		return !m.Down() || data != nil && fails(m, errors.Join(data.abandon(m), data.reload(m)))
	})
	if withoutIndexes && err == nil {
		var lost []rehearsal.Index
		lost, err = s.server.set.DropIndexes()
		s.server.ledger.Lose(lost)
	}
	var up []*command.Engine
	for _, m := range members {
		if serve, cause := s.listener.transport.Reopen(m.Index()); !fails(m, cause) {
			up = append(up, m)
			defer serve()
		}
	}
	s.server.set.Revive(up...)
	return err
}

// fault is one event. strike is quick. mend returns when the set is whole again, with its new primary if there was an election.
type fault struct {
	members []*command.Engine
	strike  func()
	mend    func() (elected string)
}

func (s *stage) fault(a *act) fault {
	set := s.server.set
	primary := []*command.Engine{set.Leader()}
	switch a.Kind {
	case rehearsal.StepDown:
		return fault{primary, func() {
			set.StepDown()
			s.pause(newsPause)
		}, s.awaitPrimary}
	case rehearsal.Crash:
		return s.outage(a, primary)
	case rehearsal.FullRestart, rehearsal.FullRestartWithoutIndexes:
		return s.outage(a, set.Members())
	case rehearsal.Rollback:
		return s.partition(a, primary[0])
	case rehearsal.Lag:
		return s.lag(a, primary[0])
	}
	return fault{primary, func() {}, func() string { return "" }}
}

func (s *stage) outage(a *act, members []*command.Engine) fault {
	return fault{members, func() { s.kill(members) }, func() string {
		s.pause(a.For)
		if err := s.restart(members, a.Kind == rehearsal.FullRestartWithoutIndexes); err != nil {
			s.warn(err)
		}
		return s.awaitPrimary()
	}}
}

// partition counts its time from the first write that the primary takes alone, so that there is one to roll back.
func (s *stage) partition(a *act, primary *command.Engine) fault {
	set := s.server.set
	var wrote <-chan struct{}
	strike := func() {
		wrote = s.nextWrite()
		set.Cut(primary, true)
	}
	return fault{[]*command.Engine{primary}, strike, func() string {
		select {
		case <-wrote:
		case <-s.ctx.Done():
		}
		s.pause(a.For)
		set.StepDown()
		elected := s.awaitPrimary()
		s.pause(rejoinPause)
		set.Cut(primary, false)
		s.pause(rejoinPause)
		return elected
	}}
}

func (s *stage) lag(a *act, primary *command.Engine) fault {
	set := s.server.set
	held := slices.DeleteFunc(slices.Clone(set.Members()), func(m *command.Engine) bool { return m == primary })
	a.random.Shuffle(len(held), func(i, j int) { held[i], held[j] = held[j], held[i] })
	held = held[:max(1, len(held)/2)]
	hold := func(on bool) {
		for _, m := range held {
			set.Hold(m, on)
		}
	}
	return fault{held, func() { hold(true) }, func() string {
		s.pause(a.For)
		hold(false)
		return ""
	}}
}

// pause is cut short when the listener closes.
func (s *stage) pause(d time.Duration) {
	select {
	case <-time.After(d):
	case <-s.ctx.Done():
	}
}

// awaitPrimary returns its host:port, or "" if none is elected.
func (s *stage) awaitPrimary() string {
	ctx, cancel := context.WithTimeout(context.Background(), electionPatience)
	defer cancel()
	if primary := s.server.set.AwaitPrimary(ctx); primary != nil {
		return s.listener.hosts[primary.Index()]
	}
	return ""
}
