package decode

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/internal/input"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/packed"
	"github.com/mongosleuth/mongosleuth/internal/spill"
)

// maxOpenInputs bounds the inputs that overlap in time. Any number may follow one another.
const maxOpenInputs = 256

// maxPipeDelay is how long events wait for a slow pipe to fill their batch. A
// pipe that is faster gives the same batches as a file.
const maxPipeDelay = time.Second

// merger feeds the decoder the records of all inputs in time order. A file is
// open only from its first record to its last.
type merger struct {
	d      *decoder
	inputs *input.Group
	// size is how many bytes there are to read, or 0 if unknown.
	size int64
	// queued are not yet open, ready have a record in hand, and both are in time
	// order. waiting have no whole record for now.
	queued, ready, waiting []*source
	opened                 int
	follower               *follower // nil unless following
	// logs and traffic are set once an input may be of that kind.
	logs, traffic bool
	archives      []*packed.Archive
	refusals      refusals
}

func newMerger(d *decoder, paths []string) *merger {
	m := &merger{d: d, inputs: &input.Group{Stdin: d.options.Stdin, Wake: make(chan struct{}, 1)}}
	if d.options.Follow {
		m.follower = newFollower(paths)
	}
	return m
}

// run reads to the end, or until the inputs are stopped. Damage is no error.
func (m *merger) run() (err error) {
	defer m.close()
	defer m.skipUnread()
	if err := m.unpackPipes(); err != nil {
		return err
	}
	m.survey()
	m.expectLive()
	for err == nil {
		switch {
		case len(m.queued) > 0 && m.queued[0].pipe: // One writer may serve several.
			err = m.openNext()
		case m.follower == nil && len(m.waiting) > 0:
			err = m.awaitPipes()
		case len(m.queued) > 0 && (len(m.ready) == 0 || !m.queued[0].start().After(m.ready[0].at.Time)):
			err = m.openNext()
		case len(m.ready) > 0 && !m.follower.due():
			s := m.ready[0]
			m.ready = m.ready[:copy(m.ready, m.ready[1:])]
			m.d.step(s.current, s.view, s.at)
			err = m.advance(s)
		case len(m.ready)+len(m.waiting) > 0 && m.follower != nil, m.follower.watching() && !m.inputs.Stopped():
			err = m.follow()
		default:
			return nil
		}
	}
	return err
}

func (m *merger) close() {
	for _, s := range slices.Concat(m.ready, m.waiting, m.queued) {
		s.close()
	}
	for _, archive := range m.archives {
		archive.Close()
	}
}

func (m *merger) openNext() error {
	s := m.queued[0]
	m.queued = m.queued[1:]
	if m.inputs.Stopped() && !s.isOpen() {
		m.retire(s, input.ErrStopped)
		return nil
	}
	if len(m.ready) >= maxOpenInputs {
		return s.describe(fmt.Errorf("more than %d inputs overlap in time: merge some with mergecap", maxOpenInputs))
	}
	m.opened++
	s.rank = m.opened
	s.takeOver(m.waiting)
	if err := s.open(m.d, m.inputs); err != nil {
		// Rotation can delete a file between the listing and its turn.
		m.skip(s, err)
		m.follower.retire(s)
		return nil
	}
	return m.advance(s)
}

// advance reads a source's next record, and files the source by the result.
func (m *merger) advance(s *source) error {
	switch err := s.advance(m.d); {
	case err == nil && len(m.ready) == 0:
		m.ready = append(m.ready, s)
	case err == nil:
		at, _ := slices.BinarySearchFunc(m.ready, s, func(a, b *source) int {
			return cmp.Or(a.at.Time.Compare(b.at.Time), a.rank-b.rank)
		})
		m.ready = slices.Insert(m.ready, at, s)
	case errors.Is(err, errNotYet):
		m.waiting = append(m.waiting, s)
		if m.follower != nil {
			m.closeIdle()
		}
	case s.pipe && archiveIn(err) != nil:
		return m.admitPiped(s, archiveIn(err))
	case s.pipe && s.records == nil && !errors.Is(err, input.ErrStopped), errors.Is(err, spill.ErrSpace):
		s.close()
		return s.describe(err)
	default:
		m.retire(s, err)
	}
	return nil
}

// retire closes a source, and notes why if it did not end cleanly.
func (m *merger) retire(s *source, err error) {
	last := incident{at: wire.Position{File: s.path, Frame: s.at.Frame}}
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, errEmpty):
	case errors.Is(err, input.ErrStopped):
		if !s.pipe && m.follower == nil { // for live input that is the normal end
			m.d.tally.note(interrupted, last)
		}
	case s.records == nil:
		m.skip(s, err)
	case s.log:
		if last.detail = err.Error(); errors.Is(err, io.ErrUnexpectedEOF) {
			last.detail = "the file is cut off"
		}
		m.d.tally.note(cutLog, last)
	case errors.Is(err, io.ErrUnexpectedEOF):
		m.d.tally.note(truncatedFile, last)
	default:
		last.detail = err.Error()
		m.d.tally.note(corruptFile, last)
	}
	s.close()
	m.follower.retire(s)
	if m.follower != nil || s.log {
		return
	}
	remains := func(test func(*source) bool) bool {
		return slices.ContainsFunc(m.ready, test) || slices.ContainsFunc(m.waiting, test) || slices.ContainsFunc(m.queued, test)
	}
	if m.d.joiner != nil && !remains(func(other *source) bool { return !other.log && other.view == s.view }) {
		m.d.joiner.endView(s.view)
	}
	// A log that goes on says nothing of what became of the captured requests.
	if m.d.overlap != nil && !remains(func(other *source) bool { return !other.log }) {
		m.d.endTraffic()
	}
}

// poll gives each waiting source another try, and reports whether any got on.
func (m *merger) poll() (progress bool, err error) {
	waiting := m.waiting
	m.waiting = nil
	for _, s := range waiting {
		err = cmp.Or(err, m.advance(s))
	}
	return len(m.waiting) < len(waiting), err
}

// awaitPipes blocks for the next record of a pipe, which may be the earliest of all.
func (m *merger) awaitPipes() error {
	progress, err := m.poll()
	if progress {
		return err
	}
	var overdue <-chan time.Time
	if len(m.d.events) > 0 {
		overdue = time.After(maxPipeDelay - time.Since(m.d.flushed))
	}
	select {
	case <-m.inputs.Wake:
	case <-overdue:
		m.d.flush()
	}
	return nil
}
