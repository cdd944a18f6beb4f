package server_test

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/testutil/poll"
	"github.com/mongosleuth/mongosleuth/server"
)

// direct connects to one member, whatever its state.
func direct(t testing.TB, host string) *mongo.Client {
	t.Helper()
	return connect(t, "mongodb://"+host+"/?directConnection=true&retryWrites=false")
}

// wantEqualHashes allows for a driver that has yet to see a member come back.
func wantEqualHashes(t testing.TB, hosts []string, db string) {
	t.Helper()
	var first string
	for _, host := range hosts {
		member := direct(t, host).Database(db)
		poll.Until(t, host+" to answer", func() bool { return member.Client().Ping(t.Context(), nil) == nil })
		reply := mustSend(t, member, `{"dbHash": 1}`)
		if hash := reply.Lookup("collections").String() + reply.Lookup("uuids").String(); first == "" {
			first = hash
		} else if hash != first {
			t.Errorf("%s has %s, and %s has %s", hosts[0], first, host, hash)
		}
	}
}

func openSet(t *testing.T, dir string, members int) (*server.Server, *server.DataDir) {
	t.Helper()
	s := server.New(server.Options{Members: members})
	return s, openData(t, s, dir)
}

func insertID(t *testing.T, s *server.Server, id int) {
	t.Helper()
	do(t, s, fmt.Sprintf(`{"insert": "c", "documents": [{"_id": %d}], "$db": "t"}`, id))
}

func wantIDs(t *testing.T, client *mongo.Client, want string) {
	t.Helper()
	if got := relaxed(t, mustSend(t, client.Database("t"), `{"find": "c"}`).Lookup("cursor", "firstBatch")); got != want {
		t.Errorf("the collection holds %s, want %s", got, want)
	}
}

// Each case leaves the directories of a set that has had the _ids 1 and 2.
func TestSetStartsFromTheMemberThatCameFurthest(t *testing.T) {
	for name, spoil := range map[string]func(*testing.T, string, *server.Server, *server.Listener){
		"a member is behind": func(t *testing.T, _ string, _ *server.Server, l *server.Listener) {
			l.Kill(0)
			_, err := connect(t, l.URI()).Database("t").Collection("c").InsertOne(t.Context(), bson.M{"_id": 2})
			check(t, err)
		},
		"a member has a write that was rolled back": func(t *testing.T, _ string, s *server.Server, l *server.Listener) {
			l.Kill(1, 2)
			insertID(t, s, 3)
			l.Kill(0)
			check(t, l.Restart(1, 2))
			_, err := connect(t, l.URI()).Database("t").Collection("c").InsertOne(t.Context(), bson.M{"_id": 2})
			check(t, err)
		},
		"a member's folder is gone": func(t *testing.T, dir string, s *server.Server, l *server.Listener) {
			insertID(t, s, 2)
			l.Kill(0)
			check(t, os.RemoveAll(filepath.Join(dir, "member-0")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			s, data := openSet(t, dir, 3)
			l := listen(t, s, server.ListenOptions{})
			insertID(t, s, 1)
			spoil(t, dir, s, l)
			term := func() int64 { return do(t, s, `{"replSetGetStatus": 1, "$db": "admin"}`).Lookup("term").Int64() }
			before := term()
			check(t, errors.Join(l.Close(), data.Close()))
			// The second start finds what the first has copied.
			for range 2 {
				s, data = openSet(t, dir, 3)
				l = listen(t, s, server.ListenOptions{})
				wantIDs(t, connect(t, l.URI()), `[{"_id":1},{"_id":2}]`)
				wantEqualHashes(t, l.Hosts(), "t")
				if before++; term() != before {
					t.Errorf("the term is %d, want %d", term(), before)
				}
				check(t, errors.Join(l.Close(), data.Close()))
			}
		})
	}
}

func TestRestartReadsTheMembersOwnDirectory(t *testing.T) {
	dir := t.TempDir()
	s, data := openSet(t, dir, 3)
	l := listen(t, s, server.ListenOptions{})
	insertID(t, s, 1)
	check(t, data.Save())
	l.Kill(2)
	if _, err := net.Dial("tcp", l.Hosts()[2]); err == nil {
		t.Error("the port of a member that is down takes connections")
	}
	saved := filepath.Join(dir, "member-2", "t", "c.bson")
	check(t, os.Rename(saved, saved+"~"))
	if err := l.Restart(2); err == nil || !strings.Contains(err.Error(), "c.bson") {
		t.Errorf("a restart without a file gives %v", err)
	}
	insertID(t, s, 2)
	check(t, errors.Join(os.Rename(saved+"~", saved), l.Restart(2)))
	wantIDs(t, direct(t, l.Hosts()[2]), `[{"_id":1},{"_id":2}]`)
}

func TestDataDirectoryOfAnotherSizeIsRefused(t *testing.T) {
	refuse := func(dir string, members int, want string) {
		t.Helper()
		if _, err := server.New(server.Options{Members: members}).OpenDataDir(t.Context(), dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%d members give %v, want %q", members, err, want)
		}
	}
	dir := t.TempDir()
	lone := filepath.Join(dir, "member-0")
	s, data := openSet(t, lone, 1)
	insertID(t, s, 1)
	check(t, data.Close())
	refuse(lone, 3, "data of a single member")

	_, data = openSet(t, dir, 3)
	check(t, data.Close())
	s, data = openSet(t, dir, 3)
	wantIDs(t, direct(t, listen(t, s, server.ListenOptions{}).Hosts()[2]), `[{"_id":1}]`)
	check(t, data.Close())
	refuse(dir, 1, "data of 3 members")
	refuse(dir, 2, "data of 3 members")

	s, data = openSet(t, lone, 1)
	insertID(t, s, 2)
	check(t, data.Close())
	refuse(dir, 3, "member-0 has been written to outside the set")
	check(t, os.WriteFile(filepath.Join(dir, "backup.bson"), nil, 0o600))
	refuse(dir, 3, "not made by this server")
}

// The history of change streams, which the set has once, is full after the first round.
func TestMembersKeepNothingForEachUpdate(t *testing.T) {
	const updates, sessions, slack = 200_000, 10, 1 << 20
	heapAfter := func(s *server.Server, first, n int) int64 {
		statement := bsonx.Array(bsonx.Document(bsonx.Doc(parse(t, `{"q": {"_id": 1}, "u": {"$inc": {"n": 1}}, "upsert": true}`))))
		for i := first; i < first+n; i++ {
			session := field("id", bsonx.Binary(bson.TypeBinaryUUID, bytes.Repeat([]byte{byte(i % sessions)}, 16)))
			s.Run(server.Request{Body: field("update", bsonx.String("c")).Add("updates", statement).Add("lsid", session.Document()).
				Add("txnNumber", bsonx.Int64(int64(i))).Add("$db", bsonx.String("t")).Doc()})
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	lone, set := server.New(server.Options{}), server.New(server.Options{Members: 3})
	start := heapAfter(lone, 0, 0)
	one := heapAfter(lone, 0, updates/2)
	three := heapAfter(set, 0, updates/2)
	later := heapAfter(set, updates/2, updates)
	t.Logf("one member takes %d bytes, three take %d, and %d more updates add %d", one-start, three-one, updates, later-three)
	if three-one > one-start+slack || later > three+2*slack {
		t.Error("the heap has grown")
	}
	wantIDs(t, direct(t, listen(t, set, server.ListenOptions{}).Hosts()[2]), `[{"_id":1,"n":300000}]`)
	runtime.KeepAlive(lone)
}
