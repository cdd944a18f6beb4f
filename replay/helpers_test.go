package replay

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
	"github.com/mongosleuth/mongosleuth/replay/settings"
	"github.com/mongosleuth/mongosleuth/server"
	"github.com/mongosleuth/mongosleuth/server/servertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const corpus, regressions = "../testdata/corpus/", "../testdata/regressions/"

// Fields that put a request in one of two sessions.
const (
	sessionA = `"lsid": {"id": {"$binary": {"base64": "AAAAAAAAQACAAAAAAAAAAQ==", "subType": "04"}}}`
	sessionB = `"lsid": {"id": {"$binary": {"base64": "AAAAAAAAQACAAAAAAAAAAg==", "subType": "04"}}}`
	// retryable is session A's first numbered write, and inTxn its first transaction.
	retryable = sessionA + `, "txnNumber": {"$numberLong": "1"}`
	inTxn     = retryable + `, "autocommit": false`
	startsTxn = inTxn + `, "startTransaction": true`
)

// everything lets a deployment be sent all that the allowlist has.
var everything = Options{Settings: settings.Settings{AllowWrites: true, AllowDrop: true}}

// story is a script with two clients, which begins by dropping shop.c so that all of it is known.
type story struct {
	*wiretest.Script
	a, b *wiretest.Conn
}

func newStory(t testing.TB) story {
	s := story{Script: wiretest.New(t)}
	s.a, s.b = s.Connect(wiretest.Client{Application: "a"}), s.Connect(wiretest.Client{Application: "b"})
	s.a.Send(`{"drop": "c"}`).Reply(`{}`)
	return s
}

// insert stores documents, which are separated by commas, in shop.c.
func (s story) insert(n int, docs string) {
	s.a.Send(`{"insert": "c", "documents": [%s]}`, docs).Reply(`{"n": %d}`, n)
}

// driver feeds a runner through a history.
type driver struct {
	Runner
	history *history.History
}

func drive(r Runner) driver { return driver{r, history.New(r.Observe)} }

func (d driver) feed(events []wire.Event) []outcome.Outcome {
	d.history.Feed(events)
	return d.Outcomes()
}

func (d driver) finish(events []wire.Event) ([]outcome.Outcome, error) {
	outcomes := append(d.feed(events), d.Flush()...)
	return outcomes, d.Err()
}

func onBundled(t testing.TB, options Options, events []wire.Event, batch int) (outcomes []outcome.Outcome, warnings []wire.Warning) {
	t.Helper()
	b, err := NewBundled(options)
	if err != nil {
		t.Fatal(err)
	}
	pass := drive(b)
	for chunk := range slices.Chunk(events, batch) {
		outcomes = append(outcomes, pass.feed(chunk)...)
	}
	return append(outcomes, b.Flush()...), b.Warnings()
}

func newServer(t testing.TB) *servertest.Server {
	s := servertest.NewServer()
	t.Cleanup(s.Close)
	return s
}

func listen(t testing.TB, s *server.Server, options server.ListenOptions) *server.Listener {
	t.Helper()
	listener, err := s.Listen(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// start surveys events and readies a replay of them.
func start(t testing.TB, uri string, options Options, events []wire.Event) (*Remote, error) {
	t.Helper()
	options.Target = uri
	remote, err := NewRemote(options)
	if err != nil {
		return nil, err
	}
	t.Cleanup(remote.Close)
	var survey Survey
	history.New(survey.Observe).Feed(events)
	return remote, remote.Start(t.Context(), &survey)
}

func started(t testing.TB, uri string, options Options, events []wire.Event) *Remote {
	t.Helper()
	remote, err := start(t, uri, options, events)
	if err != nil {
		t.Fatal(err)
	}
	return remote
}

// play makes one pass, and returns the outcomes in the order of the requests.
func play(t testing.TB, remote *Remote, events []wire.Event) []outcome.Outcome {
	t.Helper()
	outcomes, err := drive(remote.NewPass(t.Context())).finish(events)
	if err != nil {
		t.Fatal(err)
	}
	return inRequestOrder(outcomes)
}

func onRemote(t testing.TB, uri string, options Options, events []wire.Event) []outcome.Outcome {
	t.Helper()
	return play(t, started(t, uri, options, events), events)
}

func inRequestOrder(outcomes []outcome.Outcome) []outcome.Outcome {
	slices.SortStableFunc(outcomes, func(a, b outcome.Outcome) int { return cmp.Compare(a.Op.Request().At.Frame, b.Op.Request().At.Frame) })
	return outcomes
}

// surprises describes the outcomes that are neither matched nor a handshake's.
func surprises(outcomes []outcome.Outcome) (all []string) {
	for _, o := range outcomes {
		if o.Verdict == outcome.Matched || o.Reason == outcome.Handshake {
			continue
		}
		detail := o.Reason.String() + o.Feature
		if o.Verdict == outcome.Differed && detail == "" {
			detail = o.Difference.Path
		}
		all = append(all, o.Op.Request().Command+" "+o.Verdict.String()+": "+detail)
	}
	return all
}

func expect(t testing.TB, outcomes []outcome.Outcome, want ...string) {
	t.Helper()
	if got := surprises(outcomes); len(outcomes) == 0 || !slices.Equal(got, want) {
		t.Errorf("%d outcomes, with\n\t%s\nwant\n\t%s", len(outcomes), strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
}

func count(outcomes []outcome.Outcome, verdict outcome.Verdict) (n int) {
	for _, o := range outcomes {
		if o.Verdict == verdict {
			n++
		}
	}
	return n
}

func warned(warnings []wire.Warning, code, text string) bool {
	return slices.ContainsFunc(warnings, func(w wire.Warning) bool { return w.Code == code && strings.Contains(w.Message, text) })
}

// execute runs a command on a server in process.
func execute(t testing.TB, s *server.Server, format string, args ...any) bsonx.Doc {
	t.Helper()
	reply := s.Run(server.Request{Body: wiretest.Doc(t, format, args...)}).Reply
	if !bsonx.Truthy(bsonx.Get(reply, "ok")) {
		t.Fatalf("%s: %s", format, reply)
	}
	return reply
}

// stored counts the documents of shop.c.
func stored(t testing.TB, s *server.Server) int64 {
	t.Helper()
	n, _ := bsonx.Int(bsonx.Get(execute(t, s, `{"count": "c", "$db": "shop"}`), "n"))
	return n
}

func read(t testing.TB, path string) (events []wire.Event) {
	t.Helper()
	reader, err := decode.Open(t.Context(), []string{path}, decode.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	for {
		batch, err := reader.Next(t.Context())
		if errors.Is(err, io.EOF) {
			return events
		}
		if err != nil {
			t.Fatal(err)
		}
		events = append(events, batch...)
	}
}

// watchedServer keeps the requests that it is sent.
type watchedServer struct {
	*server.Listener
	mu       sync.Mutex
	requests map[string][]bsonx.Doc
}

func newWatchedServer(t testing.TB) *watchedServer {
	w := &watchedServer{requests: map[string][]bsonx.Doc{}}
	w.Listener = listen(t, server.New(server.Options{}), server.ListenOptions{Observe: func(events []wire.Event) {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, event := range events {
			if event.Kind == wire.Requested {
				r := &event.Exchange.Request
				w.requests[r.Command] = append(w.requests[r.Command], r.Body)
			}
		}
	}})
	return w
}

// stop closes the server, and returns the requests of one command.
func (w *watchedServer) stop(command string) []bsonx.Doc {
	_ = w.Close()
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.requests[command]
}
