package decode

import (
	"bytes"
	"errors"
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/internal/clock"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// A source hands on its records with the steps of its clock taken out. Where a
// time is in doubt it reads ahead, until the peers' clocks have settled it.

const (
	// maxReadAhead bounds the records that all sources have read ahead, and recordCost is charged for each.
	maxReadAhead = 32 << 20
	recordCost   = 256
	// maxStepWait is how long a followed input may take to show whether its clock was stepped.
	maxStepWait = 2 * time.Second
	// waitSlack is how much shorter than a pause in the traffic the wait for its end may seem.
	waitSlack = 400 * time.Millisecond
)

// readRecord is a record as the input has it.
type readRecord struct {
	records
	at     wire.Position
	sample clock.Sample
	// waited is how long a live input took to give it.
	waited time.Duration
	cost   int
}

// advance reads the next record.
func (s *source) advance(d *decoder) error {
	for {
		if s.inquiry != nil {
			if err := s.inquire(d); err != nil {
				return err
			}
		}
		next, ahead := &s.fetched, len(s.ahead) > 0
		if ahead {
			next = &s.ahead[0]
		} else if err := s.fetch(d); err != nil {
			return err
		}
		if s.log || !ahead && s.spares(d) || s.clock.Take(&next.sample) {
			s.hand(d, next)
			if ahead {
				d.readAhead -= next.cost
				s.ahead[0], s.ahead = readRecord{}, s.ahead[1:]
			}
			return nil
		}
		s.inquiry, s.heard, s.asked = s.clock.Inquire(), 0, time.Now()
		if jump := s.clock.Jump(&next.sample); jump > 0 && next.waited > jump-waitSlack {
			s.inquiry.Settle() // the pause was seen to pass
			s.inquiry = nil
		}
		if !ahead {
			s.keepFetched(d)
		}
	}
}

func (s *source) hand(d *decoder, r *readRecord) {
	s.current, s.at = r.records, r.at
	if s.clock.Shift != 0 && !s.log {
		s.at.Time = s.at.Time.Add(s.clock.Shift)
	}
	if d.surveyed != nil {
		d.surveyed.Record(&r.sample, s.clock.Shift)
	}
}

// fetch reads a record from the input. Once that has failed, it fails the same way again.
func (s *source) fetch(d *decoder) error {
	if s.failure != nil {
		return s.failure
	}
	err := s.readOrWait(d)
	if errors.Is(err, errNotYet) {
		if s.idleSince.IsZero() {
			s.idleSince = time.Now()
		}
		return err
	}
	if s.failure = err; err != nil {
		return err
	}
	r := &s.fetched
	if r.records, r.waited = s.records, 0; !s.idleSince.IsZero() {
		r.waited, s.idleSince = time.Since(s.idleSince), time.Time{}
	}
	r.sample.At, s.sampled = capture.ClockOf(r.at.Time), false
	return nil
}

// spares reports whether the clock can do without the record that was fetched, and samples it if not.
func (s *source) spares(d *decoder) bool {
	if d.surveyed == nil && s.clock.Spares(s.fetched.sample.At, s.records.(traffic).size()) {
		return true
	}
	s.sample()
	return false
}

func (s *source) sample() {
	if !s.sampled {
		s.records.(traffic).sample(&s.peeker, &s.fetched.sample)
		s.sampled = true
	}
}

// keepFetched puts the record that was fetched among those read ahead.
func (s *source) keepFetched(d *decoder) {
	if !s.log {
		s.sample()
	}
	r := s.fetched
	if t, ok := r.records.(traffic); ok {
		r.records, r.cost = t.keep(), t.size()+len(r.sample.Payload)+recordCost
		r.sample.Payload = bytes.Clone(r.sample.Payload)
	}
	s.ahead, d.readAhead = append(s.ahead, r), d.readAhead+r.cost
}

// inquire reads ahead until the doubt about the next record is settled. It may have to be called again.
func (s *source) inquire(d *decoder) error {
	for settled := false; !settled; s.heard++ {
		if s.heard == len(s.ahead) {
			if d.readAhead > maxReadAhead {
				break
			}
			err := s.fetch(d)
			if errors.Is(err, errNotYet) && (!d.options.Follow || time.Since(s.asked) < maxStepWait) {
				return err
			}
			if err != nil {
				break
			}
			s.keepFetched(d)
		}
		settled = s.inquiry.Hear(&s.ahead[s.heard].sample)
	}
	d.noteStep(s.inquiry.Settle(), s.ahead[0].at)
	s.inquiry = nil
	return nil //nolint:nilerr // The source gives a failed read again, after the records before it.
}

func (d *decoder) noteStep(step time.Duration, at wire.Position) {
	if step > 0 {
		d.tally.note(clockStep, incident{at: at, detail: "forwards by " + step.Round(time.Millisecond).String()})
	} else if step < 0 {
		d.tally.note(clockStep, incident{at: at, detail: "backwards by " + (-step).Round(time.Millisecond).String()})
	}
}
