package deployment

import (
	"context"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Name is the deployment without its credentials and options.
func (t *Topology) Name() string { return t.from.Name() }

// Same reports whether two topologies are known to share their data, under whatever addresses.
// Names prove little, since the servers in separate containers often have the same ones.
func Same(ctx context.Context, a, b *Topology) bool {
	for _, x := range a.Members() {
		if x.Process != [12]byte{} && slices.ContainsFunc(b.Members(), func(y Member) bool { return x.Process == y.Process }) {
			return true
		}
	}
	if a.Kind != b.Kind || a.Kind == Standalone {
		return false
	}
	x, primaryX := a.identity(ctx)
	y, primaryY := b.identity(ctx)
	// Two processes that both take writes are not members of one replica set.
	return x != "" && x == y && (a.Kind == Sharded || !primaryX || !primaryY)
}

// identity is the same for all routers of a cluster, and for all members of a set. It is empty if the server does not tell.
func (t *Topology) identity(ctx context.Context) (identity string, takesWrites bool) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := t.Dial(ctx, 0)
	if err != nil {
		return "", false
	}
	defer conn.Close()
	if t.Kind == ReplicaSet {
		hello, _ := conn.Do("admin", named("isMaster"))
		return string(bsonx.Get(hello, "setName").Data) + string(bsonx.Get(hello, "hosts").Data), conn.TakesWrites()
	}
	// A cluster that was restored from a snapshot keeps its id, but has other shards.
	for _, part := range [][2]string{{"version", "clusterId"}, {"shards", "host"}} {
		find := new(bsonx.Builder).Add("find", bsonx.String(part[0])).Add("sort", bsonx.Object("_id", bsonx.Int32(1)))
		reply, err := conn.Do("config", find.Add("projection", bsonx.Object(part[1], bsonx.Int32(1))).Add("singleBatch", bsonx.Bool(true)))
		if err != nil || mongo.BatchOf(reply).Empty() {
			return "", true
		}
		identity += string(mongo.BatchOf(reply).Documents)
	}
	return identity, true
}
