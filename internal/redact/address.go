package redact

import (
	"encoding/binary"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// maxAddresses bounds the addresses whose pseudonyms are sure to differ.
const maxAddresses = 200_000

// addresses has the original of each pseudonym that was given out.
type addresses map[netip.Addr]netip.Addr

// Address returns what stands for an end of a connection. The port stays.
func (r *Redactor) Address(end netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(r.address(end.Addr()), end.Port())
}

// address gives pseudonyms that no host on the internet has: in 240.0.0.0/5, in fd00::/8, and for IPv4's loopback in 127.0.0.0/8.
func (r *Redactor) address(original netip.Addr) netip.Addr {
	original = original.Unmap().WithZone("")
	if !r.hidesNames() || !original.IsValid() || original.IsUnspecified() {
		return original
	}
	if r.hosts == nil {
		r.hosts = addresses{}
	}
	for attempt := uint32(0); ; attempt++ {
		sum := r.key.sum(addressDomain, binary.BigEndian.AppendUint32(original.AsSlice(), attempt))
		switch {
		case original.Is6():
			sum[0] = 0xfd
		case original.IsLoopback():
			sum[0] = 127
		default:
			sum[0] = 240 | sum[0]&7
		}
		pseudonym, _ := netip.AddrFromSlice(sum[:original.BitLen()/8])
		owner, taken := r.hosts[pseudonym]
		if !taken && len(r.hosts) < maxAddresses {
			r.hosts[pseudonym] = original
		}
		if !taken || owner == original {
			return pseudonym
		}
	}
}

// host returns what stands for "host:port" or a host alone, so that a member's name still leads to its connections.
func (r *Redactor) host(text string) string {
	if !r.hidesNames() {
		return text
	}
	host, port, err := net.SplitHostPort(text)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		host, port = text, ""
	}
	if host = strings.ToLower(host); host == "localhost" {
		host = "127.0.0.1"
	}
	if address, err := netip.ParseAddr(host); err == nil {
		host = r.address(address).String()
	} else {
		host = strings.ToLower(r.name(host))
	}
	if port == "" {
		return host
	}
	return net.JoinHostPort(host, port)
}
