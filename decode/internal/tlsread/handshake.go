package tlsread

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"

	"golang.org/x/crypto/cryptobyte"
)

// The handshake messages and extensions that matter here.
const (
	clientHello      = 1
	serverHello      = 2
	newSessionTicket = 4

	extensionALPN     = 16
	extensionTicket   = 35
	extensionVersions = 43
)

const (
	// maxHandshakeMessage is above any certificate chain.
	maxHandshakeMessage = 1 << 18
	// maxFinished is above the record that ends a TLS 1.2 handshake.
	maxFinished = 128
)

// The reasons why a session cannot be opened, beside an unsupported cipher.
var (
	ErrNoKey       = errors.New("the key log has no secrets for them")
	ErrWrongKey    = errors.New("the secrets in the key log do not open them")
	ErrNoHandshake = errors.New("their handshake is not in the capture, so no key log can open them")
)

// hello is a ClientHello or a ServerHello.
type hello struct {
	random, sessionID []byte
	// ticket is the one that the client offers, or that the server grants.
	ticket         []byte
	version, suite uint16
	web            bool
}

// handshake gathers the plain part of a handshake.
type handshake struct {
	hellos  [2]hello
	partial [2][]byte
	// over is set once a side's plain messages can no longer be followed.
	over [2]bool
	// finished is the first record that finisher sealed in TLS 1.2, on which a master secret can be tried.
	finished []byte
	finisher Side
}

func (h *handshake) write(side Side, fragment []byte) {
	if h.over[side] {
		return
	}
	rest := cryptobyte.String(append(h.partial[side], fragment...))
	for {
		var kind uint8
		var body cryptobyte.String
		message := rest
		if !message.ReadUint8(&kind) || !message.ReadUint24LengthPrefixed(&body) {
			break
		}
		h.read(side, kind, body)
		rest = message
	}
	if h.partial[side] = rest; len(rest) == 0 {
		h.partial[side] = nil
	} else if len(rest) > maxHandshakeMessage {
		h.stop(side)
	}
}

func (h *handshake) stop(side Side) { h.over[side], h.partial[side] = true, nil }

// read keeps the last hello of each side, which after a HelloRetryRequest is the one in force.
func (h *handshake) read(side Side, kind uint8, body cryptobyte.String) {
	var ticket cryptobyte.String
	switch {
	case side == Client && kind == clientHello, side == Server && kind == serverHello:
		h.hellos[side] = parseHello(side, body)
	case side == Server && kind == newSessionTicket && body.Skip(4) && body.ReadUint16LengthPrefixed(&ticket):
		h.hellos[Server].ticket = bytes.Clone(ticket)
	}
}

func parseHello(side Side, body cryptobyte.String) hello {
	var h hello
	var random []byte
	var sessionID, ignored, extensions cryptobyte.String
	ok := body.ReadUint16(&h.version) && body.ReadBytes(&random, 32) && body.ReadUint8LengthPrefixed(&sessionID)
	if side == Client {
		ok = ok && body.ReadUint16LengthPrefixed(&ignored) && body.ReadUint8LengthPrefixed(&ignored)
	} else {
		ok = ok && body.ReadUint16(&h.suite) && body.Skip(1)
	}
	if !ok {
		return hello{}
	}
	h.random, h.sessionID = bytes.Clone(random), bytes.Clone(sessionID)
	body.ReadUint16LengthPrefixed(&extensions)
	var kind uint16
	var value cryptobyte.String
	for extensions.ReadUint16(&kind) && extensions.ReadUint16LengthPrefixed(&value) {
		switch {
		case kind == extensionVersions && side == Server:
			value.ReadUint16(&h.version)
		case kind == extensionTicket:
			h.ticket = bytes.Clone(value)
		case kind == extensionALPN:
			h.web = bytes.Contains(value, []byte("\x02h2")) || bytes.Contains(value, []byte("http/1."))
		}
	}
	return h
}

func (h *handshake) isTLS13() bool { return h.hellos[Server].version == tls.VersionTLS13 }

// deriveKeys returns the keys of both sides' application data.
func (h *handshake) deriveKeys(keys *Keys) (derived [2]*recordKey, err error) {
	client, server := &h.hellos[Client], &h.hellos[Server]
	if client.random == nil || server.random == nil {
		return derived, ErrNoHandshake
	}
	suite := suites[server.suite]
	if suite == nil {
		return derived, fmt.Errorf("they use %s, and only AES-GCM and ChaCha20 can be opened", tls.CipherSuiteName(server.suite))
	}
	found := keys.find([32]byte(client.random))
	if h.isTLS13() {
		if found.traffic[Client] == nil || found.traffic[Server] == nil {
			return derived, ErrNoKey
		}
		return [2]*recordKey{suite.key13(found.traffic[Client]), suite.key13(found.traffic[Server])}, nil
	}
	master := found.master
	if resumed := bytes.Equal(client.sessionID, server.sessionID); master == nil && resumed {
		if master = keys.recall(client.ticket); master == nil {
			master = keys.recall(client.sessionID)
		}
	}
	if master == nil {
		master = keys.recall(server.sessionID)
	}
	if master == nil && h.finished != nil {
		master = keys.masters.search(func(master []byte) bool {
			_, ok := suite.keys12(master, client.random, server.random)[h.finisher].open(nil, h.finished, 0)
			return ok
		})
	}
	if master == nil {
		return derived, ErrNoKey
	}
	keys.remember(server.sessionID, master)
	keys.remember(server.ticket, master)
	return suite.keys12(master, client.random, server.random), nil
}
