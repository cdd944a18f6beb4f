package logtext

import "time"

const (
	// The order of a log is judged from its first entries: at least minSample over minSampleTime, in at most maxSample bytes.
	minSample     = 512
	minSampleTime = 10 * time.Second
	maxSample     = 8 << 20
	// MaxDisorder is how far threads that write at once can put their entries out of order.
	MaxDisorder = time.Second
	// MaxStep is how far a clock that is set takes a log back, at the most. Further back, files were joined.
	MaxStep = time.Minute
	// maxJumps is how many steps back in a sample can be chance.
	maxJumps = 3
	// maxOrigins bounds the servers of one file whose order is followed.
	maxOrigins = 4096
)

// Order learns how the entries of a text are arranged. Its zero value is ready for use.
type Order struct {
	// Earliest is the time of the entry that comes first once they are in order.
	Earliest time.Time
	latest   time.Time
	spans    map[string]*span
	// The sample counts each origin's steps in time: all, those past its extremes so far, and those back by over MaxDisorder.
	// Of those, the short ones show a text that is sorted by whole seconds.
	entries, bytes, ups, downs, highs, lows, jumps, shortJumps int
	sampled                                                    bool
	// named is set if entries have an origin, and blocks if those of one origin stand after later ones of another.
	named, blocks bool
	// joined is set by a seam.
	joined bool
}

type span struct{ last, min, max time.Time }

// Add takes the next entry as it stands in the text.
func (o *Order) Add(e *Entry) {
	if o.spans == nil {
		o.spans, o.Earliest = map[string]*span{}, e.Time
	}
	s := o.spans[e.Origin]
	if s == nil {
		if s = (&span{e.Time, e.Time, e.Time}); len(o.spans) < maxOrigins {
			o.spans[e.Origin] = s
		}
	}
	if !o.sampled {
		o.sample(s, e)
	}
	o.joined = o.joined || isSeam(s.max.Sub(e.Time), s.max.Sub(s.min))
	s.last, s.min, s.max = e.Time, earlier(s.min, e.Time), later(s.max, e.Time)
	o.named, o.blocks = o.named || e.Origin != "", o.blocks || o.latest.Sub(s.max) > MaxDisorder
	o.latest = later(o.latest, e.Time)
	if !o.sampled || o.Unordered() {
		o.Earliest = earlier(o.Earliest, e.Time)
	}
}

// isSeam reports whether a step against the direction of a text is where another file was joined to it, given the time that it has covered.
func isSeam(step, covered time.Duration) bool {
	return step > MaxStep || step > MaxDisorder && 2*step >= covered
}

func (o *Order) sample(s *span, e *Entry) {
	count := func(n *int, happened bool) {
		if happened {
			*n++
		}
	}
	count(&o.ups, e.Time.After(s.last))
	count(&o.downs, e.Time.Before(s.last))
	count(&o.highs, e.Time.After(s.max))
	count(&o.lows, e.Time.Before(s.min))
	count(&o.jumps, s.last.Sub(e.Time) > MaxDisorder)
	count(&o.shortJumps, s.last.Sub(e.Time) > MaxDisorder && s.last.Sub(e.Time) <= 2*time.Second)
	o.entries, o.bytes = o.entries+1, o.bytes+len(e.Text)
	o.sampled = o.bytes >= maxSample || o.entries >= minSample && o.latest.Sub(o.Earliest) >= minSampleTime
}

// Settled reports whether the text seems to be one server's own log, in its order.
func (o *Order) Settled() bool { return o.sampled && !o.named && !o.Unordered() }

// Unordered reports whether the entries so far need sorting.
func (o *Order) Unordered() bool { return o.blocks || o.joined || o.Rearranged() }

// Joined reports whether the text is several files, each oldest first.
func (o *Order) Joined() bool { return o.joined && !o.Rearranged() }

// Rearranged reports whether even one server's entries are not as it wrote them, but newest first or in no order.
func (o *Order) Rearranged() bool {
	return o.lows > o.highs || o.shortJumps > maxJumps || o.jumps > max(maxJumps, o.entries/20)
}

// End is the time of an origin's latest entry, or zero if that is not known. It takes the whole text to have been added.
func (o *Order) End(origin string) (end time.Time) {
	if s := o.spans[origin]; s != nil {
		end = s.max
	}
	return end
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
