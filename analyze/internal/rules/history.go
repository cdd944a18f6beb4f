package rules

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/internal/plain"
)

const (
	// maxSteps bounds a timeline. Its step doubles whenever more would be needed.
	maxSteps = 60
	// maxWaves is how many of the latest waves are searched for a period.
	maxWaves = 64
	// waveWidth is how close cases must be to count as one wave.
	waveWidth = 200 * time.Millisecond
)

// history is when a finding's cases happened. They may be added in any order.
type history struct {
	first, last time.Time
	// counts[i] covers the step that begins at Unix time (origin+i)<<shift.
	counts []int64
	origin int64
	shift  uint
	// waves are the times, in Unix nanoseconds, at which bunches of cases began.
	waves []int64
	// minutes counts cases by their minute of the hour.
	minutes [60]uint32
}

// touch stretches the history to a time at which the fault showed, without a new case.
func (h *history) touch(at time.Time) {
	if h.counts == nil {
		h.first, h.last, h.origin = at, at, at.Unix()
	}
	if at.Before(h.first) {
		h.first = at
	} else if at.After(h.last) {
		h.last = at
	}
	h.fit()
}

func (h *history) add(at time.Time) {
	h.touch(at)
	h.counts[at.Unix()>>h.shift-h.origin]++
	h.minutes[at.UTC().Minute()]++
	h.wave(at.UnixNano())
}

func (h *history) wave(at int64) {
	if len(h.waves) == 0 || time.Duration(at-h.waves[len(h.waves)-1]).Abs() > waveWidth {
		if len(h.waves) == maxWaves {
			h.waves = slices.Delete(h.waves, 0, maxWaves/4)
		}
		h.waves = append(h.waves, at)
	}
}

// merge adds another history, which counts as one wave.
func (h *history) merge(other *history) {
	h.touch(other.first)
	h.touch(other.last)
	for i, n := range other.counts {
		// This history reaches at least as far, so its step is no shorter.
		h.counts[(other.origin+int64(i))>>(h.shift-other.shift)-h.origin] += n
	}
	for minute, n := range other.minutes {
		h.minutes[minute] += n
	}
	h.wave(other.first.UnixNano())
}

// fit makes the timeline reach from first to last.
func (h *history) fit() {
	shift := h.shift
	for h.last.Unix()>>shift-h.first.Unix()>>shift >= maxSteps {
		shift++
	}
	origin := h.first.Unix() >> shift
	steps := int(h.last.Unix()>>shift-origin) + 1
	if shift == h.shift && origin == h.origin {
		h.counts = append(h.counts, make([]int64, steps-len(h.counts))...)
		return
	}
	counts := make([]int64, steps)
	for i, n := range h.counts {
		counts[(h.origin+int64(i))>>(shift-h.shift)-origin] += n
	}
	h.counts, h.origin, h.shift = counts, origin, shift
}

func (h *history) clone() history {
	copied := *h
	copied.counts, copied.waves = slices.Clone(h.counts), slices.Clone(h.waves)
	return copied
}

func (h *history) span() time.Duration { return h.last.Sub(h.first) }

func (h *history) timeline() finding.Timeline {
	return finding.Timeline{
		Start:       time.Unix(h.origin<<h.shift, 0).UTC(),
		StepSeconds: float64(int64(1) << h.shift),
		Counts:      slices.Clone(h.counts),
	}
}

// period finds a schedule that the cases keep, if there is one.
func (h *history) period() *finding.Period {
	if period := h.hourly(); period != nil {
		return period
	}
	return h.regular()
}

// hourly finds cases that gather in two neighbouring minutes, hour after hour.
func (h *history) hourly() *finding.Period {
	const minSpan, minCases, minShare = 2*time.Hour - 5*time.Minute, 5, 0.6
	var all, most uint64
	var best int
	for minute, n := range h.minutes {
		all += uint64(n)
		if pair := uint64(n) + uint64(h.minutes[(minute+1)%60]); n > 0 && pair > most {
			best, most = minute, pair
		}
	}
	// One burst fills two minutes as well, so no single step of time may hold most cases.
	share := float64(most) / float64(all)
	if h.span() < minSpan || all < minCases || share < minShare || uint64(slices.Max(h.counts))*2 > most {
		return nil
	}
	text := fmt.Sprintf("%s fall in minutes :%02d and :%02d of the hour.", percent(share), best, (best+1)%60)
	if h.minutes[(best+1)%60] == 0 {
		text = fmt.Sprintf("%s fall in minute :%02d of the hour.", percent(share), best)
	}
	return &finding.Period{Seconds: 3600, Share: round(share), Text: text}
}

// regular finds waves that follow each other at one interval.
func (h *history) regular() *finding.Period {
	const minPauses, tolerance, minShare = 4, 0.1, 0.75
	waves := slices.Sorted(slices.Values(h.waves))
	var pauses []float64
	for i := 1; i < len(waves); i++ {
		pauses = append(pauses, float64(waves[i]-waves[i-1]))
	}
	if len(pauses) < minPauses {
		return nil
	}
	slices.Sort(pauses)
	median, kept := pauses[len(pauses)/2], 0
	for _, pause := range pauses {
		if math.Abs(pause-median) <= median*tolerance {
			kept++
		}
	}
	// A steady flow is cut into waves of one width, which is no schedule.
	share, period := float64(kept)/float64(len(pauses)), time.Duration(median)
	if share < minShare || period < 2*waveWidth {
		return nil
	}
	return &finding.Period{Seconds: round(period.Seconds()), Share: round(share), Text: fmt.Sprintf("They come every %s.", plain.Duration(period))}
}
