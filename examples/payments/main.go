// Command payments is a small application to rehearse faults on. It books twenty
// payments, each to an account of its own, on the deployment in $MONGODB_URI.
//
// It has two common bugs, which -mended takes out: it sends a failed write
// again by itself, and it does not wait for a majority.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
)

const payments, attempts = 20, 3

func main() {
	mended := flag.Bool("mended", false, "leave retries to the driver, and wait for a majority")
	flag.Parse()
	log.SetFlags(0)
	if err := run(context.Background(), *mended); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, mended bool) error {
	settings, tries := options.Client().ApplyURI(os.Getenv("MONGODB_URI")).SetAppName("payments"), 1
	if !mended {
		settings, tries = settings.SetRetryWrites(false).SetWriteConcern(writeconcern.W1()), attempts
	}
	client, err := mongo.Connect(settings)
	if err != nil {
		return err
	}
	defer func() { _ = client.Disconnect(ctx) }()
	accounts := client.Database("shop").Collection("accounts")
	for account := 1; account <= payments; account++ {
		for range tries {
			_, err = accounts.UpdateByID(ctx, account, bson.M{"$inc": bson.M{"balance": 10}}, options.UpdateOne().SetUpsert(true))
			if err == nil {
				break
			}
		}
		if err != nil {
			return err
		}
	}
	fmt.Println(payments, "payments booked")
	return nil
}
