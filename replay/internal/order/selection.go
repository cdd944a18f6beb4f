package order

import (
	"hash/fnv"
	"net/netip"

	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// maxClients is how many clients are dealt to shards in turn. Later ones go by a hash.
const maxClients = 100_000

type clientKey struct {
	address     netip.Addr
	application string
}

// choose hides a request that is not wanted. A deployment is not sent it either.
func (s *Sequencer) choose(d *draft) {
	// Clients are dealt whether wanted or not, so that a time window does not move them.
	elsewhere := s.options.Shards > 1 && s.shardOf(d) != s.options.Shard
	subject := d.subject()
	wanted := s.options.Wants == nil || s.options.Wants(d.Conn, d.Asked, subject.DB, subject.Collection)
	if wanted && d.txn != nil && d.Class != mongo.ClassTransaction {
		d.txn.subject = d.call.Namespace()
	}
	d.Hidden, d.OtherShard = elsewhere || !wanted, elsewhere && wanted
	if d.Hidden && s.options.Remote() && d.Kind == Request {
		d.Skip = outcome.NotSelected
	}
}

// subject is the namespace by which a request is selected.
func (d *draft) subject() mongo.Namespace {
	switch {
	case d.Cursor != nil:
		return d.Cursor.Namespace()
	case len(d.Killed) > 0:
		return d.Killed[0].Namespace()
	case d.Class == mongo.ClassTransaction && d.txn != nil:
		return d.txn.subject
	}
	return d.call.Namespace()
}

// shardOf deals clients out in the order in which they first work on data,
// which is the same on every machine. Until then, the first shard counts their handshakes.
func (s *Sequencer) shardOf(d *draft) int {
	client := d.Conn.Client()
	key := clientKey{address: client.Address()}
	if s.options.Named(key.address) {
		key.application = client.Application()
	}
	switch shard := s.shards[key]; {
	case shard > 0:
		return shard
	case d.Kind == Ignored:
		return 1
	case len(s.shards) == maxClients:
		h := fnv.New32a()
		h.Write(append(key.address.AsSlice(), key.application...))
		return 1 + int(h.Sum32()>>1)%s.options.Shards
	}
	shard := 1 + len(s.shards)%s.options.Shards
	s.shards[key] = shard
	return shard
}
