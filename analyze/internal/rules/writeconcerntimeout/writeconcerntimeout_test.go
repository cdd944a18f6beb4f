package writeconcerntimeout_test

import (
	"fmt"
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func TestWriteConcernTimeout(t *testing.T) {
	const commit = `{"commitTransaction": 1, "lsid": {"id": 1}, "txnNumber": 4, "autocommit": false, "$db": "admin"}`
	primary := ruletest.Member("10.0.0.1:1", "primary")
	told := func(request, result string, code, times int) func(*wiretest.Script) {
		return func(s *wiretest.Script) {
			for range times {
				s.Connect(primary).Send("%s", request).Reply("%s", fmt.Sprintf(`{%s, "writeConcernError": {"code": %d}}`, result, code))
			}
		}
	}
	const (
		batch  = `{"insert": "orders", "documents": [{"_id": 1}, {"_id": 2}, {"_id": 3}], "writeConcern": {"w": 5}}`
		update = `{"update": "orders", "updates": [{"q": {"_id": 1}, "u": {"$set": {"a": 1}}}]}`
	)
	ruletest.Check(t, "write-concern-timeout", []ruletest.Scenario{
		{Name: "inserts", Play: told(ruletest.Order, `"n": 1`, 64, 2), Want: "warning 2 timeout", Says: "but the primary applied them"},
		{Name: "maxTimeMS", Play: told(update, `"n": 1, "nModified": 1`, 50, 1), Want: "warning 1 timeout"},
		{Name: "part of a batch", Play: told(batch, `"n": 2, "writeErrors": [{"index": 2, "code": 11000}]`, 64, 1), Want: "warning 2 timeout"},
		{Name: "too few members", Play: told(batch, `"n": 3`, 100, 1), Want: "warning 3 unsatisfiable", Says: "5 members"},
		{Name: "a commit and its retries", Play: told(commit, `"ok": 1`, 64, 3), Want: "warning 1 timeout", Says: "1 commit"},
		{
			Name: "findAndModify", Want: "warning 1 timeout", Says: "{_id 31}",
			Play: told(`{"findAndModify": "orders", "query": {"a": 1}, "update": {}}`, `"lastErrorObject": {"n": 1}, "value": {"_id": 31}`, 64, 1),
		},
		{Name: "a locked secondary", Want: "warning 1 timeout", Says: "10.0.0.2:1 was under an fsync lock", Play: func(s *wiretest.Script) {
			s.Connect(ruletest.Member("10.0.0.2:1", "secondary")).Send(`{"fsync": 1, "lock": true, "$db": "admin"}`).Reply(`{}`)
			told(ruletest.Order, `"n": 1`, 64, 1)(s)
		}},

		{Name: "no document found", Play: told(update, `"n": 0, "nModified": 0`, 64, 1), Status: analyze.Checked},
		{Name: "duplicate key", Play: told(ruletest.Order, `"n": 0, "writeErrors": [{"index": 0, "code": 11000}]`, 64, 1)},
		{Name: "step-down", Play: told(ruletest.Order, `"n": 1`, 189, 1)},
		{Name: "refused", Play: told(commit, `"ok": 0, "code": 251`, 64, 1)},
		{Name: "abort", Play: told(`{"abortTransaction": 1, "$db": "admin"}`, `"ok": 1`, 64, 1)},
		{Name: "from a router", Play: func(s *wiretest.Script) {
			s.Connect(wiretest.Client{Internal: true}).Send(ruletest.Order).Reply(`{"n": 1, "writeConcernError": {"code": 64}}`)
		}},
	})
}
