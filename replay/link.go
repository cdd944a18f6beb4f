package replay

import (
	"context"
	"hash/fnv"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/deployment"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// maxAttempts is how often a command is tried while the target fails over.
const maxAttempts = 5

// link is a recorded connection's counterpart on a deployment. It connects
// when it is first used, and again when its server is no longer the primary.
type link struct {
	pass *pass
	conn *deployment.Conn
	tape Tape
	// sentAt is when the current op's first command went out.
	sentAt time.Time
	// failure is set once the target cannot be reached, which ends the replay.
	failure error
}

func (l *link) close() {
	if l.conn != nil {
		l.conn.Close()
	}
	if l.tape != nil {
		l.tape.Close(wire.Client, false)
	}
	l.conn, l.tape = nil, nil
}

func (l *link) send(o *op, body bsonx.Doc, wait time.Duration) (a answer) {
	for range maxAttempts {
		if l.pass.ctx.Err() != nil {
			return answer{lapse: outcome.Timeout}
		}
		var again bool
		if a, again = l.attempt(l.pass.landing, o, body, wait); !again {
			break
		}
	}
	return a
}

// attempt sends a command once. It reports whether that failed in such a way that it is safe to try again.
func (l *link) attempt(ctx context.Context, o *op, body bsonx.Doc, wait time.Duration) (_ answer, again bool) {
	remote, failedOver := l.pass.remote, answer{lapse: outcome.Failover}
	if l.failure = l.connect(ctx, o); l.failure != nil {
		return failedOver, false
	}
	name, _ := bsonx.First(body)
	if body = l.fit(o, body, wait); body == nil {
		return answer{lapse: outcome.TooLarge}, false
	}
	if l.conn.Observe = nil; l.tape != nil && !o.aside {
		l.conn.Observe = l.tape.Message
	}
	recorded, _ := o.x.Latency()
	limit := remote.options.Timeout + recorded
	began := time.Now()
	if l.sentAt.IsZero() {
		l.sentAt = began
	}
	reply, err := l.conn.Run(body, began.Add(limit))
	took := max(1, time.Since(began))
	repeatable := name != "getMore" && (o.kind == kindEndTransaction || o.txn == nil && (!o.writes() || o.retryable && !remote.standalone()))
	switch {
	case err != nil && (took >= limit || ctx.Err() != nil):
		l.close()
		return answer{lapse: outcome.Timeout, latency: took}, false
	case err != nil || !reply.OK && steppingDown(int32(reply.Code)):
		remote.failovers.Add(1)
		l.close()
		return failedOver, repeatable || err == nil && notPrimary(int32(reply.Code)) && o.txn == nil && name != "getMore"
	case (int32(reply.Code) == codeCursorNotFound || int32(reply.Code) == codeNoSuchTransaction) && int32(reply.Code) != o.recordedCode() && remote.failovers.Load() > 0:
		return failedOver, false
	}
	remote.clock.observe(reply.Body)
	return answer{reply: reply.Body, latency: took}, false
}

func (l *link) connect(ctx context.Context, o *op) (err error) {
	remote := l.pass.remote
	if l.conn != nil {
		if l.conn.Usable() {
			return nil
		}
		remote.failovers.Add(1)
		l.close()
	}
	// Cursors and transactions live on one mongos, so all of a client's connections go to the same.
	affinity := fnv.New32a()
	affinity.Write(o.conn.Client.Addr().AsSlice())
	if l.conn, err = remote.target.Dial(ctx, affinity.Sum32()); err != nil {
		return err
	}
	if tap := remote.options.Tap; tap != nil {
		l.tape = tap(l.conn.Addresses())
	}
	return nil
}
