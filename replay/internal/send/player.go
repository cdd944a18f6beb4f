package send

import (
	"sync"
	"time"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// Result is what came of playing a step.
type Result struct {
	// Answer is that to the step's own command.
	Answer
	// Difference is nil if the replies agree, or if one is missing.
	Difference *match.Difference
	// Doubt is what on the target's side would explain the difference.
	Doubt outcome.Reason
	// Choices are those that a write had.
	Choices []Choice
	// Hit is [Effort.Trace] if the step changed one of those documents.
	Hit []bsonx.Value
	// Held is an array of the target's copies of the recorded documents that its reply lacks. It is nil unless [Effort.FindHeld] got an answer.
	Held bsonx.Doc

	// The rest is set only with an [Effort.Peer].

	Fetched *Fetched
	// Indexes holds the target's indexes on the collections that no earlier step has used.
	Indexes map[mongo.Namespace]bsonx.Doc
	// Reference is set by a [Pair], and Digested by a [Digester].
	Reference *outcome.Reference
	Digested  *Digested
}

// Peer is what a reply is compared with, other than the recording.
type Peer uint8

// The peers.
const (
	NoPeer Peer = iota
	// LivePeer is a second deployment, which is sent each step next.
	LivePeer
	// SavedPeer is another replay, of which only digests are kept.
	SavedPeer
)

// Performer is a [Player], or what is built on one.
type Performer interface {
	Play(*order.Step, Effort) Result
}

// Effort says how far a [Player] goes for one step.
type Effort struct {
	// Patience is how long to wait for change events that the target has yet to deliver.
	Patience time.Duration
	// FindChoices asks the target which documents each statement of a write could take.
	FindChoices bool
	// Thorough goes on after a reply's first difference, and FindHeld asks the target for the recorded documents that the reply lacks.
	Thorough, FindHeld bool
	// Trace lists the values of _id whose documents are compared before and after a write that does not name them.
	Trace []bsonx.Value
	// Peer has the player learn the target's whole answer, also where that goes beyond the recorded one.
	Peer Peer
	// FindIndexes asks the target, if there is a Peer, which indexes its collections had before the replay.
	FindIndexes bool
}

// Player plays steps on a target. If the target allows it, steps that share no connection or cursor may be played at the same time.
type Player struct {
	target            Target
	matcher, thorough *match.Matcher
	loadTest          bool
	positions         positions

	mu      sync.Mutex
	cursors map[*history.Cursor]*cursor
	filters *bounded.Table[filterKind, answers]
	// listed holds the collections whose indexes were asked for.
	listed map[*order.Collection]bool
}

// NewPlayer returns a player. In a load test it puts no questions of its own to the target, since they would distort what is measured.
func NewPlayer(target Target, matcher *match.Matcher, loadTest bool) *Player {
	return &Player{
		target: target, matcher: matcher, thorough: matcher.Thorough(), loadTest: loadTest,
		positions: positions{tokens: bounded.New[uint64, bsonx.Value](2 * maxPositions)},
		cursors:   map[*history.Cursor]*cursor{}, filters: bounded.New[filterKind, answers](maxFilterKinds),
		listed: map[*order.Collection]bool{},
	}
}

// Play carries out a step that is [order.Step.Sent].
func (p *Player) Play(step *order.Step, effort Effort) Result {
	r := p.play(step, effort)
	if effort.FindHeld && r.Difference != nil && !p.loadTest {
		r.Held = p.held(step, r.Difference)
	}
	return r
}

func (p *Player) matcherFor(effort Effort) *match.Matcher {
	if effort.Thorough {
		return p.thorough
	}
	return p.matcher
}

func (p *Player) play(step *order.Step, effort Effort) Result {
	switch {
	case step.Kind == order.HangUp:
		p.target.HangUp(step.Conn)
	case step.Kind == order.ForgetCursor:
		p.setCursor(step.Cursor, nil)
	case len(step.Killed) > 0:
		return p.kill(step)
	case step.Command == "getMore" && step.Cursor != nil:
		return p.getMore(step, effort)
	case len(effort.Trace) > 0 && writesUnnamed(step):
		return p.traced(step, effort)
	default:
		return p.command(step, effort)
	}
	return Result{}
}

// requestOf makes a request of a command that is sent on behalf of a step.
func requestOf(step *order.Step, body bsonx.Doc) Request {
	recorded := step.Op != nil
	return Request{
		Body: body, Deployment: step.Deployment, Conn: step.Conn, Spare: step.Spare, Untaped: step.Hidden && recorded,
		Idempotent: !step.Writes(), Retryable: recorded && step.Retryable, InTransaction: step.Transaction != nil,
		RecordedCode: step.Code, RecordedLatency: step.RecordedLatency,
	}
}

func (p *Player) command(step *order.Step, effort Effort) (r Result) {
	body, placed := p.prepare(step)
	if !placed {
		r.Doubt = outcome.OlderCursor
	}
	if effort.FindChoices && !p.loadTest {
		r.Choices = p.choices(step, effort.Peer)
	}
	if effort.Peer != NoPeer {
		r.Fetched = &Fetched{body: body}
		if effort.FindIndexes && !p.loadTest {
			r.Indexes = p.indexes(step)
		}
	}
	request := requestOf(step, body)
	request.IDs = step.GeneratedIDs()
	if effort.Peer == NoPeer && leavesNothing(step) {
		request.Expected = step.Recorded
	}
	r.Answer = p.target.Send(request)
	if r.Blocked || r.AsExpected {
		return r
	}
	r.Fetched.add(r.Reply)
	if step.WritesByPipeline() && r.Reply != nil {
		r.Arbitrary = r.Arbitrary || match.StoresOpenValues(step.Body, p.oracle(step))
	}
	succeeded := r.OK()
	switch {
	case r.Reply == nil || step.Recorded == nil:
	case !succeeded || !step.RecordedOK:
		r.Difference = match.Failed(step.Command, step.Recorded, r.Reply)
	default:
		r.Difference = p.matcherFor(effort).Reply(step.Command, step.Body, step.Recorded, r.Reply)
		p.pairTimes(step, r.Reply)
	}
	switch {
	case succeeded && (step.Class == mongo.ClassRead || step.Command == "getMore" || step.Command == "bulkWrite" || step.Command == "aggregate"):
		p.firstBatch(step, &r, effort)
	case step.Cursor != nil:
		p.setCursor(step.Cursor, &cursor{failure: failureOf(r.Answer)})
	}
	return r
}

// leavesNothing reports whether a step is a read whose recorded reply has no cursor, time or token that a later request could name.
func leavesNothing(step *order.Step) bool {
	return step.Class == mongo.ClassRead && step.RecordedOK && step.Cursor == nil && !step.Snapshot && mongo.ChangeStreamOptions(step.Command, step.Body) == nil
}

// streamPath leads to the options of a change stream.
const streamPath = "pipeline.0.$changeStream."

// prepare returns a step's command with the target's positions in place of the recorded ones.
// It reports false if that is a change stream whose starting point the target does not know.
func (p *Player) prepare(step *order.Step) (body bsonx.Doc, placed bool) {
	body, placed = step.Body, true
	if step.StartsTransaction {
		body = bsonx.WithPath(body, "startTransaction", bsonx.Bool(true))
	}
	if step.Snapshot {
		const path = "readConcern.atClusterTime"
		if recorded := bsonx.Path(body, path); recorded.Type != bsonx.TypeMissing {
			mapped, _ := p.positions.time(recorded, latest)
			body = bsonx.WithPath(body, path, mapped)
		}
	}
	for name, value := range bsonx.Fields(mongo.ChangeStreamOptions(step.Command, step.Body)) {
		var mapped bsonx.Value
		switch name {
		case "resumeAfter", "startAfter":
			mapped, placed = p.positions.token(step.Deployment, bsonx.Nested(value))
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
func (p *Player) pairTimes(step *order.Step, replayed bsonx.Doc) {
	path := "cursor.atClusterTime"
	switch {
	case step.Writes() || step.Streams():
		path = "operationTime"
	case !step.Snapshot:
		return
	case step.Command == "distinct":
		path = "atClusterTime"
	}
	p.positions.addTime(bsonx.Path(step.Recorded, path), bsonx.Path(replayed, path))
}
