// Package loginfailure is the rule login-failure: a server keeps refusing a user's logins.
package loginfailure

import (
	"cmp"
	"net/netip"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/changes"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

var loginAttempts = rule.NewThreshold("attempts", 3, "how many attempts in a row must fail; the logins from one address within a second are one attempt")

// Rule is login-failure.
var Rule = &rule.Rule{
	Name: "login-failure", Unit: "logins",
	Title: "A server keeps refusing a user's logins",
	Doc: "An application's logins as one user are refused several times in a row, or ten times in ten minutes. The finding says since " +
		"when, and names a change to that user that came before. The causes are changed, unknown-user, mechanism and credentials.",
	Silent:     "A speculative login's fallback, and a typing error.",
	Fix:        "Give the client the user's current password, and check its authSource.",
	Thresholds: []*rule.Threshold{loginAttempts},
	Input:      rule.Input{Logins: true, Logs: true},
	Requires:   rule.Facts{changes.Fact},
	Start:      start,
}

const (
	// fallbackTime is how long a connection has to log in after a refusal, which then does not count.
	fallbackTime = 3 * time.Second
	maxPending   = 1000
	// So many refusals within the window count even if other logins succeed in between.
	manyRefusals, window = 10, 10 * time.Minute
)

type checker struct {
	*rule.Pass
	changes *changes.Changes
	groups  rule.Groups[figures]
	streaks *bounded.Table[rule.Where, *streak]
	pending *bounded.Table[*history.Conn, *refusal]
	// accepted has the latest login of each user, and of each user by each application.
	accepted *bounded.Recent[rule.Where, history.Sighting]
}

// refusal is a login that failed.
type refusal struct {
	where   rule.Where
	at      history.Sighting
	cause   string
	failure captured.Value
	// accepted is the application's latest login as that user before it, if any.
	accepted history.Sighting
}

// streak is how an application's logins as a user fail over the whole input, whatever is selected.
type streak struct {
	// attempts counts those in a row, of which the latest began at attempted, from address.
	attempts  int64
	attempted time.Time
	address   netip.Addr
	// recent counts the refusals since windowStart.
	recent      int
	windowStart time.Time

	// established is set once it is more than a typing error, and the rest is then what came before.
	established bool
	worked      history.Sighting
	change      *changes.Change
}

type figures struct {
	rule.Parties
	cause       string
	first, last history.Sighting
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{
		Pass: p, changes: changes.Fact.Of(p), groups: rule.NewGroups[figures](p), streaks: rule.NewTable[rule.Where, *streak](p, rule.MaxFindings),
		pending: bounded.New[*history.Conn, *refusal](maxPending), accepted: bounded.NewRecent[rule.Where, history.Sighting](rule.MaxFindings),
	}
	rule.Settle(p, c.pending, func(r *refusal) bool { return c.Since(r.at.Time) > fallbackTime }, c.settle)
	rule.On(p, rule.Ended, c.ended)
	return c
}

// whereOf leaves out the address, since each instance of an application may fail only once.
func whereOf(conn *history.Conn, user string) rule.Where {
	return rule.Where{Application: conn.Client().Application(), Driver: conn.Client().Driver(), Detail: user}
}

func (c *checker) ended(op *history.Op) {
	login, conn := op.Login(), op.Conn()
	if !login.Done && !login.Failed || conn.Internal() || login.User == "__system@local" {
		return
	}
	where, earlier := whereOf(conn, login.User), c.pending.Peek(conn)
	c.pending.Delete(conn)
	if earlier != nil && (!login.Done || earlier.where != where) {
		c.settle(earlier)
	}
	if login.Done {
		c.accepted.Put(where, op.Replied())
		c.accepted.Put(anyone(login.User), op.Replied())
	} else if cause := causeOf(op); cause != "" {
		accepted, _ := c.accepted.Get(where)
		c.pending.Put(conn, &refusal{where, op.Replied(), cause, captured.Text(op.Failure().Message), accepted})
	}
}

// anyone is the key of a user's logins by any application.
func anyone(user string) rule.Where { return rule.Where{Server: "any", Detail: user} }

// causeOf is empty for a login that failed without being refused, as on a server that shuts down.
func causeOf(op *history.Op) string {
	switch code, text := op.Code(), op.Failure().Message; {
	case code == mongo.MechanismUnavailable || code == mongo.BadValue || strings.HasPrefix(text, "MechanismUnavailable"):
		return mechanism
	case code == mongo.UserNotFound || strings.HasPrefix(text, "UserNotFound"):
		return unknownUser
	case code != mongo.AuthenticationFailed:
		return ""
	case !op.Conn().Logged() && op.Login().Begun && isSCRAM(op): // Its first step holds no proof of the password.
		return unknownUser
	}
	return credentials
}

func (c *checker) settle(r *refusal) {
	c.follow(c.streaks.Ensure(r.where, func() *streak { return new(streak) }), r)
	count(c.groups, r)
}

func (c *checker) follow(s *streak, r *refusal) {
	at, address := r.at.Time, r.at.Conn.Client().Address()
	if r.accepted.Time.After(s.attempted) {
		s.attempts = 0
	}
	if s.attempts == 0 || address != s.address || at.Sub(s.attempted) >= time.Second {
		s.attempts, s.attempted, s.address = s.attempts+1, at, address
	}
	if at.Sub(s.windowStart) > window {
		s.recent, s.windowStart = 0, at
	}
	s.recent++
	if s.established {
		return
	}
	s.worked, s.established = r.accepted, c.Reached(s.attempts, loginAttempts) || s.recent >= manyRefusals
	s.change = c.changes.Latest(r.at.Conn.Server().Deployment(), at, func(change *changes.Change) bool { return locksOut(change, r.where.Detail) })
}

// locksOut reports whether a change can make a user's logins fail.
func locksOut(change *changes.Change, user string) bool {
	if change.Command == "dropAllUsersFromDatabase" {
		return true
	}
	return change.User == user && user != "" && (change.Command == "dropUser" || strings.Contains(change.Deed, "password"))
}

func count(into rule.Groups[figures], r *refusal) {
	f := into.Add(r.where, r.at, func() rule.Note {
		return rule.Note{Text: "a login" + as(r.where.Detail) + " is refused", Values: rule.Named("error", r.failure)}
	})
	f.Add(r.at.Conn)
	f.cause, f.first, f.last = r.cause, cmp.Or(f.first, r.at), r.at
}

func (c *checker) Report(s *rule.Sheet) {
	draft, streaks := c.groups.Draft(), map[rule.Where]*streak{}
	for where, known := range c.streaks.All() {
		copied := *known
		streaks[where] = &copied
	}
	for _, r := range c.pending.All() {
		if !s.Settled || r.at.Conn.Closing() {
			streaks[r.where] = cmp.Or(streaks[r.where], new(streak))
			c.follow(streaks[r.where], r)
			count(draft, r)
		}
	}
	for g := range draft.All {
		if known := streaks[g.Where]; known != nil && known.established {
			s.Add(g.Figures.Narrow(g.Where), &g.Tally, c.verdict(g, known))
		}
	}
}
