// Package timeline sums up when the cases of a finding happened, in constant space, and finds a schedule that they keep.
package timeline

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

const (
	// maxSteps bounds a timeline. Its step doubles whenever more would be needed.
	maxSteps = 60
	// maxWaves is how many of the latest waves are searched for a period.
	maxWaves = 64
	// waveWidth is how close cases must be to count as one wave.
	waveWidth = 200 * time.Millisecond
)

// Timeline is when a finding's cases happened. They may be added in any order.
type Timeline struct {
	First, Last time.Time
	// counts[i] covers the step that begins at Unix time (origin+i)<<shift.
	counts []int64
	origin int64
	shift  uint
	// waves are the times, in Unix nanoseconds, at which bunches of cases began.
	waves []int64
	// minutes counts cases by their minute of the hour.
	minutes [60]uint32
}

// Stretch extends the timeline to a time at which the fault showed, without a new case.
func (t *Timeline) Stretch(at time.Time) {
	if t.counts == nil {
		t.First, t.Last, t.origin = at, at, at.Unix()
	}
	if at.Before(t.First) {
		t.First = at
	} else if at.After(t.Last) {
		t.Last = at
	}
	t.fit()
}

// Add counts a case.
func (t *Timeline) Add(at time.Time) {
	t.Stretch(at)
	t.counts[at.Unix()>>t.shift-t.origin]++
	t.minutes[at.UTC().Minute()]++
	t.wave(at.UnixNano())
}

func (t *Timeline) wave(at int64) {
	if len(t.waves) == 0 || time.Duration(at-t.waves[len(t.waves)-1]).Abs() > waveWidth {
		if len(t.waves) == maxWaves {
			t.waves = slices.Delete(t.waves, 0, maxWaves/4)
		}
		t.waves = append(t.waves, at)
	}
}

// Merge adds another timeline, which counts as one wave.
func (t *Timeline) Merge(other *Timeline) {
	t.Stretch(other.First)
	t.Stretch(other.Last)
	for i, n := range other.counts {
		// This timeline reaches at least as far, so its step is no shorter.
		t.counts[(other.origin+int64(i))>>(t.shift-other.shift)-t.origin] += n
	}
	for minute, n := range other.minutes {
		t.minutes[minute] += n
	}
	t.wave(other.First.UnixNano())
}

// fit makes the timeline reach from first to last.
func (t *Timeline) fit() {
	shift := t.shift
	for t.Last.Unix()>>shift-t.First.Unix()>>shift >= maxSteps {
		shift++
	}
	origin := t.First.Unix() >> shift
	steps := int(t.Last.Unix()>>shift-origin) + 1
	if shift == t.shift && origin == t.origin {
		t.counts = append(t.counts, make([]int64, steps-len(t.counts))...)
		return
	}
	counts := make([]int64, steps)
	for i, n := range t.counts {
		counts[(t.origin+int64(i))>>(shift-t.shift)-origin] += n
	}
	t.counts, t.origin, t.shift = counts, origin, shift
}

// Clone returns a copy that shares no memory.
func (t *Timeline) Clone() Timeline {
	copied := *t
	copied.counts, copied.waves = slices.Clone(t.counts), slices.Clone(t.waves)
	return copied
}

// Span is the time from the first case to the last.
func (t *Timeline) Span() time.Duration { return t.Last.Sub(t.First) }

// Steps counts the cases in equal steps of time.
func (t *Timeline) Steps() finding.Timeline {
	return finding.Timeline{
		Start:       time.Unix(t.origin<<t.shift, 0).UTC(),
		StepSeconds: float64(int64(1) << t.shift),
		Counts:      slices.Clone(t.counts),
	}
}

// Period finds a schedule that the cases keep, if there is one.
func (t *Timeline) Period() *finding.Period {
	if period := t.hourly(); period != nil {
		return period
	}
	return t.regular()
}

// hourly finds cases that gather in two neighbouring minutes, hour after hour.
func (t *Timeline) hourly() *finding.Period {
	const minSpan, minCases, minShare = 2*time.Hour - 5*time.Minute, 5, 0.6
	var all, most uint64
	var best int
	for minute, n := range t.minutes {
		all += uint64(n)
		if pair := uint64(n) + uint64(t.minutes[(minute+1)%60]); n > 0 && pair > most {
			best, most = minute, pair
		}
	}
	// One burst fills two minutes as well, so no single step of time may hold most cases.
	share := float64(most) / float64(all)
	if t.Span() < minSpan || all < minCases || share < minShare || uint64(slices.Max(t.counts))*2 > most {
		return nil
	}
	text := fmt.Sprintf("%s fall in minutes :%02d and :%02d of the hour.", words.Percent(share), best, (best+1)%60)
	if t.minutes[(best+1)%60] == 0 {
		text = fmt.Sprintf("%s fall in minute :%02d of the hour.", words.Percent(share), best)
	}
	return &finding.Period{Seconds: 3600, Share: words.Round(share), Text: text}
}

// regular finds waves that follow each other at one interval.
func (t *Timeline) regular() *finding.Period {
	const minPauses, tolerance, minShare = 4, 0.1, 0.75
	waves := slices.Sorted(slices.Values(t.waves))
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
	return &finding.Period{Seconds: words.Round(period.Seconds()), Share: words.Round(share), Text: fmt.Sprintf("They come every %s.", words.Duration(period))}
}
