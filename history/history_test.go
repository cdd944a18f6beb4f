package history_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

type (
	script = wiretest.Script
	client = wiretest.Client
)

var (
	app     = client{Application: "shop"}
	midLife = client{MidStream: true}
)

// events is all that a history has said.
type events []history.Event

// follow plays a script to a history, and leaves its connections open.
func follow(t *testing.T, play func(*script)) events {
	t.Helper()
	s := wiretest.New(t)
	play(s)
	var seen events
	history.New(func(e history.Event) { seen = append(seen, e) }).Feed(s.Take())
	return seen
}

func (es events) of(kind history.Kind) events {
	return slices.DeleteFunc(slices.Clone(es), func(e history.Event) bool { return e.Kind != kind })
}

// ops returns the operations of one command.
func (es events) ops(command string) (ops []*history.Op) {
	for _, e := range es.of(history.Ended) {
		if e.Op.Command().Name == command {
			ops = append(ops, e.Op)
		}
	}
	return ops
}

// outline names each event but the ticks.
func (es events) outline() string {
	names := map[history.Kind]string{
		history.Opened: "opened", history.Identified: "identified", history.Began: "began", history.Ended: "ended",
		history.Damaged: "damaged", history.Closing: "closing", history.Closed: "closed", history.Joined: "joined",
		history.CursorClosed: "cursor-closed", history.TransactionEnded: "transaction-ended",
	}
	var words []string
	for _, e := range es {
		if e.Kind != history.Tick {
			words = append(words, names[e.Kind])
		}
	}
	return strings.Join(words, " ")
}

func TestOrderOfEvents(t *testing.T) {
	for name, tc := range map[string]struct {
		play func(*script)
		want string
	}{
		"a handshake":            {func(s *script) { s.Connect(app).Close(wire.Client) }, "opened identified began ended closing closed"},
		"nothing sent":           {func(s *script) { s.Dial(app).Close(wire.Client) }, "opened closing closed"},
		"TLS without keys":       {func(s *script) { s.Dial(client{Encrypted: true}) }, "opened identified"},
		"a reply to no request":  {func(s *script) { s.Dial(midLife).Reply(`{}`) }, "opened identified ended"},
		"a gap before the reply": {func(s *script) { s.Dial(midLife).Send(`{"ping": 1}`).Gap(wire.Server) }, "opened identified began damaged ended"},
		"a lost reply":           {func(s *script) { s.Dial(midLife).Send(`{"ping": 1}`).Close(wire.Server) }, "opened identified began closing ended closed"},
	} {
		if got := follow(t, tc.play).outline(); got != tc.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, tc.want)
		}
	}
}

func TestTicksComeOnceASecond(t *testing.T) {
	s := wiretest.New(t)
	c := s.Dial(midLife)
	for range 12_500 { // A request and its reply take a fifth of a millisecond.
		c.Send(`{"ping": 1}`).Reply(`{}`)
	}
	var ticks []time.Duration
	history.New(func(e history.Event) {
		if e.Kind == history.Tick {
			ticks = append(ticks, e.At.Time.Sub(c.Start.Time))
		}
	}).Feed(s.Take())
	if want := []time.Duration{0, time.Second, 2 * time.Second}; !slices.Equal(ticks, want) {
		t.Errorf("ticks at %v, want %v", ticks, want)
	}
}

func TestOutcome(t *testing.T) {
	const insert = `{"insert": "orders", "documents": [{"_id": 1}]}`
	for name, tc := range map[string]struct {
		end          func(*wiretest.Conn)
		want         history.Outcome
		ran, unheard bool
	}{
		"success":             {func(c *wiretest.Conn) { c.Reply(`{"n": 1}`) }, history.OK, true, false},
		"error":               {func(c *wiretest.Conn) { c.Fail(13, "no") }, history.Failed, false, false},
		"write error":         {func(c *wiretest.Conn) { c.Reply(`{"writeErrors": [{"index": 0, "code": 11000}]}`) }, history.Failed, true, false},
		"write concern error": {func(c *wiretest.Conn) { c.Reply(`{"writeConcernError": {"code": 64}}`) }, history.Failed, true, false},
		"lost reply":          {func(c *wiretest.Conn) { c.Close(wire.Server) }, history.Unknown, false, true},
		"late reply":          {func(c *wiretest.Conn) { c.HalfClose(wire.Client).Reply(`{"n": 1}`) }, history.Unknown, true, true},
		"reply not captured":  {func(c *wiretest.Conn) { c.Gap(wire.Server) }, history.Unknown, false, false},
		"reply cut short":     {func(c *wiretest.Conn) { c.Reply(`{"n": 1}`).Last.Reply.Partial = true }, history.Unknown, false, false},
	} {
		op := follow(t, func(s *script) { tc.end(s.Connect(app).Send(insert)) }).ops("insert")[0]
		if op.Outcome() != tc.want || op.Ran() != tc.ran || op.Unheard() != tc.unheard {
			t.Errorf("%s: outcome %d, ran %v, unheard %v", name, op.Outcome(), op.Ran(), op.Unheard())
		}
	}
}

func TestAnOperationEndsTheCallThatBegan(t *testing.T) {
	seen := follow(t, func(s *script) {
		s.Dial(midLife).Send(`{"findandmodify": "orders", "lsid": {"id": 1}, "txnNumber": 4}`).Reply(`{}`)
	})
	call, op := seen.of(history.Began)[0].Call, seen.of(history.Ended)[0].Op
	if op.Call != call || op.Command().Name != "findAndModify" || op.Namespace().String() != "shop.orders" {
		t.Errorf("the operation is %s on %s", op.Command().Name, op.Namespace())
	}
	if !op.Retryable() || op.TxnNumber() != 4 || op.InTransaction() || op.Session().ID() == 0 {
		t.Errorf("retryable %v, number %d, in a transaction %v", op.Retryable(), op.TxnNumber(), op.InTransaction())
	}
	if early := call.Unanswered(); early.Outcome() != history.Unknown || early.Answer() != nil || op.Outcome() != history.OK {
		t.Errorf("outcomes are %d without the reply and %d with it", early.Outcome(), op.Outcome())
	}
}

func TestStatementsAndTheirResults(t *testing.T) {
	op := follow(t, func(s *script) {
		s.Connect(app).
			Send(`{"update": "orders", "updates": [{"q": {"_id": 1}}, {"q": {"_id": 2}, "upsert": true}, {"q": {"_id": 3}}, {"q": {"_id": 4}}]}`).
			Reply(`{"upserted": [{"index": 1, "_id": 2}], "writeErrors": [{"index": 2, "code": 121}]}`)
	}).ops("update")[0]
	var got []string
	for i, st := range op.Statements() {
		r := op.Result(i)
		got = append(got, fmt.Sprint(st.ID.Int32(), r.Done, r.Upserted.Type != bsonx.TypeMissing, int(mongo.ErrorOf(r.Error).Code)))
	}
	if want := []string{"1 true false 0", "2 true true 0", "3 false false 121", "4 false false 0"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestARequestThatIsCutShortHasNoStatements(t *testing.T) {
	op := follow(t, func(s *script) {
		s.Connect(app).Send(`{"insert": "orders", "documents": [{"_id": 1}]}`).Reply(`{"n": 2}`).Last.Request.Partial = true
	}).ops("insert")[0]
	if n := op.NumStatements(); n != 0 {
		t.Errorf("%d statements", n)
	}
}

func TestClients(t *testing.T) {
	var restart time.Time
	opened := follow(t, func(s *script) {
		first, second := s.Connect(app), s.Connect(app)
		s.Connect(client{Application: "import"})
		s.Dial(midLife).Send(`{"ping": 1}`)
		first.Close(wire.Client)
		second.Close(wire.Client)
		restart = s.Connect(app).Start.Time
	}).of(history.Identified)
	shop, other, unnamed := opened[0].Conn.Client(), opened[2].Conn.Client(), opened[3].Conn.Client()
	if opened[1].Conn.Client() != shop || opened[4].Conn.Client() != shop || shop.Application() != "shop" || shop.DriverVersion() != "1.0" {
		t.Errorf("the connections of %q have several clients", shop.Application())
	}
	if shop.Same(other) || !shop.Same(unnamed) {
		t.Errorf("same as another application: %v; as a connection without a handshake: %v", shop.Same(other), shop.Same(unnamed))
	}
	if !shop.Started().Equal(restart) {
		t.Errorf("started at %v, want %v", shop.Started(), restart)
	}
}

func TestInternalConnections(t *testing.T) {
	for name, tc := range map[string]struct {
		play func(*script)
		want bool
	}{
		"an application":       {func(s *script) { s.Connect(app).Send(`{"find": "c"}`) }, false},
		"by its handshake":     {func(s *script) { s.Connect(client{Internal: true}) }, true},
		"a mongos in mid-life": {func(s *script) { s.Dial(midLife).Send(`{"find": "c", "shardVersion": {}}`) }, true},
	} {
		if got := follow(t, tc.play).of(history.Opened)[0].Conn.Internal(); got != tc.want {
			t.Errorf("%s: internal is %v", name, got)
		}
	}
}

func TestLogins(t *testing.T) {
	const (
		start       = `{"saslStart": 1, "mechanism": "X", "user": "app", "$db": "admin"}`
		speculative = `{"hello": 1, "speculativeAuthenticate": {"saslStart": 1, "user": "app", "db": "admin"}}`
	)
	logIn := func(c *wiretest.Conn) *wiretest.Conn {
		return c.Send(start).Reply(`{"done": false}`).Send(`{"saslContinue": 1}`).Reply(`{"done": true}`)
	}
	for name, tc := range map[string]struct {
		play func(*wiretest.Conn)
		want string
	}{
		"ordinary":               {func(c *wiretest.Conn) { logIn(c) }, "begun done"},
		"speculative":            {func(c *wiretest.Conn) { c.Send(speculative).Reply(`{"speculativeAuthenticate": {"done": true}}`) }, "begun done"},
		"speculative, not taken": {func(c *wiretest.Conn) { logIn(c.Send(speculative).Reply(`{}`)) }, "begun done"},
		"refused":                {func(c *wiretest.Conn) { c.Send(start).Fail(18, "no") }, "begun failed"},
		"twice":                  {func(c *wiretest.Conn) { logIn(logIn(c)) }, "begun done begun repeated done"},
		"after a logout":         {func(c *wiretest.Conn) { logIn(logIn(c).Send(`{"logout": 1}`).Reply(`{}`)) }, "begun done begun done"},
		"asked for again":        {func(c *wiretest.Conn) { logIn(logIn(c).Send(`{"find": "c"}`).Fail(391, "again")) }, "begun done begun done"},
		"after a gap":            {func(c *wiretest.Conn) { logIn(c).Gap(wire.Client); logIn(c) }, "begun done begun done"},
	} {
		var got []string
		for _, e := range follow(t, func(s *script) { tc.play(s.Dial(app)) }).of(history.Ended) {
			login := e.Op.Login()
			for i, happened := range []bool{login.Begun, login.Repeated, login.Done, login.Failed} {
				if happened && login.User == "app@admin" {
					got = append(got, []string{"begun", "repeated", "done", "failed"}[i])
				}
			}
		}
		if strings.Join(got, " ") != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestOpenConnectionsNeverShareASlot(t *testing.T) {
	s := wiretest.New(t)
	first := s.Connect(app)
	s.Connect(app)
	first.Close(wire.Client)
	s.Connect(app)
	s.Connect(app)
	var slots []int
	history.New(func(e history.Event) {
		if e.Kind == history.Opened {
			slots = append(slots, e.Conn.Slot())
		}
	}).Feed(s.Take())
	if want := []int{0, 1, 0, 2}; !slices.Equal(slots, want) {
		t.Errorf("the slots are %v, want %v", slots, want)
	}
}

func TestACallKeepsItsSlotWhenItsConnectionCloses(t *testing.T) {
	op := follow(t, func(s *script) {
		s.Connect(app)
		s.Connect(app).Send(`{"find": "c"}`).Batch(0, ``).Close(wire.Client)
	}).ops("find")[0]
	if op.Slot() != 1 || op.Conn().Slot() != -1 {
		t.Errorf("the call has slot %d, and its connection %d", op.Slot(), op.Conn().Slot())
	}
}

func TestPreparedEventsGiveTheSameOperations(t *testing.T) {
	describe := func(prepare func([]wire.Event)) (ops []string) {
		s := wiretest.New(t)
		s.Connect(app).
			Send(`{"find": "c", "filter": {"a": 1}, "skip": 2}`).Batch(0, `{"a": 1}`).
			Send(`{"update": "c", "updates": [{"q": {"_id": 1}, "u": {"$inc": {"n": 1}}}]}`).Reply(`{"n": 1, "nModified": 1, "ok": 1}`)
		batch := s.Finish()
		prepare(batch)
		history.New(func(e history.Event) {
			if op := e.Op; op != nil && op.Namespace().Collection == "c" {
				ops = append(ops, fmt.Sprint(op.Search().Skip, op.Returned(), op.NumStatements(), op.Counts().Modified, op.Form(), op.Query()))
			}
		}).Feed(batch)
		return ops
	}
	lazy, prepared := describe(func([]wire.Event) {}), describe(history.Prepare)
	if len(lazy) != 2 || !strings.HasPrefix(lazy[0], "2 1 0 0 ") || !strings.HasPrefix(lazy[1], "0 0 1 1 ") || !slices.Equal(lazy, prepared) {
		t.Errorf("unprepared %q\nprepared %q", lazy, prepared)
	}
}
