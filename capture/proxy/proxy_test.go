package proxy

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/dns"
	"go.uber.org/goleak"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/testutil/testcert"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fakeMember answers hello with what hello returns, hangs up on "hangUp", and
// answers anything else with its address and the request.
func fakeMember(t testing.TB, config *tls.Config, hello func(self string) bsonx.Doc) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	self := listener.Addr().String()
	serve := func(conn net.Conn) {
		defer conn.Close()
		for {
			var request wire.Request
			message, err := wire.Read(conn)
			if err != nil || new(wire.Parser).Request(message, &request) != nil || request.Command == "hangUp" {
				return
			}
			body := new(bsonx.Builder).Add("ok", bsonx.Int32(1)).Add("self", bsonx.String(self)).Add("got", bsonx.Int32(request.Size)).Doc()
			if request.IsHello() {
				body = hello(self)
			}
			reply := wire.AppendMsg(nil, 1, request.ID, wire.ChecksumPresent, body)
			if request.Op == wire.OpQuery {
				reply = wire.AppendReply(nil, 1, request.ID, body)
			}
			_, _ = conn.Write(wire.AppendCompressed(nil, reply, request.Compressor))
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			if config != nil {
				conn = tls.Server(conn, config)
			}
			go serve(conn)
		}
	}()
	return self
}

func setHello(me string, hosts ...string) bsonx.Doc {
	var list bsonx.Builder
	for _, host := range hosts {
		list.Push(bsonx.String(host))
	}
	return new(bsonx.Builder).Add("setName", bsonx.String("r0")).Add("hosts", list.Array()).Add("primary", bsonx.String(hosts[0])).
		Add("me", bsonx.String(me)).Add("maxWireVersion", bsonx.Int32(25)).Add("ok", bsonx.Int32(1)).Doc()
}

// running is a proxy under test.
type running struct {
	*Proxy
	addr string
	log  chan string
	stop func() error
}

func start(t testing.TB, options Options, out io.Writer) *running {
	t.Helper()
	r := &running{log: make(chan string, 100)}
	options.Listen, options.Log = "0", func(message string) { r.log <- message }
	var err error
	if r.Proxy, err = Listen(options); err != nil {
		t.Fatal(err)
	}
	r.addr = r.members[0].listener.Addr().String()
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- r.Serve(ctx, capture.NewWriter(out)) }()
	r.stop = sync.OnceValue(func() error { cancel(); return <-done })
	t.Cleanup(func() { _ = r.stop() })
	return r
}

func (r *running) awaitLog(part string) {
	for message := range r.log {
		if strings.Contains(message, part) {
			return
		}
	}
}

func connect(t testing.TB, addr string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func command(name string, more ...string) bsonx.Doc {
	b := new(bsonx.Builder).Add(name, bsonx.Int32(1))
	for pair := range slices.Chunk(more, 2) {
		b.Add(pair[0], bsonx.String(pair[1]))
	}
	return b.Add("$db", bsonx.String("admin")).Doc()
}

func msg(body bsonx.Doc) []byte { return wire.AppendMsg(nil, 9, 0, 0, body) }

func roundTrip(t testing.TB, conn net.Conn, request []byte) bsonx.Doc {
	t.Helper()
	_, writeErr := conn.Write(request)
	message, readErr := wire.Read(conn)
	var reply wire.Reply
	if err := errors.Join(writeErr, readErr, new(wire.Parser).Reply(message, nil, &reply)); err != nil {
		t.Fatal(err)
	}
	return reply.Body
}

func field(doc bsonx.Doc, path string) string { return bsonx.Text(bsonx.Path(doc, path)) }

func recorded(t *testing.T, file []byte) (exchanges []*wire.Exchange) {
	t.Helper()
	reader, err := decode.Open(t.Context(), []string{"-"}, decode.Options{Stdin: bytes.NewReader(file)})
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	for err == nil {
		var events []wire.Event
		events, err = reader.Next(t.Context())
		for _, event := range events {
			if event.Kind == wire.Ended {
				exchanges = append(exchanges, event.Exchange)
			}
		}
	}
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	return exchanges
}

func TestRecordsPlainTextThroughTLS(t *testing.T) {
	cert := testcert.New(t)
	member := fakeMember(t, cert.Server, nil)
	var file bytes.Buffer
	p := start(t, Options{Upstream: "mongodb://app:hunter2@" + member + "/?tls=true&tlsCAFile=" + cert.CAFile, TLS: cert.Server}, &file)
	if want := "mongodb://" + p.addr + "/?tls=true"; p.URI() != want {
		t.Errorf("URI %s, want %s", p.URI(), want)
	}
	conn := tls.Client(connect(t, p.addr), &tls.Config{RootCAs: cert.Client.RootCAs, ServerName: "localhost"})
	request := msg(command("createUser", "pwd", "hunter2"))
	if got, _ := bsonx.Int(bsonx.Get(roundTrip(t, conn, request), "got")); got != int64(len(request)) {
		t.Errorf("the server got %d bytes of %d", got, len(request))
	}
	_, _ = conn.Write(msg(command("hangUp")))
	if _, err := wire.Read(conn); !errors.Is(err, io.EOF) {
		t.Errorf("the server's close reached the client as %v", err)
	}
	if err := p.stop(); err != nil {
		t.Fatal(err)
	}

	x := recorded(t, file.Bytes())
	if len(x) != 2 || x[0].Ending != wire.Answered || x[1].Ending != wire.Lost {
		t.Fatalf("recorded %+v", x)
	}
	if x[0].Conn.Client.String() != conn.LocalAddr().String() || x[0].Conn.Server.String() != member {
		t.Errorf("recorded as %+v", x[0].Conn)
	}
	if bytes.Contains(file.Bytes(), []byte("hunter2")) {
		t.Error("the password is in the capture")
	}
}

func TestDriversStayOnTheProxy(t *testing.T) {
	second := fakeMember(t, nil, nil)
	first := fakeMember(t, nil, func(self string) bsonx.Doc { return setHello(self, self, second) })
	var file bytes.Buffer
	p := start(t, Options{Upstream: "mongodb://" + first}, &file)
	conn, hello := connect(t, p.addr), command("hello")
	for _, request := range [][]byte{wire.AppendQuery(nil, 9, "admin", hello), msg(hello), wire.AppendCompressed(nil, msg(hello), wire.Zstd)} {
		reply := roundTrip(t, conn, request)
		if field(reply, "me") != p.addr || field(reply, "primary") != p.addr || field(reply, "hosts.0") != p.addr || field(reply, "hosts.1") == second {
			t.Fatalf("hello leads away from the proxy: %s", reply)
		}
		if got := field(roundTrip(t, connect(t, field(reply, "hosts.1")), msg(command("ping"))), "self"); got != second {
			t.Errorf("the second listener leads to %s, want %s", got, second)
		}
	}
	_ = p.stop()
	if got := field(recorded(t, file.Bytes())[0].Reply.Body, "hosts.1"); got != second {
		t.Errorf("the capture names the member %s, want %s", got, second)
	}
}

func TestLoneMemberKeepsItsListener(t *testing.T) {
	member := fakeMember(t, nil, func(string) bsonx.Doc { return setHello("mongo.invalid:27017", "Mongo.invalid:27017") })
	p := start(t, Options{Upstream: "mongodb://" + member, Advertise: "proxy.example"}, io.Discard)
	want := strings.Replace(p.addr, "127.0.0.1", "proxy.example", 1)
	if reply := roundTrip(t, connect(t, p.addr), msg(command("hello"))); field(reply, "hosts.0") != want || field(reply, "me") != want {
		t.Errorf("got %s, want %s", reply, want)
	}
}

func TestSeedsFromDNS(t *testing.T) {
	defer func(system dns.Resolver) { *dns.DefaultResolver = system }(*dns.DefaultResolver)
	dns.DefaultResolver.LookupSRV = func(string, string, string) (string, []*net.SRV, error) {
		return "", []*net.SRV{{Target: "a.db.example.test.", Port: 27017}, {Target: "b.db.example.test.", Port: 27018}}, nil
	}
	dns.DefaultResolver.LookupTXT = func(string) ([]string, error) { return []string{"authSource=admin&replicaSet=r0"}, nil }
	p, err := Listen(Options{Listen: "0", Upstream: "mongodb+srv://db.example.test/shop"})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	a, b := p.byName["a.db.example.test:27017"], p.byName["b.db.example.test:27018"]
	want := fmt.Sprintf("mongodb://%s,%s/shop?authSource=admin&replicaSet=r0", a.listener.Addr(), b.listener.Addr())
	if p.URI() != want || p.upstream.tls == nil {
		t.Errorf("URI %s, want %s; TLS %v", p.URI(), want, p.upstream.tls)
	}
	if p.SecretURI("") != want {
		t.Errorf("the secret URI is %s, want %s", p.SecretURI(""), want)
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestStalledDiskCostsOnlyRecording(t *testing.T) {
	var file bytes.Buffer
	unblock := make(chan struct{})
	p := start(t, Options{Upstream: "mongodb://" + fakeMember(t, nil, nil)}, writerFunc(func(data []byte) (int, error) {
		<-unblock
		return file.Write(data)
	}))
	conn, large := connect(t, p.addr), msg(command("insert", "filler", strings.Repeat("x", 15<<20)))
	for range 6 {
		roundTrip(t, conn, large)
	}
	close(unblock)
	if err, stats := p.stop(), p.Stats(); err != nil || stats.Messages != 12 || stats.Dropped != 2 {
		t.Fatalf("%v, %+v", err, stats)
	}
	var endings []wire.Ending
	for _, x := range recorded(t, file.Bytes()) {
		endings = append(endings, x.Ending)
	}
	// The dropped requests are gaps, so their replies do not look like a server's fault.
	if want := append(slices.Repeat([]wire.Ending{wire.Answered}, 4), wire.RequestUnseen, wire.RequestUnseen); !slices.Equal(endings, want) {
		t.Errorf("endings %v, want %v", endings, want)
	}
}

func TestFullDiskCostsOnlyRecording(t *testing.T) {
	p := start(t, Options{Upstream: "mongodb://" + fakeMember(t, nil, nil)}, writerFunc(func([]byte) (int, error) { return 0, syscall.ENOSPC }))
	conn := connect(t, p.addr)
	for range 100 {
		roundTrip(t, conn, msg(command("ping")))
	}
	if err := p.stop(); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("got %v", err)
	}
}

func TestFailuresAreExplained(t *testing.T) {
	t.Run("TLS to a plain listener", func(t *testing.T) {
		p := start(t, Options{Upstream: "mongodb://" + fakeMember(t, nil, nil)}, io.Discard)
		if tls.Client(connect(t, p.addr), &tls.Config{ServerName: "localhost"}).Handshake() == nil {
			t.Error("the handshake succeeded")
		}
		p.awaitLog("its traffic is TLS")
	})
	t.Run("upstream is the proxy", func(t *testing.T) {
		p := start(t, Options{Upstream: "mongodb://" + fakeMember(t, nil, nil)}, io.Discard)
		if _, err := p.dial(t.Context(), p.addr); err == nil || !strings.Contains(err.Error(), "own address") {
			t.Errorf("got %v", err)
		}
	})
	t.Run("bad options", func(t *testing.T) {
		for _, options := range []Options{
			{Listen: "nowhere", Upstream: "mongodb://localhost"},
			{Listen: "0", Upstream: "env:MONGOSLEUTH_TEST_UNSET"},
			{Listen: "0", Upstream: "mongodb://app:x@hunter2@localhost"},
			{Listen: "0", Upstream: "http://app:hunter2@localhost"},
			{Listen: "0", Upstream: "mongodb://app:hunter2@%2Ftmp%2Fmongodb.sock"},
			{Listen: "0", Upstream: "mongodb://app:hunter2@localhost/?tls=true&tlsCAFile=missing.pem"},
		} {
			if _, err := Listen(options); err == nil || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%+v: %v", options, err)
			}
		}
	})
}
