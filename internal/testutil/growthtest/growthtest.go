// Package growthtest runs a benchmark at two sizes, to show that its time and
// memory grow no faster than its job.
package growthtest

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

// Run runs job as the sub-benchmarks "tenth" and "full", and reports the
// greatest size of the heap in each, garbage included, as peak-MB.
func Run(b *testing.B, full int, job func(b *testing.B, size int)) {
	b.Run("tenth", func(b *testing.B) { measure(b, full/10, job) })
	b.Run("full", func(b *testing.B) { measure(b, full, job) })
}

func measure(b *testing.B, size int, job func(*testing.B, int)) {
	runtime.GC()
	done, peak := make(chan struct{}), make(chan uint64, 1)
	go func() { peak <- watchHeap(done) }()
	defer func() {
		close(done)
		b.ReportMetric(float64(<-peak)/1e6, "peak-MB")
	}()
	job(b, size)
}

func watchHeap(done <-chan struct{}) (peak uint64) {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for running := true; running; {
		select {
		case <-done:
			running = false
		case <-time.After(5 * time.Millisecond):
		}
		metrics.Read(sample)
		peak = max(peak, sample[0].Value.Uint64())
	}
	return peak
}
