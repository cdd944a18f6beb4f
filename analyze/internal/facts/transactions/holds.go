package transactions

import (
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

type hold struct {
	target
	since time.Time
}

// document is a target that has an _id.
type document struct{ namespace, id uint64 }

func (t *target) document() document { return document{t.namespace, t.id} }

// holds is the documents that one transaction has written.
type holds struct {
	all []hold
	// byID has when each document with a known _id was first written.
	byID map[document]time.Time
	// loose has those that another _id does not rule out: the ones without an _id, and each collection's first insert.
	loose []hold
}

func (h *holds) add(next hold) {
	h.all = append(h.all, next)
	if next.id == 0 || next.insert && !slices.ContainsFunc(h.loose, func(other hold) bool { return other.insert && other.namespace == next.namespace }) {
		h.loose = append(h.loose, next)
	}
	if _, known := h.byID[next.document()]; known || next.id == 0 {
		return
	}
	if h.byID == nil {
		h.byID = map[document]time.Time{}
	}
	h.byID[next.document()] = next.since
}

// like says how like a target the documents are that were held at a time.
func (h *holds) like(t *target, at time.Time) (best likeness) {
	candidates := h.all
	if t.id != 0 {
		if since, known := h.byID[t.document()]; known && !since.After(at) {
			return same
		}
		candidates = h.loose
	}
	for i := range candidates {
		if !candidates[i].since.After(at) {
			best = max(best, t.like(candidates[i].target))
		}
	}
	return best
}

// want is a document that an operation writes.
type want struct {
	target
	statement int
	in        mongo.Namespace
}

// wantsOf returns the documents of an operation's statements. They are valid until the next call.
func (s *Transactions) wantsOf(op *history.Op) []want {
	var room [4]target
	s.wants = s.wants[:0]
	for i, st := range op.Statements() {
		for _, each := range appendTargets(room[:0], &st) {
			s.wants = append(s.wants, want{each, i, st.Namespace})
		}
	}
	return s.wants
}

// mayHold is false where no transaction can hold the same document.
func (s *Transactions) mayHold(w want) bool {
	return s.holders[w.document()] > 0 || len(w.conditions()) > 0
}

func (s *Transactions) hold(t *Transaction, h hold) {
	t.holds.add(h)
	s.holds++
	s.holders[h.document()]++
}

func (s *Transactions) release(t *Transaction) {
	for _, h := range t.holds.all {
		if s.holders[h.document()]--; s.holders[h.document()] == 0 {
			delete(s.holders, h.document())
		}
	}
	s.holds -= len(t.holds.all)
	t.holds = holds{}
}

// holding finds the statement that is most like a document which the transaction held at a time.
func (t *Transaction) holding(wants []want, at time.Time) (statement int, best likeness, named bool) {
	for i := range wants {
		w := &wants[i]
		like := t.holds.like(&w.target, at)
		if t.holdsMore || t.Older {
			like = max(like, possible)
		}
		if like > best && (t.Older || t.uses(w.in)) {
			statement, best, named = w.statement, like, w.named() && !w.insert
		}
		if best == same {
			break
		}
	}
	return statement, best, named
}
