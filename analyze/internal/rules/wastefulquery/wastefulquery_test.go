package wastefulquery_test

import (
	"strings"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

const (
	byState = "IXSCAN { state: 1 }"
	pattern = `{"$regularExpression": {"pattern": "ab", "options": "i"}}`
	slow    = 200 * time.Millisecond
)

func find(fields string) string { return `{"find": "orders", ` + fields + `}` }

func examines(plan string, documents, returned int64) wire.Work {
	return wire.Work{Plan: plan, KeysExamined: documents, DocsExamined: documents, Returned: returned}
}

func sorts(plan string, returned int64) wire.Work {
	work := examines(plan, 40000, returned)
	work.Sorted = true
	return work
}

func every(pause time.Duration, request string, work wire.Work) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		c := s.Dial(wiretest.Client{Source: wire.FromLog})
		for range 6 {
			c.Send("%s", request)
			s.Wait(slow)
			c.Reply(`{}`).Last.Work = &work
			s.Wait(pause)
		}
	}
}

func logged(request string, work wire.Work) func(*wiretest.Script) {
	return every(time.Second, request, work)
}

func TestPassedOnToAShard(t *testing.T) {
	ruletest.Check(t, "wasteful-query", []ruletest.Scenario{{Name: "by a mongos", Want: "warning 6 sort", Says: "the mongos at", Play: func(s *wiretest.Script) {
		c, work := s.Connect(wiretest.Client{Internal: true}), sorts(byState, 5)
		for range 6 {
			c.Send("%s", find(`"filter": {"state": 1}, "sort": {"at": 1}, "limit": 5`)).Reply(`{}`).Last.Work = &work
		}
	}}})
}

func TestFromALog(t *testing.T) {
	poor, both := examines(byState, 40000, 1), find(`"filter": {"state": 1, "ref": 2}`)
	ruletest.Check(t, "wasteful-query", []ruletest.Scenario{
		{Name: "poor index", Play: logged(both, poor), Want: "warning 6 poor-index", Says: `use the index {"state": 1}, and still examine up to 40,000`},
		{
			Name: "equality, sort, range", Want: "warning 6 sort", Says: `{"state": 1, "at": -1, "total": 1}`,
			Play: logged(find(`"filter": {"total": {"$gt": 1}, "state": 1}, "sort": {"at": -1}, "limit": 5`), sorts(byState, 5)),
		},
		{Name: "a sort of few matches", Play: logged(find(`"filter": {"state": 1, "ref": 2}, "sort": {"at": 1}`), sorts(byState, 3)), Want: "warning 6 poor-index"},
		{Name: "a sort of everything", Play: logged(find(`"sort": {"at": 1}`), sorts("COLLSCAN", 101)), Want: "warning 6 sort", Says: `{"at": 1}`},
		{
			Name: "a pipeline", Want: "warning 6 sort",
			Play: logged(`{"aggregate": "orders", "pipeline": [{"$match": {"state": 1}}, {"$sort": {"at": 1}}, {"$limit": 5}]}`, sorts(byState, 5)),
		},
		{Name: "an update", Play: logged(`{"update": "orders", "updates": [{"q": {"state": 1, "ref": 2}, "u": {}}]}`, poor), Want: "warning 6 poor-index"},
		{Name: "regex", Play: logged(find(`"filter": {"state": `+pattern+`}`), wire.Work{Plan: byState, KeysExamined: 90000}), Want: "warning 6 regex"},
		{Name: "regex after an equality", Play: logged(find(`"filter": {"state": 1, "name": {"$regex": "ab"}}`), poor), Want: "warning 6 regex", Says: "on name"},
		{Name: "skip", Play: logged(find(`"filter": {"state": 1}, "skip": 39990`), poor), Want: "warning 6 skip", Says: `{"state": 1, "_id": 1}`},
		{Name: "the right fields", Play: logged(find(`"filter": {"state": {"$ne": 1}}`), poor), Want: "warning 6 poor-index", Says: "Run explain"},
		{Name: "after a dropped index", Want: "warning 6 poor-index", Says: "dropIndexes from 10.0.0.5 (shop) dropped an index", Play: func(s *wiretest.Script) {
			s.Connect(ruletest.App).Send(`{"dropIndexes": "orders", "index": "ref_1"}`).Reply(`{}`)
			logged(both, poor)(s)
		}},

		{Name: "small collection", Play: logged(both, examines(byState, 800, 1))},
		{Name: "a rare report", Play: every(time.Hour, both, poor)},
		{Name: "returns what it examines", Play: logged(both, examines(byState, 40000, 20000))},
		{Name: "a scan", Play: logged(find(`"filter": {"state": `+pattern+`}, "sort": {"at": 1}`), sorts("COLLSCAN", 101))},
		{Name: "a count", Play: logged(`{"count": "orders", "query": {"state": 1}}`, poor)},
		{Name: "a grouping", Play: logged(`{"aggregate": "orders", "pipeline": [{"$match": {"state": 1}}, {"$group": {"_id": 1}}, {"$sort": {"n": 1}}]}`, sorts(byState, 1))},
		{Name: "a long $in", Play: logged(find(`"filter": {"state": {"$in": [1, 2]}}`), wire.Work{Plan: byState, KeysExamined: 9000, DocsExamined: 3, Returned: 3})},
		{Name: "conflicts", Play: logged(both, wire.Work{Plan: byState, DocsExamined: 9000, WriteConflicts: 8999})},
		{Name: "text search", Play: logged(find(`"filter": {"$text": {"$search": "a"}, "state": 1}`), poor)},
	})
}

func TestFromACapture(t *testing.T) {
	run := func(s *wiretest.Script, c *wiretest.Conn, times int, took time.Duration, fields, found string) {
		for range times {
			c.Send("%s", find(fields))
			s.Wait(took)
			c.Batch(0, "%s", found)
		}
	}
	captured := func(took time.Duration, fields, found string) func(*wiretest.Script) {
		return func(s *wiretest.Script) { run(s, s.Connect(ruletest.App), 6, took, fields, found) }
	}
	const byPattern = `"filter": {"name": ` + pattern + `}`
	anchored := strings.NewReplacer(`"ab"`, `"^ab"`, `"i"`, `""`).Replace(byPattern)
	ruletest.Check(t, "wasteful-query", []ruletest.Scenario{
		{Name: "deep skip", Play: captured(slow, `"skip": 70000, "sort": {"at": 1}`, `{}`), Want: "warning 6 skip", Says: `{"at": 1}`},
		{Name: "regex", Play: captured(slow, byPattern, ""), Want: "warning 6 regex"},

		{Name: "a skip past the end", Play: captured(slow, `"skip": 70000`, "")},
		{Name: "shallow skip", Play: captured(slow, `"skip": 200`, `{}`), Status: analyze.Partial},
		{Name: "fast regex", Play: captured(0, byPattern, ""), Status: analyze.Checked},
		{Name: "anchored regex", Play: captured(slow, anchored, "")},
		{Name: "regex beside an equality", Play: captured(slow, `"filter": {"state": 1, "name": `+pattern+`}`, "")},
		{Name: "a stall", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App)
			run(s, c, 20, 0, byPattern, "")
			run(s, c, 6, slow, byPattern, "")
		}},
		{Name: "a slow network", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App)
			for range 6 {
				run(s, c, 1, slow, byPattern, "")
				c.Last.Split = wire.Split{Network: slow}
			}
		}},
		{Name: "no index at all", Play: func(s *wiretest.Script) {
			c := ruletest.List(s.Connect(ruletest.App), ruletest.IDIndex).Send(`{"count": "orders"}`).Reply(`{"n": 50000}`)
			run(s, c, 30, slow, byPattern, "")
		}},
	})
}
