package send

import (
	"cmp"
	"context"
	"hash/fnv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/deployment"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
	"github.com/mongosleuth/mongosleuth/replay/settings"
)

const (
	// maxAttempts is how often a command is tried while the target fails over.
	maxAttempts = 5
	// graceTime is how long the requests in flight get once a replay is stopped.
	// A request that reaches the target after its session was ended would open the session again.
	graceTime = time.Second
)

// Remote is the [Target] that sends commands to a deployment, with fresh sessions and one connection for each
// recorded one. It is safe for concurrent use, as long as each recorded connection has one request at a time.
type Remote struct {
	topology *deployment.Topology
	options  settings.Settings
	tap      Tap
	// Nothing is sent once ctx is done. The connections last until connected is done, which is graceTime later.
	ctx, connected context.Context
	disconnect     context.CancelFunc

	sessions *sessions
	clock    clusterClock
	// failovers counts the times that a connection lost its server.
	failovers atomic.Int64

	mu    sync.Mutex
	links map[*history.Conn]*link
	err   error
}

// link is a connection to the deployment. It connects when it is first used, and again when its server is no longer the primary.
type link struct {
	conn *deployment.Conn
	tape Tape
}

func (l *link) close() {
	if l.conn != nil {
		l.conn.Close()
	}
	if l.tape != nil {
		l.tape.Close(wire.Client, false)
	}
	*l = link{}
}

// NewRemote returns a target that sends nothing more once ctx is done. End it with [Remote.Close].
func NewRemote(ctx context.Context, topology *deployment.Topology, options settings.Settings, tap Tap) *Remote {
	r := &Remote{topology: topology, options: options, tap: tap, ctx: ctx, sessions: newSessions(), links: map[*history.Conn]*link{}}
	r.connected, r.disconnect = context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() { time.AfterFunc(graceTime, r.disconnect) })
	return r
}

// Send follows a failover, and sends the command again where that is safe.
func (r *Remote) Send(request Request) (a Answer) {
	var l *link
	if request.Spare {
		l = new(link)
		defer l.close()
	} else {
		l = r.link(request.Conn)
	}
	var sentAt time.Time
	for attempts, again := 0, true; again && attempts < maxAttempts; attempts++ {
		if r.ctx.Err() != nil {
			return Answer{Missing: outcome.Timeout}
		}
		a, again = r.attempt(r.connected, l, &request)
		sentAt = cmp.Or(sentAt, a.SentAt)
	}
	a.SentAt = sentAt
	return a
}

func (r *Remote) link(conn *history.Conn) *link {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.links[conn] == nil {
		r.links[conn] = new(link)
	}
	return r.links[conn]
}

// HangUp closes the connection that stands in for a recorded one.
func (r *Remote) HangUp(conn *history.Conn) {
	r.link(conn).close()
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.links, conn)
}

// Err is set once the deployment could not be reached.
func (r *Remote) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

// Failovers counts the times that a connection lost its server.
func (r *Remote) Failovers() int64 { return r.failovers.Load() }

// Close leaves the deployment with no request, transaction, cursor or session of this target. No Send may be running.
// aborts end the transactions that are still open, which would block others for a minute.
func (r *Remote) Close(aborts []order.Step) error {
	r.disconnect()
	ctx := context.WithoutCancel(r.ctx)
	brief, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	var aborting sync.WaitGroup
	for i := range aborts {
		aborting.Go(func() {
			l, request := new(link), requestOf(&aborts[i], aborts[i].Body)
			defer l.close()
			r.attempt(brief, l, &request)
		})
	}
	aborting.Wait()
	if lsids := r.sessions.all(); len(lsids) > 0 {
		return r.topology.EndSessions(ctx, lsids)
	}
	return nil
}

func (r *Remote) standalone() bool { return r.topology.Kind == deployment.Standalone }

// attempt sends a command once. It reports whether that failed in such a way that it is safe to try again.
func (r *Remote) attempt(ctx context.Context, l *link, request *Request) (_ Answer, again bool) {
	if err := r.connect(ctx, l, request.Conn); err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.err = cmp.Or(r.err, err)
		return Answer{Missing: outcome.Failover}, false
	}
	body := r.fit(request, l.conn)
	if body == nil {
		return Answer{Missing: outcome.TooLarge}, false
	}
	l.conn.Observe = nil
	if l.tape != nil && !request.Untaped {
		l.conn.Observe = l.tape.Message
	}
	limit, began := r.options.Timeout+request.RecordedLatency, time.Now()
	reply, err := l.conn.Run(body, began.Add(limit))
	took, failedOver := max(1, time.Since(began)), Answer{Missing: outcome.Failover, SentAt: began}
	switch {
	case err != nil && (took >= limit || ctx.Err() != nil):
		l.close()
		return Answer{Missing: outcome.Timeout, SentAt: began, Latency: took}, false
	case err != nil || !reply.OK && reply.Code.SteppingDown():
		r.failovers.Add(1)
		l.close()
		return failedOver, r.mayRepeat(request, err == nil && reply.Code.NotPrimary())
	case (reply.Code == mongo.CursorNotFound || reply.Code == mongo.NoSuchTransaction) && reply.Code != request.RecordedCode && r.Failovers() > 0:
		return failedOver, false
	}
	r.clock.observe(reply.Body)
	return Answer{Reply: reply.Body, SentAt: began, Latency: took}, false
}

// mayRepeat reports whether a command that ran into a failover can go to the new primary, which lacks the old one's cursors and transactions.
func (r *Remote) mayRepeat(request *Request, turnedAway bool) bool {
	switch name, _ := bsonx.First(request.Body); {
	case name == "getMore":
		return false
	case mongo.Lookup(name).Class == mongo.ClassTransaction:
		return true
	}
	return !request.InTransaction && (turnedAway || request.Idempotent || request.Retryable && !r.standalone())
}

func (r *Remote) connect(ctx context.Context, l *link, recorded *history.Conn) (err error) {
	if l.conn != nil {
		if l.conn.Usable() {
			return nil
		}
		r.failovers.Add(1)
		l.close()
	}
	// Cursors and transactions live on one mongos, so all of a client's connections go to the same.
	affinity := fnv.New32a()
	affinity.Write(recorded.Wire().Client.Addr().AsSlice())
	l.conn, err = r.topology.Dial(ctx, affinity.Sum32())
	if err == nil && r.tap != nil {
		l.tape = r.tap(l.conn.Addresses())
	}
	return err
}
