//go:build linux

package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/mongosleuth/mongosleuth/capture"
)

const serverPort = 27017

// tile writes copies of a capture one after the other, each from a client of
// its own, as an Ethernet pcap that every peer reads. The workload begins by
// dropping its database, so every copy replays to the same replies.
func tile(base string, port, copies int, path string) {
	file := must(os.Create(path))
	out := bufio.NewWriterSize(file, 1<<20)
	t := tiler{out: pcapgo.NewWriter(out), port: layers.TCPPort(port), buffer: gopacket.NewSerializeBuffer()}
	check(t.out.WriteFileHeader(1<<18, layers.LinkTypeEthernet))
	for n := 1; n <= copies; n++ {
		t.copy(base, net.IPv4(192, 0, 2, byte(n)))
	}
	// Writing back now keeps the disk quiet while commands are timed.
	check(errors.Join(out.Flush(), file.Sync(), file.Close()))
}

type tiler struct {
	out    *pcapgo.Writer
	port   layers.TCPPort
	buffer gopacket.SerializeBuffer
	last   time.Time
}

func (t *tiler) copy(base string, client net.IP) {
	file := must(os.Open(base))
	defer file.Close()
	in := capture.NewReader(file, base)
	var shift time.Duration
	for {
		packet, err := in.Next()
		if errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			check(fmt.Errorf("%s: %w", base, err))
		}
		if packet.At.Frame == 1 && !t.last.IsZero() {
			shift = t.last.Add(time.Second).Sub(packet.At.Time)
		}
		t.last = packet.At.Time.Add(shift)
		t.write(gopacket.NewPacket(packet.Data, packet.Link, gopacket.NoCopy), client)
	}
}

func (t *tiler) write(packet gopacket.Packet, client net.IP) {
	tcp, isTCP := packet.TransportLayer().(*layers.TCP)
	if !isTCP {
		return
	}
	server := net.IPv4(198, 51, 100, 1)
	ip := &layers.IPv4{Version: 4, TTL: 64, Protocol: layers.IPProtocolTCP, SrcIP: client, DstIP: server}
	if tcp.SrcPort == t.port {
		tcp.SrcPort, ip.SrcIP, ip.DstIP = serverPort, server, client
	} else {
		tcp.DstPort = serverPort
	}
	link := &layers.Ethernet{SrcMAC: make([]byte, 6), DstMAC: make([]byte, 6), EthernetType: layers.EthernetTypeIPv4}
	check(gopacket.SerializeLayers(t.buffer, gopacket.SerializeOptions{FixLengths: true}, link, ip, tcp, gopacket.Payload(tcp.Payload)))
	data := t.buffer.Bytes()
	check(t.out.WritePacket(gopacket.CaptureInfo{Timestamp: t.last, CaptureLength: len(data), Length: len(data)}, data))
}
