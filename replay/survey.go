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
	// written holds the collections that requests write or define. An entry with no collection is a database that is dropped.
	written map[mongo.Namespace]bool
	// anonymous holds the addresses with a connection whose application is not known.
	anonymous map[netip.Addr]bool
}

// Observe takes the next event.
func (s *Survey) Observe(event history.Event) {
	if s.servers == nil {
		s.servers, s.processes, s.databases, s.anonymous = map[string]bool{}, map[[12]byte]bool{}, map[string]bool{}, map[netip.Addr]bool{}
		s.written = map[mongo.Namespace]bool{}
	}
	switch event.Kind {
	case history.Opened:
		address := event.Conn.Server().Address()
		note(s.servers, netip.AddrPortFrom(address.Addr().Unmap(), address.Port()).String())
	case history.Began:
		s.noteCall(event.Call)
	case history.Ended:
		// A reply that was cut short is no Greeting, but may still name the servers.
		if event.Op.Command().Has(mongo.Greets) {
			hello := mongo.ReadHello(event.Op.Reply().Body)
			note(s.processes, [12]byte(hello.Process))
			for _, host := range hello.Hosts {
				note(s.servers, strings.Clone(strings.ToLower(host)))
			}
		}
	}
}

func (s *Survey) noteCall(call *history.Call) {
	if client := call.Conn().Client(); client.Driver() == "" && !call.Command().Has(mongo.Greets) {
		note(s.anonymous, client.Address())
	}
	note(s.databases, call.Namespace().DB)
	if call.Command().Name == "dropDatabase" {
		note(s.written, mongo.Namespace{DB: call.Namespace().DB}.Clone())
	}
	for name, writes := range mongo.Uses(call.Command().Name, call.Namespace(), call.Request().Body) {
		if !s.databases[name.DB] {
			note(s.databases, strings.Clone(name.DB))
		}
		if writes && !s.written[name] && changesData(call) {
			note(s.written, name.Clone())
		}
	}
}

func changesData(call *history.Call) bool {
	class := call.Command().Class
	return class == mongo.ClassDefine || class == mongo.ClassDrop || class == mongo.ClassWrite || mongo.Writes(call.Command(), call.Request().Body)
}

// mayWrite reports whether the capture may write a collection at any time. It says yes for a whole database, and without a survey.
func (s *Survey) mayWrite(name mongo.Namespace) bool {
	return s == nil || name.Collection == "" || s.written[name] || s.written[mongo.Namespace{DB: name.DB}] || len(s.written) == maxSurveyed
}

// refuseMisspelt returns an error if one database to be renamed is not in the
// capture while another keeps its name: that one would be written to by mistake.
func (s *Survey) refuseMisspelt(renamed map[string]string) error {
	kept := slices.DeleteFunc(slices.Sorted(maps.Keys(s.databases)), func(db string) bool {
		return renamed[db] != "" || db == "" || db == "$external" || mongo.ReservedDatabase(db)
	})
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
