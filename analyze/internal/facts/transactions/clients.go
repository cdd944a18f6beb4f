package transactions

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Clients has a connection for each of the first few clients that contend for something. Copies may be added to separately.
type Clients []*history.Conn

const maxNamed = 3

// With adds the clients of connections. One that has a name replaces a nameless one at its address.
func (c Clients) With(conns ...*history.Conn) Clients {
	for _, conn := range conns {
		switch i := slices.IndexFunc(c, func(known *history.Conn) bool { return known.Owner().Same(conn.Owner()) }); {
		case i < 0 && len(c) <= maxNamed:
			c = append(slices.Clip(c), conn)
		case i >= 0 && c[i].Nameless() && !conn.Nameless():
			c = slices.Replace(slices.Clone(c), i, i+1, conn)
		}
	}
	return c
}

// String lists them, as in "10.0.0.5 (shop) and 10.0.0.6".
func (c Clients) String() string {
	names := make([]string, len(c))
	for i, conn := range c {
		names[i] = rule.ClientOf(conn)
	}
	if len(names) > maxNamed {
		names[maxNamed] = "others"
	}
	return words.Listed(names)
}
