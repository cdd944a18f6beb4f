package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongosleuth/mongosleuth/internal/testutil/poll"
)

// members connects to each by itself.
func (s served) members() (hosts []string, members []served) {
	var hello struct{ Hosts []string }
	s.check(s.client.Database("admin").RunCommand(s.t.Context(), bson.M{"hello": 1}).Decode(&hello))
	for _, host := range hello.Hosts {
		members = append(members, attach(s.t, strings.NewReader("mongodb://"+host+"/?directConnection=true"), options.Client()))
	}
	return hello.Hosts, members
}

func (s served) command(db string, command bson.D) bson.Raw {
	s.t.Helper()
	reply, err := s.client.Database(db).RunCommand(s.t.Context(), command).Raw()
	s.check(err)
	return reply
}

func TestServeKilledWithThreeMembersKeepsItsTTLs(t *testing.T) {
	const collections = 15
	dir, backup := t.TempDir(), filepath.Join(t.TempDir(), "backup")
	args := []string{"--members", "3", "--data", dir}
	s, stop := spawn(t, args...)
	name := func(i int) string { return fmt.Sprint("c", i) }
	listed := func(s served, i int) string {
		return s.command("d", bson.D{{Key: "listIndexes", Value: name(i)}}).Lookup("cursor", "firstBatch").String()
	}
	var indexes []string
	for i := range collections {
		// Half are in the save, and half only in the journal.
		if i == collections/2 {
			_, members := s.members()
			for _, m := range members {
				m.command("admin", bson.D{{Key: "fsync", Value: 1}})
			}
		}
		ttl := []any{int32(3600), int64(3600), 3600.0}[i%3]
		s.command("d", bson.D{{Key: "createIndexes", Value: name(i)}, {Key: "indexes", Value: bson.A{bson.M{"key": bson.M{"at": 1}, "name": "ttl", "expireAfterSeconds": ttl}}}})
		_, err := s.client.Database("d").Collection(name(i)).InsertMany(t.Context(), []bson.M{{"at": time.Now()}, {"at": time.Now().Add(-2 * time.Hour)}})
		s.check(err)
		indexes = append(indexes, listed(s, i))
	}
	stop(os.Kill)
	s.check(os.CopyFS(backup, os.DirFS(filepath.Join(dir, "member-0"))))

	s, _ = spawn(t, args...)
	hosts, members := s.members()
	states := map[int32]int{}
	for _, m := range members {
		states[m.command("admin", bson.D{{Key: "replSetGetStatus", Value: 1}}).Lookup("myState").Int32()]++
		for i, want := range indexes {
			if got := listed(m, i); got != want {
				t.Errorf("%s has the indexes %s, want %s", name(i), got, want)
			}
		}
	}
	if states[1] != 1 || states[2] != 2 {
		t.Errorf("the members' states are %v", states)
	}
	s.command("admin", bson.D{{Key: "setParameter", Value: 1}, {Key: "ttlMonitorSleepSecs", Value: 1}})
	for at, m := range members {
		for i := range collections {
			poll.Until(t, "a document to expire", func() bool {
				return m.command("d", bson.D{{Key: "count", Value: name(i)}}).Lookup("n").AsInt64() == 1
			})
		}
		if out, err := exec.Command("mongosleuth", "restore-check", backup, "mongodb://"+hosts[at]+"/?directConnection=true", "--hash").CombinedOutput(); err != nil {
			t.Errorf("restore-check on %s: %v\n%s", hosts[at], err, out)
		}
	}
	if out, err := exec.Command("mongosleuth", "restore-check", backup, "mongodb://"+hosts[0]+"/?replicaSet=rs0", "--hash").CombinedOutput(); err != nil {
		t.Errorf("restore-check on the set: %v\n%s", err, out)
	}
}
