package server_test

import (
	"bufio"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/poll"
	"github.com/mongosleuth/mongosleuth/server"
	"github.com/mongosleuth/mongosleuth/server/rehearsal"
	"github.com/mongosleuth/mongosleuth/server/servertest"
)

// fates shows the writes of all events.
func fates(events []rehearsal.Event) string {
	var all []string
	for _, e := range events {
		for _, w := range e.Writes {
			all = append(all, fmt.Sprintf("%s %s %d", w.Fate, w.Action, w.ID.Int32()))
		}
	}
	return strings.Join(all, ", ")
}

func TestEachFaultAffectsTheWriteAtWhichItIsDue(t *testing.T) {
	for _, c := range []struct {
		members           int
		event, more, want string
	}{
		{1, "lost-reply:every=2", "", "retried insert 2, retried insert 4"},
		{3, "lost-reply:at=2", "&retryWrites=false", "unconfirmed insert 2"},
		{2, "step-down:at=2", "", "retried insert 2"},
		{3, "step-down:at=4", "&retryWrites=false", "unconfirmed insert 4"},
		{1, "crash:at=2,for=1ms", "", "retried insert 2"},
		{7, "crash:at=4,for=1ms", "&retryWrites=false&w=1", "unconfirmed insert 4"},
		{3, "rollback:at=2,for=1h", "&w=1", "lost insert 3, lost insert 4"},
		{3, "rollback:at=3,for=1ms", "&retryWrites=false", "dropped insert 4"},
		{3, "rollback:at=3,for=1ms", "", "retried insert 4"},
		{3, "lag:at=2,for=1h", "", ""},
		{3, "full-restart:at=2,for=1ms", "", "retried insert 2"},
	} {
		t.Run(c.event+c.more, func(t *testing.T) {
			t.Parallel()
			set := servertest.NewReplicaSet(c.members)
			defer set.Close()
			set.Rehearse(c.event)
			coll := connect(t, set.URI+c.more).Database("t").Collection("c")
			for id := 1; id <= 4; id++ {
				_, _ = coll.InsertOne(t.Context(), bson.M{"_id": id}) // The server says what became of it.
			}
			set.Close()
			events, gone := set.Events(), strings.Count(c.want, "lost")+strings.Count(c.want, "dropped")
			if held, _ := set.Collection("t", "c"); fates(events) != c.want || held.Documents != 4-gone {
				t.Errorf("%d documents are left, and the writes are %q, want %q", held.Documents, fates(events), c.want)
			}
		})
	}
}

func TestWriteToAFormerPrimaryIsRefused(t *testing.T) {
	set := servertest.NewReplicaSet(3)
	defer set.Close()
	set.Rehearse("step-down:at=1ms")
	poll.Until(t, "the step-down", func() bool { return len(set.Events()) > 0 })
	_, err := direct(t, set.Hosts[0]).Database("t").Collection("c").DeleteOne(t.Context(), bson.M{"_id": 7})
	wantCode(t, err, 10107)
	if events := set.Events(); fates(events) != "dropped delete 7" || events[0].Elected != set.Hosts[1] {
		t.Errorf("the events are %+v", events)
	}
}

func TestSeedRepeatsARehearsal(t *testing.T) {
	t.Parallel()
	rehearse := func(seed uint64) string {
		plan, err := rehearsal.Parse("lost-reply:every=10-25")
		check(t, err)
		s := server.New(server.Options{})
		coll := connect(t, listen(t, s, server.ListenOptions{Rehearse: []rehearsal.Plan{plan}, Seed: seed}).URI()).Database("t").Collection("c")
		for id := range 30 {
			_, err := coll.InsertOne(t.Context(), bson.M{"_id": id})
			check(t, err)
		}
		return fates(s.Rehearsed())
	}
	if runs := []string{rehearse(1), rehearse(1), rehearse(2)}; len(slices.Compact(slices.Clone(runs))) != 2 || runs[0] != runs[1] {
		t.Errorf("the seeds 1, 1 and 2 give %q", runs)
	}
}

// In each case the first write is applied, and its reply is lost. The application has turned its driver's retries off.
func TestWritesThatAnApplicationSendsAgain(t *testing.T) {
	const (
		increment = `{"update": "c", "updates": [{"q": {"_id": 0}, "u": {"$inc": {"n": 1}}}]}`
		upsert    = `{"update": "c", "updates": [{"q": {"_id": 5}, "u": {"$inc": {"n": 1}}, "upsert": true}]}`
		set       = `{"update": "c", "updates": [{"q": {"_id": 0}, "u": {"$set": {"n": 5}}}]}`
		guarded   = `{"update": "c", "updates": [{"q": {"_id": 9, "n": null}, "u": {"$inc": {"n": 1}}}]}`
		pair      = `{"insert": "c", "documents": [{"_id": 1, "a": 1}, {"_id": 2, "a": 1}], "ordered": false}`
		second    = `{"insert": "c", "documents": [{"_id": 2, "a": 1}]}`
		third     = `{"insert": "c", "documents": [{"_id": 3, "a": 1}]}`
		take      = `{"findAndModify": "c", "query": {}, "remove": true}`
	)
	for want, commands := range map[string][]string{
		"doubled update 0":                      {increment, increment},
		"doubled update 5":                      {upsert, upsert},
		"unconfirmed update 0":                  {increment, set},
		"resent update 0":                       {set, set},
		"resent update 9":                       {guarded, guarded},
		"resent insert 1, resent insert 2":      {pair, pair},
		"unconfirmed insert 1, resent insert 2": {pair, second},
		"unconfirmed insert 2":                  {second, third},
		"doubled delete 0":                      {take, take},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			set := servertest.NewReplicaSet(1)
			defer set.Close()
			do(t, set.Server.Server, `{"insert": "c", "documents": [{"_id": 0}, {"_id": 9}], "$db": "t"}`)
			set.Rehearse("lost-reply:at=1")
			for _, command := range commands {
				_, _ = send(t, direct(t, set.Hosts[0]).Database("t"), command)
			}
			if got := fates(set.Events()); got != want {
				t.Errorf("the writes are %q", got)
			}
		})
	}
}

// sender returns a function that sends a command as it is, and awaits its reply or the connection's end unless flags are given.
func sender(t *testing.T, host string) func(flags wire.Flags, format string, args ...any) {
	conn, err := net.Dial("tcp", host)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	replies := bufio.NewReader(conn)
	return func(flags wire.Flags, format string, args ...any) {
		_, err := conn.Write(wire.AppendMsg(nil, 1, 0, flags, parse(t, fmt.Sprintf(format, args...))))
		if check(t, err); flags == 0 {
			_, _ = wire.Read(replies)
		}
	}
}

func TestTransactionThatIsRunAgainIsDoubled(t *testing.T) {
	set := servertest.NewReplicaSet(3)
	defer set.Close()
	set.Rehearse("lost-reply:at=1")
	for session := range 2 {
		send := sender(t, set.Hosts[0])
		within := fmt.Sprintf(`"lsid": {"id": {"$uuid": "00000000-0000-4000-8000-%012d"}}, "txnNumber": {"$numberLong": "1"}, "autocommit": false`, session)
		send(0, `{"update": "c", "updates": [{"q": {"_id": 1}, "u": {"$inc": {"n": 1}}, "upsert": true}], "startTransaction": true, "$db": "t", %s}`, within)
		send(0, `{"commitTransaction": 1, "$db": "admin", %s}`, within)
	}
	wantIDs(t, connect(t, set.URI), `[{"_id":1,"n":2}]`)
	if got := fates(set.Events()); got != "doubled update 1" {
		t.Errorf("the writes are %q", got)
	}
}

func TestWritesSentToADeadMemberAreListed(t *testing.T) {
	set := servertest.NewReplicaSet(3)
	defer set.Close()
	set.Rehearse("crash:at=1,for=1h")
	send := sender(t, set.Hosts[0])
	for id, flags := range []wire.Flags{wire.MoreToCome, wire.MoreToCome, 0} {
		send(flags, `{"insert": "c", "documents": [{"_id": %d}], "$db": "t"}`, id)
	}
	poll.Until(t, "all writes to be read", func() bool { return fates(set.Rehearsed()) == "lost insert 1, dropped insert 2" })
}

func TestRollbackEndsForACommandThatChangesNoDocument(t *testing.T) {
	for _, command := range []string{`{"drop": "c"}`, `{"find": "c", "readConcern": {"level": "linearizable"}}`} {
		set := servertest.NewReplicaSet(3)
		defer set.Close()
		set.Rehearse("rollback:at=1,for=1ms")
		db := direct(t, set.Hosts[0]).Database("t")
		mustSend(t, db, `{"insert": "c", "documents": [{}]}`)
		_, err := send(t, db, command)
		wantCode(t, err, 11602)
	}
}
