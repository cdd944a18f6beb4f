package server

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/mongosleuth/mongosleuth/server/rehearsal"
)

// Members is the size of the replica set.
func (s *Server) Members() int { return len(s.set.Members()) }

// Rehearsed returns the faults that have been staged so far.
func (s *Server) Rehearsed() []rehearsal.Event { return s.ledger.Events() }

// Faults is [Server.Rehearsed] without the writes. Listing those holds up clients.
func (s *Server) Faults() []rehearsal.Event { return s.ledger.Faults() }

// IndexesLost returns those of all events so far, in order. The caller must not change the slice.
func (s *Server) IndexesLost() []rehearsal.Index { return s.ledger.Lost() }

// Rehearse adds a plan, whose wait begins now.
func (l *Listener) Rehearse(plan rehearsal.Plan) error {
	if err := l.stage.server.checkPlans(plan); err != nil {
		return err
	}
	l.stage.add(plan)
	return nil
}

// Settle returns once no fault is being staged. A rollback then waits no longer for a write to undo.
func (l *Listener) Settle() {
	s := l.stage
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settling++
	for s.noteWrite(); s.playing != nil; {
		s.ended.Wait()
	}
	s.settling--
}

func (s *Server) checkPlans(plans ...rehearsal.Plan) error {
	for _, plan := range plans {
		if !slices.Contains(rehearsal.Kinds, plan.Kind) || plan.At.Least <= 0 {
			return fmt.Errorf("the plan for %q is not one that rehearsal.Parse gives", plan.Kind)
		}
		if least := plan.Kind.Members(); s.Members() < least {
			return fmt.Errorf("a %s needs at least %d members", plan.Kind, least)
		}
	}
	return nil
}

// stage decides when each fault is due. It stages one at a time, and the waits of all plans for writes pause meanwhile.
type stage struct {
	server   *Server
	listener *Listener
	seed     uint64
	warn     func(error)
	staged   func(rehearsal.Event)
	// ctx ends when the listener closes, and work waits for the fault that is being staged.
	ctx    context.Context
	cancel context.CancelFunc
	work   sync.WaitGroup
	// starting guards the listener's ports, and orders kills and restarts.
	starting sync.Mutex

	// mu guards all that follows. It may be taken under the set's lock.
	mu      sync.Mutex
	acts    []*act
	playing *act
	ended   sync.Cond
	// wrote, if it is not nil, is closed by the next write.
	wrote chan struct{}
	// settling counts the calls of [Listener.Settle] that wait.
	settling int
}

// act is a plan under way.
type act struct {
	rehearsal.Plan
	// random is its own, so that its picks do not depend on when those of other plans are made.
	random *rand.Rand
	// writes counts down to the one at which it is due. It is 0 while the act waits for a time, or is over.
	writes int64
	timer  *time.Timer
	// overdue is set when its time has come during another fault.
	overdue bool
}

func newStage(s *Server, l *Listener, options ListenOptions) *stage {
	st := &stage{server: s, listener: l, seed: options.Seed, warn: options.Warn, staged: options.Staged}
	st.ctx, st.cancel = context.WithCancel(context.Background())
	st.ended.L = &st.mu
	if len(l.hosts) > 1 {
		st.keepAccount()
	}
	return st
}

// keepAccount costs every write a little, so a single member does it only for a plan.
func (s *stage) keepAccount() { s.server.set.Rehearse(s.server.ledger, s) }

func (s *stage) add(plans ...rehearsal.Plan) {
	for _, plan := range plans {
		s.keepAccount()
		s.mu.Lock()
		a := &act{Plan: plan, random: rand.New(rand.NewPCG(s.seed, uint64(len(s.acts))))}
		s.acts = append(s.acts, a)
		s.await(a, a.At)
		s.mu.Unlock()
	}
}

// await starts a wait, unless that is zero.
func (s *stage) await(a *act, wait rehearsal.Wait) {
	switch n := wait.Pick(a.random); {
	case !wait.Timed:
		a.writes = n
	case s.ctx.Err() == nil:
		a.timer = time.AfterFunc(time.Duration(n), func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			a.overdue = true
			s.playOverdue()
		})
	}
}

func (s *stage) playOverdue() {
	for _, a := range s.acts {
		switch {
		case !a.overdue:
		case a.Kind == rehearsal.LostReply: // It needs a write.
			a.overdue, a.writes = false, 1
		case s.claim(a):
			a.overdue = false
			go s.play(a)
		}
	}
}

// claim makes an act the one that is playing, if there is none. [stage.play] must follow.
func (s *stage) claim(a *act) bool {
	if s.playing != nil || s.ctx.Err() != nil {
		return false
	}
	s.playing = a
	s.work.Add(1)
	return true
}

// Stuck starts the time of a rollback as a write does, since that client will send none until it is over.
func (s *stage) Stuck() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noteWrite()
}

// Wrote counts a write.
func (s *stage) Wrote(awaitsReply bool) (play func() (hangUp bool)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.noteWrite(); s.playing != nil {
		return nil
	}
	for _, a := range s.acts {
		switch {
		case a.writes == 0 || a.Kind == rehearsal.LostReply && !awaitsReply:
		case a.writes > 1:
			a.writes--
		case s.claim(a):
			a.writes, play = 0, func() bool {
				s.play(a)
				return a.Kind == rehearsal.LostReply
			}
		}
	}
	return play
}

// play brings a fault about, and leaves it to mend in the background.
func (s *stage) play(a *act) {
	f := s.fault(a)
	event := s.server.ledger.Begin(a.Kind, s.hostsOf(f.members))
	if f.strike(); s.staged != nil {
		s.staged(event)
	}
	finish := func() {
		defer s.work.Done()
		s.server.ledger.End(f.mend())
		s.mu.Lock()
		defer s.mu.Unlock()
		s.playing = nil
		s.await(a, a.Every)
		s.playOverdue()
		s.ended.Broadcast()
	}
	// So that the very next write counts again.
	if a.Kind == rehearsal.LostReply {
		finish()
	} else {
		go finish()
	}
}

// nextWrite returns a channel that the next write closes.
func (s *stage) nextWrite() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	wrote := make(chan struct{})
	if s.wrote = wrote; s.settling > 0 {
		s.noteWrite()
	}
	return wrote
}

func (s *stage) noteWrite() {
	if s.wrote != nil {
		close(s.wrote)
		s.wrote = nil
	}
}

func (s *stage) close() {
	s.mu.Lock()
	s.cancel()
	for _, a := range s.acts {
		if a.timer != nil {
			a.timer.Stop()
		}
	}
	s.mu.Unlock()
	s.work.Wait()
}
