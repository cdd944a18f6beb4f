package servertest_test

import (
	"context"
	"fmt"
	"log"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongosleuth/mongosleuth/server/servertest"
)

func ExampleNewServer() {
	srv := servertest.NewServer()
	defer srv.Close()

	ctx := context.Background()
	client, err := mongo.Connect(options.Client().ApplyURI(srv.URI))
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = client.Disconnect(ctx) }()

	users := client.Database("shop").Collection("users")
	for range 2 {
		_, err := users.InsertOne(ctx, bson.M{"_id": "ada"})
		fmt.Println("duplicate:", mongo.IsDuplicateKeyError(err))
	}
	// Output:
	// duplicate: false
	// duplicate: true
}

func ExampleReplicaSet_Rehearse() {
	set := servertest.NewReplicaSet(3)
	defer set.Close()
	set.Rehearse("rollback:at=2")

	ctx := context.Background()
	client, err := mongo.Connect(options.Client().ApplyURI(set.URI + "&w=1"))
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = client.Disconnect(ctx) }()

	for _, name := range []string{"ada", "bob", "eve"} {
		if _, err := client.Database("shop").Collection("users").InsertOne(ctx, bson.M{"_id": name}); err != nil {
			log.Panic(err)
		}
	}
	for _, write := range set.Events()[0].Writes {
		fmt.Println(write.Fate, write.Action, write.Namespace, write.ID)
	}
	// Output:
	// lost insert shop.users "eve"
}
