package loginfailure

import (
	"fmt"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// The causes.
const (
	changed     = "changed"
	unknownUser = "unknown-user"
	mechanism   = "mechanism"
	credentials = "credentials"
)

func isSCRAM(op *history.Op) bool {
	return strings.HasPrefix(bsonx.Text(bsonx.Get(op.Request().Body, "mechanism")), "SCRAM")
}

// as is " as name@database", or empty where the input hides the name.
func as(user string) string {
	return words.When(user != "" && !strings.HasPrefix(user, "@"), " as %s", user)
}

func (c *checker) verdict(g *rule.Group[figures], s *streak) rule.Verdict {
	f, user := &g.Figures, g.Detail
	v := rule.Verdict{Severity: finding.Warning, Cause: f.cause}
	var why string
	switch other, _ := c.accepted.Get(anyone(user)); {
	case s.change != nil:
		v.Cause, why = changed, fmt.Sprintf("At %s, %s.", words.Clock(s.change.At.Time), s.change)
		v.Advice = "Give the client the new password, or set the old one again. Connections that are logged in go on working, and fail when they reconnect."
		if s.change.Command != "updateUser" {
			v.Advice = "Create the user again, or give the client another."
		}
		v.Story = []rule.Moment{s.change.Moment()}
	case f.cause == unknownUser:
		why = "The server does not know that user in that database, or not with that mechanism."
		v.Advice = "Check the user's name and the client's authSource, or create the user."
	case f.cause == mechanism:
		why, v.Advice = "The server does not offer the mechanism that the client asks for.", "Remove authMechanism from the client's URI, or enable it for the server and the user."
	case s.worked.Conn != nil:
		why = fmt.Sprintf("The same login worked at %s: the password has changed since, or some of its processes hold another.", words.Clock(s.worked.Time))
		v.Advice = "Give the client the user's current password. Connections that are logged in go on working, and fail when they reconnect."
	case other.Time.After(f.first.Time) && whereOf(other.Conn, user) != g.Where:
		why, v.Advice = "Another client logs in as that user meanwhile, so these credentials are wrong or out of date.", "Give the client the user's current password."
	default:
		why = "The server does not accept the client's credentials."
	}
	v.Story = append(v.Story, rule.Moment{At: f.first, Text: fmt.Sprintf("logins%s from %s begin to be refused", as(user), f.Clients())})
	later, _ := c.accepted.Get(g.Where)
	recovered := later.Time.After(f.last.Time) && later.Conn.Client() == f.last.Conn.Client()
	v.Summary = words.Sentences(
		fmt.Sprintf("%s%s from %s %s refused, since %s.", words.Counted(g.Count, "login"), as(user), f.Clients(), words.Verb(g.Count, "was", "were"), words.Clock(g.Times.First)),
		why, words.When(recovered, "One succeeded after the last refusal, at %s.", words.Clock(later.Time)))
	return v
}
