package server_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"golang.org/x/sync/errgroup"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/server"
)

func megabytes(first, n int) (docs []any) {
	for id := range n {
		docs = append(docs, bson.M{"_id": first + id, "pad": make([]byte, 1<<20)})
	}
	return docs
}

// There is room for two large replies at a time, so the clients have to take turns.
func TestLargeMessagesTakeTurns(t *testing.T) {
	const clients, each = 6, 3
	l := listen(t, server.New(server.Options{MaxMemory: 64 << 20}), server.ListenOptions{Observe: func([]wire.Event) {}})
	client := connect(t, l.URI())
	coll := client.Database("t").Collection("c")
	_, err := coll.InsertOne(t.Context(), bson.M{"_id": -1})
	check(t, err)
	var group errgroup.Group
	for i := range clients {
		group.Go(func() error {
			return client.UseSession(t.Context(), func(ctx context.Context) error {
				if _, err := coll.InsertMany(ctx, megabytes(i*each, each)); err != nil {
					return err
				}
				_, err := mongo.SessionFromContext(ctx).WithTransaction(ctx, func(ctx context.Context) (any, error) {
					return nil, coll.FindOneAndUpdate(ctx, bson.M{"_id": i * each}, bson.M{"$inc": bson.M{"n": 1}}).Err()
				})
				if err != nil {
					return err
				}
				if err := coll.FindOneAndUpdate(ctx, bson.M{"_id": i * each}, bson.M{"$inc": bson.M{"n": 1}}).Err(); err != nil {
					return err
				}
				cursor, err := coll.Find(ctx, bson.M{"_id": bson.M{"$gte": i * each, "$lt": (i + 1) * each}})
				if err != nil {
					return err
				}
				var docs []struct{ N int }
				if err = cursor.All(ctx, &docs); len(docs) != each || docs[0].N != 2 {
					t.Errorf("client %d read %v", i, docs)
				}
				return err
			})
		})
	}
	check(t, group.Wait())
}

func TestClientsThatDoNotReadGiveUpTheirRoom(t *testing.T) {
	closed := make(chan error, 8)
	l := listen(t, server.New(server.Options{MaxMemory: 64 << 20}), server.ListenOptions{StallTimeout: 6 * time.Second, Warn: func(err error) { closed <- err }})
	coll := connect(t, l.URI()).Database("t").Collection("c")
	_, err := coll.InsertMany(t.Context(), megabytes(0, 15))
	check(t, err)
	for range 4 {
		dial(t, l).write(wire.AppendMsg(nil, 1, 0, 0, []byte(parse(t, `{"find": "c", "singleBatch": true, "$db": "t"}`))))
	}
	if err := <-closed; !strings.Contains(err.Error(), "others waited for memory") {
		t.Errorf("a connection ended with: %v", err)
	}
	check(t, coll.FindOne(t.Context(), bson.M{"_id": 14}).Err())
}
