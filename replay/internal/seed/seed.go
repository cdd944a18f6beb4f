package seed

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/judge"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/internal/send"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
	"github.com/mongosleuth/mongosleuth/server"
)

// Seeder must be given the steps in the order of replay. It is not safe for concurrent use.
type Seeder struct {
	target *send.Bundled
	judge  *judge.Judge
	// start is nil unless the starting state is to be saved.
	start  *Start
	memory memory

	states map[stateKey]*state
	memo   order.Memo[state]
	// madeUp counts the ids that were made up for documents of which only a key is known.
	madeUp uint64
	// supplied is set once the current step's reply has supplied data.
	supplied bool
}

type stateKey struct {
	deployment int
	name       mongo.Namespace
}

// state is what the seeder keeps of a collection that may be partial.
type state struct {
	name mongo.Namespace
	// guessed names the unique indexes that are known only from an error. One that has proved wrong is false.
	guessed map[string]bool
	helpers helpers
	// written is set after a write. lastWrite and lastRead are the latest operation times of those.
	written             bool
	lastWrite, lastRead mongo.Stamp
}

// collection is a collection at one step.
type collection struct {
	*state
	judge.Documents
	seeder *Seeder
	server *server.Server
	// saved is nil unless what is learned of it belongs to the starting state.
	saved *saved
}

// New returns a seeder. maxMemory is that of the target, or 0. start may be nil.
func New(target *send.Bundled, j *judge.Judge, maxMemory int64, start *Start) *Seeder {
	return &Seeder{target: target, judge: j, start: start, memory: memory{limit: maxMemory}, states: map[stateKey]*state{}}
}

// collection reports false for one whose documents are all accounted for, or that cannot be given any.
func (s *Seeder) collection(step *order.Step, name mongo.Namespace) (collection, bool) {
	if state := s.state(step, name); state != nil {
		return s.watch(step, state, s.judge.Documents(step, name))
	}
	return collection{}, false
}

// listed is [Seeder.collection] for one that a step lists.
func (s *Seeder) listed(step *order.Step, c *order.Collection) (collection, bool) {
	if !s.judge.Watches(step, c) {
		return collection{}, false
	}
	if state := s.memo.Get(step, c, func() *state { return s.state(step, c.Name) }); state != nil {
		return s.watch(step, state, s.judge.Listed(step, c))
	}
	return collection{}, false
}

// state returns nil for a collection that cannot be given documents.
func (s *Seeder) state(step *order.Step, name mongo.Namespace) *state {
	found := s.states[stateKey{step.Deployment, name}]
	if found == nil && name != order.Untracked && name.ApplicationData() && len(s.states) < order.MaxCollections {
		found = &state{name: name.Clone()}
		s.states[stateKey{step.Deployment, found.name}] = found
	}
	return found
}

func (s *Seeder) watch(step *order.Step, state *state, known judge.Documents) (c collection, ok bool) {
	if !known.Watched() {
		return c, false
	}
	c = collection{state: state, Documents: known, seeder: s, server: s.target.Server(step.Deployment)}
	if s.start != nil && !c.Fresh() {
		c.saved, s.start.reader = s.start.collection(step.Deployment, c.name), step.Transaction
	}
	return c, true
}

// own is [Seeder.collection] for the one collection that a step reads or writes.
func (s *Seeder) own(step *order.Step) (collection, bool) {
	if len(step.Touched) != 1 || step.Class == mongo.ClassTransaction {
		return collection{}, false
	}
	return s.listed(step, step.Touched[0])
}

func (s *Seeder) takes(step *order.Step) bool {
	return step.Kind == order.Request && step.Op != nil && step.Skip == outcome.None && s.target.Err() == nil
}

// Before gives the server what a step's recorded reply shows it to lack, and reports whether there was any such thing.
// watched is set if the step is on a collection that may be partial.
func (s *Seeder) Before(step *order.Step) (supplied, watched bool) {
	if !s.takes(step) {
		return false, false
	}
	s.supplied = false
	s.makeRoom(step)
	c, watched := s.own(step)
	if watched {
		c.retireHelpers(step)
	}
	switch {
	case step.Recorded == nil:
	case step.Streams() || step.Command == "getMore" && step.Cursor == nil:
		s.events(step)
	case step.Command == "listCollections":
		s.listedCollections(step)
	case step.Command == "bulkWrite":
		for _, written := range step.Written {
			if c, ok := s.listed(step, written); ok {
				c.beforeWrite(step)
			}
		}
	case !watched:
	case step.Command == "listIndexes":
		c.listedIndexes(step)
	case step.Class == mongo.ClassWrite:
		c.beforeWrite(step)
	case step.Query().Projected:
		c.projected(step)
	default:
		for doc := range step.Shown() {
			c.offer(doc)
		}
	}
	return s.supplied, watched
}

// After follows the verdict on a step. It mends what the server did for lack of data, and reports whether the reply supplied some for that.
func (s *Seeder) After(step *order.Step, result *send.Result, out *outcome.Outcome) (supplied bool) {
	if !s.takes(step) || !step.Sent() {
		return false
	}
	s.supplied = false
	for _, written := range step.Written {
		if c, ok := s.listed(step, written); ok {
			c.afterWrite(step, result, out)
		}
	}
	s.start.end(step)
	if step.Command == "renameCollection" && step.RecordedOK && len(step.Written) == 2 {
		s.start.rename(step.Deployment, step.Written[0].Name, step.Written[1].Name)
	}
	if c, ok := s.own(step); ok {
		switch {
		case step.Command == "listIndexes" && c.learnsIndexes(step):
			c.TookIndexes(step.Batch().Documents, result.Difference == nil)
		case out.Verdict == outcome.Unverifiable && !step.Writes():
			c.loseExtras(step, result)
		}
		if step.Command != "getMore" && !step.Streams() {
			c.lastRead = max(c.lastRead, mongo.OperationTime(step.Recorded))
		}
		c.speedUp(step, result)
	}
	return s.supplied
}

func (c *collection) held(id bsonx.Value) bsonx.Doc {
	return c.server.Document(c.name.DB, c.name.Collection, id)
}

func idOf(doc bsonx.Doc) bsonx.Value { return bsonx.Get(doc, "_id") }

// offer gives the server a whole recorded document, unless it has one that it can be held to.
func (c *collection) offer(doc bsonx.Doc) {
	if held := c.held(idOf(doc)); c.Takes(doc, held) && c.put(doc, true) {
		c.supply(held)
		c.saved.add(doc, c.certainty())
	}
}

// supply notes that the reply has supplied a document, in place of held.
func (c *collection) supply(held bsonx.Doc) {
	c.seeder.supplied = true
	if held == nil {
		c.Older()
	}
}

func (c *collection) certainty() certainty {
	if c.Current() {
		return whole
	}
	return raced
}

// put stores a document. An exact one displaces those that have its unique keys.
func (c *collection) put(doc bsonx.Doc, exact bool) bool {
	for {
		inTheWay, ok := c.server.Adopt(c.name.DB, c.name.Collection, doc)
		switch {
		case ok:
			c.Took(doc, exact)
			return true
		case inTheWay == nil:
			if !c.create(nil) {
				return false
			}
		case !exact || !c.Current():
			return false
		case c.Doubt(inTheWay) == outcome.None && c.dropGuessed():
		case !c.lose(idOf(inTheWay)):
			return false
		}
	}
}

// lose removes a document that the server should not have as it is.
func (c *collection) lose(id bsonx.Value) bool {
	ok := c.server.Disown(c.name.DB, c.name.Collection, id)
	if ok {
		c.Lost(id)
	}
	return ok
}

// loseExtras removes the documents that the server returned and the recording shows not to be there.
func (c *collection) loseExtras(step *order.Step, result *send.Result) {
	first, query := result.Difference, step.Query()
	if first == nil || step.Command == "getMore" || !query.Stored || query.Projected || query.Skips || !c.Current() || !c.Proven() {
		return
	}
	for d := range first.All {
		if id := idOf(d.ReplayedDoc); id.Type != bsonx.TypeMissing && d.Extra() && c.lose(id) {
			c.saved.dropSketch(id)
		}
	}
}

// run changes the collection's definition, unseen by change streams.
func (c *collection) run(command string, arguments bsonx.Doc) bool {
	body := new(bsonx.Builder).Add(command, bsonx.String(c.name.Collection)).AddAll(arguments).Add("$db", bsonx.String(c.name.DB))
	return mongo.OK(c.server.Run(server.Request{Body: body.Doc(), Unseen: true}).Reply)
}

// create makes the collection. It reports false if that exists, or cannot be made.
func (c *collection) create(options bsonx.Doc) bool {
	if _, exists := c.server.Collection(c.name.DB, c.name.Collection); exists || !c.run("create", options) {
		return false
	}
	c.saved.define(options)
	return true
}
