package replay

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/deployment"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// maxSurveyed bounds each table of a Survey.
const maxSurveyed = 1 << 18

// Survey is a first pass over a capture. It finds what must be known before
// anything is sent: the recorded servers and databases, and which clients can be told apart.
// Its zero value is ready for use.
type Survey struct {
	// servers holds addresses, and the names by which members of a set know each other.
	servers   map[string]bool
	processes map[[12]byte]bool
	databases map[string]bool
	// greeted holds the open connections whose handshake was seen.
	greeted map[*history.Conn]bool
	// anonymous holds the addresses with a connection whose application is not known.
	anonymous map[netip.Addr]bool
}

// Observe takes the next event.
func (s *Survey) Observe(event history.Event) {
	if s.servers == nil {
		s.servers, s.processes, s.databases = map[string]bool{}, map[[12]byte]bool{}, map[string]bool{}
		s.greeted, s.anonymous = map[*history.Conn]bool{}, map[netip.Addr]bool{}
	}
	switch event.Kind {
	case history.Opened:
		note(s.servers, unmapped(event.Conn.Wire().Server).String())
	case history.Began:
		s.noteDatabases(event.Call.Request())
		if _, ok := mongo.ClientOf(event.Call.Command().Name, event.Call.Request().Body); ok {
			s.greeted[event.Conn] = true
		} else if !s.greeted[event.Conn] && !event.Call.Request().IsHello() {
			note(s.anonymous, event.Conn.Wire().Client.Addr())
		}
	case history.Ended:
		if x := event.Op.Exchange(); x.Request.IsHello() && x.Ending == wire.Answered {
			id := identityOf(x.Reply.Body)
			note(s.processes, id.process)
			for _, host := range id.hosts {
				note(s.servers, strings.ToLower(host))
			}
		}
	case history.Closed:
		delete(s.greeted, event.Conn)
	}
}

func (s *Survey) noteDatabases(r *wire.Request) {
	add := func(ns namespace, _ bool) {
		if !s.databases[ns.db] {
			note(s.databases, strings.Clone(ns.db))
		}
	}
	add(namespace{db: r.DB}, false)
	eachNamespace(r, add)
}

// refuseMisspelt returns an error if one database to be renamed is not in the
// capture while another keeps its name: that one would be written to by mistake.
func (s *Survey) refuseMisspelt(renamed map[string]string) error {
	kept := slices.DeleteFunc(slices.Sorted(maps.Keys(s.databases)), func(db string) bool { return renamed[db] != "" || db == "" || db == "$external" || ownDatabase(db) })
	for _, from := range slices.Sorted(maps.Keys(renamed)) {
		if !s.databases[from] && len(kept) > 0 {
			return fmt.Errorf("--map-db: the capture has no database %s, but it has %s", from, strings.Join(kept[:min(len(kept), 5)], ", "))
		}
	}
	return nil
}

func note[K comparable](set map[K]bool, key K) {
	if len(set) < maxSurveyed {
		set[key] = true
	}
}

func unmapped(address netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}

// named reports whether every connection from an address is known to say which application it is.
func (s *Survey) named(address netip.Addr) bool {
	return s != nil && !s.anonymous[address] && len(s.anonymous) < maxSurveyed
}

// refuse returns an error if one of a target's members is a recorded server.
func (s *Survey) refuse(members []deployment.Member) error {
	const remedy = "replay on a copy, or pass --allow-recorded-target"
	for _, m := range members {
		if s.servers[m.Address] || m.Process != [12]byte{} && s.processes[m.Process] {
			return fmt.Errorf("the target %s is one of the capture's own servers: %s", m.Address, remedy)
		}
	}
	if len(s.servers) == maxSurveyed {
		return fmt.Errorf("the capture has more than %d servers, so the target may be one of them: %s", maxSurveyed, remedy)
	}
	return nil
}

// resolved adds the addresses of the members that are given by name.
func resolved(ctx context.Context, members []deployment.Member) []deployment.Member {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for _, m := range members {
		host, port, _ := net.SplitHostPort(m.Address)
		// A name that does not resolve cannot be connected to either.
		addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		for _, address := range addresses {
			members = append(members, deployment.Member{Address: net.JoinHostPort(address.Unmap().String(), port)})
		}
	}
	return members
}
