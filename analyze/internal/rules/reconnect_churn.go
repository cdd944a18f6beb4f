package rules

import (
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/state"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/plain"
)

var (
	churnGenerations = &Threshold{"generations", 3, "how often in a row a pooled connection must be closed and replaced at once"}
	churnRounds      = &Threshold{"rounds", 8, "how often a new client must follow a closed one, or connections be cut, when no period shows"}
	churnTurnover    = &Threshold{"turnover", 4, "how many times its peak size a pool must reopen on demand"}
	churnPrompt      = &Threshold{"prompt_seconds", 3, "how soon a replacement must follow to count as at once; for an idle connection, a third of its life is soon enough"}
	churnFailover    = &Threshold{"failover_seconds", 30, "how long cuts may go on and still be one failover"}
	churnMemory      = &Threshold{"max_lifetime_seconds", 900, "the age past which a connection's end is no churn"}
	churnWarning     = &Threshold{"warning_per_second", 0.01, "the rate below which the finding is only info"}
)

var reconnectChurn = &Rule{
	Name: "reconnect-churn", Unit: "connections",
	Title: "A client keeps replacing its connections",
	Doc: "A client opens connections, again and again, in place of ones that were closed. The finding names the cause: " +
		"an idle sweep against the minimum pool size, a new client for each request or probe, an idle timeout shorter than " +
		"the pauses in the load, a short connection lifetime, abandoned requests, or closes by the server. It counts the " +
		"connections beyond the first pool fill, and needs no keys for TLS.",
	Silent:     "Start-up, also of many clients behind one address; a burst that grows and shrinks a pool; one failover; a rolling deployment.",
	Fix:        "Keep one client for the life of the process, and set its idle timeout well above the pauses in its load.",
	Thresholds: []*Threshold{churnGenerations, churnRounds, churnTurnover, churnPrompt, churnFailover, churnMemory, churnWarning},
	causes:     []cause{{"node-stuck-recovering", amongMembers}},
	needs:      needs{connectionsOnly: true, closes: true, logs: true},
	start: func(e *env) checker {
		return &churnChecker{env: e, pools: newTable[where, *pool](e, state.MaxClients), slots: map[uint64]slot{}}
	},
}

// churnChecker sees each close as leaving a vacancy, and each open that finds
// one as a replacement. Every pool has some; it is churn when replacements are
// themselves replaced. That needs no count of the processes behind an address.
type churnChecker struct {
	quiet
	*env
	pools *bounded.Table[where, *pool]
	slots map[uint64]slot // by open connection
}

// pool is the connections of one client to one server.
type pool struct {
	open, peak int64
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

type slot struct {
	pool        *pool
	replacement bool
	// generation counts the connections in a row before this one that were closed for reason and replaced at once.
	generation int64
	reason     closeReason
}

type vacancy struct {
	opened      time.Time
	closed      wire.Position
	reason      closeReason
	replacement bool
	generation  int64
}

type churn struct {
	tally
	replaced int64
	last     time.Time
	// cycles sums the times from one open to that of its replacement.
	cycles   float64
	byReason [closeReasons]replacements
}

func (c *churnChecker) Opened(conn *state.Conn) {
	if conn.Source == wire.FromRecording {
		return
	}
	w := from(conn).to(conn)
	p := c.pools.Get(w)
	if p == nil {
		p = &pool{member: conn.Internal}
		c.pools.Put(w, p)
	}
	p.open++
	p.peak = max(p.peak, p.open)
	s := slot{pool: p}
	if v, ok := p.fill(c.Now.Add(-c.duration(churnMemory)), conn); ok {
		s.replacement, s.reason = true, v.reason
		if conn.Start.Time.Sub(v.closed.Time) <= c.promptFor(v, conn) {
			s.generation = v.generation + 1
		}
		p.replacing++
		p.peakReplacing = max(p.peakReplacing, p.replacing)
		c.replace(p, v, s.generation, conn)
	}
	c.slots[conn.ID] = s
}

// promptFor allows for a pool that is refilled by a slow timer, where it shows that no request wanted the connection.
func (c *churnChecker) promptFor(v vacancy, conn *state.Conn) time.Duration {
	if v.reason == idleSweep && !unread(conn) {
		return max(c.duration(churnPrompt), v.closed.Time.Sub(v.opened)/3)
	}
	return c.duration(churnPrompt)
}

// fill takes the latest vacancy, unless it is older than cutoff.
func (p *pool) fill(cutoff time.Time, conn *state.Conn) (vacancy, bool) {
	if len(p.vacancies) == 0 || conn.MidStream {
		return vacancy{}, false
	}
	v := p.vacancies[len(p.vacancies)-1]
	if v.closed.Time.Before(cutoff) {
		p.vacancies = nil
		return vacancy{}, false
	}
	p.vacancies = p.vacancies[:len(p.vacancies)-1]
	return v, true
}

func (c *churnChecker) Closing(conn *state.Conn) {
	s, ok := c.leave(conn)
	// Connections that a server turns away while it is down replace nothing.
	if !ok || conn.Refused || conn.Close.At.Time.Sub(conn.Start.Time) > c.duration(churnMemory) ||
		conn.Close.By == wire.Server && !conn.Answered && conn.Requests > 0 && conn.Source != wire.FromLog && c.Coverage.OneWay == 0 {
		return
	}
	v := vacancy{opened: conn.Start.Time, closed: conn.Close.At, reason: reasonFor(conn), replacement: s.replacement}
	if p := s.pool; v.reason >= abandoned {
		p.cut = v
	} else if v.closed.Time.Sub(p.cut.closed.Time) < time.Second {
		v.reason = p.cut.reason // drivers clear the pool after a network error
	}
	if v.reason == s.reason {
		v.generation = s.generation
	}
	s.pool.vacancies = append(s.pool.vacancies, v)
}

func (c *churnChecker) Closed(conn *state.Conn) { c.leave(conn) }

func (c *churnChecker) leave(conn *state.Conn) (slot, bool) {
	s, ok := c.slots[conn.ID]
	if ok {
		delete(c.slots, conn.ID)
		s.pool.open--
		if s.replacement {
			s.pool.replacing--
		}
	}
	return s, ok
}

func (c *churnChecker) replace(p *pool, v vacancy, generation int64, conn *state.Conn) {
	at := conn.Start.Time
	if p.churn == nil || !p.churn.proven() && at.Sub(p.churn.last) > c.duration(churnMemory) {
		p.churn = new(churn)
	}
	ch, lifetime := p.churn, v.closed.Time.Sub(v.opened)
	ch.replaced, ch.last, ch.cycles = ch.replaced+1, at, ch.cycles+at.Sub(v.opened).Seconds()
	ch.add(c.env, conn.Seen(conn.Start), nil, func() note {
		by := [closeReasons]string{abandoned: " in the middle of a request", serverClose: " by the server"}[v.reason]
		return note{
			text: fmt.Sprintf("opened %s after %s closed a connection%s that had lived %s",
				plain.Duration(max(0, at.Sub(v.closed.Time))), conn.Place(v.closed), by, plain.Duration(lifetime)),
			related: []wire.Position{v.closed},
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
		idle.proven = reopened >= fewest && float64(reopened) >= c.number(churnTurnover)*float64(p.peak)
	}
}

func (c *churnChecker) report(s *sheet) {
	for w, p := range c.pools.All() {
		if ch := p.churn; ch != nil && ch.count > 0 && ch.proven() {
			s.add(w.with(when(p.member, betweenMembers)), &ch.tally, c.explain(p))
		}
	}
}

// gap names a pool that has begun to replace its connections, if the input ends before that could prove to be churn.
func (c *churnChecker) gap() Gap {
	for w, p := range c.pools.All() {
		ch := p.churn
		if ch == nil || ch.count == 0 || ch.proven() {
			continue
		}
		if r := &ch.byReason[newClient]; c.reached(r.rounds, churnRounds) && c.since(r.lastRound) < c.duration(churnFailover) {
			return Gap{false, fmt.Sprintf("%s keeps opening short-lived connections, but the input ends before that could be told from one failover.",
				clientName(w.client, w.application)), fmt.Sprintf("Record for at least %s.", plain.Duration(2*c.duration(churnFailover)))}
		}
		r := &ch.byReason[idleSweep]
		lifetime := fromSeconds(r.lifetimes / float64(max(1, r.count)))
		if r.prompt >= 2 && r.prompt*2 > ch.replaced && c.since(ch.last) < lifetime*5/4 {
			return Gap{false, fmt.Sprintf("%s replaced idle connections after about %s, but the input ends before that could become a pattern.",
				clientName(w.client, w.application), plain.Duration(lifetime)),
				fmt.Sprintf("Record for at least %s.", plain.Duration(fromSeconds(lifetime.Seconds()*(c.number(churnGenerations)+2))))}
		}
	}
	return Gap{}
}

// perSecond is the rate from the start of the first cycle, so that a fault which began late is not diluted.
func (ch *churn) perSecond() float64 {
	return float64(ch.count) / max(1e-3, ch.history.span().Seconds()+ch.cycles/float64(ch.replaced))
}
