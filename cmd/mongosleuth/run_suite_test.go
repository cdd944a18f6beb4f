package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// suite is a program that stands in for a user's tests. Each argument is one of suiteSteps, or else is printed.
func suite() {
	var users *mongo.Collection
	for _, arg := range os.Args[1:] {
		step := suiteSteps[arg]
		if step == nil {
			fmt.Println(os.ExpandEnv(arg))
			continue
		}
		if users == nil {
			client, err := mongo.Connect(options.Client().ApplyURI(os.Getenv("MONGODB_URI") + os.Getenv("MONGODB_OPTIONS")).SetAppName("suite"))
			if err != nil {
				log.Fatal(err)
			}
			users = client.Database(cmp.Or(os.Getenv("DATABASE"), "shop")).Collection("users")
		}
		if err := step(context.Background(), users); err != nil {
			log.Fatal(arg, ": ", err)
		}
	}
}

var suiteSteps = map[string]func(context.Context, *mongo.Collection) error{
	"ping": func(ctx context.Context, users *mongo.Collection) error {
		return users.Database().Client().Ping(ctx, nil)
	},
	"work": func(ctx context.Context, users *mongo.Collection) error {
		dropErr := users.Drop(ctx)
		_, indexErr := users.Indexes().CreateMany(ctx, []mongo.IndexModel{{Keys: bson.M{"acl.alice@corp": 1}}, {Keys: bson.M{"acl.carol@corp": 1}}})
		_, insertErr := users.InsertOne(ctx, bson.M{"_id": "confidential"})
		return cmp.Or(dropErr, indexErr, insertErr, users.FindOne(ctx, bson.M{"_id": "confidential"}).Err())
	},
	"careless": func(ctx context.Context, users *mongo.Collection) error {
		_, _ = users.InsertOne(ctx, bson.M{})
		return ctx.Err()
	},
	"scan": func(ctx context.Context, users *mongo.Collection) error {
		_, err := users.InsertMany(ctx, slices.Repeat([]bson.M{{"age": 30}}, 1000))
		for age := 0; age < 20 && err == nil; age++ {
			_, err = users.CountDocuments(ctx, bson.M{"age": age})
		}
		return err
	},
	"count": func(ctx context.Context, users *mongo.Collection) error {
		n, err := users.CountDocuments(ctx, bson.M{})
		fmt.Println(n, "users")
		return err
	},
	"fail": func(context.Context, *mongo.Collection) error { return errors.New("an assertion failed") },
	"die": func(context.Context, *mongo.Collection) error {
		self, err := os.FindProcess(os.Getpid())
		return cmp.Or(err, self.Kill())
	},
	"cat": func(context.Context, *mongo.Collection) error {
		_, err := io.Copy(os.Stdout, os.Stdin)
		return err
	},
	"abandon": func(context.Context, *mongo.Collection) error {
		child := exec.Command("suite", "hold")
		child.Stderr = os.Stderr
		connected, err := child.StdoutPipe()
		if err := cmp.Or(err, child.Start()); err != nil {
			return err
		}
		_, err = connected.Read(make([]byte, 1))
		return err
	},
	// This ends when the server hangs up.
	"hold": func(ctx context.Context, users *mongo.Collection) error {
		conn, err := net.Dial("tcp", options.Client().ApplyURI(os.Getenv("MONGODB_URI")).Hosts[0])
		if err := cmp.Or(err, users.Database().Client().Ping(ctx, nil)); err != nil {
			return err
		}
		fmt.Println("connected")
		_, _ = io.Copy(io.Discard, conn)
		return nil
	},
	"signals": func(context.Context, *mongo.Collection) error {
		signals := make(chan os.Signal, 8)
		signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
		_, err := fmt.Println("listening")
		for s := os.Signal(nil); s != syscall.SIGTERM && err == nil; {
			s = <-signals
			_, err = fmt.Println("got", s)
		}
		return err
	},
}
