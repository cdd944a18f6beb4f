package reconnectchurn

import (
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

func (c *checker) Report(s *rule.Sheet) {
	for w, p := range c.pools.All() {
		if ch := p.churn; ch != nil && ch.Count > 0 && ch.proven() && !p.routine() {
			s.Add(w.With(words.When(p.member, betweenMembers)), &ch.Tally, c.explain(p))
		}
	}
}

// Gap names a pool that has begun to replace its connections, if the input ends before that could prove to be churn.
func (c *checker) Gap() rule.Gap {
	for w, p := range c.pools.All() {
		ch := p.churn
		if ch == nil || ch.Count == 0 || ch.Past() || ch.proven() || p.member {
			continue
		}
		if r := &ch.byReason[newClient]; c.Reached(r.rounds, churnRounds) && c.Since(r.lastRound) < c.Duration(churnFailover) {
			return rule.Partial(fmt.Sprintf("%s keeps opening short-lived connections, but the input ends before that could be told from one failover.",
				words.Client(w.Client, w.Application)), fmt.Sprintf("Record for at least %s.", words.Duration(2*c.Duration(churnFailover))))
		}
		r := &ch.byReason[idleSweep]
		lifetime := words.Seconds(r.lifetimes / float64(max(1, r.count)))
		if r.prompt >= 2 && r.prompt*2 > ch.replaced && c.Since(ch.last) < lifetime*5/4 {
			return rule.Partial(fmt.Sprintf("%s replaced idle connections after about %s, but the input ends before that could become a pattern.",
				words.Client(w.Client, w.Application), words.Duration(lifetime)),
				fmt.Sprintf("Record for at least %s.", words.Duration(words.Seconds(lifetime.Seconds()*(c.Number(churnGenerations)+2)))))
		}
	}
	return rule.Gap{}
}

// perSecond is the rate from the start of the first cycle, so that a fault which began late is not diluted.
func (ch *churn) perSecond() float64 {
	return float64(ch.Count) / max(1e-3, ch.Times.Span().Seconds()+ch.cycles/float64(ch.replaced))
}

// routine reports whether a server's own pool merely lets idle connections go, as it does after a minute or more.
func (p *pool) routine() bool {
	r := &p.churn.byReason[p.churn.mainReason()]
	return p.member && words.Seconds(r.lifetimes/float64(max(1, r.count))) >= time.Minute
}
