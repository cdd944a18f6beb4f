package command

import (
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/scram"
)

// login is a SCRAM conversation under way.
type login struct {
	*scram.Conversation
	user *user
	// skipEmpty ends the conversation with the proof, and not a step later.
	skipEmpty bool
}

var errNoConnection = errs.New(mongo.IllegalOperation, "there is no login for a call in process")

func (c *call) saslStart() error {
	if c.Conn == nil {
		return errNoConnection
	}
	reply, err := c.beginLogin(c.db, c.Body)
	c.addAll(reply)
	return err
}

// beginLogin answers a saslStart, which may be a part of a hello.
func (c *call) beginLogin(db string, start bsonx.Doc) (_ bsonx.Doc, err error) {
	l := &login{skipEmpty: bsonx.Truthy(bsonx.Path(start, "options.skipEmptyExchange"))}
	c.Conn.login = nil
	// The user is looked up in this first step, while db is still the request's.
	l.Conversation, err = scram.Begin(bsonx.Text(bsonx.Get(start, "mechanism")), func(name string) bsonx.Doc {
		if l.user = c.engine.users.find(db, name); l.user == nil {
			return nil
		}
		return l.user.credentials()
	})
	if err != nil {
		return nil, err
	}
	challenge, err := l.Step(payload(start))
	if err != nil {
		return nil, err
	}
	c.Conn.login = l
	return loginReply(challenge, false), nil
}

func (c *call) saslContinue() (err error) {
	if c.Conn == nil {
		return errNoConnection
	}
	l := c.Conn.login
	if l == nil {
		return errs.New(mongo.ProtocolError, "saslContinue must follow saslStart")
	}
	c.Conn.login = nil
	var signature []byte
	if !l.Proven() {
		if signature, err = l.Step(payload(c.Body)); err != nil || !l.Proven() {
			return scram.ErrFailed
		}
		if !l.skipEmpty {
			c.Conn.login = l
			c.addAll(loginReply(signature, false))
			return nil
		}
	}
	c.Conn.user = l.user
	c.addAll(loginReply(signature, true))
	return nil
}

func payload(request bsonx.Doc) []byte {
	_, data, _ := bsonx.Get(request, "payload").BinaryOK()
	return data
}

func loginReply(payload []byte, done bool) bsonx.Doc {
	return bsoncore.NewDocumentBuilder().AppendInt32("conversationId", 1).
		AppendBoolean("done", done).AppendBinary("payload", 0, payload).Build()
}

func (c *call) logout() error {
	if c.Conn != nil {
		c.Conn.user = nil
	}
	return nil
}

func (c *call) connectionStatus() error {
	names, roles := bsonx.Array(), bsonx.Array()
	if c.Conn != nil {
		if u := c.engine.users.current(c.Conn.user); u != nil {
			names = bsonx.Array(begin("user", u.field("user")).Add("db", u.field("db")).Document())
			roles = u.field("roles")
		}
	}
	var info bsonx.Builder
	info.Add("authenticatedUsers", names).Add("authenticatedUserRoles", roles)
	if c.fields.bool("showPrivileges") {
		// Tools fall back on this list only when they are refused, and no user is.
		info.Add("authenticatedUserPrivileges", bsonx.Array())
	}
	c.add("authInfo", info.Document())
	return nil
}
