package listing

import (
	"bufio"
	"io"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/growthtest"
	"github.com/mongosleuth/mongosleuth/render"
	"github.com/mongosleuth/mongosleuth/selection"
)

// One request waits for its reply while short connections come and go.
func BenchmarkGrowthBehindAStalledRequest(b *testing.B) {
	growthtest.Run(b, 1_000_000, func(b *testing.B, size int) {
		tr := &traffic{t: b}
		ping := tr.request(tr.open(), `{"ping":1,"$db":"admin"}`)
		stalled := tr.events
		tr.reply(ping, `{"ok":1}`)
		for b.Loop() {
			filter := &Filter{Selection: &selection.Selection{}}
			w := NewWriter(bufio.NewWriter(io.Discard), filter, Options{Format: render.JSONLines})
			picker := NewPicker(filter, w.Write)
			picker.Feed(stalled)
			for i := range size {
				at := wire.Position{Time: ping.Reply.At.Time.Add(time.Duration(i) * time.Microsecond)}
				conn, x := *ping.Conn, *ping
				conn.ID, x.Conn = ping.Conn.ID+1+uint64(i), &conn
				picker.Feed([]wire.Event{
					{Kind: wire.Opened, At: at, Conn: &conn}, {Kind: wire.Requested, At: at, Conn: &conn, Exchange: &x},
					{Kind: wire.Ended, At: at, Conn: &conn, Exchange: &x}, {Kind: wire.Closed, At: at, Conn: &conn},
				})
			}
			if picker.Feed(tr.events[len(stalled):]); w.Close() != nil || w.rows != int64(size+1) {
				b.Fatalf("%d rows", w.rows)
			}
		}
	})
}
