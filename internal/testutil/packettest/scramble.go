package packettest

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// Scramble sends the traffic of undamaged events again, as another network
// might have: compressed, segmented, repeated and reordered at random, with
// sequence numbers that may wrap. The events must hold their raw messages.
func Scramble(events []wire.Event, random *rand.Rand) []Packet {
	var trace Trace
	ends := map[*wire.Conn]*[wire.Server + 1]*End{}
	closer := map[*wire.Conn]wire.Side{}
	send := func(e wire.Event, from wire.Side, raw []byte) {
		plain, _, _ := wire.Decompress(raw)
		message := wire.AppendCompressed(nil, plain, wire.Compressor(random.IntN(int(wire.Zstd)+1)))
		for len(message) > 0 {
			n := 1 + random.IntN(min(len(message), []int{20, 1400, 60000, 60000}[random.IntN(4)]))
			ends[e.Conn][from].Send(message[:n])
			message = message[n:]
		}
		ends[e.Conn][from].peer.Ack()
	}
	for _, e := range events {
		trace.Elapsed = e.At.Time.Sub(Epoch)
		switch e.Kind {
		case wire.Opened:
			client, server := trace.Join(e.Conn.Client.String(), e.Conn.Server.String())
			client.Next, server.Next = -random.Uint32N(1<<16), random.Uint32()
			ends[e.Conn] = &[...]*End{wire.Client: client, wire.Server: server}
			trace.Elapsed = e.Conn.Start.Time.Sub(Epoch)
			client.Open()
		case wire.Requested:
			send(e, wire.Client, e.Exchange.Request.Raw)
		case wire.Ended:
			if raw := e.Exchange.Reply.Raw; raw != nil {
				send(e, wire.Server, raw)
			}
		case wire.Closing:
			if e.Reset {
				ends[e.Conn][e.Side].Reset()
			} else {
				ends[e.Conn][e.Side].Close()
				closer[e.Conn] = e.Side
			}
		case wire.Closed:
			if side := closer[e.Conn]; side != wire.Neither {
				ends[e.Conn][side].peer.Close()
			}
		}
	}
	slices.SortStableFunc(trace.Packets, func(a, b Packet) int { return a.Time.Compare(b.Time) })
	return disorder(trace.Packets, random)
}

// disorder repeats packets a little later, and shuffles runs within one
// connection. Across connections, another order would be other traffic.
func disorder(packets []Packet, random *rand.Rand) []Packet {
	var out []Packet
	for len(packets) > 0 {
		run, longest := 1, min(len(packets), 1+random.IntN(6))
		for run < longest && together(packets[0], packets[run]) {
			run++
		}
		start := len(out)
		out, packets = append(out, packets[:run]...), packets[run:]
		random.Shuffle(run, func(i, j int) { out[start+i], out[start+j] = out[start+j], out[start+i] })
		if random.IntN(4) == 0 {
			repeat := out[max(0, len(out)-1-random.IntN(8))]
			if repeat.Time.After(out[len(out)-1].Time.Add(-time.Second / 2)) {
				out = append(out, repeat)
			}
		}
	}
	return out
}

func together(a, b Packet) bool {
	forward := a.From == b.From && a.TCP.SrcPort == b.TCP.SrcPort && a.To == b.To && a.TCP.DstPort == b.TCP.DstPort
	backward := a.From == b.To && a.TCP.SrcPort == b.TCP.DstPort && a.To == b.From && a.TCP.DstPort == b.TCP.SrcPort
	return (forward || backward) && b.Time.Sub(a.Time) < time.Second/2
}
