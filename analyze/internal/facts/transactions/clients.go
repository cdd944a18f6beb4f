package transactions

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Clients is the first few of those who contend for something. Copies may be added to separately.
type Clients []*history.Client

const maxNamed = 3

// With adds clients. One that has a name replaces a nameless one at its address.
func (c Clients) With(others ...*history.Client) Clients {
	for _, client := range others {
		switch i := slices.IndexFunc(c, client.Same); {
		case i < 0 && len(c) <= maxNamed:
			c = append(slices.Clip(c), client)
		case i >= 0 && c[i].Driver() == "" && client.Driver() != "":
			c = slices.Replace(slices.Clone(c), i, i+1, client)
		}
	}
	return c
}

// String lists them, as in "10.0.0.5 (shop) and 10.0.0.6".
func (c Clients) String() string {
	names := make([]string, len(c))
	for i, client := range c {
		names[i] = words.Client(client.Address(), client.Application())
	}
	if len(names) > maxNamed {
		names[maxNamed] = "others"
	}
	return words.Listed(names)
}
