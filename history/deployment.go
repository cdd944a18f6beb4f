package history

import (
	"bytes"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Deployment is the servers that share one set of data: a standalone server, a replica set, or the routers of a cluster.
// Each server begins as a deployment of its own, and joins another only on evidence.
type Deployment struct {
	joined     *Deployment
	identified bool
}

// Identified reports whether any of its servers has answered a hello so far. Until then, it may share its data with any other.
func (d *Deployment) Identified() bool { return d.Current().identified }

// Current is the deployment that this one is known to be part of so far. It is nil for a nil deployment.
func (d *Deployment) Current() *Deployment {
	for d != nil && d.joined != nil {
		d = d.joined
	}
	return d
}

// joinByRole puts the members of one replica set in one deployment, and all routers in another.
// Sets are told apart by their hosts too, since so many are named rs0.
func (h *History) joinByRole(server *Server, role mongo.Role, set string, hosts []string) {
	if role == mongo.Router {
		h.joinByName(server, "routers")
	}
	for _, host := range hosts {
		if set == "" {
			continue
		}
		h.joinByName(server, bounded.Clip("member "+set+"/"+host))
		// A member that has died may never answer a hello of its own.
		if peer := h.servers.Peek(wire.ParseMember(host)); peer != nil && !peer.identified && peer.replicaSet == "" {
			h.join(peer.Deployment(), server.Deployment())
		}
	}
}

// joinBySession takes two servers that one session has used. A session belongs to one client of one
// deployment, so they share their data. That is the only evidence until both have answered a hello.
func (h *History) joinBySession(earlier, server *Server) {
	if earlier != nil && (!earlier.identified || !server.identified) {
		h.join(server.Deployment(), earlier.Deployment())
	}
}

// joinByRelay looks for a write that is in flight to another server with the same request id and body, as
// on both sides of a proxy. It is the only evidence where there is neither a session nor a hello.
func (h *History) joinByRelay(call *Call) {
	server, request := call.conn.server, call.Request()
	if call.session != nil || call.conn.Logged() || !mongo.Writes(call.command, request.Body) {
		return
	}
	first := h.sessionless[request.ID]
	if first == nil || !bytes.Equal(first.Request().Body, request.Body) {
		h.sessionless[request.ID] = call
		return
	}
	// One client may send the same write to two servers. A proxy has another address, or else that of the first server.
	if from := call.conn.wire.Client.Addr(); from != first.conn.wire.Client.Addr() || from == first.conn.server.address.Addr() {
		h.join(server.Deployment(), first.conn.server.Deployment())
	}
}

func (h *History) joinByName(server *Server, name string) {
	if known := h.deployments.Get(name); known != nil {
		h.join(server.Deployment(), known.Current())
	} else {
		h.deployments.Put(name, server.Deployment())
	}
}

func (h *History) join(part, whole *Deployment) {
	if part != whole {
		part.joined, whole.identified = whole, whole.identified || part.identified
		h.emit(Event{Kind: Joined, Deployment: part})
	}
}
