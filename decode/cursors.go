package decode

import (
	"net/netip"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// A getMore need not say that it will wait, so tailable cursors and change
// streams are remembered from the request that opened them.

const maxTailable = 1 << 16

type cursorID struct {
	server netip.AddrPort
	id     int64
}

func cursorOf(x *wire.Exchange, id bsonx.Value) cursorID {
	n, _ := bsonx.Int(id)
	return cursorID{x.Conn.Server, n}
}

func (d *decoder) noteRequest(x *wire.Exchange) {
	switch r := &x.Request; r.Command {
	case "getMore":
		_, id := bsonx.First(r.Body)
		if _, tailable := d.tailable[cursorOf(x, id)]; tailable {
			r.Awaited = true
		}
	case "killCursors":
		for _, id := range bsonx.Fields(bsonx.Nested(bsonx.Get(r.Body, "cursors"))) {
			delete(d.tailable, cursorOf(x, id))
		}
	}
}

func (d *decoder) noteReply(x *wire.Exchange) {
	r := &x.Request
	if !x.Reply.Tailing && !opensTail(r) && (r.Command != "getMore" || !r.Awaited) {
		return
	}
	cursor := cursorOf(x, bsonx.Path(x.Reply.Body, "cursor.id"))
	if cursor.id != 0 {
		if len(d.tailable) == maxTailable {
			d.tally.note(overflow, incident{at: x.Reply.At, detail: tooManyCursors})
			clear(d.tailable)
		}
		d.tailable[cursor] = struct{}{}
	} else if r.Command == "getMore" && !x.Reply.Partial {
		_, id := bsonx.First(r.Body)
		delete(d.tailable, cursorOf(x, id))
	}
}

func opensTail(r *wire.Request) bool {
	return r.Command == "find" && bsonx.Truthy(bsonx.Get(r.Body, "tailable")) || mongo.ChangeStreamOptions(r.Command, r.Body) != nil
}
