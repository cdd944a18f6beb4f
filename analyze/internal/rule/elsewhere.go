package rule

import (
	"net/netip"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
)

// elsewhere says of each client address whether all its work so far lies outside --ns. A fault that has no
// namespace, such as an outage or a lossy path, is shown for every other client. It is nil without --ns.
type elsewhere struct {
	clients *bounded.Recent[netip.Addr, bool]
}

// followNamespaces must subscribe ahead of the rules.
func (r *Run) followNamespaces() {
	if len(r.settings.Selection.Namespaces) == 0 {
		return
	}
	p := r.newPass("--ns", nil, true)
	r.elsewhere = &elsewhere{bounded.NewRecent[netip.Addr, bool](history.MaxClients)}
	On(p, Began, func(call *history.Call) {
		ns, address := call.Namespace(), call.Conn().Client().Address()
		if ns.Collection == "" || call.Conn().Internal() {
			return
		}
		outside, known := r.elsewhere.clients.Get(address)
		r.elsewhere.clients.Put(address, (outside || !known) && !p.SelectedNamespace(ns))
	})
}

func (e *elsewhere) has(conn *history.Conn) bool {
	if e == nil {
		return false
	}
	outside, _ := e.clients.Get(conn.Wire().Client.Addr())
	return outside
}
