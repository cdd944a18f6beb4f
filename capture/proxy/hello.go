package proxy

import (
	"bytes"
	"net/netip"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// maxHelloSize is far above any hello reply. Larger replies pass unexamined.
const maxHelloSize = 64 << 10

// rewriteReply puts the proxy's addresses in a hello reply from m, so that a
// driver which reached the proxy at local stays on it. It returns any other reply as it is.
func (p *Proxy) rewriteReply(reply []byte, m *member, local netip.Addr) []byte {
	if len(reply) > maxHelloSize || wire.ParseHeader(reply).Op != wire.OpCompressed && !bytes.Contains(reply, []byte("setName\x00")) {
		return reply
	}
	rewritten, err := wire.Edit(reply, func(doc bsonx.Doc) bsonx.Doc {
		if !bsonx.Has(doc, "setName") || !bsonx.Has(doc, "maxWireVersion") {
			return doc
		}
		p.learnMembers(doc, m)
		return mongo.RewriteMembers(doc, func(address string) string { return p.standIn(address, local) })
	})
	if err != nil {
		return reply
	}
	return rewritten
}

// learnMembers listens for the members that m's hello names.
func (p *Proxy) learnMembers(hello bsonx.Doc, m *member) {
	// A lone member in a container, or one behind a forwarded port, goes by a
	// name that may not resolve here. The way to it is known to work.
	if me, ok := bsonx.Get(hello, "me").StringValueOK(); ok && (p.upstream.direct || bsonx.Len(bsonx.Nested(bsonx.Get(hello, "hosts"))) == 1) {
		p.alias(memberName(me), m)
	}
	var names []string
	mongo.RewriteMembers(hello, func(address string) string {
		names = append(names, memberName(address))
		return address
	})
	if err := p.addMembers(names); err != nil {
		p.fail(err)
	}
}
