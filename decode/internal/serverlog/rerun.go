package serverlog

import (
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/internal/logtext"
)

const (
	// maxRerun is how many entries a log may go back by and still be known to repeat itself.
	maxRerun = 1 << 16
	// maxShortRerun is that for a step so short that threads which write at once often make it.
	maxShortRerun = 1 << 10
)

// reruns knows the latest entries, to tell when one file gives some a second time:
// downloads that overlap and were joined, or a collector that reconnected.
type reruns struct {
	// keys is a ring, and count the number of entries that were ever put in it.
	keys  []uint64
	count int
}

// rerun is where a stream stands.
type rerun struct {
	last time.Time
	// active is set while the stream repeats itself, and next is then where to look for its next entry.
	active bool
	next   int
}

// repeats reports whether s has gone back to entries that were read before, and e is one of them.
func (r *reruns) repeats(s *stream, e *entry) bool {
	at, key := &s.rerun, e.Hash()
	if step := at.last.Sub(e.Time); step > logtext.MaxDisorder {
		at.active, at.next = true, 0
	} else if step > 0 && !at.active {
		at.active, at.next = true, r.count-maxShortRerun
	}
	if at.last = e.Time; at.active {
		if at.next, at.active = r.after(key, at.next); at.active {
			return true
		}
	}
	if len(r.keys) < maxRerun {
		r.keys = append(r.keys, key)
	} else {
		r.keys[r.count%maxRerun] = key
	}
	r.count++
	return false
}

// after returns the number of the entry after the first with this key, from number start on.
func (r *reruns) after(key uint64, start int) (next int, found bool) {
	for start = max(0, start, r.count-maxRerun); start < r.count; {
		part := r.keys[start%maxRerun:]
		part = part[:min(len(part), r.count-start)]
		if i := slices.Index(part, key); i >= 0 {
			return start + i + 1, true
		}
		start += len(part)
	}
	return 0, false
}
