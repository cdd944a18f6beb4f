//go:build integration

package server_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver"

	"github.com/mongosleuth/mongosleuth/internal/testutil/poll"
)

// crashable is a replica set, real or bundled.
type crashable interface {
	Kill(members ...int)
	Restart(members ...int)
}

// stage is a replica set as the script sees it: members have roles, and every
// wait is for a condition.
type stage struct {
	*transcript
	t *testing.T
	// ctx ends a command that hangs. It has no deadline, which the driver would send as maxTimeMS.
	ctx   context.Context
	set   crashable
	hosts []string
	// client follows the primary. Each of direct talks to one member, and is nil while that is down.
	client *mongo.Client
	direct []*mongo.Client

	// These are as settle last found them.
	primary     int
	secondaries []int
	term        int64
	electionID  string
	marks       int
}

func newStage(t *testing.T, tr *transcript, set crashable, uri string, hosts []string) *stage {
	ctx, cancel := context.WithCancel(t.Context())
	watchdog := time.AfterFunc(poll.Patience, cancel)
	t.Cleanup(func() { watchdog.Stop() })
	s := &stage{transcript: tr, t: t, ctx: ctx, set: set, hosts: hosts, direct: make([]*mongo.Client, len(hosts))}
	s.client = s.connect(uri)
	for member := range hosts {
		s.reconnect(member)
	}
	s.settle()
	return s
}

func (s *stage) connect(uri string) *mongo.Client {
	return connect(s.t, uri, options.Client().SetHeartbeatInterval(500*time.Millisecond).SetServerSelectionTimeout(poll.Patience))
}

func (s *stage) reconnect(member int) {
	s.direct[member] = s.connect("mongodb://" + s.hosts[member] + "/?directConnection=true")
}

func (s *stage) kill(member int) {
	s.set.Kill(member)
	s.direct[member] = nil
}

func (s *stage) restart(member int) {
	s.set.Restart(member)
	s.reconnect(member)
}

// db is the script's database on one member.
func (s *stage) db(member int) *mongo.Database { return s.direct[member].Database("app") }

func (s *stage) admin(member int) *mongo.Database { return s.direct[member].Database("admin") }

// app is the script's database on whichever member the driver chooses.
func (s *stage) app() *mongo.Database { return s.client.Database("app") }

// session returns a context with a new session. That is never ended, so that the
// driver cannot reuse one whose transaction numbers the script has chosen.
func (s *stage) session(client *mongo.Client, opts ...options.Lister[options.SessionOptions]) (context.Context, *mongo.Session) {
	session, err := client.StartSession(opts...)
	check(s.t, err)
	return mongo.NewSessionContext(s.ctx, session), session
}

func (s *stage) run(ctx context.Context, db *mongo.Database, command string) (bson.Raw, error) {
	return db.RunCommand(ctx, parse(s.t, command)).Raw()
}

// must runs a command that only prepares the next observation.
func (s *stage) must(db *mongo.Database, command string) bson.Raw {
	s.t.Helper()
	reply, err := s.run(s.ctx, db, command)
	check(s.t, err)
	return reply
}

// try notes the answers to some commands.
func (s *stage) try(who string, db *mongo.Database, commands ...string) {
	s.tryIn(s.ctx, who, db, commands...)
}

func (s *stage) tryIn(ctx context.Context, who string, db *mongo.Database, commands ...string) {
	for _, command := range commands {
		s.note(who+" "+command, answer(s.run(ctx, db, command)))
	}
}

// meanwhile starts something that blocks. The function it returns waits for the result and notes it.
func (s *stage) meanwhile(what string, blocked func() string) (finish func()) {
	result := make(chan string, 1)
	go func() { result <- blocked() }()
	return func() { s.note(what, <-result) }
}

func (s *stage) until(what string, done func() bool) {
	s.t.Helper()
	poll.Until(s.t, what, func() bool { return s.ctx.Err() != nil || done() })
	if s.ctx.Err() != nil {
		s.t.Fatalf("gave up waiting for %s", what)
	}
}

// await waits until a read at some level finds a document on a member.
func (s *stage) await(member int, level, collection, filter string) {
	s.t.Helper()
	find := fmt.Sprintf(`{"find": %q, "filter": %s, "readConcern": {"level": %q}}`, collection, filter, level)
	s.until(find, func() bool {
		reply, err := s.run(s.ctx, s.db(member), find)
		return err == nil && !reply.Lookup("cursor", "firstBatch", "0").IsZero()
	})
}

// greeting is part of a reply to hello.
type greeting struct {
	Writable   bool `bson:"isWritablePrimary"`
	Secondary  bool
	Primary    string
	Me         string
	ElectionID bson.ObjectID `bson:"electionId"`
}

// greet returns the zero greeting if the member does not answer.
func (s *stage) greet(client *mongo.Client) (g greeting) {
	_ = client.Database("admin").RunCommand(s.ctx, bson.M{"hello": 1}).Decode(&g)
	return g
}

// elected waits until a member takes writes, and returns it.
func (s *stage) elected() (member int) {
	s.t.Helper()
	s.until("a primary", func() bool {
		member = slices.IndexFunc(s.direct, func(c *mongo.Client) bool { return c != nil && s.greet(c).Writable })
		return member >= 0
	})
	return member
}

// settle waits until the driver and all running members agree on the primary, and
// every write so far is majority-committed on each. It notes any election since its last call.
func (s *stage) settle() {
	s.t.Helper()
	s.until("one view of the set", func() bool {
		s.primary, s.secondaries = s.elected(), nil
		for member, client := range s.direct {
			if client == nil || member == s.primary {
				continue
			}
			if g := s.greet(client); !g.Secondary || g.Primary != s.hosts[s.primary] {
				return false
			}
			s.secondaries = append(s.secondaries, member)
		}
		return s.greet(s.client).Me == s.hosts[s.primary]
	})
	s.marks++
	mark := fmt.Sprintf(`{"_id": %d}`, s.marks)
	s.must(s.db(s.primary), `{"insert": "marks", "documents": [`+mark+`]}`)
	for _, member := range append([]int{s.primary}, s.secondaries...) {
		s.await(member, "majority", "marks", mark)
	}

	// A failed election uses up a term, so only the direction is certain.
	term := s.must(s.admin(s.primary), `{"replSetGetStatus": 1}`).Lookup("term").Int64()
	id := s.greet(s.direct[s.primary]).ElectionID.Hex()
	s.note("settled", fmt.Sprintf("%d secondaries, term grew %t, electionId grew %t and holds the term %t",
		len(s.secondaries), term > s.term, id > s.electionID, id == fmt.Sprintf("7fffffff%016x", term)))
	s.term, s.electionID = term, id
}

// lock keeps members from taking any more of the oplog.
func (s *stage) lock(members ...int) {
	for _, member := range members {
		s.must(s.admin(member), `{"fsync": 1, "lock": true}`)
	}
}

func (s *stage) unlock(members ...int) {
	for _, member := range members {
		s.must(s.admin(member), `{"fsyncUnlock": 1}`)
	}
}

// watch opens a change stream. The function it returns notes the events up to
// one for the document whose _id is "last".
func (s *stage) watch(name string) (drain func()) {
	collection := s.app().Collection(name)
	stream, err := collection.Watch(s.ctx, mongo.Pipeline{})
	check(s.t, err)
	return func() {
		defer func() { _ = stream.Close(s.ctx) }()
		for id := ""; id != `"last"`; {
			if !stream.Next(s.ctx) {
				// The Go driver does not resume a stream that was idle when it saw the member die.
				if !errors.As(stream.Err(), new(driver.RetryablePoolError)) {
					s.t.Fatalf("the change stream ended: %v", stream.Err())
				}
				resumed, err := collection.Watch(s.ctx, mongo.Pipeline{}, options.ChangeStream().SetResumeAfter(stream.ResumeToken()))
				check(s.t, err)
				_ = stream.Close(s.ctx)
				stream = resumed
				continue
			}
			id = relaxed(s.t, stream.Current.Lookup("documentKey", "_id"))
			s.note("event", stream.Current.Lookup("operationType").StringValue()+" "+id)
		}
	}
}
