package server_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/capture/record"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/poll"
	"github.com/mongosleuth/mongosleuth/server"
	"github.com/mongosleuth/mongosleuth/server/rehearsal"
)

var chaosSeeds = flag.Int("seeds", 3, "how many runs TestChaos makes")

// chaos is a set under random faults, with clients that note what they were told.
type chaos struct {
	*testing.T
	server   *server.Server
	listener *server.Listener
	recorded bytes.Buffer
	db       *mongo.Database
	stopped  atomic.Bool

	mu sync.Mutex
	// acknowledged has, by collection, the _ids of the inserts and the steps that succeeded.
	acknowledged map[string][]int32
	streamed     []int32
}

// Odd seeds have three members in memory, and even ones five on disk.
func TestChaos(t *testing.T) {
	for seed := 1; seed <= *chaosSeeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			c := &chaos{T: t, server: server.New(server.Options{Members: 5 - seed%2*2}), acknowledged: map[string][]int32{}}
			if seed%2 == 0 {
				openData(t, c.server, t.TempDir())
			}
			c.run(uint64(seed))
			c.checkWrites()
			c.checkRules()
		})
	}
}

func (c *chaos) run(seed uint64) {
	writer := capture.NewWriter(&c.recorded)
	recording := record.NewEvents(writer)
	c.listener = listen(c, c.server, server.ListenOptions{Seed: seed, Warn: func(err error) { c.Error(err) }, Observe: func(events []wire.Event) {
		for _, event := range events {
			recording.Write(event)
		}
	}})
	c.db = c.connect("reader", "").Database("t")
	mustSend(c, c.db, `{"insert": "counters", "documents": [{"_id": "steps"}, {"_id": "resent"}, {"_id": "from", "n": 0}, {"_id": "to", "n": 0}]}`)
	stream, err := c.db.Collection("majority").Watch(c.Context(), mongo.Pipeline{}, options.ChangeStream().SetMaxAwaitTime(50*time.Millisecond))
	check(c, err)
	following, stopFollowing := context.WithCancel(c.Context())
	var follower, clients sync.WaitGroup
	follower.Go(func() { c.follow(following, stream) })
	defer follower.Wait()
	defer stopFollowing()

	kinds := []string{"lost-reply:", "step-down:", "crash:for=50ms,", "rollback:for=50ms,", "lag:for=50ms,", "full-restart:for=20ms,"}
	for _, kind := range kinds {
		plan, err := rehearsal.Parse(kind + "every=20-200")
		check(c, err)
		check(c, c.listener.Rehearse(plan))
	}
	c.startClients(&clients)
	poll.Until(c, "every kind of fault, twice", func() bool {
		counts := map[rehearsal.Kind]int{}
		for _, e := range c.server.Rehearsed() {
			counts[e.Kind]++
		}
		return len(counts) == len(kinds) && slices.Min(slices.Collect(maps.Values(counts))) >= 2
	})
	c.stopped.Store(true)
	clients.Wait()
	c.listener.Settle()
	poll.Until(c, "the stream to catch up", func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return len(c.streamed) >= len(c.ids("majority"))
	})
	wantEqualHashes(c, c.listener.Hosts(), "t")
	stopFollowing()
	check(c, c.listener.Close())
	check(c, writer.Close())
}

func (c *chaos) connect(application, more string) *mongo.Client {
	return connect(c, c.listener.URI()+"&appName="+application+more)
}

// follow leaves resuming to the driver, and does it itself where that gives up.
func (c *chaos) follow(ctx context.Context, stream *mongo.ChangeStream) {
	for ctx.Err() == nil {
		for stream.Next(ctx) {
			c.mu.Lock()
			c.streamed = append(c.streamed, stream.Current.Lookup("documentKey", "_id").Int32())
			c.mu.Unlock()
		}
		if again, err := c.db.Collection("majority").Watch(ctx, mongo.Pipeline{}, options.ChangeStream().SetResumeAfter(stream.ResumeToken())); err == nil {
			stream = again
		}
	}
}

func (c *chaos) startClients(clients *sync.WaitGroup) {
	ctx := c.Context()
	start := func(name, more string, step func(db *mongo.Database, n int32) error) {
		db := c.connect(name, more).Database("t")
		clients.Go(func() {
			for n := int32(1); !c.stopped.Load(); n++ {
				if step(db, n) == nil {
					c.mu.Lock()
					c.acknowledged[name] = append(c.acknowledged[name], n)
					c.mu.Unlock()
				}
				time.Sleep(2 * time.Millisecond)
			}
		})
	}
	insert := func(ctx context.Context, coll *mongo.Collection, n int32) error {
		_, err := coll.InsertOne(ctx, bson.M{"_id": n})
		if mongo.IsDuplicateKeyError(err) {
			c.Errorf("a retry of %d on %s was applied again", n, coll.Name())
		}
		return err
	}
	push := func(db *mongo.Database, id string, n int32) error {
		_, err := db.Collection("counters").UpdateByID(ctx, id, bson.M{"$push": bson.M{"list": n}})
		return err
	}
	start("majority", "", func(db *mongo.Database, n int32) error { return insert(ctx, db.Collection("majority"), n) })
	start("hasty", "&w=1", func(db *mongo.Database, n int32) error { return insert(ctx, db.Collection("hasty"), n) })
	start("steps", "", func(db *mongo.Database, n int32) error { return push(db, "steps", n) })
	start("resent", "&retryWrites=false", func(db *mongo.Database, n int32) (err error) {
		for err = push(db, "resent", n); err != nil && ctx.Err() == nil; {
			err = push(db, "resent", n)
		}
		return err
	})
	start("transfers", "", func(db *mongo.Database, n int32) error {
		return db.Client().UseSession(ctx, func(ctx context.Context) error {
			_, err := mongo.SessionFromContext(ctx).WithTransaction(ctx, func(ctx context.Context) (any, error) {
				for id, amount := range map[string]int{"from": -1, "to": 1} {
					if _, err := db.Collection("counters").UpdateByID(ctx, id, bson.M{"$inc": bson.M{"n": amount}}); err != nil {
						return nil, err
					}
				}
				return nil, insert(ctx, db.Collection("transfers"), n)
			})
			return err
		})
	})
	start("causal", "", func(db *mongo.Database, n int32) error {
		coll := db.Collection("causal", options.Collection().SetReadPreference(readpref.Secondary()).
			SetReadConcern(readconcern.Majority()).SetWriteConcern(writeconcern.Majority()))
		return db.Client().UseSession(ctx, func(ctx context.Context) error {
			if err := insert(ctx, coll, n); err != nil {
				return err
			}
			if found, err := coll.CountDocuments(ctx, bson.M{"_id": n}); err == nil && found != 1 {
				c.Errorf("a causal read on a secondary lacks %d", n)
			}
			return nil
		})
	})
}

// ids lists a collection on the primary, in natural order.
func (c *chaos) ids(collection string) (ids []int32) {
	for doc := range c.server.Documents("t", collection) {
		ids = append(ids, doc.Lookup("_id").Int32())
	}
	return ids
}

type counter struct {
	N    int
	List []int32
}

func (c *chaos) counter(id string) (found counter) {
	reply := do(c, c.server, fmt.Sprintf(`{"find": "counters", "filter": {"_id": %q}, "$db": "t"}`, id))
	check(c, reply.Lookup("cursor", "firstBatch", "0").Unmarshal(&found))
	return found
}

func without(all, some []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(all), func(n int32) bool { return slices.Contains(some, n) })
}

// listed returns the _ids that the server lists with a fate.
func (c *chaos) listed(collection string, fate rehearsal.Fate) (ids []int32) {
	for _, e := range c.server.Rehearsed() {
		for _, w := range e.Writes {
			if w.Fate == fate && w.Namespace == "t."+collection {
				ids = append(ids, w.ID.Int32())
			}
		}
	}
	return ids
}

// doubled counts the writes that the server lists as that. Only one client sends any again by itself.
func (c *chaos) doubled() (n int) {
	for _, e := range c.server.Rehearsed() {
		for _, w := range e.Writes {
			if w.Fate != rehearsal.Doubled {
				continue
			}
			if n++; w.Application != "resent" {
				c.Errorf("the server lists %+v", w)
			}
		}
	}
	return n
}

func (c *chaos) checkWrites() {
	for _, name := range []string{"majority", "hasty", "transfers", "causal"} {
		held, told := c.ids(name), c.acknowledged[name]
		if lost, listed := without(told, held), c.listed(name, rehearsal.Lost); !slices.Equal(lost, listed) || (len(lost) > 0) && name != "hasty" {
			c.Errorf("%s has lost %v, and the server lists %v", name, lost, listed)
		}
		if unconfirmed, listed := without(held, told), c.listed(name, rehearsal.Unconfirmed); !slices.Equal(unconfirmed, listed) {
			c.Errorf("%s holds %v without its client's knowledge, and the server lists %v", name, unconfirmed, listed)
		}
	}
	if held := c.ids("majority"); !slices.Equal(c.streamed, held) {
		c.Errorf("the stream gave %v, and the collection holds %v", c.streamed, held)
	}
	steps := c.counter("steps").List
	if len(slices.Compact(slices.Clone(steps))) != len(steps) || len(without(c.acknowledged["steps"], steps)) > 0 {
		c.Errorf("the steps %v were acknowledged, and %v applied", c.acknowledged["steps"], steps)
	}
	resent, repeated := c.counter("resent").List, map[int32]bool{}
	for i := 1; i < len(resent); i++ {
		if resent[i] == resent[i-1] {
			repeated[resent[i]] = true
		}
	}
	if listed := c.doubled(); listed != len(repeated) {
		c.Errorf("%d writes are there more than once, and the server lists %d", len(repeated), listed)
	}
	if n, from, to := len(c.ids("transfers")), c.counter("from").N, c.counter("to").N; from != -n || to != n {
		c.Errorf("%d transfers left %d and %d", n, from, to)
	}
}

// checkRules holds what the rules make of the recording against the data and the server's account.
func (c *chaos) checkRules() {
	report, err := mongosleuth.Analyze(c.Context(), []string{"-"}, mongosleuth.AnalysisOptions{Input: mongosleuth.Input{Stdin: &c.recorded}, NoReplay: true, AllEvidence: true})
	check(c, err)
	resent, lost := c.counter("resent").List, c.listed("hasty", rehearsal.Lost)
	doubled := int64(len(resent) - len(slices.Compact(slices.Clone(resent))))
	c.Logf("%d events; %d lost and %d doubled", len(c.server.Rehearsed()), len(lost), doubled)
	for _, f := range report.Findings {
		switch {
		case f.Severity == finding.Info:
		case f.Rule == "write-applied-twice" && f.Application == "resent":
			if doubled -= f.Count; doubled < 0 {
				c.Errorf("fewer were doubled: %s", f.Summary)
			}
		case f.Rule == "write-rolled-back":
			for _, e := range f.Evidence {
				if len(e.Values) == 0 || !slices.ContainsFunc(lost, func(id int32) bool { return e.Values[0].Value.String() == fmt.Sprint(id) }) {
					c.Errorf("%s %v is not lost: %s", e.Note, e.Values, f.Summary)
				}
			}
		case !slices.Contains([]string{"no-primary", "lost-reply", "error-burst", "latency-spike", "change-stream-restart", "reconnect-churn"}, f.Rule):
			c.Errorf("no such thing has happened: %s: %s", f.Rule, f.Summary)
		}
	}
}
