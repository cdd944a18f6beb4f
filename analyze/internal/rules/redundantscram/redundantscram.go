// Package redundantscram is the rule redundant-scram: a connection logs in again and again.
package redundantscram

import (
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

var scramWarning = rule.NewThreshold("warning_count", 3, "the number of extra logins below which the finding is only info")

// Rule is redundant-scram.
var Rule = &rule.Rule{
	Name: "redundant-scram", Unit: "logins",
	Title: "A connection logs in again and again",
	Doc: "A login begins on a connection that is already logged in as that user. Each costs round trips, key derivation in " +
		"the client and a line in the server's log. The finding says whether they follow heartbeats, and gives the rate per hour.",
	Silent:     "A speculative login and its fallback, SCRAM's empty third step, a login after error 391 or logout, one as another user, and those between members.",
	Fix:        "Log in once, when the connection is opened. Update the driver, or keep its login step out of code that runs on open connections.",
	Thresholds: []*rule.Threshold{scramWarning},
	Input:      rule.Input{Logins: true, Logs: true},
	Start:      start,
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{Pass: p, groups: rule.NewGroups[figures](p), lastHello: rule.NewPerConn[int64](p)}
	rule.On(p, rule.Ended, c.ended)
	return c
}

// memberUser is the user as which the members of a deployment log in to each other. Their logins cannot be configured.
const memberUser = "__system@local"

type checker struct {
	*rule.Pass
	groups rule.Groups[figures]
	// lastHello holds the number of each open connection's latest hello among its requests, or 0.
	lastHello *rule.PerConn[int64]
}

type figures struct{ afterHello int64 }

func (c *checker) ended(op *history.Op) {
	conn, login := op.Conn(), op.Login()
	if op.Command().Has(mongo.Greets) && !conn.Logged() {
		*c.lastHello.Of(conn) = conn.Requests()
	}
	if !login.Repeated || login.User == memberUser || conn.Internal() {
		return
	}
	hello := *c.lastHello.Of(conn)
	afterHello := hello > 0 && conn.Requests()-hello <= 1
	f := c.groups.Add(rule.From(conn).To(conn), op.Asked(), func() rule.Note {
		return rule.Note{
			Text: fmt.Sprintf("login as %s%s, on a connection logged in since %s",
				login.User, words.When(afterHello, " right after a hello"), conn.Seen(login.Earlier)),
			Related: []wire.Position{login.Earlier},
		}
	})
	if afterHello {
		f.afterHello++
	}
}

func (c *checker) Report(s *rule.Sheet) {
	for g := range c.groups.All {
		v := rule.Verdict{Severity: finding.Info, Metrics: rule.Metrics{"per_hour": c.PerSecond(g.Count) * 3600}}
		if c.Reached(g.Count, scramWarning) {
			v.Severity = finding.Warning
		}
		v.Summary = fmt.Sprintf("Logs in %s on connections that are already logged in as that user.", words.Counted(g.Count, "time"))
		if g.Count > 2 && g.Times.Span() > 0 {
			pause := g.Times.Span() / time.Duration(g.Count-1)
			v.Summary += fmt.Sprintf(" That is one every %s, or %s an hour.", words.Duration(pause), words.Whole(3600/max(1e-6, pause.Seconds())))
		}
		if g.Figures.afterHello*10 >= g.Count*9 {
			v.Cause = "after-hello"
			v.Summary += " Each follows a hello: the heartbeat repeats the whole handshake."
			v.Advice = "The driver's heartbeat runs the login step of a new connection. Update the driver, or make it log in " +
				"only when it opens a connection. Until then, a longer heartbeat interval cuts the cost."
		}
		s.Add(g.Where, &g.Tally, v)
	}
}
