package history

import "github.com/mongosleuth/mongosleuth/decode/wire"

// Split says where the operation's time went. Where no packets show that, it is all the server's.
func (op *Op) Split() wire.Split {
	if split := op.exchange.Split; split != (wire.Split{}) {
		return split
	}
	return wire.Split{Server: op.took}
}

// Work is nil unless a server's log says what the operation cost.
func (op *Op) Work() *wire.Work { return op.exchange.Work }

// trouble gives a stand-in for a connection whose client is not known yet.
func (h *History) trouble(conn *Conn, t *wire.Trouble) {
	if conn.client == nil {
		h.troubleOf(conn.wire, t)
		return
	}
	h.emit(Event{Kind: Troubled, Conn: conn, Trouble: t})
}

// troubleAlone reports the trouble of a connection that was never opened.
func (h *History) troubleAlone(t *wire.Trouble) {
	raw := &wire.Conn{Client: t.Client, Server: t.Server, Start: t.Began}
	if t.Logged {
		raw.Source = wire.FromLog
	}
	h.troubleOf(raw, t)
}

func (h *History) troubleOf(raw *wire.Conn, t *wire.Trouble) {
	standIn := &Conn{wire: raw, client: &Client{key: clientKey{address: raw.Client.Addr()}}, server: h.server(raw.Server), slot: -1}
	if at := h.hosts.Peek(raw.Client.Addr()); at != nil && len(at.named) == 1 {
		standIn.presumed = at.named[0]
	}
	h.emit(Event{Kind: Troubled, Conn: standIn, Trouble: t})
}
