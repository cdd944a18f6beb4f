package analyze

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rules"
	"github.com/mongosleuth/mongosleuth/analyze/internal/state"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/dump"
)

// declareDump tells the catalogue what the dump holds.
func (a *Analyzer) declareDump() error {
	if a.options.Dump == "" {
		return nil
	}
	opened, err := dump.Open(a.options.Dump)
	if err != nil {
		return fmt.Errorf("reading the dump: %w", err)
	}
	counts, err := a.countDumped(opened)
	if err != nil {
		return fmt.Errorf("reading the dump: %w", err)
	}
	expiring := map[string]*state.Collection{}
	for _, c := range opened.Collections {
		if c.Type != dump.Ordinary {
			continue
		}
		var indexes []state.IndexSpec
		for _, spec := range c.Indexes {
			indexes = append(indexes, state.ReadIndexSpec(spec))
		}
		declared := a.state.Declare(c.DB, c.Name, indexes, c.Described, counts[c.Namespace()])
		if slices.ContainsFunc(indexes, func(ix state.IndexSpec) bool { return ix.Expires }) {
			expiring[c.Namespace()] = declared
		}
	}
	return a.readExpiring(opened, expiring)
}

// countDumped counts documents by namespace, but only for an analysis with replay, which reads them all anyway.
func (a *Analyzer) countDumped(opened *dump.Dump) (map[string]int64, error) {
	counts := map[string]int64{}
	if replayed := a.options.Replayed; replayed != nil && replayed() == nil {
		return counts, opened.Documents(context.Background(), func(c *dump.Collection, _ bsonx.Doc) error {
			counts[c.Namespace()]++
			return nil
		})
	}
	for name, loaded := range a.replayedCollections() {
		counts[name] = int64(loaded.Documents)
	}
	return counts, nil
}

var errEnough = errors.New("the rules hold no more documents")

// readExpiring shows the rules the first documents of the collections that have a TTL index.
func (a *Analyzer) readExpiring(opened *dump.Dump, expiring map[string]*state.Collection) error {
	if len(expiring) == 0 {
		return nil
	}
	shown := 0
	err := opened.Documents(context.Background(), func(c *dump.Collection, doc bsonx.Doc) error {
		if declared := expiring[c.Namespace()]; declared != nil {
			a.run.Dumped(declared, doc)
			if shown++; shown == rules.MaxDumped {
				return errEnough
			}
		}
		return nil
	})
	if err != nil && shown < rules.MaxDumped {
		return fmt.Errorf("reading the dump: %w", err)
	}
	return nil
}
