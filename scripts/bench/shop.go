//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"golang.org/x/sync/errgroup"
)

const workers = 16

type order struct {
	ID       int       `bson:"_id"`
	Customer int       `bson:"customer"`
	Status   string    `bson:"status"`
	Total    int       `bson:"total"`
	Placed   time.Time `bson:"placed"`
	Items    []item    `bson:"items"`
}

type item struct {
	SKU      string `bson:"sku"`
	Quantity int    `bson:"quantity"`
	Cents    int    `bson:"cents"`
}

// runShop runs the workload with the official driver. Each worker has orders
// and customers of its own, so the replies do not depend on how they interleave.
func runShop(ctx context.Context, uri string, operations int) {
	client := must(mongo.Connect(options.Client().ApplyURI(uri).SetAppName("shop")))
	orders := client.Database("shop").Collection("orders")
	check(orders.Database().Drop(ctx))
	must(orders.Indexes().CreateMany(ctx, []mongo.IndexModel{
		{Keys: bson.D{{Key: "customer", Value: 1}, {Key: "_id", Value: -1}}}, {Keys: bson.M{"status": 1}},
	}))
	var group errgroup.Group
	for n := range workers {
		w := worker{orders: orders, first: n * 10_000_000, random: rand.New(rand.NewPCG(1, uint64(n)))}
		group.Go(func() (err error) {
			for i := 0; i < operations/workers && err == nil; i++ {
				err = w.step(ctx)
			}
			return err
		})
	}
	check(errors.Join(group.Wait(), client.Disconnect(ctx)))
}

type worker struct {
	orders        *mongo.Collection
	random        *rand.Rand
	first, placed int
}

func (w *worker) step(ctx context.Context) error {
	byID := bson.M{"_id": w.first + w.random.IntN(w.placed+1)}
	customer := w.first + w.random.IntN(50)
	var cursor *mongo.Cursor
	var err error
	switch choice := w.random.IntN(100); {
	case choice < 25:
		_, err = w.orders.InsertOne(ctx, w.newOrder(customer))
	case choice < 55:
		err = w.orders.FindOne(ctx, byID).Err()
	case choice < 70:
		cursor, err = w.orders.Find(ctx, bson.M{"customer": customer}, options.Find().SetSort(bson.M{"_id": -1}).SetLimit(5))
	case choice < 85:
		_, err = w.orders.UpdateOne(ctx, byID, bson.M{"$set": bson.M{"status": "paid"}})
	case choice < 90:
		err = w.orders.FindOneAndUpdate(ctx, byID, bson.M{"$set": bson.M{"status": "shipped"}}).Err()
	case choice < 95:
		cursor, err = w.orders.Aggregate(ctx, []bson.M{
			{"$match": bson.M{"customer": customer}},
			{"$group": bson.D{{Key: "_id", Value: "$status"}, {Key: "total", Value: bson.M{"$sum": "$total"}}}},
			{"$sort": bson.M{"_id": 1}},
		})
	default:
		_, err = w.orders.DeleteOne(ctx, byID)
	}
	switch {
	case cursor != nil:
		return cursor.Close(ctx)
	case errors.Is(err, mongo.ErrNoDocuments):
		return nil
	default:
		return err
	}
}

func (w *worker) newOrder(customer int) order {
	o := order{ID: w.first + w.placed, Customer: customer, Status: "new", Placed: time.Unix(int64(1_700_000_000+w.placed), 0)}
	w.placed++
	for range 1 + w.random.IntN(6) {
		next := item{fmt.Sprintf("SKU-%05d", w.random.IntN(5000)), 1 + w.random.IntN(4), 100 * w.random.IntN(200)}
		o.Items, o.Total = append(o.Items, next), o.Total+next.Quantity*next.Cents
	}
	return o
}
