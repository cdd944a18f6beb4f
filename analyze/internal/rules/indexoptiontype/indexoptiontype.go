// Package indexoptiontype is the rule index-option-type: a TTL index is listed with an option of the wrong type.
package indexoptiontype

import (
	"fmt"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/topology"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Rule is index-option-type.
var Rule = &rule.Rule{
	Name: "index-option-type", Unit: "indexes",
	Title: "A TTL index is listed with an option of the wrong type",
	Doc: "listIndexes gives expireAfterSeconds as other than a 32-bit integer. Strict peers fail on that, such as a member " +
		"copying the indexes in its initial sync. It is only info unless a failure follows: an error that names the option, " +
		"a refused createIndexes on the collection, or a recovering member that asks for the list again.",
	Silent:   "An int32, and other types in a createIndexes request, which the server converts.",
	Fix:      "Set the option again as an int32, with collMod or by re-creating the index, and update a server that changes its type.",
	Requires: rule.Facts{topology.Fact},
	Start:    start,
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{Pass: p, topology: topology.Fact.Of(p), indexes: rule.NewTable[indexKey, *oddIndex](p, rule.MaxFindings)}
	rule.On(p, rule.Ended, c.ended)
	return c
}

const ttlOption = "expireAfterSeconds"

type checker struct {
	*rule.Pass
	topology *topology.Topology
	indexes  *bounded.Table[indexKey, *oddIndex]
	// anyListing is set once a selected listIndexes has been seen.
	anyListing bool
}

type indexKey struct {
	server *history.Server
	ns     mongo.Namespace
	name   string
}

type oddIndex struct {
	at       history.Sighting
	kind     bsonx.Type
	failure  wire.Position
	failText captured.Value
	// syncReads counts the times that a recovering member was given the index.
	syncReads int
}

func (c *checker) ended(op *history.Op) {
	if op.Command().Name == "listIndexes" {
		c.anyListing = c.anyListing || c.SelectedSoFar(op.Asked(), op.Namespace())
		c.takeListing(op)
	}
	if c.indexes.Len() == 0 || op.Outcome() != history.Failed {
		return
	}
	namesOption := strings.Contains(op.Failure().Message, ttlOption)
	if !namesOption && op.Command().Name != "createIndexes" {
		return
	}
	for key, odd := range c.indexes.All() {
		refused := op.Command().Name == "createIndexes" && key.ns == op.Namespace() && requestsIndex(op.Request().Body, key.name)
		if odd.failure.Time.IsZero() && (refused || namesOption && (key.ns == op.Namespace() || op.Namespace().Collection == "")) {
			odd.failure, odd.failText = op.Reply().At, captured.Text(op.Failure().Message)
		}
	}
}

func requestsIndex(createIndexes bsonx.Doc, name string) bool {
	for _, spec := range bsonx.Fields(bsonx.Nested(bsonx.Get(createIndexes, "indexes"))) {
		if mongo.ReadIndexSpec(bsonx.Nested(spec)).Name == name {
			return true
		}
	}
	return false
}

func (c *checker) takeListing(op *history.Op) {
	for _, item := range bsonx.Fields(op.Batch().Documents) {
		spec := bsonx.Nested(item)
		kind := bsonx.Get(spec, ttlOption).Type
		if kind == bsonx.TypeMissing || kind == bsonx.TypeInt32 {
			continue
		}
		key := indexKey{op.Conn().Server(), op.Namespace(), bounded.Clip(mongo.ReadIndexSpec(spec).Name)}
		odd := c.indexes.Ensure(key, func() *oddIndex { return &oddIndex{at: op.Replied(), kind: kind} })
		if c.fromRecoveringMember(op.Conn()) {
			odd.syncReads++
			if odd.syncReads == 3 && odd.failure.Time.IsZero() {
				odd.failure = op.Request().At
			}
		}
	}
}

func (c *checker) fromRecoveringMember(conn *history.Conn) bool {
	for server := range c.topology.Servers {
		if server.Role() == mongo.Recovering && topology.CouldBeMember(conn, server.Address().Addr()) {
			return true
		}
	}
	return false
}

func (c *checker) Report(s *rule.Sheet) {
	type figures struct {
		kind   bsonx.Type
		failed bool
	}
	found := rule.NewDraft[figures](c.Pass)
	for key, odd := range c.indexes.All() {
		failed := !odd.failure.Time.IsZero()
		f := found.AddUntil(rule.Where{}.To(odd.at.Conn).In(key.ns), odd.at, time.Time{}, func() rule.Note {
			return rule.Note{
				Text: fmt.Sprintf("%s has %s of type %s%s", key.name, ttlOption, bsonx.TypeName(odd.kind),
					words.When(failed, "; a failure follows in frame %d", odd.failure.Frame)),
				Values: rule.Named("error", odd.failText), Related: []wire.Position{odd.failure},
			}
		})
		f.kind, f.failed = odd.kind, f.failed || failed
	}
	for g := range found.All {
		v := rule.Verdict{Severity: finding.Info, Lasting: true}
		outcome := "No failure follows in the capture, but a strict peer would refuse it."
		if g.Figures.failed {
			v.Severity, outcome = finding.Error, "A failure follows."
		}
		v.Summary = fmt.Sprintf("%s %s listed with %s of type %s, not int. %s",
			words.Counted(g.Count, "TTL index"), words.Verb(g.Count, "is", "are"), ttlOption, bsonx.TypeName(g.Figures.kind), outcome)
		s.Add(g.Where, &g.Tally, v)
	}
}

func (c *checker) Gap() rule.Gap {
	if !c.anyListing {
		return rule.Unchecked("No reply shows a collection's indexes.", "Run listIndexes while recording, or audit the deployment: mongosleuth restore-check URI")
	}
	return rule.Gap{}
}
