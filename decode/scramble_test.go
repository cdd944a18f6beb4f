package decode

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/packettest"
)

// stories tells what happened on each connection, leaving out what the network may change.
func (r result) stories() map[string][]string {
	stories := map[string][]string{}
	for _, e := range r.events {
		if e.Kind == wire.Troubled {
			continue
		}
		line := fmt.Sprint(e.Kind, e.Side, e.Reset)
		if x := e.Exchange; e.Kind == wire.Ended {
			line += fmt.Sprint(x.Request.Command, x.Ending, x.Late, x.Continuation, x.Request.Awaited,
				crc32.ChecksumIEEE(x.Request.Body), crc32.ChecksumIEEE(x.Reply.Body))
		}
		conn := fmt.Sprint(e.Conn.Client, e.Conn.Server, e.Conn.MidStream)
		stories[conn] = append(stories[conn], line)
	}
	return stories
}

func TestNetworkChangesNothing(t *testing.T) {
	for _, name := range []string{"form-legacy-opcodes", "form-ipv6", "morphium-dupkey", "fault-stream-restart", "healthy-go"} {
		t.Run(name, func(t *testing.T) {
			want := read(t, Options{KeepRaw: true}, filepath.Join(corpus, name+".pcap.zst"))
			for seed := range uint64(2) {
				got := readPackets(t, packettest.Scramble(want.events, rand.New(rand.NewPCG(seed, 0))))
				if diff := cmp.Diff(want.stories(), got.stories()); diff != "" || len(got.Warnings) > 0 {
					t.Fatalf("seed %d: %v\n%s", seed, got.Warnings, diff)
				}
			}
		})
	}
}

// Whatever is dropped, every request of this capture was answered.
func TestLossProvesNothing(t *testing.T) {
	whole := read(t, Options{KeepRaw: true}, filepath.Join(corpus, "form-ipv6.pcap.zst"))
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 1))
		var kept []packettest.Packet
		for _, p := range packettest.Scramble(whole.events, random) {
			if random.IntN(40) == 0 {
				p.Snap = 1 + random.IntN(60)
			}
			if random.IntN(30) > 0 {
				kept = append(kept, p)
			}
		}
		got := readPackets(t, kept)
		endings := got.endings()
		if endings[wire.Lost]+endings[wire.Unrequested] > 0 || endings[wire.Answered] == 0 || got.Connections > whole.Connections ||
			!got.warns("packet-loss") || got.warns("malformed-message") {
			t.Errorf("seed %d: %d connections, endings %v, warnings %v", seed, got.Connections, endings, got.Warnings)
		}
	}
}
