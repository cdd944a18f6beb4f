package rules

import (
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/state"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/plain"
)

var scramWarning = &Threshold{"warning_count", 3, "the number of extra logins below which the finding is only info"}

var redundantScram = &Rule{
	Name: "redundant-scram", Unit: "logins",
	Title: "A connection logs in again and again",
	Doc: "A login begins on a connection that is already logged in as that user. Each costs round trips, key derivation in " +
		"the client and a line in the server's log. The finding says whether they follow heartbeats, and gives the rate per hour.",
	Silent:     "A speculative login and its fallback, SCRAM's empty third step, a login after error 391 or logout, one as another user, and those between members.",
	Fix:        "Log in once, when the connection is opened. Update the driver, or keep its login step out of code that runs on open connections.",
	Thresholds: []*Threshold{scramWarning},
	needs:      needs{logs: true},
	start:      func(e *env) checker { return &scramChecker{env: e, groups: newGroups[scramFigures](e)} },
}

// memberUser is as whom the members of a deployment log in to each other, which nobody can change.
const memberUser = "__system@local"

type scramChecker struct {
	quiet
	*env
	groups groups[scramFigures]
}

type scramFigures struct{ afterHello int64 }

func (c *scramChecker) Exchange(op *state.Op) {
	if op.Login.Earlier == nil || op.Login.User == memberUser {
		return
	}
	afterHello := op.Kind == state.Hello || op.Conn.Previous == state.Hello && op.Conn.Source != wire.FromLog
	figures := c.groups.add(from(op.Conn).to(op.Conn), op.Asked(), nil, func() note {
		return note{
			text: fmt.Sprintf("login as %s%s, on a connection logged in since %s",
				op.Login.User, when(afterHello, " right after a hello"), op.Conn.Place(*op.Login.Earlier)),
			related: []wire.Position{*op.Login.Earlier},
		}
	})
	if afterHello {
		figures.afterHello++
	}
}

func (c *scramChecker) report(s *sheet) {
	for g := range c.groups.all {
		v := verdict{severity: finding.Info, metrics: metrics{"per_hour": c.perSecond(g.count) * 3600}}
		if c.reached(g.count, scramWarning) {
			v.severity = finding.Warning
		}
		v.summary = fmt.Sprintf("Logs in %s on connections that are already logged in as that user.", counted(g.count, "time"))
		if g.count > 2 && g.history.span() > 0 {
			pause := g.history.span() / time.Duration(g.count-1)
			v.summary += fmt.Sprintf(" That is one every %s, or %s an hour.", plain.Duration(pause), whole(3600/max(1e-6, pause.Seconds())))
		}
		if g.figures.afterHello*10 >= g.count*9 {
			v.cause = "after-hello"
			v.summary += " Each follows a hello: the heartbeat repeats the whole handshake."
			v.advice = "The driver's heartbeat runs the login step of a new connection. Update the driver, or make it log in " +
				"only when it opens a connection. Until then, a longer heartbeat interval cuts the cost."
		}
		s.add(g.where, &g.tally, v)
	}
}
