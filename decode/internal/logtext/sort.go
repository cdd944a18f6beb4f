package logtext

import (
	"cmp"
	"container/heap"
	"encoding/binary"
	"errors"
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
	// foresight is how many bytes of entries must be in order before the rest is taken to be.
	foresight = 8 << 20
	// maxParts bounds the numbers of an origin's parts, which then begin again.
	maxParts = 256
	// entryCost is charged for each entry beside its text.
	entryCost = 192
)

// Sorter yields the entries of a [Scanner] oldest first. Once a text has shown that it is so already,
// it passes through. Any other is read to its end first, in sorted runs that wait in a temporary file.
type Sorter struct {
	scanner *Scanner
	order   Order
	runSize int
	// unordered is set if the text is known to need sorting.
	unordered bool
	parted    bool
	// gathered is set once entries are handed out. err follows them, and is nil if the scanner has more.
	gathered bool
	err      error

	batch      []sorted
	batchBytes int
	count      int64
	cursors    map[string]*cursor
	file       spill.File
	runs       runs
}

// sorted is an entry with its place in the order.
type sorted struct {
	Entry
	key, tie int64
}

func (a *sorted) compare(b *sorted) int {
	return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.tie, b.tie))
}

// cursor is where an origin stands.
type cursor struct {
	// began and at are the first and the latest place in its current part.
	began, at time.Time
	part      int
	// ends has the time of the latest entry of each part.
	ends []time.Time
}

// NewSorter reads from a scanner, to its end if the text is known to be unordered. Close it when done.
func NewSorter(scanner *Scanner, unordered bool) *Sorter {
	return &Sorter{scanner: scanner, runSize: runSize, unordered: unordered, cursors: map[string]*cursor{}}
}

// Several reports whether the text has several origins or parts.
func (s *Sorter) Several() bool { return len(s.cursors) > 1 || s.parted }

// End is the time of the latest entry in a part of an origin, or zero if that is not known.
func (s *Sorter) End(origin string, part int) (end time.Time) {
	if c := s.cursors[origin]; c != nil && s.err != nil {
		end = c.ends[part]
	}
	return end
}

// Close removes the temporary file.
func (s *Sorter) Close() { s.file.Close() }

// Next is like [Scanner.Next].
func (s *Sorter) Next(e *Entry) error {
	if !s.gathered {
		s.gathered, s.err = true, s.gather()
	}
	if len(s.runs) > 0 {
		first := s.runs[0]
		next := first.entries[0]
		if first.entries = first.entries[1:]; len(first.entries) == 0 {
			if err := first.load(&s.file); err != nil {
				s.runs, s.err = nil, err
				return err
			}
		}
		if len(first.entries) == 0 {
			heap.Pop(&s.runs)
		} else {
			heap.Fix(&s.runs, 0)
		}
		*e = next.Entry
		return nil
	}
	if s.err != nil {
		return s.err
	}
	return s.scanner.Next(e)
}

func (s *Sorter) gather() (err error) {
	for err == nil && (s.unordered || !s.order.Settled() || s.batchBytes < foresight) {
		var next sorted
		if err = s.scanner.Next(&next.Entry); err != nil {
			break
		}
		next.Detach()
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
	direction := time.Duration(1)
	if s.order.Rearranged() {
		if direction = 0; s.order.downs > 3*s.order.ups {
			direction = -1
		}
	}
	for i := range s.batch {
		e := &s.batch[i]
		c := s.cursors[e.Origin]
		if c == nil {
			if c = (&cursor{began: e.Time, at: e.Time, ends: make([]time.Time, 1)}); len(s.cursors) < maxOrigins {
				s.cursors[e.Origin] = c
			}
		}
		c.advance(e.Time, direction)
		s.count, s.parted = s.count+1, s.parted || c.part > 0
		if e.key, e.tie, e.Part = c.at.UnixMilli(), s.count, c.part; direction < 0 {
			e.tie = -s.count
		}
	}
	slices.SortFunc(s.batch, func(a, b sorted) int { return a.compare(&b) })
}

// advance never moves against the direction of the text, except at a seam. That is 1, -1, or 0 for none.
func (c *cursor) advance(to time.Time, direction time.Duration) {
	if step := direction * to.Sub(c.at); step >= 0 {
		c.at = to
	} else if isSeam(-step, c.at.Sub(c.began).Abs()) {
		c.began, c.at, c.part = to, to, (c.part+1)%maxParts
	}
	if c.part == len(c.ends) {
		c.ends = append(c.ends, to)
	}
	c.ends[c.part] = later(c.ends[c.part], to)
}

func (s *Sorter) writeRun() error {
	s.sortBatch()
	r := new(run)
	var block []byte
	for i, e := range s.batch {
		for _, n := range []int64{e.key, e.tie, int64(e.Part), e.Line, int64(len(e.Origin)), int64(len(e.Text))} {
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
		e, origin, size := sorted{key: numbers[0], tie: numbers[1]}, numbers[4], numbers[5]
		e.parse(string(block[origin : origin+size]))
		e.Part, e.Line, e.Origin, block = int(numbers[2]), numbers[3], string(block[:origin]), block[origin+size:]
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
