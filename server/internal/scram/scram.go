// Package scram is the server's side of MongoDB's SCRAM logins.
package scram

import (
	"crypto/md5"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"errors"

	"github.com/xdg-go/scram"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// The mechanisms.
const (
	SHA1   = "SCRAM-SHA-1"
	SHA256 = "SCRAM-SHA-256"
)

// Mechanisms lists all that there are.
var Mechanisms = []string{SHA1, SHA256}

// ErrFailed is all that a client learns of why its login failed.
var ErrFailed = errs.New(mongo.AuthenticationFailed, "Authentication failed.")

// settings are MongoDB's defaults.
var settings = map[string]struct {
	hash                 scram.HashGeneratorFcn
	iterations, saltSize int
}{
	SHA1:   {scram.SHA1, 10_000, 16},
	SHA256: {scram.SHA256, 15_000, 28},
}

// Digest is what SCRAM-SHA-1 uses in place of a password.
func Digest(user, password string) string {
	sum := md5.Sum([]byte(user + ":mongo:" + password))
	return hex.EncodeToString(sum[:])
}

// Derive returns the credentials field of a user document. It takes some milliseconds.
func Derive(user, password string, mechanisms []string) (bsonx.Doc, error) {
	if password == "" {
		return nil, errs.New(mongo.BadValue, "Password cannot be empty")
	}
	return derive(map[string]string{SHA1: Digest(user, password), SHA256: password}, mechanisms)
}

// DeriveFromDigest is [Derive] for a client that sent a [Digest], which serves SCRAM-SHA-1 alone.
func DeriveFromDigest(digest string, mechanisms []string) (bsonx.Doc, error) {
	return derive(map[string]string{SHA1: digest}, mechanisms)
}

func derive(secrets map[string]string, mechanisms []string) (bsonx.Doc, error) {
	var credentials bsonx.Builder
	for _, mechanism := range mechanisms {
		setting, known := settings[mechanism]
		if !known {
			return nil, errs.New(mongo.BadValue, "Unknown auth mechanism '%s'", mechanism)
		}
		if secrets[mechanism] == "" {
			return nil, errs.New(mongo.BadValue, "Use of %s requires undigested passwords", mechanism)
		}
		client, err := setting.hash.NewClient("", secrets[mechanism], "")
		if err != nil {
			// The library's error quotes the password.
			return nil, errs.New(mongo.BadValue, "the password holds a character that SASLprep prohibits")
		}
		salt := make([]byte, setting.saltSize)
		rand.Read(salt)
		keys, err := client.GetStoredCredentialsWithError(scram.KeyFactors{Salt: string(salt), Iters: setting.iterations})
		if err != nil {
			return nil, err
		}
		var entry bsonx.Builder
		entry.Add("iterationCount", bsonx.Int32(int32(setting.iterations))).Add("salt", encode(salt))
		entry.Add("storedKey", encode(keys.StoredKey)).Add("serverKey", encode(keys.ServerKey))
		credentials.Add(mechanism, entry.Document())
	}
	return credentials.Doc(), nil
}

func encode(data []byte) bsonx.Value { return bsonx.String(base64.StdEncoding.EncodeToString(data)) }

// Conversation is one login.
type Conversation struct {
	steps *scram.ServerConversation
}

// Begin starts a login. The function returns a user's credentials field, or nil.
func Begin(mechanism string, credentialsOf func(user string) bsonx.Doc) (*Conversation, error) {
	setting, known := settings[mechanism]
	if !known {
		return nil, errs.New(mongo.MechanismUnavailable, "Received authentication for mechanism %s which is not enabled", mechanism)
	}
	server, err := setting.hash.NewServer(func(user string) (scram.StoredCredentials, error) {
		return stored(bsonx.Nested(bsonx.Get(credentialsOf(user), mechanism)))
	})
	if err != nil {
		return nil, err
	}
	return &Conversation{steps: server.NewConversation()}, nil
}

func stored(entry bsonx.Doc) (scram.StoredCredentials, error) {
	var failure error
	decode := func(name string) []byte {
		data, err := base64.StdEncoding.DecodeString(bsonx.Text(bsonx.Get(entry, name)))
		if err != nil || len(data) == 0 {
			failure = errors.New("no such credentials")
		}
		return data
	}
	iterations, _ := bsonx.Int(bsonx.Get(entry, "iterationCount"))
	keys := scram.StoredCredentials{
		KeyFactors: scram.KeyFactors{Salt: string(decode("salt")), Iters: int(iterations)},
		StoredKey:  decode("storedKey"),
		ServerKey:  decode("serverKey"),
	}
	return keys, failure
}

// Step answers the client's next message. After an error the conversation is over.
func (c *Conversation) Step(payload []byte) ([]byte, error) {
	reply, err := c.steps.Step(string(payload))
	if err != nil {
		return nil, ErrFailed
	}
	return []byte(reply), nil
}

// Proven reports whether the client has shown that it knows the password.
func (c *Conversation) Proven() bool { return c.steps.Valid() }
