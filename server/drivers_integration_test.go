//go:build integration

package server_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/poll"
	"github.com/mongosleuth/mongosleuth/server"
)

// drivers holds the scripts. They need "npm ci" there, and a python3 with its requirements.txt.
const drivers = "testdata/drivers/"

type account struct {
	ID      int `json:"_id" bson:"_id"`
	Balance int
}

// outcome is what a client saw in the scenario: with a change stream open, it
// inserts, updates and deletes, commits one transaction and aborts another.
type outcome struct {
	Accounts []account
	Events   []string
}

func TestOfficialDrivers(t *testing.T) {
	printed := func(t *testing.T, output []byte) (got outcome) {
		check(t, json.Unmarshal(output, &got))
		return got
	}
	want := outcome{
		Accounts: []account{{1, 70}, {2, 30}},
		Events:   []string{"insert", "insert", "insert", "update", "delete", "update", "update"},
	}
	for name, scenario := range map[string]func(*testing.T, string) outcome{
		"mongosh": func(t *testing.T, uri string) outcome {
			return printed(t, mongotest.Shell(t, "--file", drivers+"shell.js", uri))
		},
		"PyMongo": func(t *testing.T, uri string) outcome {
			return printed(t, mongotest.Run(t, "python3", drivers+"python.py", uri))
		},
		"Node": func(t *testing.T, uri string) outcome {
			return printed(t, mongotest.Run(t, "node", drivers+"node.mjs", uri))
		},
		"Go": goScenario,
	} {
		t.Run(name, func(t *testing.T) {
			s := server.New(server.Options{})
			check(t, s.SetUser("app", "secret"))
			l := listen(t, s, server.ListenOptions{Warn: func(err error) { t.Error(err) }})
			uri := strings.Replace(l.URI(), "//", "//app:secret@", 1) + "&compressors=zlib"
			if diff := cmp.Diff(want, scenario(t, uri)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func goScenario(t *testing.T, uri string) (got outcome) {
	ctx, client := t.Context(), connect(t, uri)
	accounts := client.Database("bank").Collection("accounts")
	add := func(ctx context.Context, id, amount int) {
		_, err := accounts.UpdateByID(ctx, id, bson.M{"$inc": bson.M{"balance": amount}})
		check(t, err)
	}
	remove := func(ctx context.Context, id int) {
		_, err := accounts.DeleteOne(ctx, bson.M{"_id": id})
		check(t, err)
	}
	stream, err := accounts.Watch(ctx, bson.A{})
	check(t, err)
	_, err = accounts.InsertMany(ctx, []account{{1, 10}, {2, 0}, {3, 0}})
	check(t, err)
	add(ctx, 1, 90)
	remove(ctx, 3)

	check(t, client.UseSession(ctx, func(ctx context.Context) error {
		session := mongo.SessionFromContext(ctx)
		check(t, session.StartTransaction())
		add(ctx, 1, -30)
		add(ctx, 2, 30)
		check(t, session.CommitTransaction(ctx))
		check(t, session.StartTransaction())
		remove(ctx, 1)
		return session.AbortTransaction(ctx)
	}))

	waiting, cancel := context.WithTimeout(ctx, poll.Patience)
	defer cancel()
	for len(got.Events) < 7 && stream.Next(waiting) {
		got.Events = append(got.Events, stream.Current.Lookup("operationType").StringValue())
	}
	cursor, err := accounts.Find(ctx, bson.M{})
	check(t, err)
	check(t, cursor.All(ctx, &got.Accounts))
	return got
}
