package proxy

import (
	"bytes"
	"net/netip"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// maxHelloSize is far above any hello reply. Larger replies pass unexamined.
const maxHelloSize = 64 << 10

// addressFields are the fields of a hello reply from which drivers learn of members.
var addressFields = map[string]bool{"hosts": true, "passives": true, "arbiters": true, "primary": true, "me": true}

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
		return mapAddresses(doc, func(name string) (string, bool) { return p.standIn(name, local) })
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
	mapAddresses(hello, func(name string) (string, bool) {
		names = append(names, name)
		return "", false
	})
	if err := p.addMembers(names); err != nil {
		p.fail(err)
	}
}

// mapAddresses returns hello with the member addresses for which replace has another.
func mapAddresses(hello bsonx.Doc, replace func(name string) (string, bool)) bsonx.Doc {
	one := func(_ string, address bsonx.Value) bsonx.Value {
		if address.Type == bsonx.TypeString {
			if other, ok := replace(memberName(address.StringValue())); ok {
				return bsonx.String(other)
			}
		}
		return address
	}
	return bsonx.Rewrite(hello, func(name string, value bsonx.Value) bsonx.Value {
		switch {
		case !addressFields[name]:
			return value
		case value.Type == bsonx.TypeArray:
			return bsonx.Value{Type: value.Type, Data: bsonx.Rewrite(value.Data, one)}
		}
		return one(name, value)
	})
}
