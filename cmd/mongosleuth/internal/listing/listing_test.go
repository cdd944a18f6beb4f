package listing

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/render"
	"github.com/mongosleuth/mongosleuth/selection"
)

// traffic builds a stream of events, one a frame and a millisecond apart.
type traffic struct {
	t      testing.TB
	events []wire.Event
	conns  uint64
	pause  time.Duration
}

func (tr *traffic) add(event wire.Event) wire.Position {
	frame := int64(len(tr.events) + 1)
	event.At = wire.Position{Frame: frame, Time: time.Date(2026, 8, 14, 9, 0, 0, 0, time.UTC).Add(tr.pause + time.Duration(frame)*time.Millisecond)}
	tr.events = append(tr.events, event)
	return event.At
}

func (tr *traffic) open() *wire.Conn {
	tr.conns++
	conn := &wire.Conn{ID: tr.conns, Client: netip.MustParseAddrPort("10.0.0.2:5000"), Server: netip.MustParseAddrPort("10.0.0.1:27017")}
	conn.Start = tr.add(wire.Event{Kind: wire.Opened, Conn: conn})
	return conn
}

func (tr *traffic) message(text string) []byte {
	tr.t.Helper()
	var body bson.Raw
	if err := bson.UnmarshalExtJSON([]byte(text), false, &body); err != nil {
		tr.t.Fatal(err)
	}
	return wire.AppendMsg(nil, 1, 0, 0, body)
}

func (tr *traffic) request(conn *wire.Conn, body string) *wire.Exchange {
	x := &wire.Exchange{Conn: conn}
	if err := new(wire.Parser).Request(tr.message(body), &x.Request); err != nil {
		tr.t.Fatal(err)
	}
	x.Request.At = tr.add(wire.Event{Kind: wire.Requested, Conn: conn, Exchange: x})
	return x
}

func (tr *traffic) reply(x *wire.Exchange, body string) {
	if err := new(wire.Parser).Reply(tr.message(body), &x.Request, &x.Reply); err != nil {
		tr.t.Fatal(err)
	}
	x.Ending, x.Reply.At = wire.Answered, tr.add(wire.Event{Kind: wire.Ended, Conn: x.Conn, Exchange: x})
}

func (tr *traffic) list(filter Filter, options Options) string {
	if filter.Selection == nil {
		filter.Selection = &selection.Selection{}
	}
	var out strings.Builder
	w := NewWriter(bufio.NewWriter(&out), &filter, options)
	NewPicker(&filter, w.Write).Feed(tr.events)
	if err := w.Close(); err != nil {
		tr.t.Fatal(err)
	}
	return out.String()
}

// frames lists the frame of each row.
func (tr *traffic) frames(filter Filter, messages bool) string {
	var rows []struct{ Frame int }
	if err := json.Unmarshal([]byte(tr.list(filter, Options{Format: render.JSON, Messages: messages})), &rows); err != nil {
		tr.t.Fatal(err)
	}
	return strings.NewReplacer("{", "", "}", "", "[", "", "]", "").Replace(fmt.Sprint(rows))
}

// shop has operations in frames 3, 5, 6, 10 and 13, and a streamed reply in frame 12.
func shop(t *testing.T) *traffic {
	tr := &traffic{t: t}
	a, b := tr.open(), tr.open()
	tr.reply(tr.request(a, `{"hello":1,"client":{"application":{"name":"billing"}},"$db":"admin"}`), `{"ok":1}`)
	slow := tr.request(a, `{"find":"orders","filter":{"n":{"$in":[42]}},"$db":"shop"}`)
	tr.reply(tr.request(b, `{"insert":"users","documents":[{"_id":"ann"}],"$db":"shop"}`),
		`{"n":0,"writeErrors":[{"index":0,"code":11000,"errmsg":"dup key ann"}],"ok":1}`)
	tr.add(wire.Event{Kind: wire.Tick})
	tr.reply(slow, `{"cursor":{"firstBatch":[{"_id":{"$oid":"66bc7a1e9d3f4b0012ab34cd"}}],"id":0,"ns":"shop.orders"},"ok":1}`)
	stream := tr.request(b, `{"getMore":7,"collection":"log","$db":"ops"}`)
	tr.reply(stream, `{"ok":1}`)
	tr.reply(&wire.Exchange{Conn: b, Request: stream.Request, Continuation: true}, `{"cursor":{"nextBatch":[{"_id":"late"}]},"ok":1}`)
	lost := tr.request(a, `{"delete":"orders","$db":"shop"}`)
	lost.Ending = wire.Lost
	tr.add(wire.Event{Kind: wire.Closing, Conn: a, Side: wire.Server})
	tr.add(wire.Event{Kind: wire.Ended, Conn: a, Exchange: lost})
	tr.add(wire.Event{Kind: wire.Closed, Conn: a})
	return tr
}

func ids(t *testing.T, texts ...string) (all IDs) {
	t.Helper()
	for _, text := range texts {
		if err := all.Add(text); err != nil {
			t.Fatal(err)
		}
	}
	return all
}

func TestFilters(t *testing.T) {
	tr := shop(t)
	for name, c := range map[string]struct {
		filter Filter
		want   string
	}{
		"all, in request order": {Filter{}, "3 5 6 10 13"},
		"command":               {Filter{Commands: []string{"FIND", "insert"}}, "5 6"},
		"connection":            {Filter{Connections: Ranges{{2, 2}}}, "6 10"},
		"frame of a reply":      {Filter{Frames: Ranges{{9, 9}}}, "5"},
		"frames":                {Filter{Frames: Ranges{{3, 3}, {11, 12}}}, "3 10 12"},
		"slow":                  {Filter{Slow: 4 * time.Millisecond}, "5"},
		"errors":                {Filter{Errors: true}, "6 13"},
		"two filters":           {Filter{Errors: true, Connections: Ranges{{1, 1}}}, "13"},
		"ids":                   {Filter{IDs: ids(t, "ann", "66bc7a1e9d3f4b0012ab34cd")}, "5 6"},
		"id in a stream":        {Filter{IDs: ids(t, "late")}, "12"},
		"ok is no id":           {Filter{IDs: ids(t, "1")}, "3"},
		"application":           {Filter{Selection: &selection.Selection{Clients: []selection.Client{selection.ParseClient("billing")}}}, "3 5 13"},
		"namespace":             {Filter{Selection: &selection.Selection{Namespaces: []string{"shop.orders"}}}, "5 13"},
		"nothing":               {Filter{Commands: []string{"drop"}}, ""},
	} {
		if got := tr.frames(c.filter, false); got != c.want {
			t.Errorf("%s: frames %q, want %q", name, got, c.want)
		}
	}
	if got, want := tr.frames(Filter{}, true), "3 4 5 6 7 9 10 11 12 13"; got != want {
		t.Errorf("messages: frames %q, want %q", got, want)
	}
}

func TestIDSpellings(t *testing.T) {
	const uuid = `{"$uuid":"c8edabc3-f738-4ca3-b68d-ab92a91478a3"}`
	for _, c := range []struct {
		text, value string
		want        bool
	}{
		{"42", `{"$numberLong":"42"}`, true}, {"42", `42.0`, true}, {"42", `"42"`, true}, {`"42"`, `42`, false},
		{"9007199254740993", `9007199254740992`, false}, {"ann", `"anna"`, false}, {`1,"x":2`, `1`, false},
		{`ObjectId('66bc7a1e9d3f4b0012ab34cd')`, `{"$oid":"66bc7a1e9d3f4b0012ab34cd"}`, true},
		{"c8edabc3-f738-4ca3-b68d-ab92a91478a3", uuid, true}, {uuid, uuid, true},
		{"2026-08-14T11:00:00+02:00", `{"$date":"2026-08-14T09:00:00Z"}`, true},
		{`{"a":1,"b":"x"}`, `[{"a":1,"b":"x"}]`, true},
	} {
		tr := &traffic{t: t}
		if got := holdsAny(tr.request(tr.open(), `{"find":"c","v":`+c.value+`}`).Request.Body, ids(t, c.text)); got != c.want {
			t.Errorf("--id %s in %s: %v", c.text, c.value, got)
		}
	}
	if err := new(IDs).Add(`{"$oid":"short"}`); err == nil {
		t.Error("bad Extended JSON was taken")
	}
}

func FuzzParseID(f *testing.F) {
	for _, seed := range []string{"42", "ann", `{"$oid":"66bc7a1e9d3f4b0012ab34cd"}`, `UUID("`, `[{"a":null}]`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var id IDs
		_ = id.Add(text)
		for _, meaning := range id {
			if !id.within(meaning) {
				t.Errorf("%q does not find %v", text, meaning)
			}
		}
	})
}

func TestUnansweredRequestHoldsNothingForLong(t *testing.T) {
	tr := &traffic{t: t}
	a, b := tr.open(), tr.open()
	waiting := tr.request(a, `{"find":"c","$db":"d"}`)
	tr.pause = maxHeldTime
	tr.reply(tr.request(b, `{"ping":1,"$db":"d"}`), `{"ok":1}`)
	tr.reply(waiting, `{"ok":1}`)
	if got, want := tr.frames(Filter{}, false), "4 3"; got != want {
		t.Errorf("frames %q, want %q", got, want)
	}
}

func TestHeldTrafficCountsAtItsDecompressedSize(t *testing.T) {
	tr := &traffic{t: t}
	a, b := tr.open(), tr.open()
	waiting := tr.request(a, `{"find":"c","$db":"d"}`)
	inflated := tr.request(b, `{"ping":1,"$db":"d"}`)
	inflated.Request.Body = bsonx.End(bsonx.AppendField(make([]byte, 4), "ping", bsonx.String(strings.Repeat("x", maxHeldBytes))), 0)
	tr.reply(inflated, `{"ok":1}`)
	tr.reply(waiting, `{"ok":1}`)
	if got, want := tr.frames(Filter{}, false), "4 3"; got != want {
		t.Errorf("frames %q, want %q", got, want)
	}
}

func TestOrderSurvivesALongQueue(t *testing.T) {
	tr := &traffic{t: t}
	a, b := tr.open(), tr.open()
	var want []string
	for _, between := range []int{3, 500, 40, 1000, 1} {
		slow := tr.request(a, `{"find":"c","$db":"d"}`)
		want = append(want, fmt.Sprint(len(tr.events)))
		for range between {
			want = append(want, fmt.Sprint(len(tr.events)+1))
			tr.reply(tr.request(b, `{"ping":1,"$db":"d"}`), `{"ok":1}`)
		}
		tr.reply(slow, `{"ok":1}`)
	}
	if got := tr.frames(Filter{}, false); got != strings.Join(want, " ") {
		t.Errorf("frames %s", got)
	}
}

func TestPickedConnectionsAreWhole(t *testing.T) {
	for command, want := range map[string]string{
		"hello":  "open(false) request end closing closed",
		"delete": "open(true) request closing end closed",
		"drop":   "",
	} {
		var got []string
		names := map[wire.Kind]string{wire.Requested: "request", wire.Ended: "end", wire.Closing: "closing", wire.Closed: "closed"}
		NewPicker(&Filter{Selection: &selection.Selection{}, Commands: []string{command}}, func(p Picked) {
			names[wire.Opened] = fmt.Sprintf("open(%v)", p.Conn.MidStream)
			got = append(got, names[p.Kind])
		}).Feed(shop(t).events)
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %s", command, got, want)
		}
	}
}

func TestTable(t *testing.T) {
	got := shop(t).list(Filter{Errors: true}, Options{Format: render.Table})
	want := `TIME                         FRAME  CONN  CLIENT           SERVER           NAMESPACE     COMMAND             MS  REQUEST  REPLY  OUTCOME       CODE  ERROR
2026-08-14T09:00:00.006000Z      6     2  10.0.0.2:5000    10.0.0.1:27017   shop.users    insert           1.000       95    112  write-error  11000  DuplicateKey
2026-08-14T09:00:00.013000Z     13     1  10.0.0.2:5000    10.0.0.1:27017   shop.orders   delete               -       59      -  lost             -  -
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestCapturedTextStaysText(t *testing.T) {
	tr := &traffic{t: t}
	tr.reply(tr.request(tr.open(), `{"=cmd|' /c calc'!A1":1,"v":"\u001b[2J\u202e","$db":" @SUM(1)\n\u001b[2J"}`), `{"ok":0,"code":-1,"codeName":"+1"}`)
	for _, format := range []render.Format{render.Table, render.CSV, render.JSONLines} {
		if got := tr.list(Filter{}, Options{Format: format, Bodies: true}); strings.ContainsAny(got, "\x1b\u202e") {
			t.Errorf("%s: %q", format, got)
		}
	}
	records, err := csv.NewReader(strings.NewReader(tr.list(Filter{}, Options{Format: render.CSV}))).ReadAll()
	if err != nil || len(records) != 2 {
		t.Fatal(records, err)
	}
	want := map[string]string{"command": "'=cmd|' /c calc'!A1", "namespace": `' @SUM(1)\n\x1b[2J`, "code_name": "'+1", "code": "-1"}
	for i, name := range records[0] {
		if cell, ok := want[name]; ok && records[1][i] != cell {
			t.Errorf("%s is %q, want %q", name, records[1][i], cell)
		}
	}
}

func TestRedactionKeepsNamesAndCodes(t *testing.T) {
	tr := shop(t)
	tr.reply(tr.request(tr.open(), `{"createUser":"ann","pwd":"hunter2","ok":{"n":"ann"},"cursor":"ann","$db":"admin"}`), `{"ok":1}`)
	got := tr.list(Filter{}, Options{Format: render.JSONLines, Redactor: captured.NewRedactor()})
	for _, secret := range []string{"ann", "hunter2", "[42]", "66bc7a1e9d3f4b"} {
		if strings.Contains(got, secret) {
			t.Errorf("%s is shown in\n%s", secret, got)
		}
	}
	for _, kept := range []string{`{"hello":1,`, `{"insert":"users","documents":[{"_id":"~`, `"code":11000,"errmsg":"~`, `"ns":"shop.orders"`, `"$db":"shop"`} {
		if !strings.Contains(got, kept) {
			t.Errorf("%s is not in\n%s", kept, got)
		}
	}
	_, pseudonym, _ := bytes.Cut([]byte(got), []byte(`{"createUser":`))
	if n := strings.Count(got, string(pseudonym[:15])); n != 4 {
		t.Errorf("the pseudonym of one value appears %d times, want 4", n)
	}
}

func BenchmarkJSONLines(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		reader, err := decode.Open(b.Context(), []string{"../../../../testdata/corpus/healthy-go.pcap.zst"}, decode.Options{})
		filter := &Filter{Selection: &selection.Selection{}}
		w := NewWriter(bufio.NewWriter(io.Discard), filter, Options{Format: render.JSONLines})
		picker := NewPicker(filter, w.Write)
		for err == nil {
			var events []wire.Event
			events, err = reader.Next(b.Context())
			picker.Feed(events)
		}
		if w.rows == 0 || reader.Close() != nil {
			b.Fatal(err)
		}
	}
}

func TestCutNamesAConnectionOlderThanItsInput(t *testing.T) {
	tr := &traffic{t: t}
	older := tr.open()
	older.MidStream = true
	tr.reply(tr.request(older, `{"find":"orders","$db":"shop"}`), `{"ok":1}`)
	tr.reply(tr.request(tr.open(), `{"hello":1,"client":{"application":{"name":"billing"},"driver":{"name":"go"}},"$db":"admin"}`), `{"ok":1}`)
	filter := &Filter{Selection: &selection.Selection{}, Commands: []string{"find"}}
	plan := newPlanner(&carry{filter: filter})
	history.New(plan.observe).Feed(tr.events)
	plan.finish()

	var got []string
	picker := NewPicker(filter, func(p Picked) {
		if p.Kind != wire.Requested {
			return
		}
		request := p.Exchange.Request
		if p.Op == nil && new(wire.Parser).Request(request.Raw, &request) != nil {
			t.Error("the hello cannot be read")
		}
		got = append(got, fmt.Sprint(p.Conn.ID, request.Command, bsonx.Text(bsonx.Path(request.Body, "client.application.name")), p.At.Time.Before(plan.window.Since)))
	})
	picker.carry = plan.carry
	picker.beginCut(tr.events[0].At.Time)
	picker.Feed(tr.events)
	if want := "1hellobillingtrue 1findfalse"; strings.Join(got, " ") != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
