// Package reconnectchurn is the rule reconnect-churn: a client keeps replacing its connections.
package reconnectchurn

import (
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/coverage"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

var (
	churnGenerations = rule.NewThreshold("generations", 3, "how often in a row a pooled connection must be closed and replaced at once")
	churnRounds      = rule.NewThreshold("rounds", 8, "how often a new client must follow a closed one, or connections be cut, when no period shows")
	churnTurnover    = rule.NewThreshold("turnover", 4, "how many times its peak size a pool must reopen on demand")
	churnPrompt      = rule.NewThreshold("prompt_seconds", 3, "how soon a replacement must follow to count as at once; for an idle connection, a third of its life is soon enough")
	churnFailover    = rule.NewThreshold("failover_seconds", 30, "how long cuts may go on and still be one failover")
	churnMemory      = rule.NewThreshold("max_lifetime_seconds", 900, "the age past which a connection's end is no churn")
	churnWarning     = rule.NewThreshold("warning_per_second", 0.01, "the rate below which the finding is only info")
)

// Rule is reconnect-churn.
var Rule = &rule.Rule{
	Name: "reconnect-churn", Unit: "connections",
	Title: "A client keeps replacing its connections",
	Doc: "A client opens connections, again and again, in place of ones that were closed. The finding names the cause: " +
		"an idle sweep against the minimum pool size, a new client for each request or probe, an idle timeout shorter than " +
		"the pauses in the load, a short connection lifetime, abandoned requests, or closes by the server. It counts the " +
		"connections beyond the first pool fill, and needs no keys for TLS.",
	Silent:     "Start-up, also of many clients behind one address; a burst that grows and shrinks a pool; one failover; a rolling deployment; attempts to connect or log in that fail.",
	Fix:        "Keep one client for the life of the process, and set its idle timeout well above the pauses in its load.",
	Thresholds: []*rule.Threshold{churnGenerations, churnRounds, churnTurnover, churnPrompt, churnFailover, churnMemory, churnWarning},
	Causes: []rule.Cause{
		{Rule: "node-stuck-recovering", Key: amongMembers}, {Rule: "login-failure", Key: rule.SameAddress}, {Rule: "connect-failure", Key: rule.SameAddress},
	},
	Input:    rule.Input{ConnectionsOnly: true, Closes: true, Logs: true},
	Requires: rule.Facts{coverage.Fact},
	Outage:   true,
	Start:    start,
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{
		Pass: p, coverage: coverage.Fact.Of(p), pools: rule.NewTable[rule.Where, *pool](p, history.MaxClients), slots: rule.NewPerConn[slot](p),
		turnedAway: bounded.NewRecent[rule.Where, time.Time](rule.MaxFindings),
	}
	rule.On(p, rule.Identified, c.identified)
	rule.On(p, rule.Began, c.began)
	rule.On(p, rule.Ended, c.ended)
	rule.On(p, rule.Troubled, c.troubled)
	rule.On(p, rule.Closing, c.closing)
	rule.On(p, rule.Closed, func(conn *history.Conn) { c.leave(conn) })
	return c
}

// checker sees each close as leaving a vacancy, and each open that finds one as a
// replacement. Every pool has some replacements. Churn is when they are replaced in
// turn, which can be told without knowing how many processes share an address.
type checker struct {
	*rule.Pass
	coverage *coverage.Coverage
	pools    *bounded.Table[rule.Where, *pool]
	slots    *rule.PerConn[slot]
	// turnedAway is when an address last failed to connect to a server.
	turnedAway *bounded.Recent[rule.Where, time.Time]
}

// pool is the connections of one client to one server.
type pool struct {
	open, peak, monitors int64
	// began is when it last went from no connection to one, and filled counts the connections since.
	began  time.Time
	filled int64
	// ended is the latest sign of a client being closed, and refused the latest failed login.
	ended, refused time.Time
	// replacing counts the open connections that are replacements.
	replacing, peakReplacing int64
	vacancies                []vacancy
	// cut is the latest close that the client's pool did not plan.
	cut vacancy
	// churn is nil until the first replacement, and again after a long calm.
	churn *churn
	// member is set if the client is itself part of the deployment.
	member bool
}

// slot is an open connection of a pool. It has no pool if it comes from a recording, or has begun to close.
type slot struct {
	usage
	pool        *pool
	replacement bool
	// generation counts the connections in a row before this one that were closed for reason and replaced at once.
	generation int64
	reason     closeReason
}

// vacancy is a closed connection that none has replaced yet.
type vacancy struct {
	opened      time.Time
	closed      wire.Position
	reason      closeReason
	replacement bool
	// withClient is set if a client was closed at about that time.
	withClient bool
	// outlasted is set if the pool had other connections well before it, and after.
	outlasted bool
	// generation and before are the connection's own generation, and the reason that it counts.
	generation int64
	before     closeReason
}

// churn sums up the replacements of one pool.
type churn struct {
	rule.Tally
	first    history.Sighting
	replaced int64
	last     time.Time
	// cycles sums the times from one open to that of its replacement.
	cycles   float64
	byReason [closeReasons]replacements
}

func (c *checker) identified(conn *history.Conn) {
	if !conn.Wire().ShowsClose() {
		return
	}
	p := c.pools.Ensure(rule.From(conn).To(conn), func() *pool { return &pool{member: conn.Internal()} })
	if p.open == 0 {
		if unread(conn) {
			p.judgeEmptied(conn)
		}
		p.began, p.filled = conn.Start().Time, 0
	}
	p.open, p.filled = p.open+1, p.filled+1
	p.peak = max(p.peak, p.open)
	s := c.slots.Of(conn)
	s.pool = p
	if v, ok := p.fill(c.Now().Add(-c.Duration(churnMemory)), conn); ok && !c.rejected(p, &v, conn) {
		s.replacement, s.reason = true, v.reason
		if conn.Start().Time.Sub(v.closed.Time) <= c.promptFor(v, conn) {
			s.generation = v.generation + 1
		}
		p.replacing++
		p.peakReplacing = max(p.peakReplacing, p.replacing)
		c.replace(p, v, s.generation, conn)
	}
}

// promptFor is how soon a replacement must follow to count as at once. A slow timer may be what
// refills a pool, so there is more time where the messages show that no request wanted the connection.
func (c *checker) promptFor(v vacancy, conn *history.Conn) time.Duration {
	if v.reason == idleSweep && !unread(conn) {
		return max(c.Duration(churnPrompt), v.closed.Time.Sub(v.opened)/3)
	}
	return c.Duration(churnPrompt)
}

// fill takes the latest vacancy, unless it is older than cutoff.
func (p *pool) fill(cutoff time.Time, conn *history.Conn) (vacancy, bool) {
	if len(p.vacancies) == 0 || conn.Wire().MidStream {
		return vacancy{}, false
	}
	v := p.vacancies[len(p.vacancies)-1]
	if v.closed.Time.Before(cutoff) {
		p.vacancies = nil
		return vacancy{}, false
	}
	p.vacancies = p.vacancies[:len(p.vacancies)-1]
	v.reason = v.settledReason()
	if v.reason != v.before {
		v.generation = 0
	}
	return v, true
}

func (c *checker) closing(conn *history.Conn) {
	s := c.leave(conn)
	// Connections that a server turns away while it is down replace nothing.
	if s.pool == nil || s.refused || conn.Close().At.Time.Sub(conn.Start().Time) > c.Duration(churnMemory) ||
		conn.Close().By == wire.Server && !s.answered && conn.Requests() > 0 && !conn.Logged() && c.coverage.Counts().OneWay == 0 {
		return
	}
	p := s.pool
	v := vacancy{
		opened: conn.Start().Time, closed: conn.Close().At, reason: s.reasonFor(conn, c.outlived(p, conn)),
		replacement: s.replacement, generation: s.generation, before: s.reason,
	}
	if v.reason >= abandoned {
		p.cut = v
	} else if v.closed.Time.Sub(p.cut.closed.Time) < time.Second {
		v.reason = p.cut.reason // Drivers clear the pool after a network error.
	}
	if v.reason < abandoned && p.endsClient(conn, &s) {
		p.clientEnded(v.closed.Time)
	}
	v.withClient = v.closed.Time.Sub(p.ended) < together
	v.outlasted = p.open > 0 && v.opened.Sub(p.began) > together
	p.vacancies = append(p.vacancies, v)
}

// leave takes a connection out of its pool, and returns its slot as it was.
func (c *checker) leave(conn *history.Conn) slot {
	s := *c.slots.Of(conn)
	if s.pool != nil {
		c.slots.Of(conn).pool = nil
		s.pool.open--
		if s.monitor {
			s.pool.monitors--
		}
		if s.replacement {
			s.pool.replacing--
		}
	}
	return s
}

func (c *checker) replace(p *pool, v vacancy, generation int64, conn *history.Conn) {
	at := conn.Start().Time
	if p.churn == nil || !p.churn.proven() && at.Sub(p.churn.last) > c.Duration(churnMemory) {
		p.churn = &churn{first: conn.Seen(conn.Start())}
	}
	ch, lifetime := p.churn, v.closed.Time.Sub(v.opened)
	ch.replaced, ch.last, ch.cycles = ch.replaced+1, at, ch.cycles+at.Sub(v.opened).Seconds()
	ch.Add(c.Pass, conn.Seen(conn.Start()), mongo.Namespace{}, func() rule.Note {
		by := [closeReasons]string{abandoned: " in the middle of a request", serverClose: " by the server"}[v.reason]
		return rule.Note{
			Text: fmt.Sprintf("opened %s after %s closed a connection%s that had lived %s",
				words.Duration(max(0, at.Sub(v.closed.Time))), conn.Seen(v.closed), by, words.Duration(lifetime)),
			Related: []wire.Position{v.closed},
		}
	})
	r := &ch.byReason[v.reason]
	r.count, r.lifetimes = r.count+1, r.lifetimes+lifetime.Seconds()
	switch v.reason {
	case idleSweep, maxLifetime:
		c.judgeChain(ch, r, generation, conn)
	case newClient:
		c.judgeClients(r, v, conn)
	case abandoned, serverClose:
		c.judgeCuts(r, v)
	}
	if idle := &ch.byReason[idleTimeout]; !ch.proven() {
		const fewest = 10
		reopened := idle.count + ch.byReason[idleSweep].count
		idle.proven = reopened >= fewest && float64(reopened) >= c.Number(churnTurnover)*float64(p.peak)
	}
}
