package rules

import (
	"fmt"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/state"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

var indexOptionType = &Rule{
	Name: "index-option-type", Unit: "indexes",
	Title: "A TTL index is listed with an option of the wrong type",
	Doc: "listIndexes gives expireAfterSeconds as other than a 32-bit integer. Strict peers fail on that, such as a member " +
		"copying the indexes in its initial sync. It is only info unless a failure follows: an error that names the option, " +
		"a refused createIndexes on the collection, or a recovering member that asks for the list again.",
	Silent: "An int32, and other types in a createIndexes request, which the server converts.",
	Fix:    "Set the option again as an int32, with collMod or by re-creating the index, and update a server that changes its type.",
	start: func(e *env) checker {
		return &optionChecker{env: e, indexes: newTable[optionKey, *oddIndex](e, maxFindings)}
	},
}

const ttlOption = "expireAfterSeconds"

type optionChecker struct {
	quiet
	*env
	indexes *bounded.Table[optionKey, *oddIndex]
}

type optionKey struct {
	server *state.Server
	ns     *state.Namespace
	name   string
}

type oddIndex struct {
	at       state.Sighting
	kind     bsonx.Type
	failure  wire.Position
	failText captured.Value
	// syncReads counts the times that a recovering member was given it.
	syncReads int
}

func (c *optionChecker) Exchange(op *state.Op) {
	if op.Kind == state.ListIndexes {
		c.listed(op)
	}
	if c.indexes.Len() == 0 || !op.Failed() {
		return
	}
	namesOption := strings.Contains(op.ErrorText(), ttlOption)
	if !namesOption && op.Kind != state.CreateIndexes {
		return
	}
	for key, odd := range c.indexes.All() {
		refused := op.Kind == state.CreateIndexes && key.ns == op.NS && requestsIndex(op.Request.Body, key.name)
		if odd.failure.Time.IsZero() && (refused || namesOption && (key.ns == op.NS || op.NS.Collection == "")) {
			odd.failure, odd.failText = op.Reply.At, captured.Text(op.ErrorText())
		}
	}
}

func requestsIndex(createIndexes bsonx.Doc, name string) bool {
	for _, spec := range bsonx.Fields(bsonx.Nested(bsonx.Get(createIndexes, "indexes"))) {
		if bsonx.Text(bsonx.Get(bsonx.Nested(spec), "name")) == name {
			return true
		}
	}
	return false
}

func (c *optionChecker) listed(op *state.Op) {
	for _, item := range bsonx.Fields(op.Batch) {
		spec := bsonx.Nested(item)
		kind := bsonx.Get(spec, ttlOption).Type
		if kind == bsonx.TypeMissing || kind == bsonx.TypeInt32 {
			continue
		}
		key := optionKey{op.Conn.Peer, op.NS, state.Clip(bsonx.Text(bsonx.Get(spec, "name")))}
		odd := c.indexes.Get(key)
		if odd == nil {
			odd = &oddIndex{at: op.Replied(), kind: kind}
			c.indexes.Put(key, odd)
		}
		if c.fromRecoveringMember(op.Conn) {
			if odd.syncReads++; odd.syncReads == 3 && odd.failure.Time.IsZero() {
				odd.failure = op.Request.At
			}
		}
	}
}

func (c *optionChecker) fromRecoveringMember(conn *state.Conn) bool {
	for _, server := range c.Servers.All() {
		if server.Role == state.Recovering && couldBeMember(conn, server.Address.Addr()) {
			return true
		}
	}
	return false
}

func (c *optionChecker) report(s *sheet) {
	type figures struct {
		kind   bsonx.Type
		failed bool
	}
	found := scratchGroups[figures](c.env)
	for key, odd := range c.indexes.All() {
		failed := !odd.failure.Time.IsZero()
		f := found.add(where{}.to(odd.at.Conn).in(key.ns), odd.at, key.ns, func() note {
			return note{
				text: fmt.Sprintf("%s has %s of type %s%s", key.name, ttlOption, bsonx.TypeName(odd.kind),
					when(failed, "; a failure follows in frame %d", odd.failure.Frame)),
				values: named("error", odd.failText), related: []wire.Position{odd.failure},
			}
		})
		f.kind, f.failed = odd.kind, f.failed || failed
	}
	for g := range found.all {
		v := verdict{severity: finding.Info, lasting: true}
		outcome := "No failure follows in the capture, but a strict peer would refuse it."
		if g.figures.failed {
			v.severity, outcome = finding.Error, "A failure follows."
		}
		v.summary = fmt.Sprintf("%s %s listed with %s of type %s, not int. %s",
			counted(g.count, "TTL index"), verb(g.count, "is", "are"), ttlOption, bsonx.TypeName(g.figures.kind), outcome)
		s.add(g.where, &g.tally, v)
	}
}

func (c *optionChecker) gap() Gap {
	if c.Commands.Peek("listIndexes") == nil {
		return Gap{true, "No reply shows a collection's indexes.", "Run listIndexes while recording, or audit the deployment: mongosleuth restore-check URI"}
	}
	return Gap{}
}
