//go:build integration

// Package mongotest starts real MongoDB servers for the integration tests. It
// finds mongod and its tools on PATH, and fails a test where they are missing.
package mongotest

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongosleuth/mongosleuth/internal/testutil/poll"
)

// SetName is the name of the replica sets that this package starts.
const SetName = "r0"

// Process is a running mongod or mongos. It is killed when its test ends.
type Process struct {
	// Addr is its loopback address and port.
	Addr string
	// Log is the path of its log file.
	Log string
	cmd *exec.Cmd
}

// Kill ends the process as a power cut would.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

// Restart kills the process and starts it again, on the same port and data.
func (p *Process) Restart(t testing.TB) {
	t.Helper()
	p.Kill()
	p.start(t, p.cmd.Args[0], p.cmd.Args[1:])
}

// URI connects to this process alone.
func (p *Process) URI() string { return "mongodb://" + p.Addr + "/?directConnection=true" }

// Standalone starts an empty mongod with any further arguments.
func Standalone(t testing.TB, args ...string) *Process {
	t.Helper()
	return standalone(t, "mongod", args)
}

// Newest is like [Standalone] with MongoDB 8.3, which is on PATH as mongod-8.3.
func Newest(t testing.TB, args ...string) *Process {
	t.Helper()
	return standalone(t, "mongod-8.3", args)
}

// Older is like [Standalone] with MongoDB 6.0, which is on PATH as mongod-6.0.
func Older(t testing.TB, args ...string) *Process {
	t.Helper()
	return standalone(t, "mongod-6.0", args)
}

func standalone(t testing.TB, program string, args []string) *Process {
	t.Helper()
	return Start(t, program, append([]string{
		"--dbpath", t.TempDir(), "--wiredTigerCacheSizeGB", "0.25", "--setParameter", "enableTestCommands=1",
	}, args...)...)
}

// ReplicaSet starts a one-member replica set and waits until it takes writes.
func ReplicaSet(t testing.TB, args ...string) *Process {
	t.Helper()
	p := Standalone(t, append([]string{"--replSet", SetName}, args...)...)
	Initiate(t, SetName, p)
	return p
}

// Mongos starts a sharded cluster whose one shard, named "config", is also its config server.
func Mongos(t testing.TB) (router, config *Process) {
	t.Helper()
	config = ReplicaSet(t, "--configsvr")
	router = Start(t, "mongos", "--configdb", SetName+"/"+config.Addr)
	admin := Connect(t, router.URI()).Database("admin")
	poll.Until(t, "a shard", func() bool {
		return admin.RunCommand(t.Context(), bson.M{"transitionFromDedicatedConfigServer": 1}).Err() == nil
	})
	return router, config
}

// Initiate joins members into a replica set and waits until the first takes writes.
func Initiate(t testing.TB, name string, members ...*Process) {
	t.Helper()
	var hosts bson.A
	for i, member := range members {
		hosts = append(hosts, bson.M{"_id": i, "host": member.Addr, "priority": len(members) - i})
	}
	admin := Connect(t, members[0].URI()).Database("admin")
	initiate := bson.M{"replSetInitiate": bson.M{"_id": name, "members": hosts}}
	if err := admin.RunCommand(t.Context(), initiate).Err(); err != nil {
		t.Fatal(err)
	}
	poll.Until(t, "a primary", func() bool {
		var hello struct {
			Writable bool `bson:"isWritablePrimary"`
		}
		return admin.RunCommand(t.Context(), bson.M{"hello": 1}).Decode(&hello) == nil && hello.Writable
	})
}

// Start runs mongod or mongos on a free loopback port and waits until it listens.
func Start(t testing.TB, program string, args ...string) *Process {
	t.Helper()
	return StartAt(t, "127.0.0.1", FreePort(t), program, args...)
}

// StartAt is like [Start] on a given port of some loopback addresses, among them 127.0.0.1.
func StartAt(t testing.TB, addresses string, port int, program string, args ...string) *Process {
	t.Helper()
	p := &Process{Addr: fmt.Sprintf("127.0.0.1:%d", port), Log: filepath.Join(t.TempDir(), program+".log")}
	p.start(t, program, append([]string{"--bind_ip", addresses, "--port", fmt.Sprint(port), "--nounixsocket", "--logpath", p.Log}, args...))
	return p
}

func (p *Process) start(t testing.TB, program string, args []string) {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	p.cmd = cmd
	t.Cleanup(p.Kill)
	poll.Until(t, program+" to listen", func() bool {
		conn, err := net.Dial("tcp", p.Addr)
		return err == nil && conn.Close() == nil
	})
}

// Connect returns a client of the official driver that is closed when the test ends.
func Connect(t testing.TB, uri string) *mongo.Client {
	t.Helper()
	client, err := mongo.Connect(options.Client().ApplyURI(uri))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = client.Disconnect(ctx)
	})
	return client
}

// FreePort returns a loopback port on which nothing listens.
func FreePort(t testing.TB) int {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}
