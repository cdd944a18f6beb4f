package indexlost_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

const both = ruletest.RefIndex + "," + ruletest.TTLIndex

// listedBeforeAHello lists the indexes on a primary. A minute later, a secondary shows that it restarted so long after that listing.
func listedBeforeAHello(restart time.Duration) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		secondary := func(began time.Time) {
			member := ruletest.Member("10.0.0.2:1", "secondary")
			member.Hello = fmt.Sprintf(`{"topologyVersion": {"processId": {"$oid": "%08x0000000000000000"}}, "localTime": {"$date": %q}, `,
				began.Unix(), s.Now().Format(time.RFC3339)) + member.Hello[1:]
			s.Connect(member).Close(wire.Server)
		}
		secondary(s.Now().Add(-time.Hour))
		primary := ruletest.Create(s.Connect(ruletest.Member("10.0.0.1:1", "primary")), both)
		s.Wait(time.Minute)
		began := s.Now().Add(restart)
		ruletest.List(primary, ruletest.IDIndex+","+both)
		s.Wait(time.Minute)
		secondary(began)
	}
}

func TestIndexLost(t *testing.T) {
	after := func(command, remaining string) func(*wiretest.Script) {
		return func(s *wiretest.Script) {
			ruletest.List(ruletest.Create(s.Connect(ruletest.App), both).Send("%s", command).Reply(`{}`), remaining)
		}
	}
	ruletest.Check(t, "index-lost", []ruletest.Scenario{
		{Name: "restore without indexes", Want: "error 2 restore", Says: "2 indexes went missing", Status: analyze.Checked, Play: func(s *wiretest.Script) {
			c := ruletest.Restarted(s, both)
			ruletest.Restore(s).Close(wire.Client)
			ruletest.List(c, ruletest.IDIndex)
		}},
		{Name: "restore over the collection", Want: "error 2 restore", Play: func(s *wiretest.Script) {
			ruletest.Create(s.Connect(ruletest.App), both)
			s.Connect(wiretest.Client{Application: "mongorestore"}).Send(`{"drop": "orders"}`).Reply(`{}`).Send(ruletest.Order).Reply(ruletest.Stored).Close(wire.Client)
		}},
		{Name: "collection gone", Want: "error 2 restart", Play: func(s *wiretest.Script) { ruletest.Restarted(s, both).Send(`{"listIndexes": "orders"}`).Fail(26, "no") }},
		{Name: "shown by createIndexes", Want: "error 1 restart", Play: func(s *wiretest.Script) {
			ruletest.Restarted(s, both).Send(`{"createIndexes": "orders", "indexes": [%s]}`, ruletest.RefIndex).Reply(`{"numIndexesBefore": 1, "numIndexesAfter": 2}`)
			s.Wait(time.Minute)
		}},
		{Name: "not even _id listed", Want: "error 2", Play: func(s *wiretest.Script) {
			ruletest.List(ruletest.List(s.Connect(ruletest.App), ruletest.IDIndex+","+both), "")
		}},
		{Name: "back without its TTL", Want: "error 1", Play: func(s *wiretest.Script) {
			ruletest.List(ruletest.Create(s.Connect(ruletest.App), ruletest.TTLIndex), `{"name": "at_1", "key": {"at": 1}}`)
		}},
		{Name: "another one dropped", Want: "error 1", Play: after(`{"dropIndexes": "orders", "index": "at_1"}`, ruletest.IDIndex)},
		{Name: "drop refused", Want: "error 2", Play: func(s *wiretest.Script) {
			ruletest.List(ruletest.Create(s.Connect(ruletest.App), both).Send(`{"drop": "orders"}`).Fail(13, "no"), ruletest.IDIndex)
		}},
		{Name: "mended much later", Want: "warning 2 restart", Says: "2 came back later", Play: func(s *wiretest.Script) {
			c := ruletest.List(ruletest.Restarted(s, both), ruletest.IDIndex)
			s.Wait(time.Hour)
			ruletest.Create(c, both)
		}},

		{Name: "dropped by name", Play: after(`{"dropIndexes": "orders", "index": "at_1"}`, ruletest.RefIndex), Status: analyze.Checked},
		{Name: "dropped by key", Play: after(`{"dropIndexes": "orders", "index": {"at": 1.0}}`, ruletest.RefIndex)},
		{Name: "dropped by list", Play: after(`{"dropIndexes": "orders", "index": ["at_1", "ref_1_at_-1"]}`, ruletest.IDIndex)},
		{Name: "all dropped", Play: after(`{"dropIndexes": "orders", "index": "*"}`, ruletest.IDIndex)},
		{Name: "collection dropped", Play: after(`{"drop": "orders"}`, ruletest.IDIndex)},
		{Name: "database dropped", Play: after(`{"dropDatabase": 1}`, ruletest.IDIndex)},
		{Name: "renamed away", Play: after(`{"renameCollection": "shop.orders", "to": "shop.old", "$db": "admin"}`, ruletest.IDIndex)},
		{Name: "renamed over", Play: after(`{"renameCollection": "shop.new", "to": "shop.orders", "dropTarget": true, "$db": "admin"}`, ruletest.IDIndex)},
		{Name: "drop without a reply", Play: func(s *wiretest.Script) {
			ruletest.Create(s.Connect(ruletest.App), both).Send(`{"drop": "orders"}`).Close(wire.Server)
			ruletest.List(s.Connect(ruletest.App), ruletest.IDIndex)
		}},
		{Name: "key order not kept", Play: func(s *wiretest.Script) {
			ruletest.List(ruletest.Create(s.Connect(ruletest.App), ruletest.RefIndex), `{"name": "other", "key": {"at": -1, "ref": 1}, "unique": true}`)
		}},
		{Name: "restore goes on to re-create them", Status: analyze.Checked, Play: func(s *wiretest.Script) {
			c, tool := ruletest.Restarted(s, both), ruletest.Restore(s)
			ruletest.List(c, ruletest.IDIndex)
			s.Wait(20 * time.Minute)
			ruletest.Create(tool, both).Close(wire.Client)
		}},
		{Name: "restore still running", Status: analyze.Partial, Play: func(s *wiretest.Script) {
			c := ruletest.Restarted(s, both)
			ruletest.Restore(s)
			ruletest.List(c, ruletest.IDIndex)
		}},
		{Name: "no listIndexes after the restore", Status: analyze.Unchecked, Play: func(s *wiretest.Script) { ruletest.Restarted(s, both); ruletest.Restore(s).Close(wire.Client) }},
		{Name: "no listIndexes after an unseen restart", Status: analyze.Partial, Play: func(s *wiretest.Script) {
			ruletest.List(ruletest.Create(s.Connect(ruletest.App), both), both).Close(wire.Server)
			ruletest.Work(s.Connect(ruletest.App))
		}},
		{Name: "listed after a restart that shows later", Status: analyze.Checked, Play: listedBeforeAHello(-10 * time.Second)},
		{Name: "listed before a restart", Status: analyze.Partial, Play: listedBeforeAHello(10 * time.Second)},
		{Name: "lagging secondary", Play: func(s *wiretest.Script) {
			ruletest.Create(s.Connect(ruletest.Member("10.0.0.1:1", "primary")), both)
			ruletest.List(s.Connect(ruletest.Member("10.0.0.2:1", "secondary")), ruletest.IDIndex)
		}},
		{Name: "another deployment", Play: func(s *wiretest.Script) {
			ruletest.Create(s.Connect(ruletest.App), both)
			ruletest.List(s.Connect(wiretest.Client{Server: "10.9.9.9:27017"}), ruletest.IDIndex)
		}},
		{Name: "listed while being created", Play: func(s *wiretest.Script) {
			listing := s.Connect(ruletest.App).Send(`{"listIndexes": "orders"}`)
			ruletest.Create(s.Connect(ruletest.App), both)
			listing.Batch(0, ruletest.IDIndex)
		}},
		{Name: "first batch of a longer list", Play: func(s *wiretest.Script) {
			ruletest.Create(s.Connect(ruletest.App), both).Send(`{"listIndexes": "orders"}`).Batch(9, ruletest.IDIndex)
		}},
		{Name: "gap that may hide a drop", Status: analyze.Partial, Play: func(s *wiretest.Script) {
			c := ruletest.Create(s.Connect(ruletest.App), both)
			c.Gap(wire.Client)
			ruletest.List(c, ruletest.IDIndex)
		}},
	})
}

func TestStaleListingDoesNotUndoADrop(t *testing.T) {
	const drop = `{"dropIndexes": "orders", "index": "at_1"}`
	ruletest.Check(t, "index-lost", []ruletest.Scenario{
		{Name: "from a secondary that lags", Play: func(s *wiretest.Script) {
			primary, secondary := s.Connect(ruletest.Member("10.0.0.1:1", "primary")), s.Connect(ruletest.Member("10.0.0.2:1", "secondary"))
			ruletest.Create(primary, ruletest.TTLIndex).Send(drop).Reply(`{}`)
			ruletest.List(secondary, ruletest.TTLIndex)
			s.Wait(5 * time.Minute)
			ruletest.List(primary, ruletest.IDIndex)
		}},
		{Name: "racing with the drop", Play: func(s *wiretest.Script) {
			c := ruletest.Create(s.Connect(ruletest.App), ruletest.TTLIndex).Send(`{"listIndexes": "orders"}`)
			s.Connect(ruletest.App).Send(drop).Reply(`{}`)
			ruletest.List(c.Batch(0, ruletest.TTLIndex), ruletest.IDIndex)
		}},
	})
}
