package collectionscan_test

import (
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func query(c *wiretest.Conn, documents, times int, fields string) {
	c.Send(`{"count": "orders"}`).Reply(`{"n": %d}`, documents)
	for range times {
		c.Send(`{"find": "orders", %s}`, fields).Batch(0, "")
	}
}

// atShard has a shard's log show scans for another server.
func atShard(times int, fields string) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		c := s.Connect(wiretest.Client{Internal: true, Address: "10.0.0.9", Server: "10.0.0.2:27018"})
		for range times {
			c.Send(`{"find": "orders", %s}`, fields).Reply(`{}`).Last.Work = &wire.Work{Plan: "COLLSCAN", DocsExamined: 90000}
		}
	}
}

func TestCollectionScan(t *testing.T) {
	const byTotal = `"filter": {"total": {"$gt": 5}, "state": "open"}`
	on := func(documents, times int, fields string) func(*wiretest.Script) {
		return func(s *wiretest.Script) {
			query(ruletest.List(s.Connect(ruletest.App), ruletest.RefIndex), documents, times, fields)
		}
	}
	ruletest.Check(t, "collection-scan", []ruletest.Scenario{
		{Name: "no index", Play: on(50000, 30, byTotal), Want: "warning 30 no-index", Says: `{"state": 1, "total": 1}`},
		{Name: "middling collection", Play: on(2000, 30, byTotal), Want: "info 30 no-index"},
		{Name: "second field of an index", Play: on(50000, 30, `"filter": {"at": 1}`), Want: "warning 30 no-index"},
		{Name: "one branch without", Play: on(50000, 30, `"filter": {"$or": [{"ref": 1}, {"total": 1}]}`), Want: "warning 30 no-index"},
		{Name: "lost index", Want: "warning 30 index-lost", Says: "The lost index ref_1_at_-1", Play: func(s *wiretest.Script) {
			query(ruletest.List(ruletest.Restarted(s, ruletest.RefIndex), ruletest.IDIndex), 2000, 30, `"filter": {"ref": "A"}`)
		}},
		{Name: "server log", Want: "warning 5 no-index", Status: analyze.Partial, Play: func(s *wiretest.Script) {
			c := s.Connect(wiretest.Client{Source: wire.FromLog})
			for range 5 {
				c.Send(`{"find": "orders", %s}`, byTotal).Reply(`{}`).Last.Work = &wire.Work{Plan: "COLLSCAN", DocsExamined: 90000}
			}
		}},
		{Name: "passed on to a shard", Play: atShard(5, byTotal+`, "$client": {"application": {"name": "billing"}}`), Want: "warning 5 no-index", Says: "from billing through the mongos at 10.0.0.9"},
		{Name: "both sides of a mongos", Want: "warning 30 no-index", Play: func(s *wiretest.Script) {
			on(50000, 30, byTotal)(s)
			atShard(30, byTotal)(s)
		}},
		{Name: "with a sort", Play: on(50000, 30, byTotal+`, "sort": {"at": -1}`), Want: "warning 30 no-index", Says: `{"state": 1, "at": -1, "total": 1}`},
		{Name: "regex", Play: on(50000, 30, `"filter": {"name": {"$regex": "a"}}`), Want: "warning 30 no-index", Says: "begins with ^"},
		{Name: "bulkWrite", Want: "warning 30 no-index", Says: `{"state": 1}`, Play: func(s *wiretest.Script) {
			c := ruletest.List(s.Connect(ruletest.App), ruletest.RefIndex)
			query(c, 50000, 0, "")
			for range 30 {
				c.Send(`{"bulkWrite": 1, "ops": [{"insert": 0, "document": {}}, {"delete": 0, "filter": {"state": 1}}], `+
					`"nsInfo": [{"ns": "shop.orders"}], "$db": "admin"}`).Batch(0, "")
			}
		}},
		{Name: "hidden index, and scans that time out", Want: "warning 5 no-index", Says: "Unhide", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App).Send(`{"collMod": "orders", "index": {"name": "state_1", "hidden": true}}`).Reply(`{}`)
			for range 5 {
				c.Send(`{"find": "orders", %s}`, byTotal).Fail(50, "too long").Last.Work = &wire.Work{Plan: "COLLSCAN", DocsExamined: 90000}
			}
		}},

		{Name: "indexed", Play: on(50000, 30, `"filter": {"$and": [{"total": 1}, {"ref": 1}]}`), Status: analyze.Checked},
		{Name: "every branch indexed", Play: on(50000, 30, `"filter": {"$or": [{"ref": 1}, {"_id": 1}]}`)},
		{Name: "sorted by an index", Play: on(50000, 30, byTotal+`, "sort": {"ref": 1}`)},
		{Name: "hinted", Play: on(50000, 30, byTotal+`, "hint": "ref_1_at_-1"`)},
		{Name: "whole collection", Play: on(50000, 30, `"filter": {}, "limit": 5`)},
		{Name: "mirrored to a secondary", Play: atShard(30, byTotal+`, "mirrored": true`)},
		{Name: "seldom", Play: on(50000, 5, byTotal)},
		{Name: "small collection", Play: on(200, 30, byTotal)},
		{Name: "a view", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App).Send(`{"drop": "orders"}`).Reply(`{}`).Send(`{"create": "orders", "viewOn": "all"}`).Reply(`{}`)
			query(c, 50000, 30, byTotal)
		}},
		{Name: "wildcard index", Play: func(s *wiretest.Script) {
			query(ruletest.List(s.Connect(ruletest.App), `{"name": "all", "key": {"$**": 1}}`), 50000, 30, byTotal)
		}},
		{Name: "unknown indexes", Play: func(s *wiretest.Script) {
			query(ruletest.Create(s.Connect(ruletest.App), ruletest.RefIndex), 50000, 30, byTotal)
		}, Status: analyze.Unchecked},
	})
}
