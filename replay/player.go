package replay

import (
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// target is where a player sends commands.
type target interface {
	// send runs a command on behalf of an op. An awaited getMore may wait this long for data.
	send(o *op, body bsonx.Doc, wait time.Duration) answer
}

// answer is a target's response to one command.
type answer struct {
	// reply is nil if there was none, and lapse then says why.
	reply       bsonx.Doc
	lapse       outcome.Reason
	unsupported string
	plan        string
	latency     time.Duration
	// blocked is set if nothing was done, since an open transaction is in the way.
	blocked bool
	// arbitrary is set if a write took one of several documents, and the recorded server may have taken another.
	arbitrary bool
}

// result is what came of playing an op.
type result struct {
	answer
	diff *match.Difference
	// doubt is what on the target's side would explain diff.
	doubt outcome.Reason
	lag   time.Duration
	// choices are those that a write had.
	choices []choice
}

// player sends ops to a target and compares the replies. Ops that share no
// cursor may be played at the same time.
type player struct {
	matcher   *match.Matcher
	positions positions
	choices   choices
	// loadTest is set where questions of replay's own would distort what is measured.
	loadTest bool
}

// streamPath leads to the options of a change stream.
const streamPath = "pipeline.0.$changeStream."

// play sends an op. It waits up to patience for change events that the target has yet to deliver.
func (p *player) play(o *op, to target, patience time.Duration) result {
	switch {
	case o.kind == kindKillCursors && len(o.killed) > 0:
		return p.kill(o, to)
	case o.kind == kindGetMore && o.cursor != nil:
		return p.getMore(o, to, patience)
	}
	body, placed := p.prepare(o)
	var r result
	if !p.loadTest {
		r.choices = p.choices.before(o, to)
	}
	r.answer = to.send(o, body, 0)
	if o.writesByPipeline() && r.reply != nil {
		r.arbitrary = r.arbitrary || match.StoresOpenValues(o.request.Body, p.oracle(o, to))
	}
	if !placed {
		r.doubt = outcome.OlderCursor
	}
	if r.blocked {
		return r
	}
	recorded := o.recorded()
	succeeded := r.reply != nil && match.OK(r.reply)
	switch {
	case r.reply == nil || recorded == nil:
	case !succeeded || !o.x.Reply.OK:
		r.diff = match.Failed(o.request.Command, recorded, r.reply)
	default:
		r.diff = p.matcher.Reply(o.request.Command, o.request.Body, recorded, r.reply)
		p.pairTimes(o, recorded, r.reply)
	}
	if succeeded && o.mayReturnCursor() {
		p.firstBatch(o, to, &r, patience)
	} else if o.cursor != nil {
		o.cursor.fail(r.answer)
	}
	return r
}

// prepare returns the op's command as the target needs it. It reports false
// if that is a change stream whose starting point the target does not know.
func (p *player) prepare(o *op) (body bsonx.Doc, placed bool) {
	body, placed = o.request.Body, true
	if o.begins {
		body = bsonx.WithPath(body, "startTransaction", bsonx.Bool(true))
	}
	for name, value := range bsonx.Fields(streamOptions(o.request)) {
		var mapped bsonx.Value
		switch name {
		case "resumeAfter", "startAfter":
			token := p.positions.token(bsonx.Nested(value))
			if placed = token != nil; placed {
				mapped = bsonx.Document(token)
			}
		case "startAtOperationTime":
			mapped, placed = p.positions.time(value, earliest)
		default:
			continue
		}
		body = bsonx.WithPath(body, streamPath+name, mapped)
	}
	return body, placed
}

// pairTimes notes the cluster times that a later request may name.
func (p *player) pairTimes(o *op, recorded, replayed bsonx.Doc) {
	switch {
	case o.writes() || o.cursor != nil && o.cursor.stream:
		p.positions.addTime(bsonx.Get(recorded, "operationTime"), bsonx.Get(replayed, "operationTime"))
	case !o.snapshot:
	case o.request.Command == "distinct":
		p.positions.addTime(bsonx.Get(recorded, "atClusterTime"), bsonx.Get(replayed, "atClusterTime"))
	default:
		p.positions.addTime(bsonx.Path(recorded, "cursor.atClusterTime"), bsonx.Path(replayed, "cursor.atClusterTime"))
	}
}
