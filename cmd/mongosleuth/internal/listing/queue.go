package listing

import (
	"context"

	"golang.org/x/sync/semaphore"
)

// The bounds on what waits to be written. What a [Picker] has held back comes all at once,
// and the reading should go on while that is written.
const (
	parcelPicks    = 512
	maxQueued      = 64
	maxQueuedBytes = maxHeldBytes / 2
)

// queue takes picked events to a goroutine that writes them.
type queue struct {
	parcels chan parcel
	room    *semaphore.Weighted
	// spare takes the memory of a parcel back, to be filled again.
	spare   chan []Picked
	written chan error
	filling parcel
}

// parcel is picked events, and the memory of their messages.
type parcel struct {
	picks []Picked
	bytes int64
}

// weight is the room that it takes. One that is larger than the queue waits there alone.
func (p *parcel) weight() int64 { return min(p.bytes, maxQueuedBytes) }

// newQueue calls write with the events of each parcel until it fails, and then calls failed.
func newQueue(write func([]Picked) error, failed func()) *queue {
	q := &queue{
		parcels: make(chan parcel, maxQueued), room: semaphore.NewWeighted(maxQueuedBytes),
		spare: make(chan []Picked, maxQueued+2), written: make(chan error),
	}
	go func() {
		var err error
		for each := range q.parcels {
			q.room.Release(each.weight()) // The queue fills again while this one is written.
			if err == nil {
				err = write(each.picks)
			}
			if err != nil {
				failed()
			}
			clear(each.picks)
			q.spare <- each.picks[:0]
		}
		q.written <- err
	}()
	return q
}

func (q *queue) add(p Picked) {
	if len(q.filling.picks) == parcelPicks {
		q.send()
	}
	q.filling.picks, q.filling.bytes = append(q.filling.picks, p), q.filling.bytes+int64(p.size)
}

// send queues what was added since the last call.
func (q *queue) send() {
	_ = q.room.Acquire(context.Background(), q.filling.weight()) // Only its context could fail it.
	q.parcels <- q.filling
	select {
	case picks := <-q.spare:
		q.filling = parcel{picks: picks}
	default:
		q.filling = parcel{picks: make([]Picked, 0, parcelPicks)}
	}
}

// close waits for all that was sent to be written, and returns the first error.
func (q *queue) close() error {
	close(q.parcels)
	return <-q.written
}
