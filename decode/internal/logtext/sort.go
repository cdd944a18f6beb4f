package logtext

import (
	"cmp"
	"container/heap"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"io"
	"slices"
	"time"

	"github.com/klauspost/compress/snappy"

	"github.com/mongosleuth/mongosleuth/internal/spill"
)

const (
	// runSize is how many bytes of entries are sorted in memory, and blockSize how many of a run are read back at once.
	runSize   = 16 << 20
	blockSize = 32 << 10
	// entryCost is charged for each entry beside its text.
	entryCost = 192
)

// Sorter yields the entries of a [Scanner] oldest first. Once a text has shown that it is so already,
// it passes through. Any other is read to its end first, in sorted runs that wait in a temporary file.
type Sorter struct {
	scanner *Scanner
	order   Order
	runSize int
	// gathered is set once entries are handed out. err follows them, and is nil if the scanner has more.
	gathered bool
	err      error

	batch      []sorted
	batchBytes int
	count      int64
	cursors    map[string]*cursor
	file       spill.File
	runs       runs

	// moment is the time of the last entry handed out, and stretches has the stretch of each with that time.
	moment    time.Time
	stretches map[uint64]int64
}

// sorted is an entry with its place in the order.
type sorted struct {
	Entry
	key, tie int64
	// stretch numbers the parts of a text that go one way. An entry that two of them have is a copy.
	stretch int64
}

func (a *sorted) compare(b *sorted) int {
	return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.tie, b.tie))
}

// cursor is where an origin stands.
type cursor struct {
	at      time.Time
	stretch int64
}

// NewSorter reads from a scanner. Close it when done.
func NewSorter(scanner *Scanner) *Sorter {
	return &Sorter{scanner: scanner, runSize: runSize, cursors: map[string]*cursor{}, stretches: map[uint64]int64{}}
}

// Close removes the temporary file.
func (s *Sorter) Close() { s.file.Close() }

// Next is like [Scanner.Next].
func (s *Sorter) Next(e *Entry) error {
	if !s.gathered {
		s.gathered, s.err = true, s.gather()
	}
	for len(s.runs) > 0 {
		first := s.runs[0]
		next := first.entries[0]
		if first.entries = first.entries[1:]; len(first.entries) == 0 {
			if err := first.load(&s.file); err != nil {
				s.runs, s.err = nil, err
				break
			}
		}
		if len(first.entries) == 0 {
			heap.Pop(&s.runs)
		} else {
			heap.Fix(&s.runs, 0)
		}
		if !s.repeats(&next) {
			*e = next.Entry
			return nil
		}
	}
	if s.err != nil {
		return s.err
	}
	return s.scanner.Next(e)
}

func (s *Sorter) gather() (err error) {
	for err == nil && !s.order.Settled() {
		var next sorted
		if err = s.scanner.Next(&next.Entry); err != nil {
			break
		}
		s.order.Add(&next.Entry)
		s.batch, s.batchBytes = append(s.batch, next), s.batchBytes+len(next.Text)+entryCost
		if s.batchBytes >= s.runSize && s.order.sampled {
			err = s.writeRun()
		}
	}
	if len(s.runs) > 0 && len(s.batch) > 0 {
		err = cmp.Or(s.writeRun(), err)
	} else if len(s.batch) > 0 {
		s.sortBatch()
		s.runs = append(s.runs, &run{entries: s.batch})
	}
	s.batch = nil
	heap.Init(&s.runs)
	return err
}

// sortBatch keeps each origin in the server's own order, which its times alone do not give, wherever the text has that or its reverse.
func (s *Sorter) sortBatch() {
	rearranged, backwards := s.order.Rearranged(), s.order.downs > 3*s.order.ups
	for i := range s.batch {
		e := &s.batch[i]
		c := s.cursors[e.Origin]
		if c == nil {
			if c = (&cursor{at: e.Time}); len(s.cursors) < maxOrigins {
				s.cursors[e.Origin] = c
			}
		}
		s.count++
		switch step := e.Time.Sub(c.at); {
		case !rearranged:
			c.at = later(c.at, e.Time)
		case backwards && step > MaxDisorder, !backwards && step < -MaxDisorder:
			c.at, c.stretch = e.Time, s.count
		case backwards:
			c.at = earlier(c.at, e.Time)
		default:
			c.at = e.Time
		}
		if e.key, e.tie, e.stretch = c.at.UnixMilli(), s.count, c.stretch; rearranged && backwards {
			e.tie = -s.count
		}
	}
	slices.SortFunc(s.batch, func(a, b sorted) int { return a.compare(&b) })
}

var seed = maphash.MakeSeed()

// repeats reports whether another stretch has just given this entry, as downloads do that overlap.
func (s *Sorter) repeats(e *sorted) bool {
	if !s.order.Rearranged() {
		return false
	}
	if e.Time.Sub(s.moment).Abs() > MaxDisorder || len(s.stretches) > runSize/entryCost {
		s.moment = e.Time
		clear(s.stretches)
	}
	key := maphash.String(seed, e.Text) + maphash.String(seed, e.Origin)
	stretch, seen := s.stretches[key]
	if !seen {
		s.stretches[key] = e.stretch
	}
	return seen && stretch != e.stretch
}

func (s *Sorter) writeRun() error {
	s.sortBatch()
	r := new(run)
	var block []byte
	for i, e := range s.batch {
		for _, n := range []int64{e.key, e.tie, e.stretch, e.Line, int64(len(e.Origin)), int64(len(e.Text))} {
			block = binary.AppendVarint(block, n)
		}
		if block = append(append(block, e.Origin...), e.Text...); len(block) >= blockSize || i == len(s.batch)-1 {
			offset, err := s.file.Add(snappy.Encode(nil, block))
			if err != nil {
				s.batch = nil
				return err
			}
			r.blocks, block = append(r.blocks, offset), block[:0]
		}
	}
	clear(s.batch)
	s.batch, s.batchBytes = s.batch[:0], 0
	err := r.load(&s.file)
	if err == nil {
		s.runs = append(s.runs, r)
	}
	return err
}

// run is sorted entries: some in memory, and then blocks of the temporary file.
type run struct {
	entries []sorted
	blocks  []int64
}

// load reads the next block, if there is one.
func (r *run) load(file *spill.File) error {
	if r.entries = nil; len(r.blocks) == 0 {
		return nil
	}
	stored, err := file.Read(r.blocks[0])
	block, decodeErr := snappy.Decode(nil, stored)
	if err = cmp.Or(err, decodeErr); errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	for r.blocks = r.blocks[1:]; err == nil && len(block) > 0; {
		var numbers [6]int64
		for i := range numbers {
			n, size := binary.Varint(block)
			numbers[i], block = n, block[size:]
		}
		e, origin, size := sorted{key: numbers[0], tie: numbers[1], stretch: numbers[2]}, numbers[4], numbers[5]
		e.parse(string(block[origin : origin+size]))
		e.Line, e.Origin, block = numbers[3], string(block[:origin]), block[origin+size:]
		r.entries = append(r.entries, e)
	}
	return err
}

// runs is a heap, with the run whose next entry is first at the top.
type runs []*run

func (h runs) Len() int           { return len(h) }
func (h runs) Less(i, j int) bool { return h[i].entries[0].compare(&h[j].entries[0]) < 0 }
func (h runs) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *runs) Push(r any)        { *h = append(*h, r.(*run)) }

func (h *runs) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
