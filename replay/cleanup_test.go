package replay

import (
	"context"
	"net/netip"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/deployment"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/replay/internal/schedule"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// administer runs a command on a server's admin database, over a connection of its own.
func administer(t *testing.T, uri, format string, args ...any) bsonx.Doc {
	t.Helper()
	parsed, err := deployment.Parse(uri)
	if err != nil {
		t.Fatal(err)
	}
	target, err := parsed.Connect(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer target.Close()
	conn, err := target.Dial(t.Context(), 0)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	reply, err := conn.Do("admin", new(bsonx.Builder).AddAll(wiretest.Doc(t, format, args...)))
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

// expectClean holds that a server has no cursor and no transaction open.
func expectClean(t *testing.T, uri string) {
	t.Helper()
	status := administer(t, uri, `{"serverStatus": 1}`)
	cursors, listed := bsonx.Int(bsonx.Path(status, "metrics.cursor.open.total"))
	if transactions, _ := bsonx.Int(bsonx.Path(status, "transactions.currentOpen")); cursors+transactions > 0 || !listed {
		t.Errorf("%d cursors and %d transactions are open", cursors, transactions)
	}
}

// leaveOpen opens four cursors: with no session, in a session, as a change stream and in a transaction.
func leaveOpen(s story) {
	const find = `{"find": "c", "sort": {"_id": 1}, "batchSize": 1, "apiVersion": "1", %s}`
	s.insert(3, `{"_id": 1}, {"_id": 2}, {"_id": 3}`)
	s.a.Send(find, `"noCursorTimeout": true`).Batch(1, `{"_id": 1}`)
	s.a.Send(find, sessionB).Batch(2, `{"_id": 1}`)
	s.b.Send(watch, ``).Batch(3, ``)
	s.a.Send(find, startsTxn).Batch(4, `{"_id": 1}`)
}

// endings are the ways in which a replay can end, each with cursors and a transaction open.
var endings = map[string]func(t *testing.T, uri string){
	"two passes": func(t *testing.T, uri string) {
		s := newStory(t)
		leaveOpen(s)
		events := s.Finish()
		remote := started(t, uri, everything, events)
		expect(t, play(t, remote, events))
		expectClean(t, uri)
		expect(t, play(t, remote, events))
	},

	"a time window": func(t *testing.T, uri string) {
		s, options := newStory(t), everything
		leaveOpen(s)
		until := s.Now()
		s.a.Send(commit, inTxn+`, "apiVersion": "1"`).Reply(`{}`)
		s.a.Send(`{"killCursors": "c", "cursors": [{"$numberLong": "1"}]}`).Reply(`{}`)
		options.Wants = func(_ *history.Conn, at time.Time, _, _ string) bool { return at.Before(until) }
		expect(t, onRemote(t, uri, options, s.Finish()))
	},

	"an interrupt with a request in flight": func(t *testing.T, uri string) {
		s, options := newStory(t), everything
		leaveOpen(s)
		s.a.Send(`{"listIndexes": "c", "cursor": {"batchSize": 0}}`).Batch(5, ``)
		s.a.Send(commit, inTxn+`, "apiVersion": "1"`).Reply(`{}`)
		failCommand(t, uri, `{"times": 1}`, `"failCommands": ["listIndexes"], "blockConnection": true, "blockTimeMS": 300`)
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		options.Tap = onRequest("listIndexes", interrupt)
		events := s.Finish()
		remote := started(t, uri, options, events)
		if _, err := drive(remote.NewPass(ctx)).finish(events); err != nil || len(remote.Warnings()) > 0 {
			t.Errorf("%v, %v", err, remote.Warnings())
		}
	},

	"timeouts": func(t *testing.T, uri string) {
		s, options := newStory(t), everything
		options.Timeout = 20 * time.Millisecond
		// The recorded times add to the timeout, so that only the finds run out of it.
		s.a.Send(`{"insert": "c", "documents": [{"_id": 1}, {"_id": 2}]}`)
		s.Wait(time.Minute)
		s.a.Reply(`{"n": 2}`)
		s.a.Send(`{"aggregate": "c", "pipeline": [], "cursor": {"batchSize": 0}}`)
		s.Wait(time.Minute)
		s.a.Batch(1, ``)
		for range 2 * schedule.MaxTimeouts {
			s.a.Send(`{"find": "c", "batchSize": 0, "noCursorTimeout": true}`).Batch(2, ``)
		}
		failCommand(t, uri, `"alwaysOn"`, `"failCommands": ["find"], "blockConnection": true, "blockTimeMS": 60000`)
		defer failCommand(t, uri, `"off"`, `"failCommands": []`)
		options.AllowDrop = false
		events := s.Finish()
		remote := started(t, uri, options, events)
		if _, err := drive(remote.NewPass(t.Context())).finish(events); err == nil {
			t.Error("the replay did not break off")
		}
	},
}

func TestNothingIsLeftOpen(t *testing.T) {
	for name, run := range endings {
		t.Run(name, func(t *testing.T) {
			uri := newServer(t).URI
			run(t, uri)
			expectClean(t, uri)
		})
	}
}

func TestOnlyThePassesOwnSessionsAreEnded(t *testing.T) {
	idle, busy := newWatchedServer(t), newWatchedServer(t)
	expect(t, onRemote(t, idle.URI(), Options{}, newStory(t).Finish()), "drop skipped: "+outcome.NeedsAllowDrop.String())
	if kills := idle.stop("killSessions"); len(kills) > 0 {
		t.Errorf("with nothing sent: %v", kills)
	}
	s := newStory(t)
	leaveOpen(s)
	expect(t, onRemote(t, busy.URI(), everything, s.Finish()))
	if ends := busy.stop("endSessions"); len(ends) != 1 || bsonx.Len(bsonx.Get(ends[0], "endSessions").Data) != 3 {
		t.Errorf("with three sessions: %v", ends)
	}
}

func TestSessionsThatCannotBeEndedAreReported(t *testing.T) {
	uri, events := newServer(t).URI, newStory(t).Finish()
	failCommand(t, uri, `"alwaysOn"`, `"failCommands": ["killSessions"], "errorCode": 59`)
	remote := started(t, uri, everything, events)
	if expect(t, play(t, remote, events)); !warned(remote.Warnings(), "replay-sessions-left", "error 59") {
		t.Errorf("warnings: %v", remote.Warnings())
	}
}

// hook is a Tape that calls a function with each request.
type hook func(*wire.Request)

func (h hook) Close(wire.Side, bool) {}

func (h hook) Message(from wire.Side, message []byte) {
	var r wire.Request
	if from == wire.Client && new(wire.Parser).Request(message, &r) == nil {
		h(&r)
	}
}

// onRequest is a tap that calls do just before a command is sent.
func onRequest(command string, do func()) func(_, _ netip.AddrPort) Tape {
	return func(_, _ netip.AddrPort) Tape {
		return hook(func(r *wire.Request) {
			if r.Command == command {
				do()
			}
		})
	}
}
