// Package dumped reads the dump that the user gave as the state before the input.
package dumped

import (
	"context"
	"errors"
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/dump"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Fact is the dump. Without one, it has no collections.
var Fact = &rule.Fact[*Dump]{Name: "dumped", Start: start}

// Dump is the state of [Fact]. Its methods are for use while rules and facts start, since an error then fails the analysis.
type Dump struct {
	pass   *rule.Pass
	opened *dump.Dump
}

func start(p *rule.Pass) *Dump { return &Dump{pass: p, opened: p.Settings().Dump} }

func (d *Dump) check(err error) {
	if err != nil && !errors.Is(err, errEnough) {
		d.pass.Fail(fmt.Errorf("reading the dump: %w", err))
	}
}

// Collections iterates over the ordinary collections and their numbers of documents.
// Those are 0 except in an analysis with replay, which reads all documents anyway.
func (d *Dump) Collections(yield func(*dump.Collection, int64) bool) {
	if d.opened == nil {
		return
	}
	counts := d.count()
	for _, c := range d.opened.Collections {
		if c.Type == dump.Ordinary && !yield(c, counts[mongo.Namespace{DB: c.DB, Collection: c.Name}]) {
			return
		}
	}
}

func (d *Dump) count() map[mongo.Namespace]int64 {
	counts := map[mongo.Namespace]int64{}
	switch replayed := d.pass.Settings().Replayed; {
	case replayed == nil:
	case replayed(nil) == nil: // The dump does not fit into the bundled server.
		for ns := range d.Documents {
			counts[ns]++
		}
	default:
		for _, c := range replayed(nil).Collections() {
			counts[mongo.Namespace{DB: c.DB, Collection: c.Name}] = int64(c.Documents)
		}
	}
	return counts
}

var errEnough = errors.New("no more documents are wanted")

// Documents iterates over all documents, each with its collection.
func (d *Dump) Documents(yield func(mongo.Namespace, bsonx.Doc) bool) {
	if d.opened == nil {
		return
	}
	d.check(d.opened.Documents(context.Background(), func(c *dump.Collection, doc bsonx.Doc) error {
		if !yield(mongo.Namespace{DB: c.DB, Collection: c.Name}, doc) {
			return errEnough
		}
		return nil
	}))
}
