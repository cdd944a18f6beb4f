package faults_test

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/capture/record"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

var update = flag.Bool("update", false, "write the staged captures again")

var shop = wiretest.Client{Application: "shop"}

const (
	insertOrder = `{"insert": "orders", "documents": [{"_id": %d, "state": "open"}]}`
	listOrders  = `{"listIndexes": "orders"}`
	idIndex     = `{"v": 2, "name": "_id_", "key": {"_id": 1}}`
)

// staged holds the conversation behind each example that is no recording.
var staged = map[string]func(*wiretest.Script){
	"lost-reply": func(s *wiretest.Script) {
		c := s.Connect(shop).Send(insertOrder, 1).Reply(`{"n": 1}`).Send(insertOrder, 2)
		s.Wait(5 * time.Second)
		c.Close(wire.Client)
		s.Wait(5 * time.Second)
		s.Connect(shop).Send(insertOrder, 3).Reply(`{"n": 1}`)
	},
	"change-stream-stalled": func(s *wiretest.Script) {
		watcher := s.Connect(wiretest.Client{Application: "mailer", Address: "10.0.0.6"})
		watcher.Send(`{"aggregate": "orders", "pipeline": [{"$changeStream": {}}], "cursor": {}}`).Batch(1, "")
		writer := s.Connect(shop)
		for id := range 20 {
			watcher.Send(`{"getMore": {"$numberLong": "1"}, "collection": "orders", "maxTimeMS": 1000}`)
			writer.Send(insertOrder, id).Reply(`{"n": 1}`)
			s.Wait(time.Second)
			watcher.Batch(1, "")
		}
	},
	"orphaned-reply": func(s *wiretest.Script) {
		c := s.Connect(shop)
		for id := range 3 {
			c.Post(`{"insert": "visits", "documents": [{"_id": %d}], "writeConcern": {"w": 0}}`, id)
			c.Reply(`{"n": 1}`)
			s.Wait(time.Second)
		}
	},
	"cursor-leak": func(s *wiretest.Script) {
		c := s.Connect(shop)
		for id := range 40 {
			c.Send(`{"find": "orders", "filter": {"state": "open"}, "batchSize": 1}`).Batch(int64(100+id), `{"_id": 1, "state": "open"}`)
			s.Wait(2 * time.Second)
		}
	},
	"index-option-type": func(s *wiretest.Script) {
		s.Connect(shop).Send(listOrders).
			Batch(0, idIndex+`, {"v": 2, "name": "placed_1", "key": {"placed": 1}, "expireAfterSeconds": {"$numberLong": "86400"}}`)
	},
	"collection-scan": func(s *wiretest.Script) {
		c := s.Connect(shop).Send(listOrders).Batch(0, idIndex).Send(`{"count": "orders"}`).Reply(`{"n": 250000}`)
		for customer := range 30 {
			c.Send(`{"find": "orders", "filter": {"customer": %d}}`, customer)
			s.Wait(180 * time.Millisecond)
			c.Batch(0, "")
		}
	},
	"node-stuck-recovering": func(s *wiretest.Script) {
		const hello = `{"setName": "rs0", "hosts": ["10.0.0.1:27017", "10.0.0.2:27017"], "secondary": false, "isWritablePrimary": `
		monitor := s.Connect(wiretest.Client{Application: "shop", Server: "10.0.0.2:27017", Hello: hello + "false}"})
		syncer := s.Connect(wiretest.Client{Address: "10.0.0.2", Internal: true, Hello: hello + "true}"})
		for range 6 {
			syncer.Send(listOrders).Batch(0, idIndex)
			s.Wait(10 * time.Second)
			monitor.Send(`{"hello": 1, "$db": "admin"}`).Reply(hello + "false}")
		}
	},
	"retry-storm": func(s *wiretest.Script) {
		c := s.Connect(shop)
		for range 100 {
			c.Send(`{"aggregate": "orders", "pipeline": [{"$changeStream": {"resumeAfter": {"_data": "8200"}}}], "cursor": {}}`).
				Fail(286, "the resume point has left the oplog")
			s.Wait(50 * time.Millisecond)
		}
	},
	"latency-spike": steadyExcept(func(s *wiretest.Script, c *wiretest.Conn) {
		s.Wait(250 * time.Millisecond)
		c.Batch(0, "")
	}),
	"error-burst": steadyExcept(func(_ *wiretest.Script, c *wiretest.Conn) { c.Fail(91, "the server is shutting down") }),
}

// steadyExcept is half a minute of queries, of which twenty in a row meet trouble.
func steadyExcept(trouble func(*wiretest.Script, *wiretest.Conn)) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		c := s.Connect(shop)
		for id := range 700 {
			if c.Send(`{"find": "orders", "filter": {"_id": %d}}`, id); id >= 500 && id < 520 {
				trouble(s, c)
			} else {
				c.Batch(0, "")
			}
			s.Wait(50 * time.Millisecond)
		}
	}
}

func TestStagedCapturesAreCurrent(t *testing.T) {
	for rule, play := range staged {
		s := wiretest.New(t)
		play(s)
		want, path := pcapng(t, s.Finish()), rule+".pcap.zst"
		if *update {
			if err := os.WriteFile(path, zstd.EncodeTo(nil, want), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		packed, readErr := os.ReadFile(path)
		got, err := zstd.DecodeTo(nil, packed)
		if err = errors.Join(readErr, err); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s is not what is staged (%v); run this test with -update", path, err)
		}
	}
}

func pcapng(t *testing.T, events []wire.Event) []byte {
	t.Helper()
	var file bytes.Buffer
	w := capture.NewWriter(&file)
	recording := record.NewEvents(w)
	for _, event := range events {
		if x := event.Exchange; x != nil {
			x.Request.Raw = wire.AppendMsg(nil, x.Request.ID, 0, x.Request.Flags, x.Request.Body)
			x.Reply.Raw = wire.AppendMsg(nil, 0, x.Request.ID, 0, x.Reply.Body)
		}
		recording.Write(event)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}
