package recorded

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/internal/clock"
)

const (
	// maxLag is how long after a record's time the server may begin the file that holds it.
	maxLag = time.Minute
	// maxRuns bounds the recordings that a later file may continue.
	maxRuns = 256
)

// Run is one recording from its start to its stop, which may be several files.
type Run struct {
	// start is what the records' times count from.
	start  time.Time
	folder string
	// joined is the order with which its latest file begins, and read the highest that has been read.
	joined, read uint64
	// startsUntil is how long the opens of older connections may go on.
	startsUntil time.Time
}

// starting takes the time of an open, and reports whether it may be one of those.
func (r *Run) starting(at time.Time) bool {
	if at.After(r.startsUntil) {
		return false
	}
	if next := at.Add(startPace); next.After(r.startsUntil) {
		r.startsUntil = next
	}
	return true
}

// Runs are the recordings among the inputs. The zero value is ready for use.
type Runs struct{ list []*Run }

// join returns the run that a file continues, or else a new one. Each file gives a start of its own,
// which is late by as much as the server's writing lagged, so the run keeps that of the first.
func (r *Runs) join(name string, start time.Time, order uint64) *Run {
	distance := func(run *Run) uint64 { return max(order, run.read) - min(order, run.read) }
	var best *Run
	for _, run := range r.list {
		if run.folder == filepath.Dir(name) && run.joined < order && run.start.Sub(start).Abs() < maxLag &&
			(best == nil || distance(run) <= distance(best)) {
			best = run
		}
	}
	if best == nil {
		best = &Run{start: start, folder: filepath.Dir(name)}
		r.list = append(slices.Delete(r.list, 0, len(r.list)/maxRuns), best)
	}
	best.joined = order
	return best
}

// namedTime reads a name such as 1798539943010.bin, which is when the server began the file.
func namedTime(name string) (time.Time, bool) {
	digits, _, _ := strings.Cut(filepath.Base(name), ".")
	millis, err := strconv.ParseUint(digits, 10, 64)
	return time.UnixMilli(int64(millis)), err == nil && isMillis(millis)
}

// clues are what a file shows of the start of its recording. Each is zero until it has been seen.
type clues struct {
	// named is by the file's name, greeted by a hello's localTime, and clustered by the latest cluster time.
	named, greeted, clustered time.Time
}

func (c *clues) hear(offset time.Duration, message []byte) {
	var sample clock.Sample
	sample.Read(message)
	if sample.LocalTime != 0 && c.greeted.IsZero() {
		c.greeted = time.Unix(0, int64(sample.LocalTime-offset))
	}
	// A cluster time is that of an earlier write, so the latest start that any gives is the nearest.
	if start := time.Unix(0, int64(sample.ClusterTime-offset)); sample.ClusterTime != 0 && start.After(c.clustered) {
		c.clustered = start
	}
}

// start gives the best of them. Without any it reports false, and times count from 1970.
func (c *clues) start() (time.Time, bool) {
	switch {
	case !c.named.IsZero() && (c.greeted.IsZero() || c.named.Sub(c.greeted).Abs() < maxLag):
		return c.named, true
	case !c.greeted.IsZero():
		return c.greeted, true
	case !c.clustered.IsZero():
		return c.clustered, true
	}
	return time.Unix(0, 0), false
}
