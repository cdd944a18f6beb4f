package replay

import (
	"slices"
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

func TestTraceFindsTheWritesThatHitADocument(t *testing.T) {
	const (
		no, maybe, yes = outcome.NoHit, outcome.PossibleHit, outcome.CertainHit
		many           = `{"update": %q, "updates": [{"q": {"k": %d}, "u": {"$inc": {"n": 1}}, "multi": true}]%s}`
		one            = `{"update": %q, "updates": [{"q": {"k": 1}, "u": {"$inc": {"n": 1}}}]}`
		modified       = `{"n": 1, "nModified": 1}`
	)
	for name, c := range map[string]struct {
		play func(story)
		want []outcome.Hit
	}{
		"by filter": {func(s story) {
			s.a.Send(many, "c", 2, "").Reply(modified)
			s.a.Send(many, "c", 1, "").Reply(modified)
			s.a.Send(one, "c").Reply(modified)
			s.a.Send(`{"delete": "c", "deletes": [{"q": {}, "limit": 0}]}`).Reply(`{"n": 2}`)
			s.a.Send(many, "c", 1, "").Reply(`{"n": 0, "nModified": 0}`)
		}, []outcome.Hit{no, yes, yes, yes, no}},
		"a drop": {func(s story) { s.a.Send(`{"drop": "c"}`).Reply(`{}`) }, []outcome.Hit{yes}},
		"in a transaction": {func(s story) {
			s.a.Send(many, "c", 1, ", "+startsTxn).Reply(modified)
			s.a.Send(many, "c", 2, ", "+inTxn).Reply(modified)
			s.a.Send(many, "c", 1, ", "+inTxn).Reply(modified)
			s.a.Send(`{"commitTransaction": 1, %s, "$db": "admin"}`, inTxn).Reply(`{}`)
		}, []outcome.Hit{yes, no, yes, no}},
		"among older documents": {func(s story) {
			s.a.Send(`{"insert": "old", "documents": [{"_id": 7, "k": 1}]}`).Reply(`{"n": 1}`)
			s.a.Send(many, "old", 1, "").Reply(`{"n": 9, "nModified": 9}`)
			s.a.Send(one, "old").Reply(modified)
		}, []outcome.Hit{no, yes, maybe}},
		"the server said otherwise":  {func(s story) { s.a.Send(many, "c", 1, "").Reply(`{"n": 2, "nModified": 2}`) }, []outcome.Hit{maybe}},
		"the server matched nothing": {func(s story) { s.a.Send(many, "c", 1, "").Reply(`{"n": 0, "nModified": 0}`) }, []outcome.Hit{no}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory(t)
			s.insert(2, `{"_id": 7, "k": 1}, {"_id": 8, "k": 2}`)
			c.play(s)
			runner, err := NewBundled(Options{Trace: []bsonx.Value{bsonx.String("7"), bsonx.Int32(7)}})
			if err != nil {
				t.Fatal(err)
			}
			var got []outcome.Hit
			for _, o := range append(drive(runner).feed(s.Finish()), runner.Flush()...) {
				got = append(got, o.Hit)
			}
			if got = got[len(got)-len(c.want):]; !slices.Equal(got, c.want) {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}
