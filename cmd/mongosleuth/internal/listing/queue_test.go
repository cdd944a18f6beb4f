package listing

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
)

func TestTheQueueHoldsFewLargeBatchesAndManySmallOnes(t *testing.T) {
	// One more batch is with the writer.
	for size, want := range map[int32]int{1: maxQueued + 1, maxQueuedBytes / 4: 5, 2 * maxQueuedBytes: 2} {
		synctest.Test(t, func(t *testing.T) {
			const batches = 2 * maxQueued
			resume, sent, written := make(chan struct{}), 0, int64(0)
			q := newQueue(func(picks []Picked) error {
				<-resume
				if written++; len(picks) != 1 || picks[0].At.Frame != written {
					t.Errorf("batch %d is %+v", written, picks)
				}
				return nil
			}, func() { t.Error("the queue has failed") })
			go func() {
				for ; sent < batches; sent++ {
					p := Picked{size: size}
					p.At.Frame = int64(sent + 1)
					q.add(p)
					q.send()
				}
			}()
			if synctest.Wait(); sent != want {
				t.Errorf("%d batches of %d bytes were taken while the output stood still, want %d", sent, size, want)
			}
			close(resume)
			synctest.Wait()
			if err := q.close(); err != nil || written != batches {
				t.Errorf("%d batches were written, and the error is %v", written, err)
			}
		})
	}
}

func TestTheQueueDrainsAfterAnError(t *testing.T) {
	full, writes, stopped := errors.New("the disk is full"), 0, false
	q := newQueue(func([]Picked) error { writes++; return full }, func() { stopped = true })
	for range 2 * maxQueued {
		q.add(Picked{size: maxQueuedBytes})
		q.send()
	}
	if err := q.close(); !errors.Is(err, full) || writes != 1 || !stopped {
		t.Errorf("the error is %v after %d writes, and stopped is %v", err, writes, stopped)
	}
}

func TestTheQueueSplitsWhatComesAtOnce(t *testing.T) {
	var lengths []int
	q := newQueue(func(picks []Picked) error { lengths = append(lengths, len(picks)); return nil }, nil)
	for range 2*parcelPicks + 1 {
		q.add(Picked{})
	}
	q.send()
	if err := q.close(); err != nil || !slices.Equal(lengths, []int{parcelPicks, parcelPicks, 1}) {
		t.Errorf("the parcels have %v events, and the error is %v", lengths, err)
	}
}
