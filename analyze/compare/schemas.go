package compare

import (
	"fmt"
	"maps"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// schemas is what one run shows of its collections.
type schemas struct {
	of map[string]*analyze.Schema
	// midStream is set if any client had a connection from before the run.
	midStream bool
	// forgotten is set if a report of revision 0 lacks indexes because they were dropped before its end.
	forgotten bool
}

func newSchemas() schemas { return schemas{of: map[string]*analyze.Schema{}} }

// simulates reports whether the bundled server had the indexes that the recorded one had, so that its plans can be trusted.
func (d *digest) simulates(namespace string) bool {
	s := d.schemas.of[namespace]
	return s != nil && s.Built
}

// makes reports whether the run began without the collection, as a test suite does.
func (d *digest) makes(namespace string) bool {
	s := d.schemas.of[namespace]
	return s != nil && s.Start == analyze.Empty && s.Built
}

func (d *digest) addSchemas(r *analyze.Report) {
	for _, c := range r.Clients {
		d.schemas.midStream = d.schemas.midStream || c.NewConnections < c.Connections
	}
	for _, c := range r.Collections {
		if r.Revision == 0 {
			c.Schema = schemaAtEnd(c, r.Commands["createIndexes"] > 0)
			d.schemas.forgotten = d.schemas.forgotten || c.Dropped && r.Commands["createIndexes"] > 0
		}
		d.schemas.add(d.names.common(c.Namespace), c.Schema)
	}
	// The report of a replay lists only the collections whose schema it shows.
	for _, s := range r.Shapes {
		if ns := d.names.common(s.Namespace); r.Replay.Run != nil && d.schemas.of[ns] == nil {
			d.schemas.add(ns, analyze.Schema{Used: true})
		}
	}
}

// starts has the start that shows least first.
var starts = []analyze.Start{analyze.MidLife, analyze.Existing, analyze.Empty}

// add joins the collections that share a name, such as those of a database for each test.
// Together they have what any of them had, and show what all of them show.
func (s schemas) add(namespace string, one analyze.Schema) {
	one.Start = starts[max(0, slices.Index(starts, one.Start))]
	all := s.of[namespace]
	switch {
	case all == nil || one.Used && !all.Used:
		one.Indexes, one.Validators, one.Altered = slices.Clone(one.Indexes), slices.Clone(one.Validators), slices.Clone(one.Altered)
		s.of[namespace] = &one
	case one.Used == all.Used:
		all.Indexes, all.Validators = union(all.Indexes, one.Indexes, identical), union(all.Validators, one.Validators, sameValidator)
		all.Altered = append(all.Altered, one.Altered...)
		all.IndexesComplete, all.ValidatorsComplete = all.IndexesComplete && one.IndexesComplete, all.ValidatorsComplete && one.ValidatorsComplete
		all.Built, all.Start = all.Built && one.Built, starts[min(slices.Index(starts, all.Start), slices.Index(starts, one.Start))]
	}
}

// maxJoined bounds the indexes, and the validators, of the collections that share a name.
const maxJoined = 1000

func union[T any](all, more []T, same func(a, b T) bool) []T {
	for _, one := range more {
		if len(all) < maxJoined && !slices.ContainsFunc(all, func(known T) bool { return same(known, one) }) {
			all = append(all, one)
		}
	}
	return all
}

// schemaPair is one collection in both runs.
type schemaPair struct {
	namespace     string
	before, after analyze.Schema
	// setsUp is set if the later run went through the set-up in which the earlier one declared its schema.
	setsUp bool
}

// loss is how the later run shows that it lacks something.
type loss int

const (
	unshown loss = iota
	// undeclared is what it would have declared if it still had it.
	undeclared
	shown
)

func (p *schemaPair) lacks(complete, routine bool) loss {
	switch {
	case complete:
		return shown
	case routine && p.setsUp:
		return undeclared
	}
	return unshown
}

func (r *Result) compareSchemas(before, after *digest) {
	r.Indexes, r.Validators = []Index{}, []Validator{}
	var unseenIndexes, unseenValidators []string
	old := min(before.revision, after.revision) == 0
	for _, p := range schemaPairs(before, after) {
		if old {
			p.before.Indexes, p.after.Indexes = coarse(p.before.Indexes), coarse(p.after.Indexes)
		}
		indexes, unseen := p.compareIndexes()
		r.Indexes = append(r.Indexes, indexes...)
		if unseen {
			unseenIndexes = append(unseenIndexes, p.namespace)
		}
		validators, unseen := p.compareValidators()
		r.Validators = append(r.Validators, validators...)
		if unseen {
			unseenValidators = append(unseenValidators, p.namespace)
		}
	}
	worstFirst(r.Indexes)
	worstFirst(r.Validators)
	if before.revision == 0 && len(before.schemas.of) > 0 {
		before.tooOld = append(before.tooOld, "validators", "hidden indexes", "partial filters",
			words.When(before.schemas.forgotten, "the indexes of the collections that it dropped"))
	}
	if unseenIndexes != nil {
		r.Unchecked = append(r.Unchecked, fmt.Sprintf("%s does not show whether the indexes of %s are all still there.", after.Name, words.Listed(unseenIndexes)))
	}
	if unseenValidators != nil {
		r.Unchecked = append(r.Unchecked, fmt.Sprintf("%s does not show whether the validation of %s is still there.", after.Name, words.Listed(unseenValidators)))
	}
}

// schemaPairs returns the collections that the later run knows, in the order of their names.
func schemaPairs(before, after *digest) (pairs []schemaPair) {
	repeats := map[string]bool{}
	for _, ns := range slices.Sorted(maps.Keys(after.schemas.of)) {
		p := schemaPair{namespace: ns, after: *after.schemas.of[ns]}
		if was := before.schemas.of[ns]; was != nil {
			p.before = *was
		}
		if p.repeatsDeclaration() {
			repeats[mongo.ParseNamespace(ns).DB] = true
		}
		pairs = append(pairs, p)
	}
	restarted := !after.schemas.midStream
	for application := range before.clients {
		restarted = restarted && after.clients[application] != nil
	}
	for i := range pairs {
		p := &pairs[i]
		switch {
		case p.after.Start == analyze.MidLife:
		case before.revision == 0:
			// Such a report does not tell a declaration at each start from a single build.
			p.setsUp = p.after.Start == analyze.Empty && p.after.Built
		case p.before.Start == analyze.Empty && p.after.Start == analyze.Empty:
			p.setsUp = true
		default:
			// On a database that is there already, a migration does not run again, but a declaration at each start does.
			p.setsUp = repeats[mongo.ParseNamespace(p.namespace).DB] || p.before.Start == analyze.Existing && restarted
		}
	}
	return pairs
}

// repeatsDeclaration reports whether both runs declare one of the collection's indexes as they start.
func (p *schemaPair) repeatsDeclaration() bool {
	return slices.ContainsFunc(p.before.Indexes, func(was analyze.SchemaIndex) bool {
		return was.Routine && slices.ContainsFunc(p.after.Indexes, func(is analyze.SchemaIndex) bool {
			return is.Routine && slices.Equal(was.Parts, is.Parts)
		})
	})
}
