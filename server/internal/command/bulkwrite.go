package command

import (
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/aggregate"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

var (
	bulkWriteFields = append(schema{
		{"ops", objects | required}, {"nsInfo", objects | required}, {"cursor", object}, {"errorsOnly", boolean}, {"let", object},
	}, batchFields...)
	bulkOpFields = map[string]schema{
		"insert": {{"insert", natural | required}, {"document", object | required}},
		"update": append(schema{
			{"update", natural | required}, {"filter", object | required}, {"updateMods", anything | required}, {"constants", object},
		}, updateOptions...),
		"delete": {{"delete", natural | required}, {"filter", object | required}, {"multi", boolean}, {"hint", hint}, {"collation", object}},
	}
)

// bulkOp is one statement of a bulkWrite.
type bulkOp struct {
	// kind is insert, update or delete.
	kind   string
	target *target
	// document is set for an insert, and change for the others.
	document bsonx.Doc
	change   change
}

func (op *bulkOp) run() (outcome, error) {
	if op.kind == "insert" {
		return op.target.insert(op.document, op.change.index)
	}
	return op.target.apply(op.change)
}

// bulkTally is the sum of a bulkWrite's statements.
type bulkTally struct {
	errors, inserted, matched, modified, upserted, deleted int
}

func (c *call) bulkWrite(ops []bulkOp) error {
	batchSize, err := c.cursorOptions(anyBatchSize)
	if err != nil {
		return err
	}
	// The reply's size is known only after writes that cannot always be undone.
	if err := c.needRoom(bsonx.MaxSize); err != nil {
		return err
	}
	var (
		sum     bulkTally
		results aggregate.List
	)
	for i := 0; i < len(ops) && !c.stopped(); i++ {
		done, failure, err := c.statement(i, ops[i].run)
		if err == nil {
			err = c.checkpoint()
		}
		if err != nil {
			return err
		}
		sum.add(ops[i].kind, done, failure)
		if failure != nil || !c.fields.bool("errorsOnly") {
			results = append(results, bulkResult(i, ops[i].kind, done, failure))
		}
	}
	if c.unacknowledged() {
		sum, results = bulkTally{}, nil
	}
	if err := c.openCursor(&cursor{ns: mongo.Namespace{DB: "admin", Collection: "$cmd.bulkWrite"}, stream: &results}, batchSize); err != nil {
		return err
	}
	c.addInt("nErrors", sum.errors)
	c.addInt("nInserted", sum.inserted)
	c.addInt("nMatched", sum.matched)
	c.addInt("nModified", sum.modified)
	c.addInt("nUpserted", sum.upserted)
	c.addInt("nDeleted", sum.deleted)
	c.addOpTime()
	c.addRetried()
	return nil
}

func (c *call) parseBulkOps() ([]bulkOp, error) {
	if err := checkStatements(c.fields.doc("ops")); err != nil {
		return nil, err
	}
	var targets []*target
	for _, info := range bsonx.Fields(c.fields.doc("nsInfo")) {
		ns, err := c.fullNamespace(bsonx.Text(bsonx.Get(info.Data, "ns")))
		if err != nil {
			return nil, err
		}
		t, err := c.target(ns)
		if err != nil {
			return nil, err
		}
		targets = append(targets, &t)
	}
	var ops []bulkOp
	for _, statement := range bsonx.Fields(c.fields.doc("ops")) {
		op, err := parseBulkOp(statement.Data, targets)
		if err != nil {
			return nil, err
		}
		op.change.index = len(ops)
		ops = append(ops, op)
	}
	return ops, nil
}

func parseBulkOp(statement bsonx.Doc, targets []*target) (bulkOp, error) {
	kind, _ := bsonx.First(statement)
	f, err := bulkOpFields[kind].parse(nil, "bulkWrite", statement)
	if err != nil {
		return bulkOp{}, err
	}
	if kind == "" || f.int(kind) >= int64(len(targets)) {
		return bulkOp{}, errs.New(mongo.BadValue, "a BulkWrite ops entry has an invalid nsInfo index")
	}
	op := bulkOp{kind: kind, target: targets[f.int(kind)], document: f.doc("document")}
	if kind == "update" {
		op.change, err = newUpdate(f, f.doc("filter"), f.get("updateMods"), f.doc("constants"))
	} else {
		op.change = change{options: f, filter: f.doc("filter"), multi: f.bool("multi")}
	}
	return op, err
}

func (t *bulkTally) add(kind string, done outcome, failure *errs.Error) {
	switch {
	case failure != nil:
		t.errors++
	case kind == "insert":
		t.inserted += done.n
	case kind == "delete":
		t.deleted += done.n
	case present(done.upserted):
		t.upserted++
	default:
		t.matched, t.modified = t.matched+done.n, t.modified+done.modified
	}
}

func bulkResult(index int, kind string, done outcome, failure *errs.Error) bsonx.Doc {
	ok := 1.0
	if failure != nil {
		ok = 0
	}
	doc := bsoncore.AppendDoubleElement(make([]byte, 4, 64), "ok", ok)
	doc = bsoncore.AppendInt32Element(doc, "idx", int32(index))
	if failure != nil {
		doc = appendFailure(doc, failure, true)
	}
	doc = bsoncore.AppendInt32Element(doc, "n", int32(done.n))
	if kind == "update" {
		doc = bsoncore.AppendInt32Element(doc, "nModified", int32(done.modified))
	}
	if present(done.upserted) {
		doc = bsoncore.AppendDocumentElement(doc, "upserted", single("_id", done.upserted))
	}
	return bsonx.End(doc, 0)
}
