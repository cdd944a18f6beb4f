package history_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

const (
	inTransaction = `"lsid": {"id": 1}, "txnNumber": 5, "autocommit": false`
	begin         = `{"insert": "orders", "startTransaction": true, ` + inTransaction + `}`
	statement     = `{"update": "orders", ` + inTransaction + `}`
	commit        = `{"commitTransaction": 1, ` + inTransaction + `}`
)

func TestEndOfATransaction(t *testing.T) {
	type conn = wiretest.Conn
	for name, tc := range map[string]struct {
		play func(*script, *conn)
		want history.TransactionState
	}{
		"committed":             {func(_ *script, c *conn) { c.Send(commit).Reply(`{}`) }, history.Committed},
		"committed twice":       {func(_ *script, c *conn) { c.Send(commit).Reply(`{}`).Send(commit).Reply(`{}`) }, history.Committed},
		"commit lost":           {func(_ *script, c *conn) { c.Send(commit).Close(wire.Server) }, history.Open},
		"commit turned away":    {func(_ *script, c *conn) { c.Send(commit).Fail(10107, "not primary") }, history.Open},
		"aborted by its client": {func(_ *script, c *conn) { c.Send(`{"abortTransaction": 1, ` + inTransaction + `}`).Reply(`{}`) }, history.Aborted},
		"unknown to the server": {func(_ *script, c *conn) { c.Send(commit).Fail(251, "no such transaction") }, history.Aborted},
		"in conflict": {func(_ *script, c *conn) {
			c.Send(statement).Reply(`{"ok": 0, "code": 112, "errorLabels": ["TransientTransactionError"]}`)
		}, history.Aborted},
		"session moves on": {func(_ *script, c *conn) { c.Send(`{"delete": "orders", "lsid": {"id": 1}, "txnNumber": 6}`) }, history.Abandoned},
		"session ends":     {func(_ *script, c *conn) { c.Post(`{"endSessions": [{"id": 1}]}`) }, history.Abandoned},
		"another one ends": {func(_ *script, c *conn) { c.Post(`{"endSessions": [{"id": 2}]}`) }, history.Open},
		"idle":             {func(s *script, _ *conn) { s.Wait(61 * time.Second) }, history.Abandoned},
		"long but busy": {func(s *script, c *conn) {
			s.Wait(50 * time.Second)
			c.Send(statement).Reply(`{}`)
			s.Wait(50 * time.Second)
		}, history.Open},
	} {
		seen := follow(t, func(s *script) { tc.play(s, s.Connect(app).Send(begin).Reply(`{}`)) })
		got, ends := seen.ops("insert")[0].Transaction().State(), len(seen.of(history.TransactionEnded))
		if got != tc.want || ends != min(1, int(tc.want)) {
			t.Errorf("%s: state %d after %d ends, want %d", name, got, ends, tc.want)
		}
	}
}

func TestATransactionSpansConnections(t *testing.T) {
	seen := follow(t, func(s *script) {
		s.Connect(app).Send(begin).Reply(`{}`)
		s.Connect(app).Send(commit).Reply(`{}`)
	})
	first, last := seen.ops("insert")[0], seen.ops("commitTransaction")[0]
	if txn := first.Transaction(); txn != last.Transaction() || !txn.FromStart() || first.Retryable() {
		t.Error("the commit is not part of the transaction that the insert began")
	}
}

func TestATransactionOlderThanTheInput(t *testing.T) {
	op := follow(t, func(s *script) { s.Dial(midLife).Send(statement).Reply(`{}`) }).ops("update")[0]
	if op.Transaction().FromStart() {
		t.Error("it counts as seen from its start")
	}
}
