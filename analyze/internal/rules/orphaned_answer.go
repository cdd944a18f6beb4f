package rules

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/state"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/plain"
)

var answerReads = &Threshold{"reads", 4, "how often an unconsumed answer must be fetched, at least twice by a poll"}

var orphanedAnswer = &Rule{
	Name: "orphaned-answer", Unit: "answers",
	Title: "A message-bus answer is fetched on every poll and never consumed",
	Doc: "A message that answers another is returned by poll after poll, and nobody marks it as processed. The finding gives " +
		"the orphans' share of the poll window, and the request that each answers. The metric refetches counts every read " +
		"after an answer's first. The field names are Morphium's unless configured.",
	Silent: "Answers that are awaited and consumed, however slowly, and other documents that are polled, such as configuration.",
	Fix: "Make the receiver mark or delete answers that nothing awaits, or stop answering requests that want no answer. " +
		"Until then, a shorter message lifetime limits the cost.",
	Thresholds: []*Threshold{answerReads},
	start: func(e *env) checker {
		c := &answerChecker{
			env: e, groups: newGroups[answerFigures](e),
			answers:  newTable[uint64, *answer](e, maxAnswers),
			requests: bounded.NewRecent[uint64, wire.Position](maxAnswers / 4),
			buses:    bounded.NewRecent[*state.Namespace, *bus](maxFindings),
			settled:  bounded.NewRecent[uint64, time.Time](maxAnswers),
			marker:   append([]byte(fromRareLetter(lastPart(e.AnswerField))), 0),
			consumed: []byte(lastPart(e.ConsumedField)),
		}
		c.answers.Evicted = func(a *answer) { c.count(c.groups, a) }
		return c
	},
}

const (
	maxAnswers = 20_000
	// answerMemory is how long an answer is followed after it was last seen.
	answerMemory = 10 * time.Minute
	// answerPatience is how long a slow consumer is given before a live alert.
	answerPatience = 10 * time.Second
)

type answerChecker struct {
	quiet
	*env
	groups   groups[answerFigures]
	answers  *bounded.Table[uint64, *answer]
	requests *bounded.Recent[uint64, wire.Position]
	buses    *bounded.Recent[*state.Namespace, *bus]
	// settled is when the answers to a request were last marked all at once.
	settled *bounded.Recent[uint64, time.Time]
	// marker and consumed are the field names as bytes, to pass over other traffic at the speed of a search.
	marker, consumed []byte
	// unsure is set once an answer that was swept up has been forgotten.
	unsure bool
}

// bus is what is known of a collection's consumers.
type bus struct {
	// slowest is the longest that an answer has been polled and then consumed.
	slowest time.Duration
	// swept is when a write last marked messages without naming them.
	swept time.Time
}

type answer struct {
	bus *bus
	// requestKey is the document key of the request.
	requestKey  uint64
	ns          *state.Namespace
	id, request captured.Value
	requestAt   wire.Position
	firstPoll   state.Sighting
	lastPoll    wire.Position
	lastSeen    time.Time
	// markable is set when the document has the field in which consumers mark it.
	markable, consumed bool
	polls, reads       int64
	// crowd and window are the most orphans in one poll that returned it, and that poll's limit.
	crowd, window int64
}

type answerFigures struct{ refetches, crowd, window int64 }

func lastPart(path string) string { return path[strings.LastIndexByte(path, '.')+1:] }

// fromRareLetter is the end of a name that is quickest to search for: a search stops at each match of its first letter.
func fromRareLetter(name string) string {
	const shortest = 5
	return name[max(0, strings.IndexAny(name[:max(0, len(name)-shortest+1)], "jkqvwxyz")):]
}

func documentKey(ns *state.Namespace, id bsonx.Value) uint64 {
	return state.Mix(ns.Hash, state.Hash(id))
}

func (c *answerChecker) Exchange(op *state.Op) {
	if len(op.Statements) > 0 {
		c.written(op)
	} else if len(op.Batch) > len(bsonx.Empty) {
		c.read(op)
	}
}

// learn takes in a whole message.
func (c *answerChecker) learn(ns *state.Namespace, doc bsonx.Doc, at wire.Position, inserted bool) {
	id, request := bsonx.Get(doc, "_id"), bsonx.Path(doc, c.AnswerField)
	if id.Type == bsonx.TypeMissing {
		return
	}
	key := documentKey(ns, id)
	if bsonx.IsNullish(request) {
		if inserted {
			c.requests.Put(key, at)
		}
		return
	}
	a := c.answers.Get(key)
	if a == nil {
		a = &answer{ns: ns, id: keep(id), request: keep(request), requestKey: documentKey(ns, request)}
		a.requestAt, _ = c.requests.Get(a.requestKey)
		if a.bus, _ = c.buses.Get(ns); a.bus == nil {
			a.bus = new(bus)
		}
		c.answers.Put(key, a)
		c.buses.Put(ns, a.bus)
	}
	mark := bsonx.Path(doc, c.ConsumedField)
	a.lastSeen, a.markable = c.Now, a.markable || mark.Type != bsonx.TypeMissing
	a.consumed = a.consumed || isMark(mark)
}

// isMark reports whether the consumed field names a consumer, or is otherwise set.
func isMark(v bsonx.Value) bool {
	switch v.Type {
	case bsonx.TypeArray, bsonx.TypeDocument:
		return bsonx.Len(v.Data) > 0
	case bsonx.TypeString:
		return bsonx.Text(v) != ""
	}
	return v.Type != bsonx.TypeMissing && bsonx.Truthy(v)
}

func (c *answerChecker) read(op *state.Op) {
	if bytes.Contains(op.Batch, c.marker) {
		for _, item := range bsonx.Fields(op.Batch) {
			doc := bsonx.Nested(item)
			if !op.Stored {
				doc = bsonx.Nested(bsonx.Get(doc, "fullDocument"))
			}
			c.learn(op.NS, doc, op.Reply.At, false)
		}
	}
	if _, isBus := c.buses.Get(op.NS); isBus && op.Stored {
		c.fetch(op)
	}
}

func (c *answerChecker) fetch(op *state.Op) {
	body := op.Request.Body
	byID := state.IDIn(bsonx.Nested(bsonx.Get(body, "filter"))).Type != bsonx.TypeMissing
	asksUnconsumed := bytes.Contains(bsonx.Get(body, "filter").Data, c.consumed) || bytes.Contains(bsonx.Get(body, "pipeline").Data, c.consumed)
	var orphans []*answer
	for _, item := range bsonx.Fields(op.Batch) {
		a := c.answers.Get(documentKey(op.NS, bsonx.Get(bsonx.Nested(item), "_id")))
		if a == nil || a.consumed {
			continue
		}
		a.reads, a.lastSeen = a.reads+1, c.Now
		if byID || !asksUnconsumed && !a.markable {
			continue
		}
		if a.polls, a.lastPoll = a.polls+1, op.Reply.At; a.polls == 1 {
			a.firstPoll = op.Replied()
		}
		if c.orphaned(a) {
			orphans = append(orphans, a)
		}
	}
	window, _ := bsonx.Int(bsonx.Get(body, "limit"))
	for _, a := range orphans {
		if crowd := int64(len(orphans)); crowd > a.crowd && op.Kind != state.GetMore {
			a.crowd, a.window = crowd, window
		}
	}
}

func (c *answerChecker) orphaned(a *answer) bool {
	return !a.consumed && a.polls >= 2 && c.reached(a.reads, answerReads)
}

// sweptUp reports whether an answer may have been marked, unnamed, since it was last polled.
func (a *answer) sweptUp() bool { return a.bus.swept.After(a.lastPoll.Time) }

func (c *answerChecker) Tick() {
	c.answers.Expire(func(a *answer) bool {
		if c.since(a.lastSeen) < answerMemory {
			return false
		}
		c.count(c.groups, a)
		return true
	})
}

func (c *answerChecker) count(into groups[answerFigures], a *answer) {
	if settled, _ := c.settled.Get(a.requestKey); !c.orphaned(a) || settled.After(a.lastPoll.Time) {
		return
	}
	if a.sweptUp() {
		c.unsure = c.unsure || into == c.groups
		return
	}
	w := from(a.firstPoll.Conn).in(a.ns)
	figures := into.add(w, a.firstPoll, a.ns, func() note {
		return note{
			text: fmt.Sprintf("first of %s that return this answer, over %s%s", counted(a.polls, "poll"),
				plain.Duration(a.lastPoll.Time.Sub(a.firstPoll.Time)), when(a.requestAt.Frame != 0, "; it answers the request of frame %d", a.requestAt.Frame)),
			values:  append(named("_id", a.id), named(c.AnswerField, a.request)...),
			related: []wire.Position{a.requestAt, a.lastPoll},
		}
	})
	if c.Selection.Time(a.lastPoll.Time) {
		into.again(w, a.lastPoll.Time)
	}
	figures.refetches += a.reads - 1
	if a.crowd > figures.crowd {
		figures.crowd, figures.window = a.crowd, a.window
	}
}

func (c *answerChecker) report(s *sheet) {
	draft := c.groups.draft()
	for _, a := range c.answers.All() {
		awaited := c.since(a.firstPoll.Time) < 2*a.bus.slowest
		if !awaited && (!s.settled || a.lastPoll.Time.Sub(a.firstPoll.Time) >= answerPatience) {
			c.count(draft, a)
		}
	}
	for g := range draft.all {
		f := g.figures
		v := verdict{severity: finding.Warning, metrics: metrics{"refetches": float64(f.refetches)}}
		v.summary = fmt.Sprintf("%s that nothing awaits %s never marked in %s, so every poll fetches %s again: %s in all.",
			counted(g.count, "answer"), verb(g.count, "is", "are"), c.ConsumedField, verb(g.count, "it", "them"), counted(f.refetches, "needless read"))
		if f.window > 0 {
			share := float64(f.crowd) / float64(f.window)
			v.metrics["window_share"] = share
			v.summary += fmt.Sprintf(" At worst they take %d of the poll window's %d places (%s).", f.crowd, f.window, percent(share))
			if share >= 1 {
				v.severity = finding.Error
				v.summary += " While they fill it, the poll cannot reach the messages behind them."
			}
		}
		s.add(g.where, &g.tally, v)
	}
}

func (c *answerChecker) gap() Gap {
	unsure := c.unsure
	for _, a := range c.answers.All() {
		unsure = unsure || c.orphaned(a) && a.sweptUp() && a.ns.Selected
	}
	if unsure {
		return Gap{false, "Messages are marked by writes that do not name them, so an answer that polls stop returning may have been consumed.",
			fmt.Sprintf("Count the old answers in the collection whose %s is empty.", c.ConsumedField)}
	}
	return Gap{}
}
