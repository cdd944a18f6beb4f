package serverlog

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

func overLimit(l *line) {
	l.fail(l.resolve(0), wire.OverLimit, "")
}

// tlsReasons puts the errors of a failed handshake in words, by what they contain in lower case. The first that fits counts.
var tlsReasons = []struct{ text, reason string }{
	{"only allow ssl", "the client does not use TLS"},
	{"without ssl support", "the server does not use TLS"},
	{"no ssl certificate provided", "the client has no certificate"},
	{"alert unknown ca", "unknown certificate authority"},
	{"expired", "certificate expired"},
	{"certificate validation failed", "the server does not trust the client's certificate"},
	{"certificate", "bad certificate"},
	{"unsupported protocol", "no TLS version in common"},
	{"protocol version", "no TLS version in common"},
	{"no shared cipher", "no cipher in common"},
	{"sslhandshakefailed", "handshake failure"},
	{"v1 alert", "handshake failure"},
	{"v3 alert", "handshake failure"},
}

// receiveFailed reports a failed handshake. The same entry tells of any other error in reading from a client.
func receiveFailed(l *line) {
	m := l.resolve(l.conn)
	if c := m.conns[l.conn]; c != nil && c.announced {
		return
	}
	text := strings.ToLower(l.attr.Get("error").Raw)
	for _, known := range tlsReasons {
		if strings.Contains(text, known.text) {
			l.fail(m, wire.TLSFailed, known.reason)
			return
		}
	}
}

// fail reports a connection that never came to work.
func (l *line) fail(m *member, kind wire.TroubleKind, reason string) {
	client := l.client(l.remote())
	if c := m.conns[l.conn]; c != nil {
		client = c.Client
	}
	t := &wire.Trouble{Kind: kind, Side: wire.Server, Client: client, Server: m.address, Logged: true, Began: l.at, Reason: reason}
	m.logs.sink.Emit(wire.Event{Kind: wire.Troubled, At: l.at, Trouble: t})
}
