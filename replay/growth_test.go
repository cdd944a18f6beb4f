package replay

import (
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/testutil/growthtest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
	"github.com/mongosleuth/mongosleuth/replay/settings"
)

// grow replays what step writes, size times, on the bundled server. Its time includes the writing.
func grow(b *testing.B, full int, step func(s story, i int)) { growWith(b, Options{}, full, step) }

func growWith(b *testing.B, options Options, full int, step func(s story, i int)) {
	growthtest.Run(b, full, func(b *testing.B, size int) {
		for b.Loop() {
			s := newStory(b)
			bundled, err := NewBundled(options)
			if err != nil {
				b.Fatal(err)
			}
			pass, matched := drive(bundled), 0
			for i := range size {
				if step(s, i); i%256 == 0 {
					matched += count(pass.feed(s.Take()), outcome.Matched)
				}
			}
			matched += count(pass.feed(s.Finish()), outcome.Matched)
			if matched += count(bundled.Flush(), outcome.Matched); matched < size {
				b.Fatalf("%d matched in %d steps", matched, size)
			}
		}
	})
}

func BenchmarkGrowthReplayedNamespaces(b *testing.B) {
	grow(b, 100_000, func(s story, i int) {
		s.a.Send(`{"insert": "c%d", "documents": [{"_id": 1}]}`, i).Reply(`{"n": 1}`)
	})
}

func BenchmarkGrowthReplayedOpenCursors(b *testing.B) {
	grow(b, 100_000, func(s story, i int) {
		if i == 0 {
			s.insert(2, `{"_id": 1}, {"_id": 2}`)
		}
		s.a.Send(`{"find": "c", "batchSize": 1}`).Batch(int64(i+1), `{"_id": 1}`)
	})
}

// Each of 10,000 connections has a write in flight at all times.
func BenchmarkGrowthReplayedRaces(b *testing.B) {
	var conns [10_000]*wiretest.Conn
	grow(b, 200_000, func(s story, i int) {
		slot := &conns[i%len(conns)]
		if i < len(conns) {
			*slot = s.Dial(wiretest.Client{})
			s.a.Send(`{"count": "d"}`).Reply(`{"n": 0}`)
		} else {
			(*slot).Reply(`{"n": 1}`)
		}
		(*slot).Send(`{"insert": "c", "documents": [{"_id": %d}]}`, i)
	})
}

// seedByMail shows a new document and reads it again, by a field whose index no reply lists.
func seedByMail(s story, i int) {
	for range 2 {
		s.a.Send(`{"find": "old", "filter": {"mail": "m%d"}}`, i).Batch(0, `{"_id": %d, "mail": "m%d"}`, i, i)
	}
}

func BenchmarkGrowthSeededDocuments(b *testing.B) { grow(b, 200_000, seedByMail) }

func BenchmarkGrowthForgottenDocuments(b *testing.B) {
	growWith(b, Options{Settings: settings.Settings{MaxMemory: 1_000_000}}, 200_000, seedByMail)
}

func BenchmarkGrowthStandIns(b *testing.B) {
	grow(b, 200_000, func(s story, i int) {
		s.a.Send(increment, i).Reply(updated)
		s.a.Send(increment, i).Reply(updated)
	})
}
