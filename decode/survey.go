package decode

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/internal/align"
	"github.com/mongosleuth/mongosleuth/decode/internal/input"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// Inputs can be merged by time only once their clocks agree, so they are read
// twice: first for what they have in common, and then for their events. A pipe
// can be read only once, and is judged by the start that fits in memory.

const (
	// maxPipeHeads bounds the starts of all pipes, and maxLoneHead that of one with no other traffic beside it.
	maxPipeHeads = 128 << 20
	maxLoneHead  = 2 << 20
	// pipePatience bounds the wait for more of a pipe.
	pipePatience = time.Second
)

// queuedTraffic returns the queued sources that are not known to be logs.
func (m *merger) queuedTraffic() []*source {
	return slices.DeleteFunc(slices.Clone(m.queued), func(s *source) bool { return s.log })
}

// fetchAhead keeps a pipe's next record for the survey, which has a budget of its own.
func (s *source) fetchAhead(d *decoder) error {
	err := s.fetch(d)
	if err == nil {
		s.keepFetched(d)
		last := &s.ahead[len(s.ahead)-1]
		d.readAhead -= last.cost
		s.size, last.cost = s.size+int64(last.cost), 0
	}
	return err
}

// survey gives each queued source of traffic its view and its offset in time.
func (m *merger) survey() {
	sources := m.queuedTraffic()
	alone := len(sources) == 1
	if len(sources) == 0 || alone && sources[0].pipe && m.follower != nil {
		return
	}
	if alone && m.d.overlap != nil {
		alone = sources[0].pipe // beside a log it takes a hello, which may be anywhere
	}
	partly := m.readHeads(sources)
	sources = slices.DeleteFunc(sources, func(s *source) bool { return s.log })
	slices.SortStableFunc(sources, func(a, b *source) int { return cmp.Compare(a.size, b.size) })
	survey := align.New(len(sources))
	sources = slices.DeleteFunc(sources, func(s *source) bool { return !m.surveySource(survey, s, len(sources) == 1, alone) })
	plan := survey.Plan(slices.ContainsFunc(m.queued, func(s *source) bool { return s.log }))
	for i, s := range sources {
		placed := plan.Files[i]
		s.view, s.clock.Shift = placed.View, placed.Offset
		m.d.noteStep(placed.Step, wire.Position{File: s.path, Frame: 1})
	}
	m.sortQueue()
	m.d.views = plan.Views
	if plan.Shared || partly && len(sources) > 1 {
		m.d.joiner = newJoiner(m.d)
	}
}

// expectLive prepares for followed inputs that may come to show the same traffic.
func (m *merger) expectLive() {
	if m.follower != nil && len(m.follower.paths) > 1 && m.d.joiner == nil && (len(m.queued) == 0 || m.traffic) {
		m.d.joiner = newJoiner(m.d)
	}
}

// readHeads reads ahead in the pipes, and reports whether one has more.
func (m *merger) readHeads(sources []*source) (partly bool) {
	pipes := slices.DeleteFunc(slices.Clone(sources), func(s *source) bool { return !s.pipe })
	room := int64(maxPipeHeads / max(1, len(pipes)))
	if len(sources) == 1 {
		room = maxLoneHead
	}
	for _, s := range pipes {
		_ = s.open(m.d, m.inputs) // a pipe fails only when it is read
		for s.size < room && !s.log {
			if err := s.fetchAhead(m.d); err != nil && (!errors.Is(err, errNotYet) || !m.awaitHead(s)) {
				break
			}
		}
		partly = partly || s.failure == nil && !s.log
	}
	return partly
}

// awaitHead waits for more of a pipe, unless it is live: it has been slow for too long.
func (m *merger) awaitHead(s *source) bool {
	var tooSlow <-chan time.Time
	if began := time.Now(); len(s.ahead) > 0 || m.follower != nil {
		tooSlow = time.After(pipePatience - s.stalled)
		defer func() { s.stalled += time.Since(began) }()
	}
	select {
	case <-m.inputs.Wake:
		return s.stalled < pipePatience
	case <-tooSlow:
		return false
	}
}

// surveySource reads a source with a decoder of its own, and reports whether it had a record.
// The only one is read no further than its echoes and, unless it is alone, its first hello.
func (m *merger) surveySource(survey *align.Survey, s *source, only, alone bool) bool {
	inputs, progress := new(input.Group), func(batch) {}
	if !only {
		inputs, progress = m.inputs, func(batch) { m.d.flush() }
	}
	d := newDecoder(Options{Ports: m.d.options.Ports}, progress)
	d.keys = m.d.keys
	trial := &source{path: s.path, from: s.from}
	defer trial.close()
	if s.pipe {
		trial.ahead, trial.failure = slices.Clone(s.ahead), io.EOF
	} else if trial.open(d, inputs) == nil && trial.fetch(d) == nil {
		trial.keepFetched(d)
	}
	if len(trial.ahead) == 0 {
		return false
	}
	kind := wire.FromPackets
	if _, ok := trial.ahead[0].records.(*recording); ok {
		kind = wire.FromRecording
	}
	d.surveyed = survey.Begin(kind)
	for n := 0; !m.inputs.Stopped() && trial.advance(d) == nil; n++ {
		trial.current.apply(d, trial.view, trial.at)
		if only && n >= align.EchoRecords && (alone || d.surveyed.Greeted()) {
			break
		}
	}
	d.assembler.Close()
	d.surveyed.End(new(trial.clock))
	return true
}
