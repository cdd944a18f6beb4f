package destructivewrite

import (
	"math"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

const (
	// maxQueries bounds the kinds of query that are followed on one collection.
	maxQueries = 24
	// memory is about how many operations a baseline rests on.
	memory = 1024
)

// usage is who uses a collection, and how its queries fare.
type usage struct {
	ns mongo.Namespace
	// first is the first client that was seen to use it, and shared is set once another has.
	first  *history.Client
	shared bool
	// older is set if it showed documents before any were seen to be stored.
	older bool
	// stored counts the documents that were seen to be stored, and made is set by any command that creates a collection.
	stored  int64
	made    bool
	queries []baseline
}

// baseline is how the queries of one command with the same fields have fared.
type baseline struct {
	kind               uint64
	answered, empty    float32
	logSeconds, failed float32
}

func (b *baseline) add(q *query) {
	if b.answered+b.failed >= memory {
		b.answered, b.empty, b.logSeconds, b.failed = b.answered/2, b.empty/2, b.logSeconds/2, b.failed/2
	}
	if q.failure != 0 {
		b.failed++
		return
	}
	b.answered++
	b.logSeconds += float32(math.Log(max(q.took, time.Microsecond).Seconds()))
	if q.empty {
		b.empty++
	}
}

// usual is the geometric mean of the latencies, which a few stalls hardly move.
func (b *baseline) usual() time.Duration {
	return time.Duration(math.Exp(float64(b.logSeconds/b.answered)) * float64(time.Second))
}

// query is a read, or a write that looks for one document. It shares its messages' memory.
type query struct {
	op      *history.Op
	filter  bsonx.Doc
	kind    uint64
	took    time.Duration
	empty   bool
	failure mongo.Code
}

func queryOf(op *history.Op) (q query, ok bool) {
	name := op.Command().Name
	q.op = op
	q.took, _ = op.Latency()
	switch {
	case !op.Direct() || op.Answer() == nil || op.Request().Partial:
		return q, false
	case op.Command().Has(mongo.Queries):
		q.filter = op.Search().Filter
		q.empty = op.Batch().Empty() && op.Batch().Cursor == 0
		if name == "count" || name == "distinct" {
			q.empty = !bsonx.Truthy(bsonx.Get(op.Answer(), "n")) && !bsonx.Filled(bsonx.Nested(bsonx.Get(op.Answer(), "values")))
		}
	case (name == "update" || name == "findAndModify") && op.NumStatements() == 1:
		counts := op.Counts()
		q.filter, q.empty = op.Statement(0).Filter, counts.Found() == 0
	default:
		return q, false
	}
	if op.Reply().Failed() {
		q.failure, q.empty = max(op.Code(), 1), false
	}
	for field := range bsonx.Fields(q.filter) {
		q.kind += bsonx.HashText(field)
	}
	q.kind = bsonx.Mix(q.kind, bsonx.HashText(name))
	return q, true
}

func (c *checker) usageOf(ns mongo.Namespace, client *history.Client) *usage {
	u := c.latest
	if u == nil || u.ns != ns {
		u = c.collections.Get(ns)
	}
	if u == nil {
		u = &usage{ns: ns, first: client}
		c.collections.Put(ns, u)
		c.databases[ns.DB] = append(c.databases[ns.DB], u)
	}
	if c.latest = u; u.first == nil {
		u.first = client
	}
	u.shared = u.shared || !sameProgram(u.first, client)
	return u
}

// forget takes a collection that has had to make room.
func (c *checker) forget(u *usage) {
	db := u.ns.DB
	c.databases[db] = slices.DeleteFunc(c.databases[db], func(other *usage) bool { return other == u })
	if len(c.databases[db]) == 0 {
		delete(c.databases, db)
	}
}

// sameProgram allows for several drivers, as where a program uses both a library and the driver beneath it.
func sameProgram(a, b *history.Client) bool {
	return a == b || a.Same(b) || a.Address() == b.Address() && a.Application() == b.Application()
}

// use learns from an operation that destroys nothing.
func (c *checker) use(op *history.Op) {
	command, ns := op.Command(), op.Namespace()
	if command.Name == "bulkWrite" {
		for _, st := range op.Statements() {
			if st.Action == mongo.Insert && op.Ran() {
				c.usageOf(st.Namespace, op.Conn().Client()).stored++
				c.remade(st.Namespace, op)
			}
		}
	}
	if ns.Collection == "" || !command.Has(mongo.Queries|mongo.HasStatements) && command.Class != mongo.ClassDefine {
		return
	}
	u := c.usageOf(ns, op.Conn().Client())
	if op.Ran() && !command.Has(mongo.Queries) {
		c.wrote(u, op)
	}
	q, ok := queryOf(op)
	if !ok {
		return
	}
	u.older = u.older || u.stored == 0 && !q.empty && q.failure == 0 && (command.Name != "aggregate" || op.Query().Stored)
	i := slices.IndexFunc(u.queries, func(b baseline) bool { return b.kind == q.kind })
	if i < 0 {
		i = len(u.queries)
		if i < maxQueries {
			u.queries = append(u.queries, baseline{})
		} else {
			i = rarest(u.queries)
		}
		u.queries[i] = baseline{kind: q.kind}
	}
	for d := range c.bearing {
		if d.reaches(ns, op) {
			c.feel(d, &q, &u.queries[i])
		}
	}
	u.queries[i].add(&q)
}

func rarest(queries []baseline) (i int) {
	for j, b := range queries {
		if b.answered < queries[i].answered {
			i = j
		}
	}
	return i
}

func (c *checker) wrote(u *usage, op *history.Op) {
	before := u.stored
	for i, st := range op.Statements() {
		if st.Action == mongo.Insert || st.Upsert && op.Result(i).Inserted() {
			u.stored++
		}
	}
	name := op.Command().Name
	u.made = u.made || name == "create" || name == "createIndexes"
	if u.stored > before || op.Command().Class == mongo.ClassDefine {
		c.remade(op.Namespace(), op)
	}
}

// remade notes a command that may make again what a deed took away.
func (c *checker) remade(ns mongo.Namespace, op *history.Op) {
	for _, d := range c.watched {
		if d.redone || !d.reaches(ns, op) {
			continue
		}
		switch body := op.Request().Body; {
		case d.kind == hidesIndex:
			d.redone = bsonx.Path(body, "index.hidden").Type != bsonx.TypeMissing
		case d.kind == dropsIndex:
			d.redone = slices.ContainsFunc(bsonx.Values(bsonx.Nested(bsonx.Get(body, "indexes"))), func(spec bsonx.Value) bool {
				field, _ := bsonx.First(d.key)
				return d.key == nil || bsonx.Has(mongo.ReadIndexSpec(bsonx.Nested(spec)).Key, field)
			})
		case d.kind == drops, d.kind == deletes && d.filter != nil && !bsonx.Filled(d.filter):
			d.redone = !d.used && sameProgram(d.at.Conn.Client(), op.Conn().Client())
		}
	}
}

// weigh settles whose data a deed took, and starts afresh with a collection that is gone.
func (c *checker) weigh(d *deed) {
	client, made, stored := d.at.Conn.Client(), false, int64(0)
	take := func(u *usage) {
		d.used = d.used || u.older || u.shared || u.first != nil && !sameProgram(u.first, client)
		made, stored = made || u.made || u.stored > 0, stored+u.stored
		if d.kind == drops || d.kind == renames {
			*u = usage{ns: u.ns, queries: u.queries}
		}
	}
	if u := c.collections.Peek(d.ns); u != nil {
		take(u)
	}
	if d.ns.Collection == "" {
		for _, u := range c.databases[d.ns.DB] {
			take(u)
		}
	}
	const startUp = 5 * time.Second
	d.resets = d.kind == drops && !d.at.Conn.Nameless() && d.at.Time.Sub(client.Started()) < startUp
	d.own = made && d.documents <= stored && !d.used
	if d.kind == replaces {
		c.usageOf(d.ns, client).made = true
	}
}
