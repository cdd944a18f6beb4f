package order

import "time"

// Bounds on the queue. When one is reached, the oldest request is replayed
// without waiting for its recorded reply.
const (
	maxQueued     = 1 << 15
	maxQueuedSize = 128 << 20
	MaxQueuedTime = 2 * time.Minute
)

// place is a position in the queue. It is vacant if its draft has moved on.
type place struct {
	draft *draft
	size  int
}

// queue puts drafts in the order of replay. A draft leaves it once it has ended
// and all before it have left.
type queue struct {
	places []place
	// passed counts the places that have left.
	passed int
	size   int
}

func (q *queue) placeOf(d *draft) *place { return &q.places[d.position-1-q.passed] }

// push gives a draft the last place, vacating any that it had.
func (q *queue) push(d *draft) {
	if d.position > 0 {
		q.placeOf(d).draft = nil
	}
	q.places = append(q.places, place{d, len(d.Body)})
	q.size += len(d.Body)
	d.position = q.passed + len(q.places)
}

// weigh adds a recorded reply to what a draft's place holds.
func (q *queue) weigh(d *draft) {
	q.placeOf(d).size += len(d.Op.Reply().Body)
	q.size += len(d.Op.Reply().Body)
}

// head returns the first draft, or nil.
func (q *queue) head() *draft {
	for len(q.places) > 0 && q.places[0].draft == nil {
		q.pop()
	}
	if len(q.places) == 0 {
		return nil
	}
	return q.places[0].draft
}

func (q *queue) pop() {
	q.size -= q.places[0].size
	q.places[0].draft = nil
	q.passed++
	q.places = q.places[1:]
}

// overdue reports whether the head may hold the queue no longer.
func (q *queue) overdue(head *draft, now time.Time) bool {
	return len(q.places) > maxQueued || q.size > maxQueuedSize || now.Sub(head.call.Request().At.Time) > MaxQueuedTime
}
