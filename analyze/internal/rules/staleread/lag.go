package staleread

import (
	"time"

	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

const (
	// maxBacklog bounds the missed writes that are kept for one server, of which there is one in each second.
	maxBacklog = 600
	// idlePause is the longest that the oplog of an idle primary stands still.
	idlePause = 20 * time.Second
)

// backlog holds writes that a server has been seen to lack, oldest first.
type backlog struct{ missed []missed }

type missed struct {
	stamp mongo.Stamp
	acked time.Time
}

// lag is the least that a server is behind, given a write that it lacks and the time of its own data.
// The difference between the two stamps would overstate it after a pause in the writes.
func (b *backlog) lag(w missed, own mongo.Stamp, now time.Time) time.Duration {
	if own == 0 || w.stamp == 0 {
		return now.Sub(w.acked)
	}
	for len(b.missed) > 0 && b.missed[0].stamp <= own {
		b.missed = b.missed[1:]
	}
	if n := len(b.missed); n == 0 || n < maxBacklog && w.stamp.Sub(b.missed[n-1].stamp) > 0 {
		b.missed = append(b.missed, w)
	}
	return max(now.Sub(w.acked), now.Sub(b.missed[0].acked), w.stamp.Sub(own)-idlePause)
}
