package replay

import (
	"time"

	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// job is an op to be sent on a link.
type job struct {
	op   *op
	link *link
	// patience is how long it may wait for change events.
	patience time.Duration
}

// launch hands an op to a worker that has nothing else to do.
func (p *pass) launch(o *op, l *link) {
	o.started, l.pass = true, p
	p.running[o] = time.Now()
	if o.session != nil {
		p.sessions.put(o.session.id, struct{}{})
	}
	p.sessions.put(sharedSession, struct{}{})
	j := job{o, l, eventPatience}
	if p.incomplete {
		j.patience = 0
	}
	if txn := o.txn; txn != nil {
		txn.unstarted, txn.busy = txn.unstarted[1:], true
		if o.recordedCode() != codeNoSuchTransaction {
			p.transactions[txn] = true
		}
	}
	if n := len(p.idle); n > 0 {
		p.idle[n-1] <- j
		p.idle = p.idle[:n-1]
		return
	}
	jobs := make(chan job, 1)
	jobs <- j
	go p.work(jobs)
}

// work does jobs until the pass ends. The last to become idle gets the next,
// which is mostly one that its own op set free, so that no thread has to be woken.
func (p *pass) work(jobs chan job) {
	for j := range jobs {
		o, l := j.op, j.link
		l.sentAt = time.Time{}
		r := p.player.play(o, l, j.patience)
		if !l.sentAt.IsZero() {
			r.lag = max(0, l.sentAt.Sub(o.due))
		}
		failure := l.failure
		if l != &o.conn.link {
			l.close()
		}
		p.finish(o, &r, failure, jobs)
	}
}

// finish takes an op's result from a worker, which is then idle.
func (p *pass) finish(o *op, r *result, failure error, worker chan job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if failure == nil {
		failure = p.timeouts.note(r, p.running[o])
	}
	delete(p.running, o)
	p.idle = append(p.idle, worker)
	if o.txn != nil {
		if o.txn.busy = false; o.kind == kindEndTransaction && r.reply != nil {
			delete(p.transactions, o.txn)
		}
	}
	// One that the end of the pass cut short has no outcome.
	if p.ctx.Err() == nil || r.reply != nil && r.lapse == outcome.None {
		p.settle(o, r)
	}
	if failure != nil && p.ctx.Err() == nil {
		p.failure = failure
		p.stop()
	}
	if o.played = true; o.reached {
		p.complete(o)
	}
	p.pump()
}
