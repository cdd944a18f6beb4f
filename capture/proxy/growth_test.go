package proxy

import (
	"io"
	"net"
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/testutil/growthtest"
)

// Each connection takes four file descriptors here: the client's, the server's and the proxy's two.
func BenchmarkGrowthOpenAtOnce(b *testing.B) {
	growthtest.Run(b, 4000, func(b *testing.B, size int) {
		for b.Loop() {
			p := start(b, Options{Upstream: "mongodb://" + fakeMember(b, nil, nil)}, io.Discard)
			conns := make([]net.Conn, size)
			for i := range conns {
				conns[i] = connect(b, p.addr)
				roundTrip(b, conns[i], msg(command("ping")))
			}
			if err, stats := p.stop(), p.Stats(); err != nil || stats.Messages != int64(2*size) || stats.Dropped > 0 {
				b.Fatalf("%v, %+v", err, stats)
			}
			for _, conn := range conns {
				conn.Close()
			}
		}
	})
}
