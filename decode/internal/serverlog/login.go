package serverlog

import (
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

const idUnifiedLogin = 5286306

var replyOK = replyOf(0, "", "")

// login is what the entry at the end of a login says, under the names of any version.
type login struct {
	user, db, mechanism, failure string
	speculative                  bool
	took                         time.Duration
}

func readLogin(attr gjson.Result, verbatim bool) login {
	var l login
	attr.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "user", "principalName":
			if l.user = value.Str; value.IsObject() {
				l.user, l.db = value.Get("user").Str, value.Get("db").Str
			}
		case "db", "authenticationDatabase":
			l.db = value.Str
		case "mechanism":
			l.mechanism = value.Str
		case "speculative", "isSpeculative":
			l.speculative = value.Bool()
		case "error", "result":
			if value.IsObject() {
				l.failure = value.Get("codeName").Str + ": " + value.Get("errmsg").Str
			} else if value.Type == gjson.String {
				l.failure = value.Str
			}
		case "metrics":
			l.took = duration(value.Get("conversation_duration.micros"), time.Microsecond)
			return !verbatim // the client's document follows, and is long
		}
		return true
	})
	return l
}

func loggedIn(l *line) {
	if l.conn == 0 {
		return
	}
	c, attempt := l.connection(), readLogin(l.attr, l.verbatim)
	// A logout leaves no line, and nor does a token's expiry. But the server warns of a login that follows neither.
	excused := c.loggedIn && (!c.repeating && (l.marksRepeats || l.id == idUnifiedLogin) || attempt.mechanism == "MONGODB-OIDC")
	c.loggedIn, c.repeating = true, false
	c.login(l, attempt, excused, replyOK)
}

func loginRepeated(l *line) {
	if c := l.resolve(l.conn).conns[l.conn]; c != nil {
		c.repeating = true
	}
	l.marksRepeats = true
}

func noteVersion(l *line) {
	version := l.attr.Get("buildInfo.version").Str
	l.marksRepeats = version != "" && !strings.HasPrefix(version, "4.")
}

func loginFailed(l *line) {
	attempt := readLogin(l.attr, l.verbatim)
	// The client is not told when the guess in its handshake fails at the first step, and goes on to log in properly.
	guess := attempt.speculative && !strings.HasPrefix(attempt.failure, "AuthenticationFailed")
	if l.conn == 0 || guess || strings.HasPrefix(attempt.failure, "AuthenticationAbandoned") {
		return
	}
	l.connection().login(l, attempt, false, replyOf(mongo.AuthenticationFailed, "AuthenticationFailed", attempt.failure))
}

// login sends the whole conversation as one exchange.
func (c *connection) login(l *line, attempt login, afterLogout bool, reply []byte) {
	command := "saslStart"
	if attempt.mechanism == "MONGODB-X509" {
		command = "authenticate"
	}
	request := bsoncore.AppendInt32Element(make([]byte, 4, 112), command, 1)
	request = bsoncore.AppendStringElement(request, "mechanism", attempt.mechanism)
	request = bsoncore.AppendStringElement(request, "user", attempt.user)
	if afterLogout {
		request = bsoncore.AppendBooleanElement(request, "afterLogout", true)
	}
	x := c.exchange(l.at, bsonx.End(bsoncore.AppendStringElement(request, "$db", attempt.db), 0), reply)
	x.Request.At.Time = l.at.Time.Add(-attempt.took)
	c.send(x)
}

// duration reads a count of units, within what can be true.
func duration(count gjson.Result, unit time.Duration) time.Duration {
	const year = 365 * 24 * time.Hour
	return time.Duration(max(0, min(count.Int(), int64(year/unit)))) * unit
}
