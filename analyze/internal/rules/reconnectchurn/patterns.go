package reconnectchurn

import (
	"time"

	"github.com/mongosleuth/mongosleuth/history"
)

// replacements are those that followed one kind of close.
type replacements struct {
	count int64
	// lifetimes sums, in seconds, how long the replaced connections lived.
	lifetimes float64
	// prompt counts those that followed at once. deep and nearlyDeep count
	// those that reached the threshold of generations, and one less.
	prompt, deep, nearlyDeep int64
	// outlasted counts those that older connections of their pool outlasted.
	outlasted int64
	// rounds counts separate occasions, of which regular kept the pause of the one before.
	rounds, regular       int64
	firstRound, lastRound time.Time
	pause                 time.Duration
	proven                bool
}

// judgeChain looks for connections that are replaced at once, time after time.
// A few chains among a great many replacements may be chance. So may a single
// chain, if the messages do not show that no request was waiting for its connections.
func (c *checker) judgeChain(ch *churn, r *replacements, generation int64, conn *history.Conn) {
	const fewestNearlyDeep, smallestShare = 8, 10
	fewestDeep := int64(1)
	if unread(conn) {
		fewestDeep = 2
	}
	if generation > 0 {
		r.prompt++
	}
	if c.Reached(generation, churnGenerations) {
		r.deep++
	}
	if generation > 1 && c.Reached(generation+1, churnGenerations) {
		r.nearlyDeep++
	}
	r.proven = r.proven || (r.deep >= fewestDeep || r.nearlyDeep >= fewestNearlyDeep) && max(r.deep, r.nearlyDeep)*smallestShare >= ch.replaced
}

// unread reports whether the input lacks a connection's messages.
func unread(conn *history.Conn) bool { return conn.Wire().Encrypted || conn.Logged() }

// judgeClients counts the times that a short-lived client has followed one which itself followed another.
func (c *checker) judgeClients(r *replacements, v vacancy, conn *history.Conn) {
	const fewestRegular, flood = 3, 100
	if v.outlasted {
		r.outlasted++
	}
	if !v.replacement || v.opened.Before(r.lastRound) {
		return
	}
	r.round(conn.Start().Time, c.Duration(churnMemory))
	// Without its messages, a monitor that waits for its server to come back looks just the same, but for being brief and alone.
	whole := v.withClient && v.closed.Time.Sub(v.opened) >= together
	if unread(conn) && !whole && r.count < flood && r.lastRound.Sub(r.firstRound) < c.Duration(churnFailover) {
		return
	}
	r.proven = r.proven || c.Reached(r.rounds, churnRounds) || r.rounds >= fewestRegular && r.periodic()
}

// judgeCuts counts the separate occasions on which connections were cut.
func (c *checker) judgeCuts(r *replacements, v vacancy) {
	if v.closed.Time.Sub(r.lastRound) >= time.Second {
		r.round(v.closed.Time, c.Duration(churnMemory))
	}
	const fewestRegular = 5
	r.proven = r.proven || r.lastRound.Sub(r.firstRound) >= c.Duration(churnFailover) &&
		(c.Reached(r.rounds, churnRounds) || r.rounds >= fewestRegular && r.periodic())
}

func (r *replacements) round(at time.Time, memory time.Duration) {
	pause := at.Sub(r.lastRound)
	if pause > memory {
		r.rounds, r.regular, r.firstRound = 0, 0, at
	} else if pause >= time.Second && (pause-r.pause).Abs() < pause/10 {
		r.regular++
	}
	r.rounds, r.lastRound, r.pause = r.rounds+1, at, pause
}

// periodic reports whether most rounds kept time. The first two rounds have no earlier pause to keep.
func (r *replacements) periodic() bool { return r.regular > 0 && r.regular*4 >= (r.rounds-2)*3 }

func (r *replacements) meanPause() time.Duration {
	return r.lastRound.Sub(r.firstRound) / time.Duration(max(1, r.rounds-1))
}
