package proxy

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const (
	// maxNames bounds the addresses that the proxy stands in for. A replica set has at most 50 members at a time.
	maxNames = 256
	// portSearch is how many ports are tried for a member.
	portSearch = 100
)

// member is an upstream server and the listener that stands in for it.
type member struct {
	name     string
	listener net.Listener
}

func (m *member) port() int { return int(endpoint(m.listener.Addr()).Port()) }

func (m *member) listensOn(target netip.AddrPort) bool {
	own := endpoint(m.listener.Addr())
	return own.Port() == target.Port() &&
		(own.Addr() == target.Addr().Unmap() || own.Addr().IsUnspecified() && isLocal(target.Addr()))
}

func isLocal(addr netip.Addr) bool {
	own, _ := net.InterfaceAddrs()
	return addr.IsLoopback() || addr.IsUnspecified() || slices.ContainsFunc(own, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(addr.AsSlice())
	})
}

func endpoint(addr net.Addr) netip.AddrPort {
	tcp := addr.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(tcp.Addr().Unmap(), tcp.Port())
}

func parseListen(address string) (host string, port int, err error) {
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	host, digits, splitErr := net.SplitHostPort(address)
	number, portErr := strconv.ParseUint(digits, 10, 16)
	if splitErr != nil || portErr != nil {
		return "", 0, fmt.Errorf("cannot listen on %q: give HOST:PORT, or a PORT on loopback", strings.TrimPrefix(address, ":"))
	}
	return cmp.Or(host, "127.0.0.1"), int(number), nil
}

// addMembers listens for each of names that has no listener yet.
func (p *Proxy) addMembers(names []string) error {
	var notes []string
	defer func() {
		for _, note := range notes {
			p.options.Log(note)
		}
	}()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, name := range names {
		if p.byName[name] != nil || p.closed {
			continue
		}
		if len(p.byName) >= maxNames {
			return fmt.Errorf("cannot stand in for %s: the limit is %d addresses", name, maxNames)
		}
		listener, err := p.listenNext(names)
		if err != nil {
			return fmt.Errorf("cannot stand in for %s: %w", name, err)
		}
		m := &member{name: name, listener: listener}
		p.members, p.byName[name] = append(p.members, m), m
		if p.serving != nil {
			p.work.Go(func() { p.accept(m) })
		}
		notes = append(notes, fmt.Sprintf("listening on %s for %s", listener.Addr(), name))
	}
	return nil
}

// listenNext opens the next listener. It leaves alone the ports of members, one
// of which may be down for the moment and belong on this machine.
func (p *Proxy) listenNext(members []string) (listener net.Listener, err error) {
	listen := func(port int) (net.Listener, error) {
		return net.Listen("tcp", net.JoinHostPort(p.host, strconv.Itoa(port)))
	}
	if len(p.members) == 0 || p.port == 0 {
		return listen(p.port)
	}
	last := p.members[len(p.members)-1].port()
	err = fmt.Errorf("no free port after %d", last)
	for port := last + 1; port <= last+portSearch && err != nil; port++ {
		suffix := ":" + strconv.Itoa(port)
		if !slices.ContainsFunc(members, func(name string) bool { return strings.HasSuffix(name, suffix) }) {
			listener, err = listen(port)
		}
	}
	return listener, err
}

// alias notes that m calls itself name.
func (p *Proxy) alias(name string, m *member) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byName[name] == nil && len(p.byName) < maxNames {
		p.byName[name] = m
	}
}

// standIn returns the proxy's address for a member, as a client that dialled local should see it.
// An address that is no member's stays as it is.
func (p *Proxy) standIn(address string, local netip.Addr) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	m := p.byName[memberName(address)]
	if m == nil {
		return address
	}
	host := cmp.Or(p.options.Advertise, p.host)
	if addr, err := netip.ParseAddr(host); err == nil && addr.IsUnspecified() {
		host = local.String()
	}
	return net.JoinHostPort(host, strconv.Itoa(m.port()))
}

// seeds are the proxy's addresses for the hosts of the upstream URI.
func (p *Proxy) seeds() string {
	var hosts []string
	for _, name := range p.upstream.hosts {
		hosts = append(hosts, p.standIn(name, netip.AddrFrom4([4]byte{127, 0, 0, 1})))
	}
	return strings.Join(hosts, ",")
}

// clientOptions are those without which a client cannot work through the proxy.
func (p *Proxy) clientOptions() url.Values {
	query := p.upstream.template.Query()
	if p.options.TLS != nil {
		query.Set("tls", "true")
	}
	return query
}

// URI is the connection string for clients. They add their own credentials and options.
func (p *Proxy) URI() string {
	uri := p.upstream.template
	uri.Host, uri.RawQuery = p.seeds(), p.clientOptions().Encode()
	return uri.String()
}

// SecretURI is [Proxy.URI] with the credentials and options of the upstream URI, so it
// must not be shown. A database that is not empty takes the place of the upstream's.
func (p *Proxy) SecretURI(database string) string {
	return p.upstream.deployment.Through(p.seeds(), database, p.clientOptions())
}
