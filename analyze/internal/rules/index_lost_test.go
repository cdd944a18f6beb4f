package rules_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

const (
	idIndex  = `{"name": "_id_", "key": {"_id": 1}}`
	refIndex = `{"name": "ref_1_at_-1", "key": {"ref": 1, "at": -1}, "unique": true}`
	ttlIndex = `{"name": "at_1", "key": {"at": 1}, "expireAfterSeconds": 60}`
	both     = refIndex + "," + ttlIndex
)

func create(c *conn, indexes string) *conn {
	return c.Send(`{"createIndexes": "orders", "indexes": [%s]}`, indexes).Reply(`{}`)
}

func list(c *conn, indexes string) *conn {
	return c.Send(`{"listIndexes": "orders"}`).Batch(0, "%s", indexes)
}

// restarted has indexes made, and returns a connection to the server's next process.
func restarted(s *script, indexes string) *conn {
	create(s.Connect(startedAt(wiretest.Epoch.Add(-time.Hour))), indexes).Close(wire.Server)
	s.Wait(10 * second)
	return s.Connect(startedAt(s.Now()))
}

func restore(s *script) *conn {
	return s.Connect(client{Application: "mongorestore"}).Send(`{"create": "orders"}`).Reply(`{}`).Send(order).Reply(stored)
}

func TestIndexLost(t *testing.T) {
	after := func(command, remaining string) func(*script) {
		return func(s *script) { list(create(s.Connect(app), both).Send("%s", command).Reply(`{}`), remaining) }
	}
	check(t, "index-lost", []scenario{
		{name: "restore without indexes", want: "error 2 restore", says: "2 indexes went missing", status: analyze.Checked, play: func(s *script) {
			c := restarted(s, both)
			restore(s).Close(wire.Client)
			list(c, idIndex)
		}},
		{name: "restore over the collection", want: "error 2 restore", play: func(s *script) {
			create(s.Connect(app), both)
			s.Connect(client{Application: "mongorestore"}).Send(`{"drop": "orders"}`).Reply(`{}`).Send(order).Reply(stored).Close(wire.Client)
		}},
		{name: "collection gone", want: "error 2 restart", play: func(s *script) { restarted(s, both).Send(`{"listIndexes": "orders"}`).Fail(26, "no") }},
		{name: "shown by createIndexes", want: "error 1 restart", play: func(s *script) {
			restarted(s, both).Send(`{"createIndexes": "orders", "indexes": [%s]}`, refIndex).Reply(`{"numIndexesBefore": 1, "numIndexesAfter": 2}`)
			s.Wait(minute)
		}},
		{name: "not even _id listed", want: "error 2", play: func(s *script) { list(list(s.Connect(app), idIndex+","+both), "") }},
		{name: "back without its TTL", want: "error 1", play: func(s *script) { list(create(s.Connect(app), ttlIndex), `{"name": "at_1", "key": {"at": 1}}`) }},
		{name: "another one dropped", want: "error 1", play: after(`{"dropIndexes": "orders", "index": "at_1"}`, idIndex)},
		{name: "drop refused", want: "error 2", play: func(s *script) { list(create(s.Connect(app), both).Send(`{"drop": "orders"}`).Fail(13, "no"), idIndex) }},
		{name: "mended much later", want: "warning 2 restart", says: "2 came back later", play: func(s *script) {
			c := list(restarted(s, both), idIndex)
			s.Wait(time.Hour)
			create(c, both)
		}},

		{name: "dropped by name", play: after(`{"dropIndexes": "orders", "index": "at_1"}`, refIndex), status: analyze.Checked},
		{name: "dropped by key", play: after(`{"dropIndexes": "orders", "index": {"at": 1.0}}`, refIndex)},
		{name: "dropped by list", play: after(`{"dropIndexes": "orders", "index": ["at_1", "ref_1_at_-1"]}`, idIndex)},
		{name: "all dropped", play: after(`{"dropIndexes": "orders", "index": "*"}`, idIndex)},
		{name: "collection dropped", play: after(`{"drop": "orders"}`, idIndex)},
		{name: "database dropped", play: after(`{"dropDatabase": 1}`, idIndex)},
		{name: "renamed away", play: after(`{"renameCollection": "shop.orders", "to": "shop.old", "$db": "admin"}`, idIndex)},
		{name: "renamed over", play: after(`{"renameCollection": "shop.new", "to": "shop.orders", "dropTarget": true, "$db": "admin"}`, idIndex)},
		{name: "drop without a reply", play: func(s *script) {
			create(s.Connect(app), both).Send(`{"drop": "orders"}`).Close(wire.Server)
			list(s.Connect(app), idIndex)
		}},
		{name: "key order not kept", play: func(s *script) {
			list(create(s.Connect(app), refIndex), `{"name": "other", "key": {"at": -1, "ref": 1}, "unique": true}`)
		}},
		{name: "restore goes on to re-create them", status: analyze.Checked, play: func(s *script) {
			c, tool := restarted(s, both), restore(s)
			list(c, idIndex)
			s.Wait(20 * minute)
			create(tool, both).Close(wire.Client)
		}},
		{name: "restore still running", status: analyze.Partial, play: func(s *script) { c := restarted(s, both); restore(s); list(c, idIndex) }},
		{name: "no listIndexes after the restore", status: analyze.Unchecked, play: func(s *script) { restarted(s, both); restore(s).Close(wire.Client) }},
		{name: "no listIndexes after an unseen restart", status: analyze.Partial, play: func(s *script) {
			list(create(s.Connect(app), both), both).Close(wire.Server)
			work(s.Connect(app))
		}},
		{name: "lagging secondary", play: func(s *script) {
			create(s.Connect(member("10.0.0.1:1", "primary")), both)
			list(s.Connect(member("10.0.0.2:1", "secondary")), idIndex)
		}},
		{name: "another deployment", play: func(s *script) {
			create(s.Connect(app), both)
			list(s.Connect(client{Server: "10.9.9.9:27017"}), idIndex)
		}},
		{name: "listed while being created", play: func(s *script) {
			listing := s.Connect(app).Send(`{"listIndexes": "orders"}`)
			create(s.Connect(app), both)
			listing.Batch(0, idIndex)
		}},
		{name: "first batch of a longer list", play: func(s *script) { create(s.Connect(app), both).Send(`{"listIndexes": "orders"}`).Batch(9, idIndex) }},
		{name: "gap that may hide a drop", status: analyze.Partial, play: func(s *script) {
			c := create(s.Connect(app), both)
			c.Gap(wire.Client)
			list(c, idIndex)
		}},
	})
}

func TestStaleListingDoesNotUndoADrop(t *testing.T) {
	const drop = `{"dropIndexes": "orders", "index": "at_1"}`
	check(t, "index-lost", []scenario{
		{name: "from a secondary that lags", play: func(s *script) {
			primary, secondary := s.Connect(member("10.0.0.1:1", "primary")), s.Connect(member("10.0.0.2:1", "secondary"))
			create(primary, ttlIndex).Send(drop).Reply(`{}`)
			list(secondary, ttlIndex)
			s.Wait(5 * minute)
			list(primary, idIndex)
		}},
		{name: "racing with the drop", play: func(s *script) {
			c := create(s.Connect(app), ttlIndex).Send(`{"listIndexes": "orders"}`)
			s.Connect(app).Send(drop).Reply(`{}`)
			list(c.Batch(0, ttlIndex), idIndex)
		}},
	})
}
