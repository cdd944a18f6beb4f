package packettest

import (
	"errors"
	"io"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
	"github.com/klauspost/compress/zstd"
)

// Load returns the TCP packets of a pcap file that is compressed with zstd.
func Load(t testing.TB, path string) []Packet {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
	}
	file, err := os.Open(path)
	check(err)
	defer file.Close()
	content, err := zstd.NewReader(file)
	check(err)
	defer content.Close()
	reader, err := pcapgo.NewReader(content)
	check(err)
	var packets []Packet
	for {
		data, info, err := reader.ReadPacketData()
		if errors.Is(err, io.EOF) {
			return packets
		}
		check(err)
		packet := gopacket.NewPacket(data, reader.LinkType(), gopacket.Default)
		if tcp, ok := packet.TransportLayer().(*layers.TCP); ok {
			flow := packet.NetworkLayer().NetworkFlow()
			from, _ := netip.AddrFromSlice(flow.Src().Raw())
			to, _ := netip.AddrFromSlice(flow.Dst().Raw())
			packets = append(packets, Packet{Time: info.Timestamp, From: from, To: to, TTL: 64, TCP: *tcp, Payload: tcp.Payload})
		}
	}
}

func edited(packets []Packet, edit func(*Packet)) []Packet {
	packets = slices.Clone(packets)
	for i := range packets {
		edit(&packets[i])
	}
	return packets
}

// Skewed returns the packets as a clock that is ahead by so much has them.
func Skewed(packets []Packet, ahead time.Duration) []Packet {
	return edited(packets, func(p *Packet) { p.Time = p.Time.Add(ahead) })
}

// Stepped returns the packets as a clock has them that is stepped just before one of them.
func Stepped(packets []Packet, before int, step time.Duration) []Packet {
	return slices.Concat(packets[:before], Skewed(packets[before:], step))
}

// Unstamped returns the packets without TCP timestamps, as Windows sends them.
func Unstamped(packets []Packet) []Packet {
	return edited(packets, func(p *Packet) { p.TCP.Options, p.TCP.Padding = nil, nil })
}

// Translated returns IPv4 packets as they are beyond a NAT, which gives each
// client another address and adds to its port. A client is the end with the higher port.
func Translated(packets []Packet, addToPort uint16) []Packet {
	return edited(packets, func(p *Packet) {
		addr, port := &p.From, &p.TCP.SrcPort
		if p.TCP.DstPort > p.TCP.SrcPort {
			addr, port = &p.To, &p.TCP.DstPort
		}
		outer := addr.As4()
		outer[0] = 100
		*addr, *port, p.TTL = netip.AddrFrom4(outer), *port+layers.TCPPort(addToPort), p.TTL-1
	})
}
