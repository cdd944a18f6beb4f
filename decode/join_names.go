package decode

import (
	"net/netip"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// Views on the two sides of a NAT have different addresses for one host. The
// rules follow clients and servers by address, so a host keeps the one under
// which it was first told, whichever view shows its later connections.

// viewAddress is a server's address and port, or a client's address, in one view.
type viewAddress struct {
	view    int32
	address netip.AddrPort
}

// name is the address under which a host is told, and the view that has it so.
type name struct {
	address netip.AddrPort
	by      int32
	// ambiguous is set once the view's address has stood for several hosts.
	ambiguous bool
}

func hostOf(conn *wire.Conn, side wire.Side) netip.AddrPort {
	if side == wire.Server {
		return conn.Server
	}
	return netip.AddrPortFrom(conn.Client.Addr(), 0)
}

func (s *account) host(side wire.Side) viewAddress { return viewAddress{s.view, hostOf(s.conn, side)} }

// name gives a connection the addresses under which its hosts have been told.
func (j *joiner) name(r *group, accounts []*account, conn *wire.Conn) {
	client, s := j.nameOf(r, accounts, wire.Client)
	server, _ := j.nameOf(r, accounts, wire.Server)
	conn.Client, conn.Server = netip.AddrPortFrom(client.address.Addr(), s.conn.Client.Port()), server.address
	r.namer = [...]int32{wire.Client: client.by, wire.Server: server.by}
}

func (j *joiner) nameOf(r *group, accounts []*account, side wire.Side) (name, *account) {
	for _, s := range accounts {
		if known, ok := j.names[s.host(side)]; ok && known.by == s.view {
			return known, s
		}
	}
	for _, s := range accounts {
		// While the view that named a client runs, a connection that it lacks is another client's.
		if known, ok := j.names[s.host(side)]; ok && !known.ambiguous && !r.has(known.by) && (side == wire.Server || j.over[known.by]) {
			return known, s
		}
	}
	return name{address: hostOf(accounts[0].conn, side), by: accounts[0].view}, accounts[0]
}

func (j *joiner) learnNames(r *group) {
	for _, s := range r.accounts {
		for _, side := range []wire.Side{wire.Client, wire.Server} {
			told := name{address: hostOf(r.talk.conn, side), by: r.namer[side]}
			switch known, ok := j.names[s.host(side)]; {
			case told.by == s.view && told.address != hostOf(s.conn, side): // the far side of a proxy
			case !ok && len(j.names) < maxServers:
				j.names[s.host(side)] = told
			case ok && known.address != told.address:
				known.ambiguous = true
				j.names[s.host(side)] = known
			}
		}
	}
}

// callsAlike reports whether an account is between the hosts of a connection that was told.
func (j *joiner) callsAlike(s *account, told *wire.Conn) bool {
	for _, side := range []wire.Side{wire.Client, wire.Server} {
		if host := hostOf(told, side); hostOf(s.conn, side) != host && j.names[s.host(side)].address != host {
			return false
		}
	}
	return true
}
