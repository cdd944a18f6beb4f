package blockingtransaction_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

const (
	inTxn   = `"lsid": {"id": {"$binary": {"base64": "AAECAwQFBgcICQoLDA0ODw==", "subType": "04"}}}, "txnNumber": 1, "autocommit": false`
	changed = `{"n": 1, "nModified": 1}`
	one     = `{"_id": 1}`
)

var etl = wiretest.Client{Address: "10.0.0.9", Application: "etl"}

func update(filter string) string {
	return fmt.Sprintf(`"update": "quota", "updates": [{"q": %s, "u": {"$inc": {"n": 1}}}]`, filter)
}

// stage is a transaction, and three writes that are sent a second apart while it is open.
type stage struct {
	*wiretest.Script
	txn     *wiretest.Conn
	waiters []*wiretest.Conn
}

func begin(s *wiretest.Script, request, reply string) *stage {
	return &stage{Script: s, txn: s.Connect(etl).Send(`{%s, "startTransaction": true, %s}`, request, inTxn).Reply("%s", reply)}
}

func (st *stage) wait(request string) *stage {
	for range 3 {
		st.waiters = append(st.waiters, st.Connect(ruletest.App).Send(`{%s}`, request))
		st.Wait(time.Second)
	}
	return st
}

func (st *stage) end(command string) *stage {
	st.txn.Send(`{%q: 1, "$db": "admin", %s}`, command, inTxn).Reply(`{}`)
	return st
}

func (st *stage) answer(reply string) {
	for _, c := range st.waiters {
		c.Reply("%s", reply)
	}
}

func committed(held, wanted string) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		begin(s, update(held), changed).wait(update(wanted)).end("commitTransaction").answer(changed)
	}
}

func TestWaitingForDocuments(t *testing.T) {
	ruletest.Check(t, "blocking-transaction", []ruletest.Scenario{
		{Name: "by _id", Play: committed(one, `{"_id": 1.0}`), Want: "warning 3 idle", Says: "10.0.0.9 (etl) left a transaction idle for 3.0 s"},
		{Name: "by another key", Play: committed(`{"sku": "a"}`, `{"sku": {"$eq": "a"}, "n": {"$gt": 0}}`), Want: "warning 3 idle", Says: `{filter {"sku"`},
		{Name: "one of several", Play: committed(`{"_id": {"$in": [1, 2]}}`, one), Want: "warning 3 idle", Says: "{_id 1}"},
		{Name: "by different keys", Play: committed(one, `{"sku": "a"}`), Want: "warning 3 idle", Says: "By their timing"},
		{Name: "found by findAndModify", Want: "warning 3 idle", Says: "still open", Play: func(s *wiretest.Script) {
			begin(s, `"findAndModify": "quota", "query": {"sku": "a"}, "remove": true`, `{"lastErrorObject": {"n": 1}, "value": {"_id": 1}}`).wait(update(one))
		}},
		{Name: "aborted", Want: "warning 3 idle", Play: func(s *wiretest.Script) {
			begin(s, update(one), changed).wait(update(one)).end("abortTransaction").answer(changed)
		}},
		{Name: "ended by the server", Want: "warning 3 idle", Says: "never committed", Play: func(s *wiretest.Script) {
			st := begin(s, update(one), changed).wait(update(one))
			st.answer(changed)
			s.Wait(time.Minute)
			st.wait(update(one))
		}},
		{Name: "open for longer than the default limit", Want: "warning 3 idle", Says: "killSessions", Play: func(s *wiretest.Script) {
			st := begin(s, update(one), changed)
			s.Wait(5 * time.Minute)
			st.wait(update(one))
		}},
		{Name: "deserted", Want: "warning 3 idle", Says: "has closed", Play: func(s *wiretest.Script) {
			st := begin(s, update(one), changed)
			st.txn.Close(wire.Client)
			st.wait(update(one))
		}},
		{Name: "waiters time out", Want: "warning 3 idle", Says: "3 failed", Play: func(s *wiretest.Script) {
			begin(s, update(one), changed).wait(update(one)).answer(`{"ok": 0, "code": 50}`)
		}},
		{Name: "older than the input", Want: "warning 3 idle", Says: "idle for at least 3.0 s", Play: func(s *wiretest.Script) {
			(&stage{Script: s, txn: s.Connect(etl)}).wait(update(one)).end("commitTransaction").answer(changed)
		}},
		{Name: "at work", Want: "warning 1 busy", Play: func(s *wiretest.Script) {
			st := begin(s, update(one), changed)
			waiter := s.Connect(ruletest.App).Send(`{%s}`, update(one))
			for range 30 {
				s.Wait(100 * time.Millisecond)
				st.txn.Send(`{"find": "items", %s}`, inTxn).Batch(0, "")
			}
			st.end("commitTransaction")
			waiter.Reply(changed)
		}},
		{Name: "other transactions fail", Want: "warning 1 idle", Says: "fails with WriteConflict", Play: func(s *wiretest.Script) {
			begin(s, update(one), changed)
			s.Wait(3 * time.Second)
			s.Connect(ruletest.App).Send(`{%s, "lsid": {"id": 2}, "txnNumber": 1, "autocommit": false, "startTransaction": true}`, update(one)).Fail(112, "conflict")
		}},

		{Name: "another _id", Play: committed(one, `{"_id": 2}`), Status: analyze.Checked},
		{Name: "another key", Play: committed(`{"shop": 1, "sku": "a"}`, `{"shop": 1, "sku": "b"}`)},
		{Name: "it changed nothing", Play: func(s *wiretest.Script) {
			begin(s, update(one), `{"n": 1, "nModified": 0}`).wait(update(one)).end("commitTransaction").answer(changed)
		}},
		{Name: "slow reads", Play: func(s *wiretest.Script) { begin(s, update(one), changed).wait(`"find": "quota", "filter": {"_id": 1}`) }},
		{Name: "slow writes that end before it", Play: func(s *wiretest.Script) {
			begin(s, update(one), changed).wait(update(`{"sku": "a"}`)).answer(changed)
		}},
		{Name: "short", Play: func(s *wiretest.Script) {
			st := begin(s, update(one), changed)
			waiter := s.Connect(ruletest.App).Send(`{%s}`, update(one))
			s.Wait(500 * time.Millisecond)
			st.end("commitTransaction")
			waiter.Reply(changed)
		}},
		{Name: "its commit is stalled", Play: func(s *wiretest.Script) {
			st := begin(s, update(one), changed)
			st.txn.Send(`{"commitTransaction": 1, "$db": "admin", %s}`, inTxn)
			st.wait(update(one)).txn.Reply(`{}`)
			st.answer(changed)
		}},
		{Name: "the server is frozen", Play: func(s *wiretest.Script) {
			st := begin(s, update(one), changed)
			st.txn.Send(`{%s, %s}`, update(`{"_id": 2}`), inTxn)
			st.wait(update(one)).txn.Reply(changed)
			st.end("commitTransaction").answer(changed)
		}},
	})
}

func TestQueueBehindCommand(t *testing.T) {
	queued := func(collection, request, reply string) func(*wiretest.Script) {
		return func(s *wiretest.Script) {
			st := begin(s, `"find": "quota"`, `{}`)
			ddl := s.Connect(wiretest.Client{Application: "deploy"}).Send(`{"createIndexes": %q, "indexes": []}`, collection)
			st.wait(request).end("commitTransaction").answer(reply)
			ddl.Reply(`{}`)
		}
	}
	ruletest.Check(t, "blocking-transaction", []ruletest.Scenario{
		{Name: "writes", Play: queued("quota", update(one), changed), Want: "warning 4 idle", Says: "createIndexes from 10.0.0.5 (deploy) had to wait"},
		{Name: "work on another collection", Play: queued("quota", `"find": "items"`, `{}`), Want: "warning 1 idle"},
		{Name: "a command on another collection", Play: queued("items", update(one), changed)},
	})
}

func TestLogAlone(t *testing.T) {
	logged := func(writes int, conflicts int64, apart time.Duration, expired bool) func(*wiretest.Script) {
		return func(s *wiretest.Script) {
			var conns []*wiretest.Conn
			for range writes {
				c := s.Dial(wiretest.Client{Source: wire.FromLog}).Send(`{%s}`, update(one))
				c.Last.Work, conns = &wire.Work{WriteConflicts: conflicts}, append(conns, c)
			}
			s.Wait(3 * time.Second)
			if expired {
				s.Emit(wire.Event{Kind: wire.Noticed, Notice: &wire.Notice{Kind: wire.TransactionAborted, Server: conns[0].Server}})
			}
			for _, c := range conns {
				c.Reply(`{}`)
				s.Wait(apart)
			}
		}
	}
	ruletest.Check(t, "blocking-transaction", []ruletest.Scenario{
		{Name: "let through together", Play: logged(3, 200, 0, false), Want: "warning 3 unseen", Status: analyze.Partial},
		{Name: "at the time limit", Play: logged(1, 200, 0, true), Want: "warning 1 unseen", Says: "aborted it at its time limit"},
		{Name: "let through in turn", Play: logged(3, 200, 2100*time.Millisecond, false), Want: "info 1 unseen"},
		{Name: "timing out one after another", Want: "warning 10 unseen", Says: "10 failed", Play: func(s *wiretest.Script) {
			c := s.Dial(wiretest.Client{Source: wire.FromLog})
			for range 10 {
				c.Send(`{%s}`, update(one)).Last.Work = &wire.Work{WriteConflicts: 40}
				s.Wait(400 * time.Millisecond)
				c.Fail(50, "timed out")
			}
		}},
		{Name: "slow for another reason", Play: logged(3, 1, 0, false)},
	})
}

func TestWhileTheyWait(t *testing.T) {
	a, err := analyze.New(analyze.Options{})
	if err != nil {
		t.Fatal(err)
	}
	s := wiretest.New(t)
	begin(s, update(one), changed).wait(update(one))
	history.New(a.Observe).Feed(s.Take())
	for range 2 {
		found := ruletest.FindingsOf(a.Report(analyze.Capture{}, nil), "blocking-transaction")
		if got := ruletest.Outline(found); got != "warning 3 idle" {
			t.Errorf("found %q", got)
		}
	}
}

func TestARefusedAbortEndsNothing(t *testing.T) {
	ruletest.Check(t, "blocking-transaction", []ruletest.Scenario{{Name: "unauthorized", Want: "warning 3 idle", Play: func(s *wiretest.Script) {
		st := begin(s, update(one), changed)
		st.txn.Send(`{"abortTransaction": 1, "$db": "admin", %s}`, inTxn).Fail(13, "not authorized")
		st.wait(update(one))
		s.Wait(5 * time.Second)
		st.answer(changed)
	}}})
}
