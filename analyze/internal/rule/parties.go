package rule

import (
	"cmp"
	"slices"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Parties has the first few clients and the server of a group's cases, where the group is not told apart by them.
type Parties struct {
	clients                  [3]*history.Client
	server                   *history.Server
	moreClients, moreServers bool
}

// Add takes the connection of a case.
func (p *Parties) Add(conn *history.Conn) {
	p.server = cmp.Or(p.server, conn.Server())
	p.moreServers = p.moreServers || p.server != conn.Server()
	client := conn.Owner()
	i := slices.IndexFunc(p.clients[:], func(known *history.Client) bool { return known == nil || known.Same(client) })
	if i < 0 {
		p.moreClients = true
	} else if p.clients[i] == nil || client.Driver() != "" {
		p.clients[i] = client
	}
}

// Narrow adds to w the client and the server, each if there was only one.
func (p *Parties) Narrow(w Where) Where {
	if only := p.clients[0]; only != nil && p.clients[1] == nil {
		w = w.of(only)
	}
	if p.server != nil && !p.moreServers {
		w.Server = p.server.Name()
	}
	return w
}

// Clients is a list such as "10.0.0.5 (billing) and 10.0.0.6".
func (p *Parties) Clients() string {
	var names []string
	for _, client := range p.clients {
		if client != nil {
			names = append(names, words.Client(client.Address(), client.Application()))
		}
	}
	if p.moreClients {
		names = append(names, "others")
	}
	return words.Listed(names)
}
