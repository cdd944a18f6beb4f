package capture

import (
	"net"
	"net/netip"
	"slices"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"github.com/mongosleuth/mongosleuth/internal/testutil/packettest"
)

const dissected = "the payload, long enough to be fragmented"

func innerPacket(client, server string) []byte {
	var trace packettest.Trace
	c, _ := trace.Join(client, server)
	say(c, dissected)
	return trace.Last().IP()
}

func ethernet(kind layers.EthernetType) *layers.Ethernet {
	return &layers.Ethernet{SrcMAC: make(net.HardwareAddr, 6), DstMAC: make(net.HardwareAddr, 6), EthernetType: kind}
}

func outerIP(protocol layers.IPProtocol) *layers.IPv4 {
	return &layers.IPv4{Version: 4, Protocol: protocol, SrcIP: net.IP{192, 0, 2, 1}, DstIP: net.IP{192, 0, 2, 2}}
}

// framings returns the same segment in every link type and tunnel.
func framings() map[string]Packet {
	v4 := gopacket.Payload(innerPacket(testClient, testServer))
	v6 := gopacket.Payload(innerPacket("[fd00::1]:40000", "[fd00::2]:27017"))
	const ipv4, bridged = layers.EthernetTypeIPv4, layers.EthernetTypeTransparentEthernetBridging
	on := func(link layers.LinkType, stack ...gopacket.SerializableLayer) Packet {
		data := packettest.Serialize(stack...)
		return Packet{Link: link, Data: data, Length: len(data)}
	}
	raw := func(stack ...gopacket.SerializableLayer) Packet { return on(layers.LinkTypeRaw, stack...) }
	udp := func(port layers.UDPPort, header gopacket.SerializableLayer) Packet {
		return raw(outerIP(layers.IPProtocolUDP), &layers.UDP{DstPort: port}, header, ethernet(ipv4), v4)
	}
	gre := outerIP(layers.IPProtocolGRE)
	offloaded := slices.Clone(v4)
	offloaded[2], offloaded[3] = 0, 0
	extended := slices.Concat(v6[:40], []byte{byte(layers.IPProtocolTCP), 0, 1, 4, 0, 0, 0, 0}, v6[40:])
	extended[5], extended[6] = extended[5]+8, byte(layers.IPProtocolIPv6Destination)
	return map[string]Packet{
		"Ethernet with a trailer": on(layers.LinkTypeEthernet, ethernet(ipv4), v4, gopacket.Payload("FCS!")),
		"two VLAN tags": on(layers.LinkTypeEthernet, ethernet(layers.EthernetTypeQinQ),
			&layers.Dot1Q{Type: layers.EthernetTypeDot1Q}, &layers.Dot1Q{Type: layers.EthernetTypeIPv6}, v6),
		"MPLS": on(layers.LinkTypeEthernet, ethernet(layers.EthernetTypeMPLSUnicast),
			&layers.MPLS{}, &layers.MPLS{StackBottom: true}, v4),
		"SLL":              on(layers.LinkTypeLinuxSLL, gopacket.Payload{14: 8, 15: 0}, v4),
		"SLL2":             on(layers.LinkTypeLinuxSLL2, gopacket.Payload{0: 8, 19: 0}, v4),
		"BSD loopback":     on(layers.LinkTypeNull, &layers.Loopback{Family: layers.ProtocolFamilyIPv6Darwin}, v6),
		"OpenBSD loopback": on(layers.LinkTypeLoop, gopacket.Payload{3: 2}, v4),
		"PKTAP":            on(linkPKTAP, gopacket.Payload{0: 108, 8: 1, 107: 0}, ethernet(ipv4), v4),
		"offloaded":        raw(offloaded),
		"IPv6 extension":   raw(extended),
		"IP in IP":         raw(outerIP(layers.IPProtocolIPv6), v6),
		"VXLAN":            udp(4789, &layers.VXLAN{ValidIDFlag: true, VNI: 7}),
		"Linux VXLAN":      udp(8472, &layers.VXLAN{ValidIDFlag: true, VNI: 7}),
		"Geneve with an option": udp(6081, &layers.Geneve{
			Protocol: bridged, Options: []*layers.GeneveOption{{Length: 8, Data: make([]byte, 4)}},
		}),
		"GRE":                 raw(gre, &layers.GRE{Protocol: ipv4}, v4),
		"GRE with all fields": raw(gre, &layers.GRE{Protocol: bridged, ChecksumPresent: true, KeyPresent: true, SeqPresent: true}, ethernet(ipv4), v4),
		"ERSPAN II":           raw(gre, &layers.GRE{Protocol: layers.EthernetTypeERSPAN, SeqPresent: true}, &layers.ERSPANII{Version: 1}, ethernet(ipv4), v4),
		"ERSPAN III":          raw(gre, &layers.GRE{Protocol: etherERSPANIII, SeqPresent: true}, gopacket.Payload{0: 0x20, 11: 0}, ethernet(ipv4), v4),
	}
}

func TestFramings(t *testing.T) {
	for name, packet := range framings() {
		var d dissector
		s := d.dissect(&packet)
		if s == nil || string(s.payload.data) != dissected || s.payload.missing != 0 || s.to.port != 27017 {
			t.Fatalf("%s: %+v", name, s)
		}
		// Cut anywhere, a packet yields nothing or its true size.
		for len(packet.Data) > 0 {
			packet.Data = packet.Data[:len(packet.Data)-1]
			if s := d.dissect(&packet); s != nil && s.payload.size() != len(dissected) {
				t.Fatalf("%s cut to %d bytes: a payload of %d", name, len(packet.Data), s.payload.size())
			}
		}
	}
}

func TestRoutingHeaderNamesTheDestination(t *testing.T) {
	const server, nextStop = "[fd00::2]:27017", "[fd00::9]:27017"
	v6, last := innerPacket("[fd00::1]:40000", nextStop), netip.MustParseAddrPort(server).Addr().AsSlice()
	for stopsLeft, want := range []string{nextStop, server} {
		// A hop-by-hop header, and then one of segment routing.
		data := slices.Concat(v6[:40], []byte{43, 0, 1, 4, 0, 0, 0, 0}, []byte{6, 2, 4, byte(stopsLeft), 0, 0, 0, 0}, last, v6[40:])
		data[5], data[6] = data[5]+32, 0
		var d dissector
		if s := d.dissect(&Packet{Link: layers.LinkTypeRaw, Data: data, Length: len(data)}); s == nil ||
			s.to.addrPort().String() != want || string(s.payload.data) != dissected {
			t.Errorf("%d stops left: %+v", stopsLeft, s)
		}
	}
}

func TestUnknownLinkIsCounted(t *testing.T) {
	var d dissector
	if d.dissect(&Packet{Link: layers.LinkTypeFDDI, Data: make([]byte, 99)}) != nil ||
		d.stats != (Stats{UnknownLinks: 1, UnknownLink: layers.LinkTypeFDDI}) {
		t.Errorf("%+v", d.stats)
	}
}

func TestFragments(t *testing.T) {
	tcp := innerPacket(testClient, testServer)[20:]
	for name, fragment := range map[string]func(offset int, more bool, data []byte) []byte{
		"IPv4": func(offset int, more bool, data []byte) []byte {
			ip := outerIP(layers.IPProtocolTCP)
			if ip.FragOffset = uint16(offset / 8); more {
				ip.Flags = layers.IPv4MoreFragments
			}
			return packettest.Serialize(ip, gopacket.Payload(data))
		},
		"IPv6": func(offset int, more bool, data []byte) []byte {
			return packettest.Serialize(
				&layers.IPv6{Version: 6, NextHeader: layers.IPProtocolIPv6Fragment, SrcIP: net.IPv6loopback, DstIP: net.IPv6loopback},
				&layers.IPv6Fragment{NextHeader: layers.IPProtocolTCP, FragmentOffset: uint16(offset / 8), MoreFragments: more},
				gopacket.Payload(data))
		},
	} {
		var d dissector
		parts := [][2]int{{40, len(tcp)}, {0, 16}, {0, 16}, {8, 24}, {24, 40}} // out of order, repeated, overlapping
		for i, part := range parts {
			data := fragment(part[0], part[1] < len(tcp), tcp[part[0]:part[1]])
			s := d.dissect(&Packet{Link: layers.LinkTypeRaw, Data: data, Length: len(data)})
			if last := i == len(parts)-1; last != (s != nil) || last && string(s.payload.data) != dissected {
				t.Errorf("%s, after fragment %d: %+v", name, i, s)
			}
		}
	}
}

func FuzzPacket(f *testing.F) {
	for _, p := range framings() {
		f.Add(uint16(p.Link), p.Data, uint16(0))
	}
	f.Fuzz(func(t *testing.T, link uint16, data []byte, missing uint16) {
		var d dissector
		s := d.dissect(&Packet{Link: layers.LinkType(link), Data: data, Length: len(data) + int(missing)})
		if s != nil && (s.payload.missing < 0 || len(s.payload.data) > len(data)) {
			t.Fatalf("%+v", s)
		}
	})
}
