package send

import (
	"bytes"
	"sync"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// Digested is the digest of a reply, made as if the target's data depended on neither chance nor timing.
type Digested struct {
	outcome.Answer
	// Doubt is what in the reply itself may come out otherwise in another replay.
	Doubt outcome.Reason
}

// Digester is a player that also makes a digest of each reply.
type Digester struct {
	player *Player

	mu sync.Mutex
	// open holds the digests of the recorded cursors that are open.
	open map[*history.Cursor]*match.Digest
}

// NewDigester returns a digester that plays on player.
func NewDigester(player *Player) *Digester {
	return &Digester{player: player, open: map[*history.Cursor]*match.Digest{}}
}

// Play is [Player.Play]. The result has no digest if the target gave no reply.
func (d *Digester) Play(step *order.Step, effort Effort) Result {
	effort.Peer = SavedPeer
	r := d.player.Play(step, effort)
	digest := d.swap(step.Cursor, nil)
	if step.Kind != order.Request || step.Op == nil || r.Missing != outcome.None || r.Unsupported != "" || r.Blocked {
		return r
	}
	r.Digested = &Digested{Doubt: doubtIn(step, r.Reply)}
	if r.Fetched == nil { // A killCursors has no answer to speak of.
		r.Digested.Exact = true
		return r
	}
	id := bsonx.Mix(uint64(step.Asked.UnixNano()), uint64(step.Op.Request().ID))
	fromStart := digest != nil || step.Command != "getMore"
	if digest == nil {
		digest = d.player.matcher.NewDigest(id, step.Command, step.Body, step.Views...)
	}
	all := bsonx.Mix(id, 0) + digest.Add(r.Reply, r.Fetched.batches)
	switch {
	case !fromStart:
	case d.player.cursor(step.Cursor) != nil && (r.Reply == nil || r.OK()):
		d.swap(step.Cursor, digest)
	case r.Fetched.cursor == 0 && !r.Fetched.broken && !tailable(step):
		r.Digested.Digest, r.Digested.Exact = digest.Sum()
	}
	r.Digested.Digest.All = all
	return r
}

func tailable(step *order.Step) bool {
	if step.Cursor != nil {
		return step.Cursor.Query().Tailable
	}
	return step.Class == mongo.ClassRead && mongo.ReadQuery(step.Command, step.Body).Tailable
}

// swap stores the digest of a cursor, or with nil forgets it, and returns the one that it had.
func (d *Digester) swap(cursor *history.Cursor, digest *match.Digest) *match.Digest {
	if cursor == nil {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	before := d.open[cursor]
	delete(d.open, cursor)
	if digest != nil {
		d.open[cursor] = digest
	}
	return before
}

func doubtIn(step *order.Step, reply bsonx.Doc) outcome.Reason {
	if mongo.CodeOf(reply).Circumstantial() {
		return outcome.Disturbed
	}
	for _, id := range step.UpsertedIDs(reply) {
		if !bytes.Contains(step.Body, id.Data) && !bytes.Contains(step.Recorded, id.Data) {
			return outcome.GeneratedID
		}
	}
	return outcome.None
}
