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

// Collection is an ordinary collection of the dump.
type Collection struct {
	Namespace mongo.Namespace
	Indexes   []bsonx.Doc
	// Described is set if the dump lists the collection's indexes.
	Described bool
	// Documents is counted only in an analysis with replay, which reads all documents anyway.
	Documents int64
}

func start(p *rule.Pass) *Dump {
	d := &Dump{pass: p}
	if path := p.Settings().Dump; path != "" {
		opened, err := dump.Open(path)
		d.check(err)
		d.opened = opened
	}
	return d
}

func (d *Dump) check(err error) {
	if err != nil && !errors.Is(err, errEnough) {
		d.pass.Fail(fmt.Errorf("reading the dump: %w", err))
	}
}

// Collections returns the ordinary collections.
func (d *Dump) Collections() (all []Collection) {
	if d.opened == nil {
		return nil
	}
	counts := d.count()
	for _, c := range d.opened.Collections {
		if ns := (mongo.Namespace{DB: c.DB, Collection: c.Name}); c.Type == dump.Ordinary {
			all = append(all, Collection{ns, c.Indexes, c.Described, counts[ns]})
		}
	}
	return all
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
