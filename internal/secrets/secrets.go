// Package secrets takes login payloads, passwords, secret parameters and stored
// credentials out of messages. It is the one place that knows where they are.
//
// It judges each document alone, so a reply is safe even if its request was not seen.
//
// It blanks:
//
//   - the payloads of saslStart and saslContinue and of their replies, also inside speculativeAuthenticate
//   - pwd in createUser and updateUser
//   - key and nonce in authenticate, and the same secrets in copydb and copydbSaslStart
//   - the value of a parameter in setParameter and setClusterParameter whose name speaks of a password, secret, token,
//     credential or key, the earlier value in the reply to setParameter, and passwords in the reply to getParameter
//   - the SCRAM storedKey and serverKey of a user, wherever they travel
package secrets

import (
	"bytes"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// placeholder stands for a secret of any length.
const placeholder = "***"

// commandSecrets lists the secret fields of each command.
var commandSecrets = []struct {
	command string
	fields  []string
}{
	{"saslStart", []string{"payload"}},
	{"saslContinue", []string{"payload"}},
	{"authenticate", []string{"key", "nonce"}},
	{"createUser", []string{"pwd"}},
	{"updateUser", []string{"pwd"}},
	{"copydbSaslStart", []string{"payload"}},
	{"copydb", []string{"payload", "key", "nonce"}},
}

// Mask returns a request's or a reply's body for display, with the string
// "***" for each secret. A body with none is returned as it is.
func Mask(body bsonx.Doc) bsonx.Doc {
	return hider(func(bsonx.Value) bsonx.Value { return bsonx.String(placeholder) }).hide(body)
}

// Blank returns a wire message for a capture file, with its secrets replaced.
// Types, user names and empty payloads stay, so the file still shows who logged
// in and in which steps. A message that cannot be read to its end is an error,
// since it might hold a secret anywhere.
func Blank(message []byte) ([]byte, error) { return wire.Edit(message, hider(blank).hide) }

func blank(secret bsonx.Value) bsonx.Value {
	if secret.Type != bsonx.TypeBinary {
		return bsonx.String(placeholder)
	}
	payload := secret.Data[5:]
	if len(payload) == 0 {
		return secret
	}
	return bsonx.Binary(0, []byte(userPrefix(payload)+placeholder))
}

// userPrefix returns the start of a SCRAM or PLAIN login, up to its nonce or password.
func userPrefix(payload []byte) string {
	text := string(payload)
	if parts := strings.SplitN(text, ",", 4); len(parts) == 4 && (parts[0] == "n" || parts[0] == "y") && strings.HasPrefix(parts[2], "n=") {
		return "n,," + parts[2] + ",r="
	}
	if parts := strings.SplitN(text, "\x00", 4); len(parts) == 3 && parts[0] == "" {
		return "\x00" + parts[1] + "\x00"
	}
	return ""
}

// hider returns what to put in a secret's place.
type hider func(secret bsonx.Value) bsonx.Value

func (h hider) hide(doc bsonx.Doc) bsonx.Doc {
	doc = h.hideLogin(doc)
	// Capitals are rare, so the first search is several times as fast as the second.
	if bytes.Contains(doc, []byte("Key\x00")) && bytes.Contains(doc, []byte("storedKey\x00")) {
		return h.hideCredentials(doc)
	}
	return doc
}

// hideLogin hides the secrets of a command or its reply, and of any that it wraps.
func (h hider) hideLogin(doc bsonx.Doc) bsonx.Doc {
	first, _ := bsonx.First(doc)
	var secret []string
	for _, entry := range commandSecrets {
		if len(first) == len(entry.command) && strings.EqualFold(first, entry.command) {
			secret = entry.fields
		}
	}
	if strings.EqualFold(first, "setParameter") || strings.EqualFold(first, "setClusterParameter") {
		return h.hideParameters(doc)
	}
	return bsonx.Rewrite(doc, func(name string, value bsonx.Value) bsonx.Value {
		switch {
		case slices.Contains(secret, name), name == "payload" && isLoginReply(doc), isParameterReply(doc, name, value):
			return h(value)
		case name == "speculativeAuthenticate", name == "$query", name == first && (name == "query" || name == "explain"):
			return within(value, h.hideLogin)
		}
		return value
	})
}

// isLoginReply tells a step of a login from a stored document, such as a chat message, with like names.
func isLoginReply(doc bsonx.Doc) bool {
	return bsonx.Has(doc, "conversationId") && (bsonx.Has(doc, "done") || bsonx.Has(doc, "ok")) && !bsonx.Has(doc, "_id")
}

// secretWords mark the name of a server parameter whose value is a secret.
var secretWords = []string{"password", "passwd", "pwd", "passphrase", "secret", "token", "credential", "key"}

// hideParameters hides the values of server parameters, at any depth, that their names show to be secret.
func (h hider) hideParameters(doc bsonx.Doc) bsonx.Doc {
	return bsonx.Rewrite(doc, func(name string, value bsonx.Value) bsonx.Value {
		lower := strings.ToLower(name)
		switch {
		case name == "$clusterTime":
			return value
		case mayBeSecret(value) && slices.ContainsFunc(secretWords, func(word string) bool { return strings.Contains(lower, word) }):
			return h(value)
		}
		return within(value, h.hideParameters)
	})
}

// isParameterReply reports whether a field is a password in the reply to getParameter, or the earlier
// value in that to setParameter, which does not say of which parameter.
func isParameterReply(doc bsonx.Doc, name string, value bsonx.Value) bool {
	return (name == "was" && value.Type != bsonx.TypeDocument || strings.HasSuffix(name, "Password")) && mayBeSecret(value) &&
		bsonx.Has(doc, "ok") && !bsonx.Has(doc, "_id")
}

// mayBeSecret is false for a number or a switch, such as the lifetime of a token.
func mayBeSecret(value bsonx.Value) bool {
	return value.Type == bsonx.TypeString || value.Type == bsonx.TypeBinary || bsonx.Nested(value) != nil
}

// hideCredentials hides SCRAM keys at any depth. They travel in usersInfo, in
// reads and restores of system.users, and in the oplog.
func (h hider) hideCredentials(doc bsonx.Doc) bsonx.Doc {
	return bsonx.Rewrite(doc, func(name string, value bsonx.Value) bsonx.Value {
		if (name == "storedKey" || name == "serverKey") && bsonx.Has(doc, "iterationCount") {
			return h(value)
		}
		return within(value, h.hideCredentials)
	})
}

// within applies hide to a document or an array, and returns any other value as it is.
func within(value bsonx.Value, hide func(bsonx.Doc) bsonx.Doc) bsonx.Value {
	if bsonx.Nested(value) != nil {
		value.Data = hide(value.Data)
	}
	return value
}
