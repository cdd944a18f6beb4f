package decode

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"strconv"
	"strings"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// A load balancer may begin a connection with a header of the PROXY protocol,
// which names the client. Version 1 is a line of text, and version 2 is binary.
const (
	proxyLineStart = "PROXY "
	maxProxyLine   = 107
	proxySignature = "\r\n\r\n\x00\r\nQUIT\n"
	proxyFixedSize = 16
)

// open holds back the first bytes until they show what they are, and takes any PROXY headers off them.
// Of several, the last is from the balancer nearest the client.
func (s *tcpStream) open(data []byte) []byte {
	if s.opening != nil {
		s.opening = append(s.opening, data...)
		data = s.opening
	}
	held := len(s.opening)
	for len(data) >= wire.HeaderSize {
		size, client := proxyHeader(data)
		if size == 0 {
			s.opened, s.opening = true, nil
			return data
		}
		if client.IsValid() {
			s.info.Ends[0] = client
		}
		if size > len(data) {
			break
		}
		data = data[size:]
	}
	if len(data) != held {
		s.opening = append([]byte(nil), data...)
	}
	return nil
}

// proxyHeader reads the header with which data, of at least 16 bytes, begins. The size is 0 if there is none,
// and more than len(data) if it is incomplete. The client is not valid unless the header names one by its IP address.
func proxyHeader(data []byte) (size int, client netip.AddrPort) {
	switch {
	case bytes.HasPrefix(data, []byte(proxySignature)):
		size = proxyFixedSize + int(binary.BigEndian.Uint16(data[14:]))
		return size, binaryProxyClient(data[:min(size, len(data))])
	case !bytes.HasPrefix(data, []byte(proxyLineStart)):
		return 0, client
	}
	line, _, whole := bytes.Cut(data[:min(len(data), maxProxyLine)], []byte("\n"))
	if whole {
		return len(line) + 1, textProxyClient(string(line))
	} else if len(data) < maxProxyLine {
		return maxProxyLine, client
	}
	return 0, client
}

// textProxyClient reads "PROXY TCP4 client server client-port server-port".
func textProxyClient(line string) netip.AddrPort {
	words := strings.Fields(line)
	if len(words) != 6 || words[1] != "TCP4" && words[1] != "TCP6" {
		return netip.AddrPort{}
	}
	addr, addrErr := netip.ParseAddr(words[2])
	port, portErr := strconv.ParseUint(words[4], 10, 16)
	if addrErr != nil || portErr != nil {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(addr.Unmap().WithZone(""), uint16(port))
}

// binaryProxyClient reads the two addresses and the two ports, the client's first. What follows them is of no use here.
func binaryProxyClient(header []byte) netip.AddrPort {
	const relayed, tcp4, tcp6 = 0x21, 0x11, 0x21
	command, family, body := header[12], header[13], header[proxyFixedSize:]
	size := 4
	if family == tcp6 {
		size = 16
	}
	if command != relayed || family != tcp4 && family != tcp6 || len(body) < 2*size+4 {
		return netip.AddrPort{}
	}
	addr, _ := netip.AddrFromSlice(body[:size])
	return netip.AddrPortFrom(addr.Unmap(), binary.BigEndian.Uint16(body[2*size:]))
}
