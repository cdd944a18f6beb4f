package history

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// maxUsers bounds the users of one connection. Servers before 5.0 allowed several.
const maxUsers = 8

// Login is the part that an operation played in a login.
type Login struct {
	// User is "name@database". The name is empty where the input hides it.
	User                string
	Begun, Done, Failed bool
	// First is set if no user was logged in on the connection before this step.
	First bool
	// Repeated is set on a login that is begun although the connection is
	// logged in as that user. Earlier is then where that first login ended.
	Repeated bool
	Earlier  wire.Position
}

// Login is the zero Login unless the operation is a step of a login. A hello
// is one only if the server took up the speculative login that it carried.
func (op *Op) Login() Login {
	if op.login == nil {
		return Login{}
	}
	return *op.login
}

// logins is the state of one connection's logins.
type logins struct {
	// attempt is the user of the conversation under way, if any.
	attempt string
	users   []loggedIn
}

type loggedIn struct {
	user string
	at   wire.Position
}

func (l *logins) follow(op *Op) {
	request, reply := op.Request().Body, op.Reply().Body
	afterLogout := op.conn.Logged() && bsonx.Truthy(bsonx.Get(request, "afterLogout"))
	if op.command.Name == "logout" || afterLogout || op.Code() == mongo.ReauthenticationRequired {
		l.users = nil
	}
	begins := op.command.Has(mongo.BeginsLogin)
	if op.command.Has(mongo.Greets) && !op.Continuation() {
		// If the server does not answer a speculative login, the driver falls back to an ordinary one.
		request = bsonx.Nested(bsonx.Get(request, "speculativeAuthenticate"))
		reply = bsonx.Nested(bsonx.Get(reply, "speculativeAuthenticate"))
		begins = request != nil && reply != nil
	}
	if !begins && op.command.Name != "saslContinue" {
		return
	}
	op.login = &Login{First: len(l.users) == 0}
	if begins {
		l.begin(op, request)
	}
	op.login.User = l.attempt
	if op.Ending() == wire.Answered {
		l.conclude(op, request, reply)
	}
}

func (l *logins) begin(op *Op, request bsonx.Doc) {
	db := cmp.Or(bsonx.Text(bsonx.Get(request, "db")), op.Namespace().DB)
	l.attempt = bounded.Clip(userOf(request) + "@" + db)
	op.login.Begun = true
	if i := l.find(l.attempt); i >= 0 && !op.Request().Partial {
		op.login.Repeated, op.login.Earlier = true, l.users[i].at
	}
}

func (l *logins) conclude(op *Op, request, reply bsonx.Doc) {
	command, _ := bsonx.First(request)
	switch {
	case !op.Reply().OK:
		op.login.Failed = true
	case bsonx.Truthy(bsonx.Get(reply, "done")), command == "authenticate", op.conn.Logged():
		op.login.Done = true
		if l.attempt != "" && l.find(l.attempt) < 0 && len(l.users) < maxUsers {
			l.users = append(l.users, loggedIn{l.attempt, op.Reply().At})
		}
	default:
		return
	}
	l.attempt = ""
}

func (l *logins) find(user string) int {
	return slices.IndexFunc(l.users, func(u loggedIn) bool { return u.user == user })
}

// userOf reads the user's name from the first step of a login, and never more of its payload.
func userOf(request bsonx.Doc) string {
	if user := bsonx.Text(bsonx.Get(request, "user")); user != "" {
		return user
	}
	_, payload, _ := bsonx.Get(request, "payload").BinaryOK()
	switch mechanism := bsonx.Text(bsonx.Get(request, "mechanism")); mechanism {
	case "SCRAM-SHA-1", "SCRAM-SHA-256":
		_, rest, _ := bytes.Cut(payload, []byte(",n="))
		name, _, _ := bytes.Cut(rest, []byte(","))
		return string(name)
	case "PLAIN":
		if parts := bytes.SplitN(payload, []byte{0}, 3); len(parts) == 3 {
			return string(parts[1])
		}
	}
	return ""
}
