// Package orphanedanswer is the rule orphaned-answer: a message-bus answer is fetched on every poll and never consumed.
package orphanedanswer

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/coverage"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/fieldname"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

var answerReads = rule.NewThreshold("reads", 4, "how often an unconsumed answer must be fetched, at least twice by a poll")

// Rule is orphaned-answer.
var Rule = &rule.Rule{
	Name: "orphaned-answer", Unit: "answers",
	Title: "A message-bus answer is fetched on every poll and never consumed",
	Doc: "A message that answers another is returned by poll after poll, and nobody marks it as processed. The finding gives " +
		"the orphans' share of the poll window, and the request that each answers. The metric refetches counts every read " +
		"after an answer's first. Unless configured, the field names are those of Morphium, a Java object mapper for " +
		"MongoDB that has its own driver and a messaging layer.",
	Silent: "Answers that are awaited and consumed, however slowly, and other documents that are polled, such as configuration.",
	Fix: "Make the receiver mark or delete answers that nothing awaits, or stop answering requests that want no answer. " +
		"Until then, a shorter message lifetime limits the cost.",
	Thresholds: []*rule.Threshold{answerReads},
	Requires:   rule.Facts{coverage.Fact},
	Start:      start,
}

func start(p *rule.Pass) rule.Checker {
	settings := p.Settings()
	c := &checker{
		Pass: p, coverage: coverage.Fact.Of(p), groups: rule.NewGroups[figures](p), answerField: settings.AnswerField, consumedField: settings.ConsumedField,
		answers:  rule.NewTable[uint64, *answer](p, maxAnswers),
		requests: bounded.NewRecent[uint64, wire.Position](maxAnswers / 4),
		buses:    bounded.NewRecent[mongo.Namespace, *bus](rule.MaxFindings),
		answered: bounded.NewRecent[uint64, time.Time](maxAnswers),
		marker:   append([]byte(fromRareLetter(lastPart(settings.AnswerField))), 0),
		consumed: []byte(lastPart(settings.ConsumedField)),
	}
	rule.Settle(p, c.answers, func(a *answer) bool { return p.Since(a.lastSeen) >= answerMemory }, func(a *answer) { c.count(c.groups, a) })
	rule.On(p, rule.Ended, c.ended)
	return c
}

const (
	maxAnswers = 20_000
	// answerMemory is how long an answer is followed after it was last seen.
	answerMemory = 10 * time.Minute
	// answerPatience is how long a slow consumer is given before a live alert.
	answerPatience = 10 * time.Second
)

type checker struct {
	*rule.Pass
	coverage                   *coverage.Coverage
	answerField, consumedField string

	groups   rule.Groups[figures]
	answers  *bounded.Table[uint64, *answer]
	requests *bounded.Recent[uint64, wire.Position]
	buses    *bounded.Recent[mongo.Namespace, *bus]
	// answered is when the answers to a request were last marked all at once.
	answered *bounded.Recent[uint64, time.Time]
	// marker and consumed are the ends of the two field names. A search for these bytes rules out other traffic without parsing it.
	marker, consumed []byte
	// unsure is set once an answer has been forgotten that a write may have marked without naming it.
	unsure bool
	// numbered is set once a message has been marked by a number, of which a pseudonym does not show whether it is 0.
	numbered bool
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
	// requestKey is the hash of the request's namespace and _id.
	requestKey  uint64
	ns          mongo.Namespace
	id, request captured.Value
	requestAt   wire.Position
	firstPoll   history.Sighting
	lastPoll    wire.Position
	lastSeen    time.Time
	// markable is set when the document has the field in which consumers mark it.
	markable, consumed bool
	polls, reads       int64
	// crowd and window are the most orphans in one poll that returned it, and that poll's limit.
	crowd, window int64
}

type figures struct{ refetches, crowd, window int64 }

func lastPart(path string) string { return path[strings.LastIndexByte(path, '.')+1:] }

// fromRareLetter is the end of a name that is quickest to search for: a search stops at each match of its first letter.
func fromRareLetter(name string) string {
	const shortest = 5
	return name[max(0, strings.IndexAny(name[:max(0, len(name)-shortest+1)], "jkqvwxyz")):]
}

func (c *checker) ended(op *history.Op) {
	if op.Conn().Internal() {
		return
	}
	if op.NumStatements() > 0 {
		c.written(op)
	} else if !op.Batch().Empty() {
		c.read(op)
	}
}

// learn takes in a whole message.
func (c *checker) learn(ns mongo.Namespace, doc bsonx.Doc, at wire.Position, inserted bool) {
	id, request := bsonx.Get(doc, "_id"), bsonx.Path(doc, c.answerField)
	if id.Type == bsonx.TypeMissing {
		return
	}
	key := ns.HashID(id)
	if bsonx.IsNullish(request) {
		if inserted {
			c.requests.Put(key, at)
		}
		return
	}
	a := c.answers.Get(key)
	if a == nil {
		a = &answer{ns: ns, id: captured.Of(id), request: captured.Of(request), requestKey: ns.HashID(request)}
		a.requestAt, _ = c.requests.Get(a.requestKey)
		a.bus, _ = c.buses.Get(ns)
		if a.bus == nil {
			a.bus = new(bus)
		}
		c.answers.Put(key, a)
		c.buses.Put(ns, a.bus)
	}
	mark := bsonx.Path(doc, c.consumedField)
	a.lastSeen, a.markable = c.Now(), a.markable || mark.Type != bsonx.TypeMissing
	a.consumed, c.numbered = a.consumed || isMark(mark), c.numbered || bsonx.IsNumber(mark)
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

func (c *checker) read(op *history.Op) {
	if bytes.Contains(op.Batch().Documents, c.marker) {
		stored := op.Query().Stored
		for _, item := range bsonx.Fields(op.Batch().Documents) {
			doc := bsonx.Nested(item)
			if !stored {
				doc = bsonx.Nested(bsonx.Get(doc, "fullDocument"))
			}
			c.learn(op.Namespace(), doc, op.Reply().At, false)
		}
	}
	if _, isBus := c.buses.Get(op.Namespace()); isBus && op.Query().Stored {
		c.fetch(op)
	}
}

func (c *checker) fetch(op *history.Op) {
	body := op.Request().Body
	byID := mongo.IDIn(bsonx.Nested(bsonx.Get(body, "filter"))).Type != bsonx.TypeMissing
	asksUnconsumed := bytes.Contains(bsonx.Get(body, "filter").Data, c.consumed) || bytes.Contains(bsonx.Get(body, "pipeline").Data, c.consumed)
	var orphans []*answer
	for _, item := range bsonx.Fields(op.Batch().Documents) {
		a := c.answers.Get(op.Namespace().HashID(bsonx.Get(bsonx.Nested(item), "_id")))
		if a == nil || a.consumed {
			continue
		}
		a.reads, a.lastSeen = a.reads+1, c.Now()
		if byID || !asksUnconsumed && !a.markable {
			continue
		}
		a.polls, a.lastPoll = a.polls+1, op.Reply().At
		if a.polls == 1 {
			a.firstPoll = op.Replied()
		}
		if c.orphaned(a) {
			orphans = append(orphans, a)
		}
	}
	window, _ := bsonx.Int(bsonx.Get(body, "limit"))
	for _, a := range orphans {
		if crowd := int64(len(orphans)); crowd > a.crowd && op.Command().Name != "getMore" {
			a.crowd, a.window = crowd, window
		}
	}
}

func (c *checker) orphaned(a *answer) bool {
	return !a.consumed && a.polls >= 2 && c.Reached(a.reads, answerReads)
}

// sweptUp reports whether an answer may have been marked, unnamed, since it was last polled.
func (a *answer) sweptUp() bool { return a.bus.swept.After(a.lastPoll.Time) }

func (c *checker) count(into rule.Groups[figures], a *answer) {
	if settled, _ := c.answered.Get(a.requestKey); !c.orphaned(a) || settled.After(a.lastPoll.Time) {
		return
	}
	if a.sweptUp() {
		c.unsure = c.unsure || into == c.groups
		return
	}
	w := rule.From(a.firstPoll.Conn).In(a.ns)
	f := into.AddUntil(w, a.firstPoll, a.lastPoll.Time, func() rule.Note {
		return rule.Note{
			Text: fmt.Sprintf("first of %s that return this answer, over %s%s", words.Counted(a.polls, "poll"),
				words.Duration(a.lastPoll.Time.Sub(a.firstPoll.Time)), words.When(a.requestAt.Frame != 0, "; it answers the request of frame %d", a.requestAt.Frame)),
			Values:  append(rule.Named("_id", a.id), rule.Named(c.answerField, a.request)...),
			Related: []wire.Position{a.requestAt, a.lastPoll},
		}
	})
	if c.SelectedTime(a.lastPoll.Time) {
		into.Again(w, a.lastPoll.Time)
	}
	f.refetches += a.reads - 1
	if a.crowd > f.crowd {
		f.crowd, f.window = a.crowd, a.window
	}
}

func (c *checker) Report(s *rule.Sheet) {
	draft := c.groups.Draft()
	for _, a := range c.answers.All() {
		awaited := c.Since(a.firstPoll.Time) < 2*a.bus.slowest
		if !awaited && (!s.Settled || a.lastPoll.Time.Sub(a.firstPoll.Time) >= answerPatience) {
			c.count(draft, a)
		}
	}
	for g := range draft.All {
		f := g.Figures
		v := rule.Verdict{Severity: finding.Warning, Metrics: rule.Metrics{"refetches": float64(f.refetches)}}
		v.Summary = fmt.Sprintf("%s that nothing awaits %s never marked in %s, so every poll fetches %s again: %s in all.",
			words.Counted(g.Count, "answer"), words.Verb(g.Count, "is", "are"), c.consumedField,
			words.Verb(g.Count, "it", "them"), words.Counted(f.refetches, "needless read"))
		if f.window > 0 {
			share := float64(f.crowd) / float64(f.window)
			v.Metrics["window_share"] = share
			v.Summary += fmt.Sprintf(" At worst they take %d of the poll window's %d places (%s).", f.crowd, f.window, words.Percent(share))
			if share >= 1 {
				v.Severity = finding.Error
				v.Summary += " While they fill it, the poll cannot reach the messages behind them."
			}
		}
		s.Add(g.Where, &g.Tally, v)
	}
}

func (c *checker) Gap() rule.Gap {
	switch redacted, configured := c.coverage.Redacted(), c.answerField != fieldname.Answer || c.consumedField != fieldname.Consumed; {
	case redacted == wire.NamesRedacted && configured:
		return rule.Unchecked("The configured fields of the message bus have pseudonyms for names.", coverage.RemedyOriginal)
	case redacted != wire.NotRedacted && c.numbered:
		return rule.Partial("Messages are marked by numbers, which are pseudonyms.", coverage.RemedyOriginal)
	}
	unsure := c.unsure
	for _, a := range c.answers.All() {
		unsure = unsure || c.orphaned(a) && a.sweptUp() && c.SelectedNamespace(a.ns)
	}
	if unsure {
		return rule.Partial("Messages are marked by writes that do not name them, so an answer that polls stop returning may have been consumed.",
			fmt.Sprintf("Count the old answers in the collection whose %s is empty.", c.consumedField))
	}
	return rule.Gap{}
}
