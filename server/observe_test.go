package server_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/poll"
	"github.com/mongosleuth/mongosleuth/server"
)

// story tells the events of one connection, one line each.
type story chan string

func (s story) observe(events []wire.Event) {
	sides := map[wire.Side]string{wire.Client: "client", wire.Server: "server"}
	endings := map[wire.Ending]string{wire.Answered: "answered", wire.Lost: "lost", wire.NotAsked: "not asked"}
	for _, event := range events {
		switch x := event.Exchange; event.Kind {
		case wire.Opened:
			s <- "opened"
		case wire.Requested:
			s <- x.Request.Command
		case wire.Ended:
			s <- fmt.Sprint(endings[x.Ending], " ok=", x.Reply.OK)
		case wire.Damaged:
			s <- "damaged"
		case wire.Closing:
			s <- "closed by " + sides[event.Side]
		case wire.Closed:
			s <- "closed"
		}
	}
}

func (s story) want(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for len(got) == 0 || got[len(got)-1] != "closed" {
		select {
		case told := <-s:
			got = append(got, told)
		case <-time.After(poll.Patience):
			t.Fatalf("gave up waiting for the connection to close, after %q", got)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestObserver(t *testing.T) {
	told := make(story, 100)
	l := listen(t, server.New(server.Options{}), server.ListenOptions{Observe: told.observe, DropReply: 1})

	p := dial(t, l)
	p.write(wire.AppendMsg(nil, 1, 0, wire.MoreToCome, parse(t, ping)))
	p.ask(0, `{"nonsense": 1, "$db": "d"}`)
	p.write(wire.AppendMsg(nil, 2, 0, 0, parse(t, `{"insert": "c", "documents": [{}], "$db": "d"}`)))
	told.want(t, "opened", "ping", "not asked ok=false", "nonsense", "answered ok=false",
		"insert", "closed by server", "lost ok=false", "closed")

	// A client that leaves must not be waited for through the hour that it asked for.
	p = dial(t, l)
	version := bson.Raw(p.ask(0, `{"hello": 1, "$db": "admin"}`).Body).Lookup("topologyVersion")
	p.write(wire.AppendMsg(nil, 2, 0, 0, parse(t, fmt.Sprintf(`{"hello": 1, "topologyVersion": %v, "maxAwaitTimeMS": 3600000, "$db": "admin"}`, version))))
	p.Close()
	told.want(t, "opened", "hello", "answered ok=true", "hello", "closed by client", "lost ok=false", "closed")
}

func TestDroppedReply(t *testing.T) {
	for _, retry := range []bool{true, false} {
		s := server.New(server.Options{})
		l := listen(t, s, server.ListenOptions{DropReply: 2})
		coll := connect(t, l.URI(), options.Client().SetRetryWrites(retry)).Database("d").Collection("c")
		_, err := coll.InsertOne(t.Context(), bson.M{"_id": 1})
		check(t, err)
		_, err = coll.InsertOne(t.Context(), bson.M{"_id": 2})
		if stored, _ := s.Collection("d", "c"); mongo.IsNetworkError(err) == retry || stored.Documents != 2 {
			t.Errorf("with retryWrites=%v: error %v and %d documents", retry, err, stored.Documents)
		}
	}
}
