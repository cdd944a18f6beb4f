package order_test

import (
	"testing"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/replay"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

func TestPseudonymsExcuseOnlyWhatNeedsRealValues(t *testing.T) {
	const plain, ranged = `{"find": "c", "filter": {"a": 1}}`, `{"find": "c", "filter": {"a": {"$gt": 0}}}`
	for name, c := range map[string]struct {
		before, reply, query string
		excused              bool
	}{
		"equality":         {`{"create": "c"}`, `{}`, plain, false},
		"a range":          {`{"create": "c"}`, `{}`, ranged, true},
		"a validator":      {`{"create": "c", "validator": {"a": {"$gt": 0}}}`, `{}`, plain, true},
		"another's":        {`{"create": "d", "validator": {"a": {"$gt": 0}}}`, `{}`, plain, false},
		"a listed index":   {`{"listIndexes": "c"}`, `{"cursor": {"firstBatch": [{"key": {"a": 1}, "name": "a_1", "partialFilterExpression": {"a": {"$gt": 0}}}]}}`, plain, true},
		"a listed option":  {`{"listCollections": 1}`, `{"cursor": {"firstBatch": [{"name": "c", "options": {"collation": {"locale": "en"}}}]}}`, plain, true},
		"listed, and bare": {`{"listCollections": 1}`, `{"cursor": {"firstBatch": [{"name": "c", "options": {}}]}}`, plain, false},
	} {
		for _, level := range []wire.Redaction{wire.NotRedacted, wire.ValuesRedacted} {
			s := wiretest.New(t)
			conn := s.Connect(wiretest.Client{Redacted: level}).Send(`{"drop": "c"}`).Reply(`{}`)
			conn.Send("%s", c.before).Reply("%s", c.reply)
			conn.Send(`{"insert": "c", "documents": [{"_id": 1, "a": 1}]}`).Reply(`{"n": 1}`)
			conn.Send("%s", c.query).Batch(0, `{"_id": 1, "a": 1, "b": 2}`)

			bundled, err := replay.NewBundled(replay.Options{})
			if err != nil {
				t.Fatal(err)
			}
			history.New(bundled.Observe).Feed(s.Finish())
			outcomes := bundled.Flush()
			last, want := outcomes[len(outcomes)-1], c.excused && level != wire.NotRedacted
			if last.Verdict == outcome.Matched || (last.Reason == outcome.Pseudonyms) != want {
				t.Errorf("%s at level %d: %v, %q", name, level, last.Verdict, last.Reason)
			}
		}
	}
}
