// Package align works out, from a first reading of the inputs, which of them
// show the same traffic and how far apart their clocks are.
//
// Each file leaves a bounded sample of marks, which are hashes of its packets
// and messages, and every mark of a later file is looked up among them
// (survey.go, marks.go). The marks that two files share decide how they are
// related (relation.go), and the relations give a [Plan] (plan.go).
//
// How far two clocks may differ depends on what the inputs share:
//
//   - a packet with its TCP timestamp, a TLS record, a hello reply or a reply with a cluster time: any amount.
//   - only sequence numbers, or exchanges in a session: 10 minutes.
//   - only other exchanges, eight or more in the same rhythm: less than the time that they overlap.
package align

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/internal/clock"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

const (
	// maxMarks is shared by the files, of which each keeps between minFileMarks and maxFileMarks.
	maxMarks     = 1 << 18
	minFileMarks = 32
	maxFileMarks = 1 << 13
	// maxHolders bounds the files that are remembered for one mark.
	maxHolders = 8
	// openingStep thins out the samples of a file's opening, after the first few.
	openingStep = 250 * time.Millisecond
)

// Survey gathers what the files have in common. Read the small ones first:
// their marks are the densest, and all of a later file is held against them.
type Survey struct {
	quota     int
	files     []*File
	marks     map[uint64][]*mark
	relations []relation
}

// New returns a survey of that many files.
func New(files int) *Survey {
	quota := min(max(maxMarks/max(files, 1), minFileMarks), maxFileMarks)
	return &Survey{quota: quota, marks: map[uint64][]*mark{}}
}

// File takes what one input shows. Its times are those of the input, less the steps of its clock.
type File struct {
	survey *Survey
	number int
	// source is packets or a server's own recording. The lower shows more, and is preferred.
	source wire.Source

	// first is the time of the first record and last that of the last. shift was added to the last.
	first, last, shift time.Duration
	records, messages  int
	exchanges, partial int
	// stamped is set by a TCP timestamp, sealed by TLS that cannot be opened, and gaps by lost bytes.
	stamped, sealed, gaps bool
	// skew is how far the first server to say so was ahead of the file, if greeted is set.
	skew    time.Duration
	greeted bool
	// echoes is set if the file itself shows an exchange on two connections.
	echoes bool

	// opening and clocks are what it takes to tell whether one file goes on where another ends.
	opening []clock.Sample
	clocks  *clock.Tracker

	*reading
}

// reading is what a file needs only until its end.
type reading struct {
	// head has the first marks, tail the latest, and body a fair sample of those after the head.
	head, body, tail []mark
	count            int
	random           *rand.Rand
	// hits has this file's copy of each mark of an earlier file.
	hits map[*mark]mark
	// early has the marks in which echoes are looked for.
	early map[uint64]mark
}

// Begin starts the next file. The one before must have ended.
func (s *Survey) Begin(source wire.Source) *File {
	f := &File{survey: s, number: len(s.files), source: source, reading: &reading{
		random: rand.New(rand.NewPCG(1, 2)), hits: map[*mark]mark{}, early: map[uint64]mark{},
	}}
	s.files = append(s.files, f)
	return f
}

// Greeted reports whether a server has shown its clock.
func (f *File) Greeted() bool { return f.greeted }

func (f *File) add(m mark) {
	m.file = f.number
	for _, earlier := range f.survey.marks[m.key] {
		if hit, ok := f.hits[earlier]; !ok || hit.conn != earlier.conn && m.conn == earlier.conn {
			f.hits[earlier] = m
		}
	}
	quota := f.survey.quota
	if len(f.head) < quota/4 {
		f.head = append(f.head, m)
		return
	}
	if len(f.tail) < quota/4 {
		f.tail = append(f.tail, m)
	} else {
		f.tail[f.count%len(f.tail)] = m
	}
	if f.count++; len(f.body) < quota/2 {
		f.body = append(f.body, m)
	} else if at := f.random.IntN(f.count); at < len(f.body) {
		f.body[at] = m
	}
}

// End finishes a file, given its clocks.
func (f *File) End(clocks *clock.Tracker) {
	s := f.survey
	clocks.Trim(s.quota / 8)
	f.clocks, f.shift = clocks, clocks.Shift
	shared := map[int][]match{}
	for earlier, own := range f.hits {
		shared[earlier.file] = append(shared[earlier.file], match{*earlier, own})
	}
	for _, other := range slices.Sorted(maps.Keys(shared)) {
		matches := shared[other]
		slices.SortFunc(matches, func(x, y match) int { return cmp.Or(cmp.Compare(x.a.at, y.a.at), cmp.Compare(x.b.at, y.b.at)) })
		if r := relate(s.files[other], f, matches); r.kind != unrelated {
			s.relations = append(s.relations, r)
		}
	}
	kept := slices.Concat(f.head, f.body, f.tail)
	for i := range kept {
		holders := s.marks[kept[i].key]
		if n := len(holders); n == 0 || n < maxHolders && holders[n-1].file != f.number {
			s.marks[kept[i].key] = append(holders, &kept[i])
		}
	}
	f.reading = nil
}
