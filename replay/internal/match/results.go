package match

import (
	"bytes"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// MaxAhead is how many bytes of replayed documents one cursor may hold while
// they wait for their recorded counterparts.
const MaxAhead = 32 << 20

// Results compares the documents of one cursor as a single sequence, however
// either side cut it into batches.
type Results struct {
	// Paired, if set, is called with each recorded document and its counterpart.
	Paired func(recorded, replayed bsonx.Doc)
	// Oracle, if set, is asked whether the data left open a value that differs.
	Oracle Oracle

	matcher *Matcher
	command string
	promise *promise
	// events is set for a change stream, and namesOnly for a listing that asks for no more.
	events, namesOnly bool

	// waiting holds the replayed documents, of which left are not yet taken.
	waiting    []replayedDoc
	left, size int
	// No document before oldest is left. next is the first that is neither taken nor passed over.
	oldest, next int
	// The indexes cover waiting[:indexed]. They are built only once the order differs.
	byContent, byIdentity, byFixedPart map[uint64][]int
	indexed                            int
	// overflowed is set once documents were forgotten, so that a difference proves nothing.
	overflowed bool
	// lacking counts the recorded documents of earlier batches that have no counterpart and took none. lacked is the latest.
	lacking int
	lacked  bsonx.Doc
}

type replayedDoc struct {
	whole, compared bsonx.Doc
	taken           bool
}

// NewResults starts to compare the results of a request. views are the pipelines of the view that it reads, if any.
func (m *Matcher) NewResults(command string, request bsonx.Doc, views ...bsonx.Doc) *Results {
	return &Results{
		matcher: m, command: command, promise: promiseOf(command, bytes.Clone(request), views...),
		events:    mongo.ChangeStreamOptions(command, request) != nil,
		namesOnly: command == "listCollections" && bsonx.Truthy(bsonx.Get(request, "nameOnly")),
	}
}

// Waiting counts the replayed documents that no recorded one has claimed.
func (r *Results) Waiting() int { return r.left }

// Add takes a replayed batch.
func (r *Results) Add(batch bsonx.Doc) {
	if r.size > MaxAhead {
		r.keep(nil)
		r.overflowed = true
	}
	for _, value := range bsonx.Fields(batch) {
		if compared := r.reduce(bsonx.Nested(value), false); compared != nil {
			r.waiting = append(r.waiting, replayedDoc{whole: value.Data, compared: compared})
			r.left++
			r.size += len(value.Data)
		}
	}
}

// Take claims a counterpart for each document of a recorded batch, and
// returns the first difference, with a path relative to the batch. After the
// last batch no replayed document may be left. Take calls more to have another
// replayed batch added, which reports false if there is none.
func (r *Results) Take(batch bsonx.Doc, last bool, more func() bool) *Difference {
	defer r.tidy()
	fetch := func() bool { return !r.overflowed && more() }
	var (
		noted   = findings{thorough: r.matcher.thorough}
		missing []int
	)
	recorded := bsonx.Values(batch)
	for position, value := range recorded {
		d, found := r.takeEqual(bsonx.Nested(value), fetch)
		noted.add(d, position)
		if !found {
			missing = append(missing, position)
		}
	}
	// A document that has no counterpart must not take that of a later one.
	var unpaired []int
	for _, position := range missing {
		if whole := recorded[position].Data; r.sameIdentity(r.reduce(whole, true)) >= 0 {
			noted.add(r.takeNearest(whole, last), position)
		} else {
			unpaired = append(unpaired, position)
		}
	}
	for _, position := range unpaired {
		noted.add(r.takeNearest(recorded[position].Data, last), position)
	}
	if last && (noted.first == nil || noted.first.inOpenValue || noted.thorough) {
		for r.left == 0 && fetch() {
			continue
		}
		if i := r.firstLeft(); i >= 0 && r.left <= r.lacking {
			noted.add(r.takeNearest(r.lacked, last), len(recorded))
		} else if i >= 0 {
			extra := r.waiting[i].whole
			noted.add(&Difference{Kind: Membership, Replayed: bsonx.Document(extra), ReplayedDoc: extra}, len(recorded))
		}
	}
	if noted.first == nil {
		return nil
	}
	return noted.result(r.overflowed || r.promise.arbitrary || r.promise.holds(r.promise.spread, r.Oracle), r.promise.limited)
}

// takeEqual claims an equal document. It returns a difference if that is out of its place.
func (r *Results) takeEqual(whole bsonx.Doc, fetch func() bool) (_ *Difference, found bool) {
	doc := r.reduce(whole, true)
	if doc == nil {
		return nil, true
	}
	equal := func(i int) bool { return !r.waiting[i].taken && r.diff(doc, i) == nil }
	for {
		if r.next < len(r.waiting) && equal(r.next) {
			r.take(r.next, whole)
			return nil, true
		}
		r.index()
		if i, ok := r.find(r.byContent, hash(bsonx.Document(doc)), equal); ok {
			d := r.displaced(whole, doc, i)
			r.take(i, whole)
			return d, true
		}
		if r.promise.unique && r.sameIdentity(doc) >= 0 || !fetch() {
			return r.takeAlike(whole, doc)
		}
	}
}

// takeAlike claims a document that differs only in values that the pipeline may have left open.
func (r *Results) takeAlike(whole, doc bsonx.Doc) (_ *Difference, found bool) {
	if len(r.promise.open) == 0 {
		return nil, false
	}
	alike := func(i int) bool { return !r.waiting[i].taken && r.diffFixed(doc, i) == nil }
	i, ok := r.find(r.byFixedPart, hash(r.promise.fixedPart(bsonx.Document(doc))), alike)
	if !ok {
		return nil, false
	}
	var d *Difference
	if i != r.next {
		d = r.displaced(whole, doc, i)
	}
	if d == nil {
		d = r.diff(doc, i)
	}
	if d != nil && d.Kind != Order {
		d.Kind, d.RecordedDoc, d.ReplayedDoc = Content, whole, r.waiting[i].whole
		d.Open = r.promise.holds(r.promise.along(d.Path), r.Oracle)
		d.inOpenValue = d.Open
	}
	r.take(i, whole)
	return d, true
}

// displaced judges a document that was found at i rather than next in line.
func (r *Results) displaced(whole, doc bsonx.Doc, i int) *Difference {
	if i < r.next {
		return nil // It was passed over, and that was reported.
	}
	expected := r.waiting[r.next]
	tie := r.promise.tie(doc, expected.compared)
	if tie == tied {
		return nil
	}
	d := r.diff(doc, r.next)
	d.Kind, d.RecordedDoc, d.ReplayedDoc, d.Open = Order, whole, expected.whole, tie == perhapsTied
	r.next = i
	return d
}

// takeNearest describes a recorded document that has no equal, by the
// replayed one that stands in its place.
func (r *Results) takeNearest(whole bsonx.Doc, last bool) *Difference {
	doc := r.reduce(whole, true)
	_, identified := r.identity(doc)
	i, kind := r.sameIdentity(doc), Content
	if i < 0 {
		i = r.firstLeft()
		if i < 0 {
			return &Difference{Kind: Membership, Recorded: bsonx.Document(whole), RecordedDoc: whole}
		}
		kind = Membership
	}
	other := r.waiting[i]
	d := r.diffFixed(doc, i)
	if d == nil || kind == Membership && identified {
		d = &Difference{Recorded: bsonx.Document(whole), Replayed: bsonx.Document(other.whole)}
	}
	d.Kind, d.RecordedDoc, d.ReplayedDoc = kind, whole, other.whole
	if kind == Content && r.matcher.thorough {
		d.Further = r.otherFields(d, doc, other.compared)
	}
	d.Open = kind == Membership && r.promise.limited && r.promise.tie(doc, other.compared) != notTied
	switch {
	case kind == Membership && r.events: // A stream's other event may yet be claimed.
	case kind == Membership && identified && r.promise.unique && !last: // So may the other document, by a later batch.
		r.lacking, r.lacked = r.lacking+1, bytes.Clone(whole)
	default:
		r.take(i, whole)
	}
	return d
}

func (r *Results) diff(doc bsonx.Doc, i int) *Difference {
	return r.promise.diff(bsonx.Document(doc), bsonx.Document(r.waiting[i].compared), false)
}

// diffFixed is [Results.diff] for the values that are not open.
func (r *Results) diffFixed(doc bsonx.Doc, i int) *Difference {
	p := r.promise
	if len(p.open) == 0 {
		return r.diff(doc, i)
	}
	return p.diff(p.fixedPart(bsonx.Document(doc)), p.fixedPart(bsonx.Document(r.waiting[i].compared)), false)
}

func (r *Results) identity(doc bsonx.Doc) (h uint64, ok bool) {
	for _, name := range r.promise.identity {
		value := bsonx.Get(doc, name)
		h, ok = h*31+hash(value), ok || value.Type != bsonx.TypeMissing
	}
	return h, ok
}

// sameIdentity finds the replayed version of a document, or returns -1.
func (r *Results) sameIdentity(doc bsonx.Doc) int {
	h, ok := r.identity(doc)
	if !ok {
		return -1
	}
	r.index()
	candidates, anyType := r.untaken(r.byIdentity, h), r.promise.leniency
	anyType.anyNumberType = true
	for _, i := range candidates[:min(len(candidates), maxCandidates)] {
		differs := func(name string) bool {
			// As for MongoDB, the type of a number does not make another _id.
			return anyType.diff(bsonx.Get(doc, name), bsonx.Get(r.waiting[i].compared, name), false) != nil
		}
		if !r.waiting[i].taken && !slices.ContainsFunc(r.promise.identity, differs) {
			return i
		}
	}
	return -1
}

func (r *Results) find(index map[uint64][]int, h uint64, suits func(int) bool) (int, bool) {
	r.untaken(index, h)
	return takeFirst(index, h, suits)
}

// untaken returns the positions under a hash, from the first that is not taken.
func (r *Results) untaken(index map[uint64][]int, h uint64) []int {
	positions := index[h]
	for len(positions) > 0 && r.waiting[positions[0]].taken {
		positions = positions[1:]
		index[h] = positions
	}
	return positions
}

func (r *Results) index() {
	if r.byContent == nil {
		r.byContent, r.byIdentity, r.byFixedPart = map[uint64][]int{}, map[uint64][]int{}, map[uint64][]int{}
	}
	for ; r.indexed < len(r.waiting); r.indexed++ {
		if doc := r.waiting[r.indexed]; !doc.taken {
			h := hash(bsonx.Document(doc.compared))
			r.byContent[h] = append(r.byContent[h], r.indexed)
			if h, ok := r.identity(doc.compared); ok {
				r.byIdentity[h] = append(r.byIdentity[h], r.indexed)
			}
			if len(r.promise.open) > 0 {
				h := hash(r.promise.fixedPart(bsonx.Document(doc.compared)))
				r.byFixedPart[h] = append(r.byFixedPart[h], r.indexed)
			}
		}
	}
}

func (r *Results) firstLeft() int {
	for r.oldest < len(r.waiting) && r.waiting[r.oldest].taken {
		r.oldest++
	}
	if r.oldest == len(r.waiting) {
		return -1
	}
	return r.oldest
}

func (r *Results) take(i int, recorded bsonx.Doc) {
	doc := &r.waiting[i]
	doc.taken = true
	r.left--
	r.size -= len(doc.whole)
	for r.next < len(r.waiting) && r.waiting[r.next].taken {
		r.next++
	}
	if r.Paired != nil {
		r.Paired(recorded, doc.whole)
	}
}

// tidy lets go of the taken documents once they are the greater part.
func (r *Results) tidy() {
	if len(r.waiting) <= 2*r.left {
		return
	}
	passed := 0
	for _, doc := range r.waiting[:r.next] {
		if !doc.taken {
			passed++
		}
	}
	r.keep(slices.DeleteFunc(r.waiting, func(doc replayedDoc) bool { return doc.taken }))
	r.next = passed
}

func (r *Results) keep(docs []replayedDoc) {
	r.waiting, r.left, r.size = docs, len(docs), 0
	r.next, r.oldest, r.indexed, r.byContent, r.byIdentity, r.byFixedPart = 0, 0, 0, nil, nil, nil
	for _, doc := range docs {
		r.size += len(doc.whole)
	}
}
