package serverlog

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// checker is a sink that holds events to the promises of package wire.
type checker struct {
	t    *testing.T
	open map[*wire.Conn]bool
}

func (c checker) Emit(e wire.Event) {
	if e.Conn == nil {
		return
	}
	if c.open[e.Conn] == (e.Kind == wire.Opened) {
		c.t.Fatalf("an event of kind %d at line %d is out of turn", e.Kind, e.At.Frame)
	}
	if c.open[e.Conn] = true; e.Kind == wire.Closed {
		delete(c.open, e.Conn)
	}
	if x := e.Exchange; x != nil && (bsonx.Validate(x.Request.Body) != nil || bsonx.Validate(x.Reply.Body) != nil) {
		c.t.Fatalf("line %d gives invalid BSON", e.At.Frame)
	}
}

func (checker) Skipped(wire.Position, int64, string) {}
func (checker) Joined(wire.Position)                 {}
func (checker) Tangled(wire.Position, string)        {}
func (checker) Overflowed(wire.Position, string)     {}

func FuzzEntries(f *testing.F) {
	entry := func(id int, attr string) string {
		return fmt.Sprintf(`{"t":{"$date":"2026-03-01T12:00:00.000Z"},"s":"I","id":%d,"ctx":"conn1","attr":{%s}}`+"\n", id, attr)
	}
	accepted := entry(22943, `"remote":"10.0.0.5:1","connectionId":1`)
	f.Add(accepted+entry(51800, `"doc":{"driver":{"name":"d"}}`), "db-1 | "+entry(22944, `"connectionId":1`))
	f.Add(entry(4615611, `"host":"a","port":1`)+entry(23016, `"port":1`)+accepted, entry(20721, `"host":"a"`)+entry(21200, `"error":"x"`))
	f.Add(entry(20722, `"config":{"_id":"rs","members":[{"host":"a:1"}]},"memberState":"PRIMARY"`), entry(21215, `"newState":"PRIMARY"`))
	f.Add(accepted+entry(21579, "")+entry(21358, `"oldState":"PRIMARY"`)+entry(21216, `"hostAndPort":"b:1"`),
		entry(21612, `"commonPoint":{"ts":{"$timestamp":{"t":1,"i":1}},"t":1},"rollbackCommandCounts":{"insert":1},"affectedNamespaces":["a.b"]`))
	f.Add(entry(5286306, `"user":"u"`)+entry(5286307, `"error":{}`), fmt.Sprintf(`{"log":%q}`, accepted))
	f.Add(entry(51803, `"type":"remove","ns":"a.b","command":{"q":{"a":{"$binary":{"base64":"eA==","subType":"2"}},"\u0000":[{"$numberDecimal":"1"}]}}`),
		entry(51803, `"command":{"$truncated":"{ find: 1"}`))
	f.Add(entry(51803, `"command":{"a":`+strings.Repeat("[", 210)+strings.Repeat("]", 210)+"}"), "")
	f.Add(strings.Replace(entry(1, `"error":{"errmsg":"No space left"}`), `"I"`, `"F"`, 1)+entry(22271, ""), entry(23138, `"exitCode":48`))
	f.Add(entry(22988, `"error":"SSLHandshakeFailed"`)+entry(20707, `"sessionId":{}`), entry(51803, `"type":"msg","command":{"delete":0,"filter":{},"multi":true}`))
	f.Fuzz(func(t *testing.T, first, second string) {
		sink := checker{t, map[*wire.Conn]bool{}}
		logs := New(sink)
		for i, text := range []string{first, second} {
			outline, _ := Survey(strings.NewReader(text))
			file := logs.Open(strings.NewReader(text), fmt.Sprint("mongod.log.", i), outline, false)
			for _, err := file.Next(); err == nil; _, err = file.Next() {
				file.Apply()
			}
			file.Close()
		}
		if logs.Close(time.Time{}); len(sink.open) > 0 {
			t.Fatalf("%d connections are never closed", len(sink.open))
		}
	})
}
