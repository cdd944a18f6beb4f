package decode

import (
	"cmp"
	"net/netip"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// endsOf returns the client and the server of a trouble.
func endsOf(e wire.Event) (client, server netip.AddrPort) {
	if e.Conn != nil {
		return e.Conn.Client, e.Conn.Server
	}
	return e.Trouble.Client, e.Trouble.Server
}

// pairFailure makes one of a failed connection that a log and a capture both show. The capture's event stands, with the log's cause.
func (o *overlap) pairFailure(e wire.Event) {
	client, _ := endsOf(e)
	if e.Trouble.Kind > wire.ClosedEarly || client.Port() == 0 {
		return
	}
	other, held := o.failures[client]
	if !held || other.Trouble.Logged == e.Trouble.Logged {
		o.failures[client] = e
		return
	}
	delete(o.failures, client)
	if e.Trouble.Logged {
		e, other = other, e
	}
	captured, logged := e.Trouble, other.Trouble
	if captured.Kind != logged.Kind {
		captured.Kind, captured.Reason = logged.Kind, ""
	}
	captured.Reason, o.told[logged] = cmp.Or(captured.Reason, logged.Reason), true
	if len(o.addresses) < maxServers {
		_, o.addresses[logged.Server] = endsOf(e)
	}
}

// releaseTrouble reports whether a trouble is to be passed on.
func (o *overlap) releaseTrouble(e wire.Event) bool {
	t := e.Trouble
	client, _ := endsOf(e)
	if o.failures[client].Trouble == t {
		delete(o.failures, client)
	}
	if t.Logged {
		t.Server = o.address(t.Server)
	}
	told := o.told[t]
	delete(o.told, t)
	return !told
}
