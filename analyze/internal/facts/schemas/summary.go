package schemas

import (
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/catalog"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Schema is what a collection had in any of its lives.
type Schema struct {
	Indexes    []Index
	Validators []Validator
	Altered    []Alteration
	// Used is set if an application did more with it than list, empty or drop it.
	Used bool
	// AllIndexes and AllValidators are set if it is known to have had no others.
	AllIndexes, AllValidators bool
	// FromStart is set if the input has all the requests of the clients of its database.
	FromStart bool
	// Empty is set if, moreover, nothing shows that it, or else its database, is older than the input.
	Empty bool
	// Built is set if replay had the same indexes whenever it was queried.
	Built bool
	// made is set if a life is known in full only because the input shows its beginning.
	made bool
	// foreign is set if a life had an index that neither the input nor the dump gave it.
	foreign bool
}

// with adds a life, and leaves s as it is.
func (s Schema) with(l *life) Schema {
	s.Indexes, s.Validators, s.Altered = slices.Clone(s.Indexes), slices.Clone(s.Validators), slices.Clone(l.altered)
	for _, ix := range l.indexes {
		at := slices.IndexFunc(s.Indexes, ix.same)
		switch {
		case ix.Own && !ix.Expires:
		case at >= 0:
			s.Indexes[at].Declared = s.Indexes[at].Declared || ix.Declared
			s.Indexes[at].Repeated = s.Indexes[at].Repeated || ix.Repeated
		case len(s.Indexes) < catalog.MaxIndexes:
			s.Indexes = append(s.Indexes, ix)
		}
	}
	rules, known := l.validator.Rules()
	if (bsonx.Filled(rules) || !known && l.validator != Validator{}) && !slices.Contains(s.Validators, l.validator) && len(s.Validators) < maxValidators {
		s.Validators = append(s.Validators, l.validator)
	}
	s.Used = s.Used || l.used
	s.AllIndexes, s.AllValidators = s.AllIndexes || l.complete(false), s.AllValidators || l.described
	s.made = s.made || l.made && l.complete(true)
	s.foreign = s.foreign || l.foreign()
	return s
}

func (ix Index) same(other Index) bool {
	return ix.Name == other.Name && ix.Unique == other.Unique && ix.Sparse == other.Sparse && ix.Hidden == other.Hidden &&
		ix.Expires == other.Expires && ix.TTL == other.TTL && slices.Equal(ix.Parts(), other.Parts()) &&
		slices.Equal(ix.Conditions(), other.Conditions()) && ix.Traits() == other.Traits()
}

// origin is what the collections of a database show of its state before the input.
type origin struct {
	older bool
	// used counts its collections, and bare those that surely began without an index.
	used, bare int
}

// All returns the schema of each collection.
func (s *Schemas) All() map[mongo.Namespace]Schema {
	whole := s.coverage != nil && !s.collections.Overflowed() && !s.databases.Overflowed() &&
		!s.coverage.RequestHiddenSince(time.Time{}) && s.coverage.Counts().Encrypted == 0
	origins := map[*database]origin{}
	for _, c := range s.collections.All() {
		o := origins[c.db]
		older, bare := c.beginning()
		o.older = o.older || older
		if c.used || c.past.Used {
			o.used++
			if bare || c.made && !c.past.Used {
				o.bare++
			}
		}
		origins[c.db] = o
	}
	all := map[mongo.Namespace]Schema{}
	for name, c := range s.collections.All() {
		schema := c.summary(origins[c.db], s.served || whole && !c.db.midLife)
		schema.Built = schema.Built || s.served
		all[name] = schema
	}
	return all
}

func (c *collection) summary(db origin, fromStart bool) Schema {
	s := c.past
	if c.used || !s.Used {
		s = s.with(&c.life)
	}
	older, _ := c.beginning()
	dropped := c.dropped || c.db.dropped
	s.AllIndexes, s.AllValidators = s.AllIndexes || s.made && fromStart, s.AllValidators || s.made && fromStart
	s.FromStart = fromStart
	s.Empty = fromStart && (s.made && dropped || !s.foreign && (!db.older || !older && c.dropped))
	// No reply shows that a collection without a declared index has none. It is taken to have none if the run
	// found nothing older in its database, and either drops it or made at least half of that database.
	own := fromStart && !db.older && !s.foreign && (dropped || db.bare > 0 && 2*db.bare >= db.used)
	s.Built = !c.unlikeReplay && (own || s.AllIndexes && !c.doubtful)
	return s
}
