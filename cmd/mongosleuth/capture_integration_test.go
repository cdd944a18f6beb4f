//go:build integration && linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/event"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/testcert"
)

const capturedPassword = "correct-horse"

// monitoredWork runs a workload with the official driver, and returns the
// commands that its monitor saw, as "request id, name".
func monitoredWork(t *testing.T, uri string, more func(*mongo.Collection) error) []string {
	t.Helper()
	var mu sync.Mutex
	var seen []string
	client, err := mongo.Connect(options.Client().ApplyURI(uri).SetMonitor(&event.CommandMonitor{
		Started: func(_ context.Context, e *event.CommandStartedEvent) {
			mu.Lock()
			defer mu.Unlock()
			seen = append(seen, fmt.Sprint(e.RequestID, " ", e.CommandName))
		},
	}))
	if err != nil {
		t.Fatal(err)
	}
	ctx, orders := t.Context(), client.Database("shop").Collection("orders")
	var workers sync.WaitGroup
	for worker := range 4 {
		workers.Go(func() {
			docs := make([]bson.M, 30)
			for i := range docs {
				docs[i] = bson.M{"worker": worker, "filler": strings.Repeat("x", 10_000)}
			}
			_, insertErr := orders.InsertMany(ctx, docs)
			cursor, findErr := orders.Find(ctx, bson.M{"worker": worker}, options.Find().SetBatchSize(7))
			if findErr == nil {
				findErr = cursor.All(ctx, &docs)
			}
			_, updateErr := orders.UpdateMany(ctx, bson.M{"worker": worker}, bson.M{"$unset": bson.M{"filler": 1}})
			if err := errors.Join(insertErr, findErr, updateErr); err != nil {
				t.Error(err)
			}
		})
	}
	workers.Wait()
	if err := errors.Join(more(orders), client.Disconnect(ctx)); err != nil {
		t.Fatal(err)
	}
	slices.Sort(seen)
	return seen
}

// expectDecoded compares a capture with what the driver's monitor saw, which leaves out handshakes and logins.
func expectDecoded(t *testing.T, file string, monitored []string) {
	t.Helper()
	var operations []struct{ Command, Outcome string }
	var messages []struct {
		Command, Direction string
		ID                 int32 `json:"request_id"`
	}
	if err := errors.Join(
		json.Unmarshal(stdoutOf(t, statusDone, "decode", file, "--client", "monitored", "--format", "json"), &operations),
		json.Unmarshal(stdoutOf(t, statusDone, "decode", file, "--client", "monitored", "--format", "json", "--messages"), &messages),
	); err != nil {
		t.Fatal(err)
	}
	unmonitored := []string{"hello", "isMaster", "saslStart", "saslContinue"}
	var decoded []string
	for _, m := range messages {
		if m.Direction == "request" && !slices.Contains(unmonitored, m.Command) {
			decoded = append(decoded, fmt.Sprint(m.ID, " ", m.Command))
		}
	}
	operations = slices.DeleteFunc(operations, func(o struct{ Command, Outcome string }) bool {
		return slices.Contains(unmonitored, o.Command) || o.Outcome != "ok"
	})
	if slices.Sort(decoded); !slices.Equal(decoded, monitored) || len(operations) != len(monitored) || len(monitored) < 28 {
		t.Errorf("%d operations succeeded\n  decoded %v\nmonitored %v", len(operations), decoded, monitored)
	}
}

// expectTsharkReads checks that tshark finds each monitored request, and nothing malformed or sent twice.
func expectTsharkReads(t *testing.T, file string, monitored []string, servers ...*mongotest.Process) {
	t.Helper()
	tshark := func(args ...string) string {
		for _, server := range servers {
			args = append(args, "-d", "tcp.port=="+portOf(server)+",mongo")
		}
		out, err := exec.Command("tshark", append(args, "-r", file)...).Output()
		if err != nil {
			t.Fatalf("tshark %v: %v", args, err)
		}
		return string(out)
	}
	ids := strings.Fields(strings.ReplaceAll(tshark("-Y", "mongo.response_to == 0", "-T", "fields", "-e", "mongo.request_id"), ",", " "))
	for _, command := range monitored {
		var id int
		if _, _ = fmt.Sscan(command, &id); !slices.Contains(ids, fmt.Sprintf("0x%08x", id)) {
			t.Errorf("tshark does not find request %s", command)
		}
	}
	if syns := strings.Fields(tshark("-Y", "tcp.flags == 0x002", "-T", "fields", "-e", "tcp.seq_raw")); len(slices.Compact(slices.Clone(syns))) != len(syns) {
		t.Errorf("packets are doubled: SYNs %v", syns)
	}
	if bad := tshark("-Y", "_ws.malformed || tcp.analysis.ack_lost_segment"); bad != "" {
		t.Errorf("tshark objects to:\n%s", bad)
	}
}

func portOf(server *mongotest.Process) string {
	_, port, _ := net.SplitHostPort(server.Addr)
	return port
}

func TestCaptureOnInterface(t *testing.T) {
	server, other := mongotest.Standalone(t), mongotest.Standalone(t)
	for _, device := range []string{"lo", "any"} {
		file := filepath.Join(t.TempDir(), "lo.pcapng")
		capturing := runInBackground(t, "capture", "-i", device, "--port", portOf(server), "-w", file)
		await(t, capturing.stderr.String, "capturing on")
		monitoredWork(t, other.URI()+"&appName=monitored", func(*mongo.Collection) error { return nil })
		monitored := monitoredWork(t, server.URI()+"&appName=monitored", func(orders *mongo.Collection) error { return orders.Drop(t.Context()) })
		capturing.interrupt()

		if !strings.Contains(capturing.stderr.String(), ", 0 dropped") {
			t.Errorf("%s", &capturing.stderr)
		}
		expectDecoded(t, file, monitored)
		expectTsharkReads(t, file, monitored, server)
	}
}

func TestCaptureWithoutPrivileges(t *testing.T) {
	// In a user namespace of its own, a process has no capability over the network.
	cmd := exec.Command("mongosleuth", "capture", "-i", "lo", "--port", fmt.Sprint(mongotest.FreePort(t)), "-w", "-", "--duration", "1s")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER}
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != statusFailed || !bytes.Contains(out, []byte("sudo setcap cap_net_raw+ep /")) {
		t.Errorf("%v: %s", err, out)
	}
}

func TestCaptureThroughProxyWithTLS(t *testing.T) {
	cert := testcert.New(t)
	tlsOptions := "tls=true&tlsCAFile=" + cert.CAFile
	var members []*mongotest.Process
	for range 2 {
		members = append(members, mongotest.Standalone(t, "--replSet", mongotest.SetName, "--tlsMode", "allowTLS",
			"--tlsCertificateKeyFile", cert.KeyFile, "--tlsCAFile", cert.CAFile, "--tlsAllowConnectionsWithoutCertificates"))
	}
	mongotest.Initiate(t, mongotest.SetName, members...)
	file := filepath.Join(t.TempDir(), "proxy.pcapng")
	capturing := runInBackground(t, "capture", "--listen", "0", "--tls-cert", cert.KeyFile, "-w", file,
		"--upstream", "mongodb://"+members[0].Addr+"/?replicaSet="+mongotest.SetName+"&"+tlsOptions)
	uri := await(t, capturing.stderr.String, `connect clients to (\S+)`) + "&tlsCAFile=" + cert.CAFile

	createUser := bson.D{{Key: "createUser", Value: "app"}, {Key: "pwd", Value: capturedPassword}, {Key: "roles", Value: bson.A{"root"}},
		{Key: "writeConcern", Value: bson.M{"w": 2}}}
	if err := mongotest.Connect(t, uri).Database("admin").RunCommand(t.Context(), createUser).Err(); err != nil {
		t.Fatal(err)
	}
	uri = strings.Replace(uri, "://", "://app:"+capturedPassword+"@", 1) + "&appName=monitored&compressors=zlib"
	monitored := monitoredWork(t, uri, func(orders *mongo.Collection) error {
		// The driver can know the secondary only from hello.
		_, err := orders.Clone(options.Collection().SetReadPreference(readpref.Secondary())).CountDocuments(t.Context(), bson.M{})
		return err
	})
	// The driver learns of the new primary from a streamed hello.
	failingOver := mongotest.Connect(t, strings.Replace(uri, "appName=monitored", "appName=failover", 1))
	if err := failingOver.Database("admin").RunCommand(t.Context(), bson.M{"replSetStepDown": 600}).Err(); err != nil {
		t.Fatal(err)
	}
	if _, err := failingOver.Database("shop").Collection("orders").InsertOne(t.Context(), bson.M{"_id": "after-failover"}); err != nil {
		t.Fatal(err)
	}
	capturing.interrupt()

	expectDecoded(t, file, monitored)
	expectTsharkReads(t, file, monitored, members...)
	for _, filter := range []string{"--command=aggregate", "--id=after-failover"} {
		if got := stdoutOf(t, statusDone, "decode", file, filter, "--format", "csv"); !bytes.Contains(got, []byte(members[1].Addr)) {
			t.Errorf("%s is not recorded on the second member:\n%s", filter, got)
		}
	}
	data, _ := os.ReadFile(file)
	for text, want := range map[string]bool{"n,,n=app,r=***": true, capturedPassword: false, "c=biws": false, ",i=15000": false} {
		if bytes.Contains(data, []byte(text)) != want {
			t.Errorf("the capture holds %q: %v", text, !want)
		}
	}
}

func TestFlightRecorderKeepsARetriedWrite(t *testing.T) {
	server, dir := mongotest.ReplicaSet(t), t.TempDir()
	capturing := runInBackground(t, "capture", "--listen", "0", "--upstream", server.URI(), "-w", filepath.Join(dir, "ring.pcapng"),
		"--rotate-size", "20kB", "--max-files", "3", "--keep-on", "error")
	uri := await(t, capturing.stderr.String, `connect clients to (\S+)`)
	orders := mongotest.Connect(t, uri+"&retryWrites=false").Database("shop").Collection("orders")
	work := func() {
		for range 400 {
			if _, err := orders.InsertOne(t.Context(), bson.M{"at": time.Now()}); err != nil {
				t.Fatal(err)
			}
		}
	}
	work()

	// The server stores the document, and hangs up instead of replying.
	failPoint := bson.D{{Key: "configureFailPoint", Value: "onPrimaryTransactionalWrite"}, {Key: "mode", Value: bson.M{"times": 1}}}
	if err := mongotest.Connect(t, server.URI()).Database("admin").RunCommand(t.Context(), failPoint).Err(); err != nil {
		t.Fatal(err)
	}
	order := bson.M{"_id": "order-1"}
	first, _ := bson.Marshal(bson.D{{Key: "insert", Value: "orders"}, {Key: "documents", Value: bson.A{order}}, {Key: "$db", Value: "shop"},
		{Key: "lsid", Value: bson.M{"id": bson.Binary{Subtype: 4, Data: []byte("0123456789abcdef")}}}, {Key: "txnNumber", Value: int64(1)}})
	conn, err := net.Dial("tcp", await(t, capturing.stderr.String, `listening on (\S+)`))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = conn.Write(wire.AppendMsg(nil, 1, 0, 0, first))
	if reply, err := wire.Read(conn); err == nil {
		t.Fatalf("the reply was not lost: %q", reply)
	}
	if _, err := orders.InsertOne(t.Context(), order); !mongo.IsDuplicateKeyError(err) {
		t.Fatalf("the retry gave %v", err)
	}
	work()
	capturing.interrupt()

	await(t, capturing.stdout.String, `error +duplicate-key-on-retry`)
	finding := []byte(`"id": "duplicate-key-on-retry`)
	ring, _ := filepath.Glob(filepath.Join(dir, "ring-0*"))
	if len(ring) != 3 || bytes.Contains(stdoutOf(t, statusDone, append([]string{"analyze", "--format", "json"}, ring...)...), finding) {
		t.Errorf("the ring has not moved past the fault: %v", ring)
	}
	if !bytes.Contains(stdoutOf(t, statusDone, "analyze", "--format", "json", filepath.Join(dir, "ring-kept")), finding) {
		t.Error("the kept files do not reproduce the finding")
	}
}
