package replay

import (
	"hash/fnv"
	"net/netip"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// Selection says which requests are wanted. Its zero value wants all.
type Selection struct {
	// Wants is asked about each request. A commit or a cursor's command is
	// shown to it with the namespace that its transaction or cursor works on.
	Wants func(conn *wire.Conn, application string, request *wire.Request) bool
	// Shard and Shards keep the Shard-th of that many parts, counting from 1.
	// Each client lies wholly in one part.
	Shard, Shards int
	// Survey lets the applications behind one address go to different shards.
	Survey *Survey
}

// maxClients is how many clients are dealt to shards in turn. Later ones go by a hash.
const maxClients = 100_000

type clientKey struct {
	address     netip.Addr
	application string
}

// chooser applies a Selection.
type chooser struct {
	Selection
	shards map[clientKey]int
}

// choose hides an op that is not wanted. A live target is not sent it either.
func (c *chooser) choose(o *op, live bool) {
	// Clients are dealt whether wanted or not, so that a time window does not move them.
	foreign := c.Shards > 1 && c.shardOf(o) != c.Shard
	wanted := c.Wants == nil || c.Wants(o.conn.Conn, o.conn.application, subjectOf(o))
	if wanted && o.txn != nil && o.kind != kindEndTransaction {
		o.txn.subject = namespace{o.request.DB, o.request.Collection}
	}
	o.hidden, o.foreign = foreign || !wanted, foreign && wanted
	if o.hidden && live && o.site != nil {
		o.skip = outcome.NotSelected
	}
}

func subjectOf(o *op) *wire.Request {
	var ns namespace
	switch {
	case o.cursor != nil:
		ns = o.cursor.subject
	case len(o.killed) > 0:
		ns = o.killed[0].subject
	case o.kind == kindEndTransaction && o.txn != nil:
		ns = o.txn.subject
	default:
		return o.request
	}
	r := *o.request
	r.DB, r.Collection = ns.db, ns.name
	return &r
}

// shardOf deals clients out in the order in which they first work on data,
// which is the same on every machine. Until then, the first shard counts their handshakes.
func (c *chooser) shardOf(o *op) int {
	key := clientKey{address: o.conn.Client.Addr()}
	if c.Survey.named(key.address) {
		key.application = o.conn.application
	}
	if shard, ok := c.shards[key]; ok {
		return shard
	}
	if o.site == nil {
		return 1
	}
	if len(c.shards) == maxClients {
		h := fnv.New32a()
		h.Write(append(key.address.AsSlice(), key.application...))
		return 1 + int(h.Sum32()>>1)%c.Shards
	}
	if c.shards == nil {
		c.shards = map[clientKey]int{}
	}
	c.shards[key] = 1 + len(c.shards)%c.Shards
	return c.shards[key]
}
