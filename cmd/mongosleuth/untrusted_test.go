package main

import (
	"bytes"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

const (
	// marker is planted in every kind of value, and markup in names and values.
	marker = "PLANTED"
	markup = `<img src=x onerror=alert(1)></script>` + "\x1b[2J"
)

// conversation writes a capture of one client. Its texts are Extended JSON, with marked VALUEs and NAMEs.
type conversation struct {
	t              *testing.T
	path           string
	w              *capture.Writer
	now            time.Time
	id             int32
	client, server *capture.Flow
}

func newConversation(t *testing.T) *conversation {
	t.Helper()
	c := &conversation{t: t, path: filepath.Join(t.TempDir(), "made.pcapng"), now: time.Date(2026, 8, 14, 9, 0, 0, 0, time.UTC)}
	var err error
	if c.w, err = capture.Create(c.path, capture.WriterOptions{}); err != nil {
		t.Fatal(err)
	}
	return c
}

func (c *conversation) send(flow *capture.Flow, responseTo int32, text string) {
	var body bson.Raw
	text = strings.NewReplacer("VALUE", `"`+marker+markup+`"`, "NAME", `"`+markup+`"`).Replace(text)
	if err := bson.UnmarshalExtJSON([]byte(strings.ReplaceAll(text, "\x1b", `\u001b`)), false, &body); err != nil {
		c.t.Fatal(text, err)
	}
	c.now, c.id = c.now.Add(time.Millisecond), c.id+1
	flow.Send(c.now, wire.AppendMsg(nil, c.id, responseTo, 0, body))
}

func (c *conversation) exchange(request, reply string) {
	c.send(c.client, 0, `{`+request+`, "$db": "shop"}`)
	c.send(c.server, c.id, reply)
}

func (c *conversation) connect(port uint16) {
	c.client, c.server = c.w.Connect(c.now, netip.AddrPortFrom(netip.MustParseAddr("192.0.2.7"), port), netip.MustParseAddrPort("192.0.2.1:27017"))
	c.exchange(`"hello": 1, "client": {"application": {"name": NAME}, "driver": {"name": NAME, "version": "1"}}`, `{"isWritablePrimary": true, "ok": 1}`)
}

// end returns the path of the capture.
func (c *conversation) end() string {
	if err := c.w.Close(); err != nil {
		c.t.Fatal(err)
	}
	return c.path
}

// hostileCapture writes a capture in which a retry collides with itself, a
// reply differs on replay, a query fails and a partial index is lost.
func hostileCapture(t *testing.T) string {
	t.Helper()
	c := newConversation(t)
	connect, exchange := c.connect, c.exchange
	const insert = `"insert": "c", "documents": [{"_id": VALUE, NAME: VALUE}], "comment": VALUE`
	connect(40001)
	exchange(`"dropDatabase": 1`, `{"ok": 1}`)
	exchange(`"insert": "d", "documents": [{"_id": 1, NAME: VALUE}]`, `{"n": 1, "ok": 1}`)
	exchange(`"find": "d"`, `{"cursor": {"firstBatch": [{"_id": 1, NAME: [VALUE]}], "id": {"$numberLong": "0"}, "ns": "shop.d"}, "ok": 1}`)
	exchange(`"create": "c"`, `{"ok": 1}`)
	exchange(`"createIndexes": "c", "indexes": [{"name": NAME, "key": {"a": 1}, "partialFilterExpression": {"a": VALUE}}]`,
		`{"numIndexesBefore": 1, "numIndexesAfter": 2, "ok": 1}`)
	c.send(c.client, 0, `{`+insert+`, "$db": "shop"}`)
	c.server.Reset(c.now)
	connect(40002)
	exchange(insert, `{"n": 0, "writeErrors": [{"index": 0, "code": 11000, "errmsg": VALUE, "keyPattern": {"_id": 1}, "keyValue": {"_id": VALUE}}], "ok": 1}`)
	exchange(`"find": "c", "filter": {NAME: VALUE}`, `{"cursor": {"firstBatch": [{"_id": VALUE, "x": VALUE}], "id": {"$numberLong": "0"}, "ns": "shop.c"}, "ok": 1}`)
	exchange(`"find": "c", "filter": {"_id": VALUE}`, `{"ok": 0, "errmsg": VALUE, "code": 2, "codeName": "BadValue"}`)
	exchange(`"listIndexes": "c"`, `{"cursor": {"firstBatch": [{"v": 2, "name": "_id_", "key": {"_id": 1}}], "id": {"$numberLong": "0"}, "ns": "shop.c"}, "ok": 1}`)
	return c.end()
}

func TestCapturedTextStaysTextAndIsRedacted(t *testing.T) {
	path := hostileCapture(t)
	saved := filepath.Join(t.TempDir(), "replay.json")
	stdoutOf(t, statusDone, "replay", path, "-o", saved)
	pages := []string{"table", "json", "html", "markdown"}
	for _, c := range []struct {
		args, formats []string
		status        int
	}{
		{[]string{"analyze", path}, pages, statusDone},
		{[]string{"analyze", path, "--evidence", "all"}, pages, statusDone},
		{[]string{"replay", path}, pages, statusDone},
		{[]string{"compare", path, saved}, pages, statusTripped},
		{[]string{"restore-check", path, path}, pages, statusTripped},
		{[]string{"decode", path}, []string{"table", "csv", "jsonl", "json"}, statusDone},
	} {
		for _, format := range c.formats {
			show := func(more ...string) []byte {
				return stdoutOf(t, c.status, slices.Concat(c.args, more, []string{"--format", format})...)
			}
			shown, redacted := show("--show-values"), show("--redact")
			what := c.args[0] + " as " + format
			if bytes.Contains(redacted, []byte(marker)) {
				t.Errorf("%s shows a value when redacted:\n%s", what, redacted)
			}
			if format == "json" && !bytes.Contains(shown, []byte(marker)) {
				t.Errorf("%s shows no value, so redacting it proves nothing", what)
			}
			if bytes.Contains(shown, []byte("\x1b")) || !utf8.Valid(shown) {
				t.Errorf("%s passes a terminal escape through", what)
			}
			if format != "html" && format != "markdown" {
				continue
			}
			if bytes.Contains(show(), []byte(marker)) {
				t.Errorf("%s is not redacted by default", what)
			}
			if format == "html" && bytes.Contains(shown, []byte("<img")) {
				t.Errorf("%s passes markup through", what)
			}
		}
	}
}
