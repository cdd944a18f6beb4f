package rule

import (
	"cmp"

	"github.com/mongosleuth/mongosleuth/history"
)

// nameless holds the first and the latest connection of a tally that are older than the input. Whose they are may come to light later.
type nameless struct{ first, latest *history.Conn }

func (n *nameless) note(conn *history.Conn) {
	if conn != nil && conn.Nameless() {
		n.first, n.latest = cmp.Or(n.first, conn), conn
	}
}

// name gives w the name of the client that the connections are so far taken to belong to.
func (n nameless) name(w Where) Where {
	if n.first == nil || !w.lacksNameOf(n.first) || n.first.Owner() != n.latest.Owner() {
		return w
	}
	return w.of(n.first.Owner())
}

// lacksNameOf reports whether w stands for the client of a connection whose handshake was not seen.
func (w Where) lacksNameOf(conn *history.Conn) bool {
	return conn != nil && conn.Nameless() && w == w.of(conn.Client())
}

func (w Where) of(client *history.Client) Where {
	w.Client, w.Application, w.Driver = client.Address(), client.Application(), client.Driver()
	return w
}

// find returns the group of w, or the one that the same client's nameless connections have begun.
func (gs Groups[F]) find(w Where) *Group[F] {
	if g := gs.table.Get(w); g != nil || w.Driver == "" {
		return g
	}
	for _, application := range [...]string{"", w.Application} {
		unnamed := w
		unnamed.Application, unnamed.Driver = application, ""
		if g := gs.table.Get(unnamed); g != nil && g.nameless.name(g.key) == w {
			return g
		}
	}
	return nil
}

// ensure returns the group for a case of w on a connection. Figures cannot be added up afterwards,
// so one client's nameless and named connections share a group, which the table then has under both keys.
func (gs Groups[F]) ensure(w Where, conn *history.Conn) *Group[F] {
	key := w
	if w.lacksNameOf(conn) {
		if named := w.of(conn.Owner()); conn.ProvenOwner() != nil || gs.table.Peek(named) != nil {
			key = named
		}
	}
	g := gs.find(key)
	if g == nil || key == w && w.lacksNameOf(conn) && g.key != w && g.key != w.of(conn.Owner()) {
		g = new(Group[F])
	}
	if g.key != key && (key.Driver != "" || g.key == Where{}) {
		g.key, g.Where = key, key
	}
	if gs.table.Peek(key) != g {
		gs.table.Put(key, g)
	}
	if gs.table.Peek(w) == nil {
		gs.table.Put(w, g)
	}
	return g
}
