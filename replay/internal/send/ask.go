package send

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
)

// ask puts a question of replay's own to the target, on a step's connection and outside
// its session. The answer must fit one batch. It returns nil if the command failed.
func (p *Player) ask(step *order.Step, db string, question bsonx.Doc) (documents bsonx.Doc) {
	stableAPI := bsonx.Without(mongo.WithContext(new(bsonx.Builder), step.Body), "lsid", "txnNumber", "autocommit", "$db")
	body := new(bsonx.Builder).AddAll(question).AddAll(stableAPI).Add("$db", bsonx.String(db)).Doc()
	a := p.target.Send(Request{Body: body, Deployment: step.Deployment, Conn: step.Conn, Spare: step.Spare, Untaped: true, Idempotent: true})
	if !a.OK() {
		return nil
	}
	return mongo.BatchOf(a.Reply).Documents
}

// oracle lets the matcher ask the target. It is nil in a transaction, whose writes a question would not see.
func (p *Player) oracle(step *order.Step) match.Oracle {
	if step.Transaction != nil || p.loadTest {
		return nil
	}
	return func(aggregate bsonx.Doc) bool {
		documents := p.ask(step, step.Op.Namespace().DB, aggregate)
		return documents != nil && bsonx.Len(documents) == 0
	}
}

// held asks for the recorded documents of a difference that the target did not return. It returns nil if there are none, or no answer.
func (p *Player) held(step *order.Step, first *match.Difference) bsonx.Doc {
	var ids []bsonx.Value
	for d := range first.All {
		if d.Kind == match.Membership && bsonx.Has(d.RecordedDoc, "_id") {
			ids = append(ids, bsonx.Get(d.RecordedDoc, "_id"))
		}
	}
	if len(ids) == 0 || !step.Query().Stored {
		return nil
	}
	name := step.Touched[0].Name
	return p.ask(step, name.DB, findByIDs(name.Collection, ids).Doc())
}

// findByIDs begins a find for documents in one batch.
func findByIDs(collection string, ids []bsonx.Value) *bsonx.Builder {
	return new(bsonx.Builder).Add("find", bsonx.String(collection)).
		Add("filter", bsonx.Object("_id", bsonx.Object("$in", bsonx.Array(ids...)))).
		Add("batchSize", bsonx.Integer(int64(len(ids)))).Add("singleBatch", bsonx.Bool(true))
}

// indexes asks for the indexes of the collections that a step is the first to read or write. A TTL index may be older than the capture.
func (p *Player) indexes(step *order.Step) (indexes map[mongo.Namespace]bsonx.Doc) {
	if step.Class != mongo.ClassRead && step.Class != mongo.ClassWrite {
		return nil
	}
	for _, c := range step.Touched {
		p.mu.Lock()
		listed := p.listed[c]
		p.listed[c] = true
		p.mu.Unlock()
		if listed || c.Name == order.Untracked {
			continue
		}
		if indexes == nil {
			indexes = map[mongo.Namespace]bsonx.Doc{}
		}
		indexes[c.Name] = p.ask(step, c.Name.DB, bsonx.With(nil, "listIndexes", bsonx.String(c.Name.Collection)))
	}
	return indexes
}

const (
	// MaxQuestions is how often the target is asked about the filters on one set
	// of fields. The later ones are taken to be like those.
	MaxQuestions = 100
	// questionTime is how long the target may work on an answer, in milliseconds.
	questionTime   = 2000
	maxFilterKinds = 1 << 16
)

// Choice is an updateOne or a deleteOne that had several documents to choose from.
// A server takes whichever it finds first, and no reply says which.
type Choice struct {
	Statement mongo.Statement
	// Among lists the documents, of which any may now be unlike the recorded one.
	Among order.Footprint
	// PeerOnly is set if the recorded reply shows what the recorded server did, so that only a peer may have done otherwise unseen.
	PeerOnly bool
}

// filterKind is the filters on the same fields of one collection.
type filterKind struct {
	collection mongo.Namespace
	fields     uint64
	peerOnly   bool
}

// answers is what the target has said about a kind of filter.
type answers struct {
	count   int
	several bool
}

// choices asks the target, before a write is sent, which of its statements will have a choice.
func (p *Player) choices(step *order.Step, peer Peer) (choices []Choice) {
	// The reply to a findAndModify shows which document it took. A write that found none had no choice.
	found := (step.Command == "update" || step.Command == "delete") && bsonx.Truthy(bsonx.Get(step.Recorded, "n"))
	peerOnly := !found && step.Command != "bulkWrite"
	if peerOnly && (peer == NoPeer || step.Command == "insert" || peer == LivePeer && step.Command == "findAndModify") {
		return nil
	}
	for _, statement := range step.Statements() {
		if statement.Filter == nil || statement.Multi || statement.ID.Type != bsonx.TypeMissing ||
			statement.Namespace.Collection == "" || bsonx.Path(statement.Source, "sort._id").Type != bsonx.TypeMissing {
			continue
		}
		if among, several := p.candidates(step, &statement, peerOnly); several {
			choices = append(choices, Choice{statement, among, peerOnly})
		}
	}
	return choices
}

// candidates returns the documents that a statement may take, if there are several.
func (p *Player) candidates(step *order.Step, statement *mongo.Statement, peerOnly bool) (among order.Footprint, several bool) {
	kind := filterKind{collection: statement.Namespace.Clone(), peerOnly: peerOnly}
	for name := range bsonx.Fields(statement.Filter) {
		kind.fields |= order.FieldBit(name)
	}
	if before := p.note(kind, 1, false); before.count >= MaxQuestions {
		return among, before.several
	}
	sort := bsonx.Nested(bsonx.Get(statement.Source, "sort"))
	documents := p.ask(step, statement.Namespace.DB, findCandidates(statement, sort, bsonx.Get(step.Body, "let")))
	if documents == nil {
		p.note(kind, MaxQuestions, false)
		return among, false
	}
	var ids []bsonx.Value
	found := bsonx.Values(documents)
	for _, doc := range found {
		if !tied(sort, bsonx.Nested(found[0]), bsonx.Nested(doc)) {
			break
		}
		ids = append(ids, bsonx.Get(bsonx.Nested(doc), "_id"))
	}
	if len(ids) < 2 {
		return among, false
	}
	p.note(kind, 0, true)
	return order.FootprintOfIDs(ids), true
}

// findCandidates is a find of the ids and sort keys of the first documents that a statement matches.
func findCandidates(statement *mongo.Statement, sort bsonx.Doc, let bsonx.Value) bsonx.Doc {
	find := new(bsonx.Builder).Add("find", bsonx.String(statement.Namespace.Collection)).Add("filter", bsonx.Document(statement.Filter))
	projection := bsonx.With(nil, "_id", bsonx.Int32(1))
	if bsonx.Len(sort) > 0 {
		find.Add("sort", bsonx.Document(sort))
		projection = bsonx.Rewrite(sort, func(string, bsonx.Value) bsonx.Value { return bsonx.Int32(1) })
	}
	limit := bsonx.Int32(order.MaxFootprint + 1)
	find.Add("projection", bsonx.Document(projection)).Add("limit", limit).Add("batchSize", limit).Add("singleBatch", bsonx.Bool(true))
	return find.Add("collation", bsonx.Get(statement.Source, "collation")).Add("let", let).Add("maxTimeMS", bsonx.Int32(questionTime)).Doc()
}

func tied(sort, a, b bsonx.Doc) bool {
	for key := range bsonx.Fields(sort) {
		x, y := bsonx.Path(a, key), bsonx.Path(b, key)
		if bsonx.IsNullish(x) != bsonx.IsNullish(y) || !bsonx.IsNullish(x) && !bsonx.Equal(x, y, nil) {
			return false
		}
	}
	return true
}

// note adds to what is known of a kind of filter, and returns what was known before.
func (p *Player) note(kind filterKind, questions int, several bool) answers {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.filters.Get(kind)
	p.filters.Put(kind, answers{min(before.count+questions, MaxQuestions), before.several || several})
	return before
}
