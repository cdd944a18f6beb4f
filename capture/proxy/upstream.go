package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/deployment"
)

// connectTimeout bounds a TCP connect or a TLS handshake, on either side.
const connectTimeout = 30 * time.Second

// upstream is what the proxy takes from its URI.
type upstream struct {
	hosts  []string
	tls    *tls.Config
	direct bool
	// template is the URI for clients, less the proxy's hosts.
	template   url.URL
	deployment *deployment.Deployment
}

func parseUpstream(uri string) (upstream, error) {
	d, err := deployment.Parse(uri)
	if err != nil {
		return upstream{}, err
	}
	u := upstream{tls: d.Options().TLSConfig, direct: d.Direct(), deployment: d}
	for _, host := range d.Hosts() {
		if strings.HasSuffix(host, ".sock") {
			return upstream{}, errors.New("a Unix socket cannot be recorded: use the server's TCP port")
		}
		u.hosts = append(u.hosts, memberName(host))
	}
	u.template, err = d.Template()
	return u, err
}

// memberName spells an address as drivers compare it: in lower case, with its port.
func memberName(address string) string {
	address = strings.ToLower(address)
	if _, _, err := net.SplitHostPort(address); err != nil {
		return address + ":27017"
	}
	return address
}

func (p *Proxy) dial(ctx context.Context, name string) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: connectTimeout, Control: p.refuseLoop}
	if p.upstream.tls != nil {
		return (&tls.Dialer{NetDialer: dialer, Config: p.upstream.tls}).DialContext(ctx, "tcp", name)
	}
	return dialer.DialContext(ctx, "tcp", name)
}

// refuseLoop keeps the proxy from dialling itself, which would go on until no file descriptor was left.
func (p *Proxy) refuseLoop(_, address string, _ syscall.RawConn) error {
	target, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if slices.ContainsFunc(p.members, func(m *member) bool { return m.listensOn(target) }) {
		return errors.New("that is the proxy's own address: listen on another port")
	}
	return nil
}
