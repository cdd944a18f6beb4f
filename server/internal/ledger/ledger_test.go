package ledger

import (
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
	"github.com/mongosleuth/mongosleuth/server/rehearsal"
)

var orders = &store.Meta{NS: mongo.Namespace{DB: "shop", Collection: "orders"}}

// increment opens an update that is the same each time. A session other than 0 makes it retryable.
func increment(l *Ledger, session byte, left bool) *Request {
	statement := new(bsonx.Builder).Add("q", bsonx.Object("_id", bsonx.Int32(1))).Add("u", bsonx.Object("$inc", bsonx.Object("n", bsonx.Int32(1))))
	c := Command{Name: "update", Namespace: orders.NS, Body: bsonx.Object("updates", bsonx.Array(statement.Document())).Data, Left: func() bool { return left }}
	if session != 0 {
		c.Session = &[16]byte{session}
	}
	return l.Open(c)
}

func applied(r *Request, at mongo.Stamp) *Request {
	r.Add(store.ChangeSet{Changes: []store.Change{{Kind: store.Update, Meta: orders, Time: at, After: bsonx.Object("_id", bsonx.Int32(1)).Data}}})
	return r
}

func wantOnly(t *testing.T, l *Ledger, fate rehearsal.Fate) {
	t.Helper()
	if writes := l.Events()[0].Writes; len(writes) != 1 || writes[0].Fate != fate {
		t.Errorf("the writes are %+v, want one that is %s", writes, fate)
	}
}

func TestEqualWriteBeforeADriversRetryIsAnother(t *testing.T) {
	l := New()
	l.Begin(rehearsal.Crash, nil)
	applied(increment(l, 1, false), 1).Answer(false)
	applied(increment(l, 2, false), 2).Answer(true)
	wantOnly(t, l, rehearsal.Doubled)
	increment(l, 1, false).Answer(true)
	wantOnly(t, l, rehearsal.Retried)
}

func TestWriteThatOvertakesTheOneThatItReplaces(t *testing.T) {
	l := New()
	l.Begin(rehearsal.Lag, nil)
	first := applied(increment(l, 0, true), 1)
	applied(increment(l, 0, false), 2).Answer(true)
	first.Answer(false)
	wantOnly(t, l, rehearsal.Doubled)
}

func TestRetryThatIsAnsweredFromARolledBackAttemptIsLost(t *testing.T) {
	l := New()
	l.Begin(rehearsal.Rollback, nil)
	applied(increment(l, 1, false), 1).Answer(false)
	increment(l, 1, false).Answer(true)
	l.RollBack(0)
	wantOnly(t, l, rehearsal.Lost)
}

func TestWritesPastTheLimitAreOnlyCounted(t *testing.T) {
	const more = 500
	l := New()
	l.Begin(rehearsal.Rollback, nil)
	for at := range mongo.Stamp(rehearsal.MaxListed + more) {
		applied(increment(l, 0, false), at+1).Answer(true)
	}
	if len(l.open) != rehearsal.MaxListed {
		t.Errorf("%d requests are kept", len(l.open))
	}
	l.RollBack(0)
	if e := l.Events()[0]; len(e.Writes) != rehearsal.MaxListed || e.Unlisted != more || len(l.open) > 0 {
		t.Errorf("%d writes are listed, %d counted, and %d still open", len(e.Writes), e.Unlisted, len(l.open))
	}
}
