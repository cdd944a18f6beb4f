package decode

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/growthtest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/packettest"
)

// bulk writes a large input to a file bit by bit, so that making it takes no memory.
type bulk struct {
	packettest.Trace
	out     *bufio.Writer
	started bool
}

// drain writes the packets so far.
func (k *bulk) drain() {
	const fileHeader = 24
	data := packettest.Pcap(k.Packets)
	if k.started {
		data = data[fileHeader:]
	}
	_, _ = k.out.Write(data) // Flush reports it
	k.Packets, k.started = k.Packets[:0], true
}

func (k *bulk) connect(n int) (client, server *packettest.End) {
	return k.Connect(fmt.Sprintf("10.1.%d.%d:%d", n>>8&255, n&255, 20000+n>>16), "10.0.0.1:27017")
}

// growth times the reading of what write makes, which returns how many exchanges are answered in it.
func growth(b *testing.B, full int, write func(k *bulk, size int) int) {
	growthtest.Run(b, full, func(b *testing.B, size int) {
		path := filepath.Join(b.TempDir(), "input")
		file, err := os.Create(path)
		if err != nil {
			b.Fatal(err)
		}
		k := &bulk{out: bufio.NewWriter(file), Trace: packettest.Trace{Step: 20 * time.Microsecond}}
		want := write(k, size)
		if err := errors.Join(k.out.Flush(), file.Close()); err != nil {
			b.Fatal(err)
		}
		for b.Loop() {
			if got := countAnswered(b, path); got != want {
				b.Fatalf("%d exchanges, want %d", got, want)
			}
		}
	})
}

func countAnswered(b *testing.B, path string) (answered int) {
	r, err := Open(b.Context(), []string{path}, Options{Logs: true})
	if err != nil {
		b.Fatal(err)
	}
	defer r.Close()
	for {
		events, err := r.Next(b.Context())
		if errors.Is(err, io.EOF) {
			return answered
		} else if err != nil {
			b.Fatal(err)
		}
		for _, e := range events {
			if e.Kind == wire.Ended && e.Exchange.Ending == wire.Answered {
				answered++
			}
		}
	}
}

// padded is a request with id 1 and its reply, which each hold a text of that size.
func padded(size int) (request, reply []byte) {
	text := strings.Repeat("x", size)
	find := bsoncore.NewDocumentBuilder().AppendString("find", "orders").AppendString("comment", text).AppendString("$db", "shop")
	found := bsoncore.NewDocumentBuilder().AppendString("text", text).AppendInt32("ok", 1)
	return wire.AppendMsg(nil, 1, 0, 0, find.Build()), wire.AppendMsg(nil, 2, 1, 0, found.Build())
}

func BenchmarkGrowthShortConnections(b *testing.B) {
	request, reply := padded(10)
	growth(b, 1_000_000, func(k *bulk, size int) int {
		for n := range size {
			client, server := k.connect(n)
			client.Send(request)
			server.Send(reply)
			client.Close()
			server.Close()
			k.drain()
		}
		return size
	})
}

func BenchmarkGrowthOpenConnections(b *testing.B) {
	const rounds = 50
	request, reply := padded(100)
	growth(b, 10_000, func(k *bulk, size int) int {
		clients, servers := make([]*packettest.End, size), make([]*packettest.End, size)
		for n := range size {
			clients[n], servers[n] = k.connect(n)
			k.drain()
		}
		for range rounds {
			for _, client := range clients {
				client.Send(request)
				k.drain()
			}
			for _, server := range servers {
				server.Send(reply)
				k.drain()
			}
		}
		return rounds * size
	})
}

func BenchmarkGrowthLargeDocuments(b *testing.B) {
	const rounds = 10
	growth(b, 16<<20, func(k *bulk, size int) int {
		request, reply := padded(size - 100)
		client, server := k.connect(0)
		for range rounds {
			for from, message := range [][]byte{request, reply} {
				for segment := range slices.Chunk(message, 1448) {
					[]*packettest.End{client, server}[from].Send(segment)
					k.drain()
				}
			}
		}
		return rounds
	})
}

// One connection has a hole that is never acknowledged, and goes on sending behind it.
func BenchmarkGrowthStalledConnection(b *testing.B) {
	request, reply := padded(100)
	growth(b, 500_000, func(k *bulk, size int) int {
		stalled, _ := k.connect(0)
		stalled.Send(request)
		stalled.Send(request)
		k.Drop()
		client, server := k.connect(1)
		for range size {
			stalled.Send(request)
			client.Send(request)
			server.Send(reply)
			k.drain()
		}
		return size
	})
}

// troubled has each request sent twice, and each reply meet a zero window.
func troubled(k *bulk, conns, exchanges int) int {
	request, reply := padded(100)
	k.Stamps = true
	clients, servers := make([]*packettest.End, conns), make([]*packettest.End, conns)
	for n := range conns {
		clients[n], servers[n] = k.connect(n)
		k.drain()
	}
	for _, step := range slices.Repeat([]func(client, server *packettest.End){
		func(client, _ *packettest.End) { client.Send(request) },
		func(client, server *packettest.End) {
			client.Next -= uint32(len(request))
			client.Send(request)
			server.Send(reply[:30])
			client.Full = true
			client.Ack()
		},
		func(client, server *packettest.End) {
			client.Full = false
			client.Ack()
			server.Send(reply[30:])
		},
	}, exchanges/conns) {
		for n := range conns {
			step(clients[n], servers[n])
			k.drain()
		}
		k.Elapsed += 200 * time.Millisecond
	}
	return exchanges
}

func BenchmarkGrowthTroubledConnection(b *testing.B) {
	growth(b, 100_000, func(k *bulk, size int) int { return troubled(k, 1, size) })
}

func BenchmarkGrowthTroubledConnections(b *testing.B) {
	growth(b, 20_000, func(k *bulk, size int) int { return troubled(k, size, 5*size) })
}

func BenchmarkGrowthServerLog(b *testing.B) {
	const linesEach = 5
	growth(b, 1_000_000, func(k *bulk, size int) int {
		for n := 1; n <= size/linesEach; n++ {
			at := float64(n) / 100
			_, _ = k.out.WriteString(logOpen(at, n) + logLogin(at, n) + logSlow(at, n, slowFind) + logEnd(at, n))
		}
		return 2 * (size / linesEach)
	})
}
