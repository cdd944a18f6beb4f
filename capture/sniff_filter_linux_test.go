package capture

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"golang.org/x/net/bpf"
)

func TestPortFilter(t *testing.T) {
	vm, err := bpf.NewVM(portFilter([]uint16{27017, 4000}))
	if err != nil {
		t.Fatal(err)
	}
	packet := func(host string, from, to layers.TCPPort, changes map[int]byte) []byte {
		addr := netip.MustParseAddr(host)
		data := buildPacket(gopacket.NewSerializeBuffer(), addr, addr, &layers.TCP{SrcPort: from, DstPort: to}, []byte("payload"))
		for at, b := range changes {
			data[at] = b
		}
		return data
	}
	const v4, v6, udp, fragment = "10.0.0.1", "fd00::1", 17, 44
	const tcp, hopByHop, routing, authentication, options = 6, 0, 43, 51, 60
	// extended puts headers of 16 bytes before TCP, or before the last kind.
	extended := func(to layers.TCPPort, kinds ...byte) []byte {
		data := packet(v6, 50000, to, map[int]byte{6: kinds[0]})
		for i, kind := range slices.Backward(kinds[:len(kinds)-1]) {
			header := []byte{0: kinds[i+1], 1: 1, 15: 0}
			if kind == authentication {
				header[1] = 2
			}
			data = slices.Insert(data, 40, header...)
		}
		return data
	}
	for name, c := range map[string]struct {
		packet []byte
		want   bool
	}{
		"request":             {packet(v4, 50000, 27017, nil), true},
		"reply, second port":  {packet(v4, 4000, 50000, nil), true},
		"other port":          {packet(v4, 50000, 443, nil), false},
		"UDP":                 {packet(v4, 50000, 27017, map[int]byte{9: udp}), false},
		"IP options":          {slices.Insert(packet(v4, 50000, 27017, map[int]byte{0: 0x46}), 20, 1, 1, 1, 1), true},
		"later fragment":      {packet(v4, 1, 2, map[int]byte{7: 100}), true},
		"IPv6 request":        {packet(v6, 50000, 27017, nil), true},
		"IPv6 reply":          {packet(v6, 27017, 50000, nil), true},
		"IPv6, other port":    {packet(v6, 50000, 443, nil), false},
		"IPv6 UDP":            {packet(v6, 50000, 27017, map[int]byte{6: udp}), false},
		"IPv6 TCP fragment":   {packet(v6, 1, 2, map[int]byte{6: fragment, 40: 6}), true},
		"IPv6 other fragment": {packet(v6, 1, 27017, map[int]byte{6: fragment, 40: udp}), false},

		"IPv6 extension":              {extended(27017, options, tcp), true},
		"IPv6 extensions":             {extended(4000, hopByHop, options, routing, authentication, options, tcp), true},
		"eight IPv6 extensions":       {extended(4000, append(slices.Repeat([]byte{options}, 8), tcp)...), true},
		"IPv6 extension, other port":  {extended(443, hopByHop, authentication, tcp), false},
		"IPv6 extension, UDP":         {extended(27017, hopByHop, udp), false},
		"fragment after an extension": {extended(2, hopByHop, fragment, tcp), true},
		"extension in a fragment":     {extended(2, fragment, options, tcp), true},
	} {
		if kept, err := vm.Run(c.packet); err != nil || (kept >= len(c.packet)) != c.want {
			t.Errorf("%s: kept %d bytes, %v", name, kept, err)
		}
	}
}
