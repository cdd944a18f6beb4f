//go:build integration

package differential

import (
	"bytes"
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/poll"
	"github.com/mongosleuth/mongosleuth/server"
)

// TestUpdateEvents requires that change streams describe each update alike.
func TestUpdateEvents(t *testing.T) {
	p := newPair(t, mongotest.ReplicaSet(t))
	rounds(1, func(g *gen) {
		g.faults = 0
		const updates = 600
		p.load(g.documents(updates))
		want, got := p.both(doc("aggregate", "c", "cursor", doc(), "pipeline", bson.A{
			doc("$changeStream", doc("showExpandedEvents", true)),
			doc("$match", doc("operationType", doc("$in", bson.A{"update", "replace", "drop"}))),
			doc("$project", doc("operationType", 1, "documentKey", 1, "updateDescription", 1)),
		}))
		commands := make([]bson.D, updates)
		for id := range commands {
			u, arrayFilters := g.update()
			commands[id] = updateCommand(doc("_id", id), u, arrayFilters)
			p.both(commands[id])
		}
		p.both(doc("drop", "c"))
		wantEvents, gotEvents := p.events(want, p.real), p.events(got, p.bundled)
		for id, command := range commands {
			p.sent++
			if !bytes.Equal(wantEvents[id], gotEvents[id]) {
				t.Errorf("the replies differ\ncommand: %s\nmongod: %s\nours: %s\nstored: %s", show(encode(t, command)),
					show(wantEvents[id]), show(gotEvents[id]), show(encode(t, p.docs[id].(bson.D))))
			}
		}
	})
}

// events reads a change stream up to the drop of its collection, and returns its events by document.
func (p *pair) events(opened bsonx.Doc, run func(bsonx.Doc) bsonx.Doc) []bsonx.Doc {
	events := slices.Repeat([]bsonx.Doc{bsonx.Empty}, len(p.docs))
	cursor, _ := bsonx.Int(bsonx.Path(opened, "cursor.id"))
	poll.Until(p.t, "the drop event", func() bool {
		reply := run(encode(p.t, doc("getMore", cursor, "collection", "c")))
		if message := errorText(reply); message != "" {
			p.t.Fatal(errorText(opened), message)
		}
		for _, event := range bsonx.Fields(bsonx.Path(reply, "cursor.nextBatch").Data) {
			id, ok := bsonx.Int(bsonx.Path(event.Data, "documentKey._id"))
			if !ok {
				return true
			}
			var b bsonx.Builder
			for _, name := range []string{"operationType", "updateDescription"} {
				b.Add(name, bsonx.Get(event.Data, name))
			}
			events[id] = b.Doc()
		}
		return false
	})
	return events
}

func (p *pair) bundled(body bsonx.Doc) bsonx.Doc { return p.ours.Run(server.Request{Body: body}).Reply }
