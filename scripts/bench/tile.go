//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/mongosleuth/mongosleuth/capture"
)

const serverPort = 27017

// base is a capture of the shop's workload, which begins by dropping its database.
type base struct {
	path string
	port layers.TCPPort
}

func (b base) packets(yield func(*capture.Packet) bool) {
	content, release := unpack(b.path)
	defer release()
	in := capture.NewReader(content, b.path)
	for {
		packet, err := in.Next()
		if errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			check(fmt.Errorf("%s: %w", b.path, err))
		}
		if !yield(packet) {
			return
		}
	}
}

// extent counts the packets from a frame on, and gives a whole number of seconds in which they fit with a pause.
func (b base) extent(from int64) (packets int64, period time.Duration) {
	var first, last int64
	for packet := range b.packets {
		if packet.At.Frame < from {
			continue
		}
		if last = packet.At.Time.Unix(); packets == 0 {
			first = last
		}
		packets++
	}
	return packets, time.Duration(last-first+2) * time.Second
}

// tile writes copies of the capture one after the other, each from a client of its own. All replay to the same replies.
func (b base) tile(copies int, out io.Writer) {
	t := newTiler(out, b.port)
	_, period := b.extent(1)
	for n := range copies {
		for packet := range b.packets {
			t.write(packet, n, period)
		}
	}
}

// midLife writes copies of the capture's second half, which reads and changes orders that the first half placed.
// Each copy has a database of its own, so that its replies agree with all before it. The names are as long as "shop".
func (b base) midLife(copies int, out io.Writer) {
	t := newTiler(out, b.port)
	packets, _ := b.extent(1)
	_, period := b.extent(packets / 2)
	for n := range copies {
		database := fmt.Sprintf("s%03d", n)
		for packet := range b.packets {
			if packet.At.Frame < packets/2 {
				continue
			}
			renamed := *packet
			for _, end := range []string{"\x00", ".orders\x00"} {
				renamed.Data = bytes.ReplaceAll(renamed.Data, []byte("\x00shop"+end), []byte("\x00"+database+end))
			}
			t.write(&renamed, n, period)
		}
	}
}

// tiler writes an Ethernet pcap, which every peer reads.
type tiler struct {
	out    *pcapgo.Writer
	port   layers.TCPPort
	buffer gopacket.SerializeBuffer
}

func newTiler(out io.Writer, port layers.TCPPort) *tiler {
	t := &tiler{out: pcapgo.NewWriter(out), port: port, buffer: gopacket.NewSerializeBuffer()}
	check(t.out.WriteFileHeader(1<<18, layers.LinkTypeEthernet))
	return t
}

// write gives a packet the time and the client of copy n.
func (t *tiler) write(packet *capture.Packet, n int, period time.Duration) {
	tcp, isTCP := gopacket.NewPacket(packet.Data, packet.Link, gopacket.NoCopy).TransportLayer().(*layers.TCP)
	if !isTCP {
		return
	}
	client, server := net.IPv4(192, 0, 2, byte(n+1)), net.IPv4(198, 51, 100, 1)
	ip := &layers.IPv4{Version: 4, TTL: 64, Protocol: layers.IPProtocolTCP, SrcIP: client, DstIP: server}
	if tcp.SrcPort == t.port {
		tcp.SrcPort, ip.SrcIP, ip.DstIP = serverPort, server, client
	} else {
		tcp.DstPort = serverPort
	}
	link := &layers.Ethernet{SrcMAC: make([]byte, 6), DstMAC: make([]byte, 6), EthernetType: layers.EthernetTypeIPv4}
	check(gopacket.SerializeLayers(t.buffer, gopacket.SerializeOptions{FixLengths: true}, link, ip, tcp, gopacket.Payload(tcp.Payload)))
	data, at := t.buffer.Bytes(), packet.At.Time.Add(time.Duration(n)*period)
	check(t.out.WritePacket(gopacket.CaptureInfo{Timestamp: at, CaptureLength: len(data), Length: len(data)}, data))
}
