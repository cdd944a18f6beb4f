package replay

import (
	"context"
	"crypto/subtle"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

const (
	// landingTime is how long the requests in flight get once a pass is stopped.
	// One that is still on its way when its session is ended would open it again.
	landingTime = time.Second
	// maxSessions is how many sessions MongoDB keeps by default. Any older ones have expired.
	maxSessions = 1_000_000
)

// sharedSession stands for the session in which a pass sends the requests that
// were recorded without one, so that ending it closes their cursors too.
var sharedSession = sessionID{6: 0x40, 8: 0x80}

// lsid is the target's name for a recorded session.
func (p *pass) lsid(id sessionID) bsonx.Value {
	const subtypeUUID = 4
	subtle.XORBytes(id[:], id[:], p.salt[:])
	return bsonx.Document(bsonx.With(nil, "id", bsonx.Value{Type: bsonx.TypeBinary, Data: bsoncore.AppendBinary(nil, subtypeUUID, id[:])}))
}

// cleanUp leaves the target with no request, transaction, cursor or session of the pass. No op may be running.
func (p *pass) cleanUp() {
	ctx := context.WithoutCancel(p.ctx)
	p.abortOpen(ctx)
	var lsids []bsonx.Value
	for id := range p.sessions.keys {
		lsids = append(lsids, p.lsid(id))
	}
	if len(lsids) == 0 {
		return
	}
	if err := p.remote.target.EndSessions(ctx, lsids); err != nil {
		p.remote.warnings = append(p.remote.warnings, wire.Warning{Code: "replay-sessions-left", Message: "the target keeps the replay's sessions and their cursors until they expire, since they could not be ended: " + err.Error()})
	}
}

// abortOpen ends the transactions that an interrupted pass leaves on the
// target, where they would block others for a minute.
func (p *pass) abortOpen(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	var aborts sync.WaitGroup
	for txn := range p.transactions {
		aborts.Go(func() {
			l, o := link{pass: p}, txn.abort()
			defer l.close()
			l.attempt(ctx, o, o.request.Body, 0)
		})
	}
	aborts.Wait()
	clear(p.transactions)
}
