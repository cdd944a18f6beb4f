// Package tlsread opens captured TLS 1.2 and 1.3 with the secrets of a key log.
//
// The Java agent extract-tls-secrets writes the usual lines for TLS 1.3. For TLS 1.2 it writes RSA Session-ID:…
// Master-Key:…, and mongod's handshakes do not show that id. Those secrets are tried on each handshake, so they open it
// all the same.
package tlsread

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSessions is how many of the most recent sessions' secrets are kept.
const MaxSessions = 1 << 20

// secrets are those of one session.
type secrets struct {
	master  []byte    // TLS 1.2
	traffic [2][]byte // TLS 1.3, by side
}

// Keys holds secrets for any number of sessions on one goroutine. The zero value is empty.
type Keys struct {
	// Refresh, if set, is called before a secret is declared missing.
	Refresh func()
	// Overflowed is set once secrets were dropped to keep to [MaxSessions].
	Overflowed bool

	// sessions is by client random, and by the hash of what resumes a TLS 1.2 session.
	sessions map[[32]byte]*secrets
	order    [][32]byte
	masters  masters
	// plain is the buffer that every session decrypts into.
	plain []byte
}

// Add reads a key log in the format of SSLKEYLOGFILE. It counts the lines that
// are in that format, and the others that are neither blank nor comments.
func (k *Keys) Add(text []byte) (valid, foreign int) {
	text, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	for line := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		switch words := bytes.Fields(line); {
		case len(words) == 0 || words[0][0] == '#':
		case len(words) >= 3 && (k.addLine(string(words[0]), words[1], words[2]) || string(words[0]) == "RSA" && k.addSession(words[1], words[2])):
			valid++
		default:
			foreign++
		}
	}
	return valid, foreign
}

func (k *Keys) addLine(label string, randomHex, secretHex []byte) bool {
	random, randomErr := hex.AppendDecode(nil, randomHex)
	secret, secretErr := hex.AppendDecode(nil, secretHex)
	if randomErr != nil || secretErr != nil || len(random) != 32 || len(secret) != 32 && len(secret) != 48 {
		return false
	}
	switch label {
	case "CLIENT_RANDOM":
		k.entry([32]byte(random)).master = secret
	case "CLIENT_TRAFFIC_SECRET_0":
		k.entry([32]byte(random)).traffic[Client] = secret
	case "SERVER_TRAFFIC_SECRET_0":
		k.entry([32]byte(random)).traffic[Server] = secret
	}
	return true
}

// addSession takes the rest of "RSA Session-ID:hex Master-Key:hex", which is written for any key exchange of TLS 1.2.
func (k *Keys) addSession(idWord, masterWord []byte) bool {
	idHex, hasID := bytes.CutPrefix(idWord, []byte("Session-ID:"))
	masterHex, hasMaster := bytes.CutPrefix(masterWord, []byte("Master-Key:"))
	id, idErr := hex.AppendDecode(nil, idHex)
	master, masterErr := hex.AppendDecode(nil, masterHex)
	if !hasID || !hasMaster || idErr != nil || masterErr != nil || len(master) != 48 {
		return false
	}
	if k.remember(id, master); !k.masters.add(master) {
		k.Overflowed = true
	}
	return true
}

// Empty reports whether no secret is known.
func (k *Keys) Empty() bool { return len(k.sessions) == 0 && len(k.masters.list) == 0 }

func (k *Keys) entry(id [32]byte) *secrets {
	if s := k.sessions[id]; s != nil {
		return s
	}
	if k.sessions == nil {
		k.sessions = map[[32]byte]*secrets{}
	}
	if len(k.order) == MaxSessions {
		delete(k.sessions, k.order[0])
		k.order, k.Overflowed = k.order[1:], true
	}
	s := &secrets{}
	k.sessions[id], k.order = s, append(k.order, id)
	return s
}

func (k *Keys) find(id [32]byte) secrets {
	if s := k.sessions[id]; s != nil {
		return *s
	}
	return secrets{}
}

// remember files a master secret under a session id or ticket, because some
// libraries log nothing when they resume a TLS 1.2 session.
func (k *Keys) remember(handle, master []byte) {
	if len(handle) > 0 {
		k.entry(sha256.Sum256(handle)).master = master
	}
}

func (k *Keys) recall(handle []byte) []byte { return k.find(sha256.Sum256(handle)).master }
