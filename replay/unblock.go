package replay

import (
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// stallLimit is how long an op may run before open transactions are suspected of blocking it.
const stallLimit = time.Second

// unblock keeps a replay from hanging on itself. A write can meet a
// transaction on the target that it just missed in the recording. It then
// waits for the commit, while the commit waits its turn behind the write. So
// once an op stalls, idle transactions go on out of turn, on spare connections.
func (p *pass) unblock() {
	now := time.Now()
	if now.Before(p.nextCheck) {
		p.wakeAt(p.nextCheck)
		return
	}
	var stalled []*op
	for o, began := range p.running {
		if recorded, _ := o.x.Latency(); now.Sub(began) > stallLimit+recorded && !o.awaited() {
			stalled = append(stalled, o)
		}
	}
	p.wakeAt(now.Add(stallLimit / 4))
	if len(stalled) == 0 {
		p.nextCheck = now.Add(stallLimit / 4)
		return
	}
	for txn := range p.transactions {
		if txn.busy || len(txn.unstarted) == 0 || p.dueTime(txn.unstarted[0]).After(now) {
			continue
		}
		next := txn.unstarted[0]
		for _, o := range append(stalled, next) {
			o.suspect(outcome.Overtaken)
			o.tangled = o.tangled || o.writes()
		}
		p.launch(next, &link{})
	}
}

// A replay gives up after maxTimeouts in a row: each of a request sent after the
// last had timed out, with fewer than healthyReplies between the two.
const (
	maxTimeouts    = 5
	healthyReplies = 100
)

// timeouts notices a target that takes connections but has stopped working, as
// one does that is locked for a backup. Waiting out every request would take days.
type timeouts struct {
	inRow, replies int
	last           time.Time
}

func (t *timeouts) note(r *result, sent time.Time) error {
	switch {
	case r.lapse != outcome.Timeout:
		if t.replies++; t.replies == healthyReplies {
			t.inRow = 0
		}
	case sent.After(t.last):
		t.inRow, t.replies, t.last = t.inRow+1, 0, time.Now()
	}
	if t.inRow < maxTimeouts {
		return nil
	}
	return fmt.Errorf("the target left %d requests in a row unanswered, so the replay stopped; if it is only slow, raise --timeout", t.inRow)
}
