// Package selection picks part of the traffic by time, client, server port and namespace.
package selection

import (
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Selection is what the user asked to see. Its zero value selects everything.
type Selection struct {
	// Since is inclusive and Until exclusive. Relative ones need [Selection.Anchor].
	Since, Until Moment
	// Ports are server ports.
	Ports   []uint16
	Clients []Client
	// Namespaces are databases, or "db.collection" with an optional * at the end.
	Namespaces []string
}

// All reports whether nothing is left out.
func (s *Selection) All() bool {
	return s.Since.kind == unset && s.Until.kind == unset && len(s.Ports)+len(s.Clients)+len(s.Namespaces) == 0
}

// Anchor fixes relative moments against the start of the capture. Only the first call that knows the start counts.
func (s *Selection) Anchor(start time.Time) {
	if start.IsZero() {
		return
	}
	s.Since.anchor(start)
	s.Until.anchor(start)
}

// Default gives each end of the window that the user has not set a time, or none if that is zero.
func (s *Selection) Default(since, until time.Time) {
	s.Since.fallBackTo(since)
	s.Until.fallBackTo(until)
}

// Early reports whether t comes before the window.
func (s *Selection) Early(t time.Time) bool { return s.Since.kind == absolute && t.Before(s.Since.at) }

// Time reports whether t lies in the window.
func (s *Selection) Time(t time.Time) bool {
	return !s.Early(t) && (s.Until.kind != absolute || t.Before(s.Until.at))
}

// Conn reports whether a connection is selected. application may be empty.
func (s *Selection) Conn(client, server netip.AddrPort, application string) bool {
	if len(s.Ports) > 0 && !slices.Contains(s.Ports, server.Port()) {
		return false
	}
	return len(s.Clients) == 0 || slices.ContainsFunc(s.Clients, func(c Client) bool { return c.matches(client, application) })
}

// NamesApplication reports whether a client is selected by its name.
func (s *Selection) NamesApplication() bool {
	return slices.ContainsFunc(s.Clients, func(c Client) bool { return !c.addresses.IsValid() })
}

// Namespace reports whether a collection is selected, or with an empty
// collection, a command on the database itself.
func (s *Selection) Namespace(db, collection string) bool {
	return len(s.Namespaces) == 0 || slices.ContainsFunc(s.Namespaces, func(pattern string) bool {
		wantDB, want, qualified := strings.Cut(pattern, ".")
		if wantDB != db {
			return false
		}
		if prefix, open := strings.CutSuffix(want, "*"); open {
			return strings.HasPrefix(collection, prefix)
		}
		return !qualified || want == collection
	})
}

// Client is an address, an address and port, a CIDR range or an application name.
type Client struct {
	addresses   netip.Prefix
	port        uint16
	application string
}

// ParseClient reads a client. Whatever is no address is an application name.
func ParseClient(text string) Client {
	if prefix, err := netip.ParsePrefix(text); err == nil {
		return Client{addresses: prefix}
	}
	if addr, err := netip.ParseAddr(text); err == nil {
		return Client{addresses: only(addr)}
	}
	if endpoint, err := netip.ParseAddrPort(text); err == nil {
		return Client{addresses: only(endpoint.Addr()), port: endpoint.Port()}
	}
	return Client{application: text}
}

func only(addr netip.Addr) netip.Prefix {
	addr = addr.Unmap()
	return netip.PrefixFrom(addr, addr.BitLen())
}

func (c Client) matches(client netip.AddrPort, application string) bool {
	if !c.addresses.IsValid() {
		return application == c.application
	}
	return c.addresses.Contains(client.Addr().Unmap()) && (c.port == 0 || c.port == client.Port())
}
