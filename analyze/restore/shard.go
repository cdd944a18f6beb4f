package restore

import (
	"context"
	"crypto/md5"
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// describeShards asks mongos what each shard has. The collection's own indexes become those of any shard.
func (n *node) describeShards(ctx context.Context, st *state, c *collection) error {
	shards := map[string]*collection{}
	add := func(entry, options bsonx.Doc, specs ...bsonx.Doc) {
		name := bsonx.Text(bsonx.Get(entry, "shard"))
		if shards[name] == nil {
			shards[name] = &collection{db: c.db, name: c.name, options: options, allIndexes: true}
		}
		for _, ix := range secondaryIndexes(specs) {
			shards[name].indexes = append(shards[name].indexes, ix)
			if !slices.ContainsFunc(c.indexes, ix.namedAlike) {
				c.indexes = append(c.indexes, ix)
			}
		}
	}
	catalog, err := n.all(ctx, c.db, aggregate(c, bson.M{"$listCatalog": bson.M{}}))
	var stats []bsonx.Doc
	// $listCatalog needs only the role read, but servers before 6.0 lack it, and it shows a time series as buckets.
	if refused(err) || c.timeSeries() {
		catalog = nil
		stats, err = n.all(ctx, c.db, aggregate(c, bson.M{"$indexStats": bson.M{}}))
	}
	if unauthorized(err) {
		st.gaps = append(st.gaps, gap{"not authorised to list the indexes of %s on each shard: grant the role clusterMonitor", c.namespace()})
		return nil
	}
	for _, entry := range catalog {
		add(entry, bsonx.Nested(bsonx.Path(entry, "md.options")))
		for _, listed := range bsonx.Fields(bsonx.Nested(bsonx.Path(entry, "md.indexes"))) {
			add(entry, nil, bsonx.Nested(bsonx.Get(bsonx.Nested(listed), "spec")))
		}
	}
	for _, entry := range stats {
		add(entry, c.options, bsonx.Nested(bsonx.Get(entry, "spec")))
	}
	c.shards = shards
	return err
}

// share is the part of a collection that one shard owns. Its zero value is the whole.
type share struct {
	// key is the shard key, and nil unless the collection is sharded.
	key bsonx.Doc
	// chunks are in order. Each is a lower bound and an upper one, as index keys.
	chunks [][2]string
	// unknown is set where the shard has not learnt what it owns, or that cannot be told from a document.
	unknown bool
	// due is set where the collection must exist on this shard, and elsewhere where the shard owns none of it.
	// What such a shard has of the collection is a leftover, which gets no new indexes.
	due, elsewhere bool
	// perhapsDue is set where the shard says neither, as after a restart, but its saved routing tables show that it may own some.
	perhapsDue bool
}

// shares returns nil unless the member belongs to a shard, and will say so.
func (n *node) shares(ctx context.Context, expected *state) (map[string]share, error) {
	if n.err != nil || n.hello.ReplicaSet == "" {
		return nil, nil //nolint:nilerr // the member's error becomes a finding
	}
	sharding, err := n.run(ctx, "admin", bson.M{"shardingState": 1})
	if unauthorized(err) && n.seemsShard(ctx) {
		return nil, errors.New("not authorised to ask this shard what it owns: grant the role clusterMonitor")
	}
	if !bsonx.Truthy(bsonx.Get(sharding, "enabled")) {
		return nil, nil
	}
	shares, primary, savedPrimary := map[string]share{}, map[string]bool{}, map[string]bool{}
	versions := map[string]bsonx.Value{}
	for name, version := range bsonx.Fields(bsonx.Nested(bsonx.Get(sharding, "versions"))) {
		versions[name] = bsonx.Get(bsonx.Nested(version), "timestamp")
	}
	for namespace, c := range expected.collections {
		if _, asked := primary[c.db]; !asked {
			reply, _ := n.run(ctx, "admin", bson.M{"getDatabaseVersion": c.db})
			primary[c.db] = bsonx.Truthy(bsonx.Get(reply, "isPrimaryShardForDb"))
			savedPrimary[c.db] = n.mayHaveSaved(ctx, "cache.databases", bson.M{"_id": c.db, "primary": bsonx.Text(bsonx.Get(sharding, "shardName"))})
		}
		names := []string{namespace}
		if c.timeSeries() {
			names = append(names, c.db+"."+mongo.BucketsPrefix+c.name)
		}
		for _, name := range names {
			reply, err := n.run(ctx, "admin", bson.D{{Key: "getShardVersion", Value: name}, {Key: "fullMetadata", Value: true}})
			if err != nil && !refused(err) {
				return nil, err
			}
			// A collection that is neither sharded nor moved has no version, and lives on the primary shard of its database.
			placed := nonzero(versions[name]) || present(bsonx.Path(reply, "metadata.keyPattern"))
			s := readShare(c, reply)
			s.due = nonzero(bsonx.Get(reply, "global")) || !placed && primary[c.db]
			s.elsewhere = placed && !s.due
			s.perhapsDue = !placed && !s.due &&
				(savedPrimary[c.db] || s.unknown && n.mayHaveSaved(ctx, "cache.collections", bson.M{"_id": bson.M{"$in": names}}))
			shares[namespace] = s
			if placed {
				break
			}
		}
	}
	return shares, nil
}

// mayHaveSaved is false only if a routing table that the shard keeps on disk is seen to have no such entry.
func (n *node) mayHaveSaved(ctx context.Context, table string, filter bson.M) bool {
	entries, err := n.all(ctx, "config", bson.D{{Key: "find", Value: table}, {Key: "filter", Value: filter}})
	return err != nil || len(entries) > 0
}

// seemsShard needs no privilege. From 8.0 on, only a login that may work on shards directly can read one.
func (n *node) seemsShard(ctx context.Context) bool {
	status, _ := n.run(ctx, "admin", bson.D{{Key: "connectionStatus", Value: 1}, {Key: "showPrivileges", Value: true}})
	for _, privilege := range bsonx.Fields(bsonx.Nested(bsonx.Path(status, "authInfo.authenticatedUserPrivileges"))) {
		if slices.Contains(bsonx.Texts(bsonx.Nested(bsonx.Get(bsonx.Nested(privilege), "actions"))), "issueDirectShardOperations") {
			return true
		}
	}
	return n.hello.InCluster
}

func nonzero(timestamp bsonx.Value) bool {
	seconds, _, _ := timestamp.TimestampOK()
	return seconds > 0
}

func readShare(c *collection, reply bsonx.Doc) share {
	s := share{unknown: bsonx.Get(reply, "global").Type != bsonx.TypeTimestamp}
	for path, kind := range bsonx.Fields(bsonx.Nested(bsonx.Path(reply, "metadata.keyPattern"))) {
		if c.timeSeries() {
			// Buckets are placed by their earliest time, which a measurement does not show.
			rest, byMeta := strings.CutPrefix(path, "meta")
			if !byMeta {
				return share{unknown: true}
			}
			path = bsonx.Text(c.option("timeseries.metaField")) + rest
		}
		s.key = bsonx.With(s.key, path, kind)
	}
	for _, bounds := range bsonx.Fields(bsonx.Nested(bsonx.Path(reply, "metadata.chunks"))) {
		var chunk [2]string
		for i, at := range []string{"0", "1"} {
			for _, v := range bsonx.Fields(bsonx.Nested(bsonx.Get(bsonx.Nested(bounds), at))) {
				chunk[i] += string(bsonx.AppendKey(nil, v, nil))
			}
		}
		s.chunks = append(s.chunks, chunk)
	}
	slices.SortFunc(s.chunks, func(a, b [2]string) int { return strings.Compare(a[0], b[0]) })
	return s
}

func (s share) owns(doc bsonx.Doc) bool {
	if s.key == nil {
		return true
	}
	var key []byte
	for path, kind := range bsonx.Fields(s.key) {
		v := bsonx.OrNull(bsonx.Path(doc, path))
		if bsonx.Text(kind) == "hashed" {
			v = hashedKey(v)
		}
		key = bsonx.AppendKey(key, v, nil)
	}
	i, starts := slices.BinarySearchFunc(s.chunks, string(key), func(chunk [2]string, key string) int { return strings.Compare(chunk[0], key) })
	return starts || i > 0 && string(key) < s.chunks[i-1][1]
}

// hashedKey is what a hashed index holds for a value: the start of an MD5 sum over a zero seed and the value.
func hashedKey(v bsonx.Value) bsonx.Value {
	sum := md5.Sum(appendHashed(make([]byte, 4), "", v))
	return bsonx.Int64(int64(binary.LittleEndian.Uint64(sum[:])))
}

// hashedTypes are the numbers by which MongoDB hashes types, in the order of [bsonx.Rank].
var hashedTypes = [...]int32{1: -1, 0, 5, 10, 15, 20, 25, 30, 35, 40, 45, 47, 50, 55, 60, 65, 127}

func appendHashed(b []byte, name string, v bsonx.Value) []byte {
	b = append(binary.LittleEndian.AppendUint32(b, uint32(hashedTypes[bsonx.Rank(v.Type)])), name...)
	switch {
	case bsonx.IsNumber(v):
		return binary.LittleEndian.AppendUint64(b, uint64(bsonx.Clamp(v)))
	case bsonx.Nested(v) != nil:
		for name, element := range bsonx.Fields(v.Data) {
			b = appendHashed(b, name+"\x00", element)
		}
		return binary.LittleEndian.AppendUint32(b, 0)
	}
	return append(b, v.Data...)
}
