package compare

import (
	"reflect"

	"github.com/mongosleuth/mongosleuth/analyze"
)

// Index is an index that is not the same in both runs.
type Index struct {
	Verdict
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Before or After is nil where the index does not exist.
	Before *analyze.Index `json:"before"`
	After  *analyze.Index `json:"after"`
}

func (i Index) String() string { return string(i.Change) + " index " + i.Name }

func (i Index) topic() topic { return topic{analyze.WeakerIndex, i.Namespace, i.Name} }

// schemas is what one run shows of its collections.
type schemas struct {
	indexes  map[subject]*analyze.Index
	complete map[string]bool
	built    map[string]bool
}

func newSchemas() schemas {
	return schemas{map[subject]*analyze.Index{}, map[string]bool{}, map[string]bool{}}
}

// simulates reports whether the bundled server had the indexes that the recorded one had, so that its plans can be trusted.
func (d *digest) simulates(namespace string) bool { return d.schemas.built[namespace] }

// addSchemas prefers what was observed to what was expected.
func (d *digest) addSchemas(r *analyze.Report) {
	for _, c := range r.Collections {
		d.schemas.built[c.Namespace] = true
		states := []analyze.CollectionState{c.Expected, c.Observed}
		if c.Observed.IndexesComplete {
			states = states[1:]
		}
		for _, state := range states {
			d.schemas.complete[c.Namespace] = d.schemas.complete[c.Namespace] || state.IndexesComplete
			for _, index := range state.Indexes {
				// Servers name the index on _id differently, and it is always there.
				if index.Name != "_id_" && index.Name != "_id_1" {
					d.schemas.indexes[subject{namespace: c.Namespace, name: index.Name}] = &index
				}
			}
		}
	}
}

// compareIndexes says that a run lacks an index only if all its indexes on that collection are known.
func (r *Result) compareSchemas(before, after *digest) {
	rows := []Index{}
	for _, key := range subjects(before.schemas.indexes, after.schemas.indexes) {
		row := Index{Namespace: key.namespace, Name: key.name, Before: before.schemas.indexes[key], After: after.schemas.indexes[key]}
		switch {
		case row.Before == nil && before.schemas.complete[key.namespace]:
			row.Change = Appeared
		case row.After == nil && after.schemas.complete[key.namespace]:
			row.Change = Vanished
		case row.Before != nil && row.After != nil && !sameDefinition(*row.Before, *row.After):
			row.Change = Changed
		default:
			continue
		}
		rows = append(rows, row)
	}
	r.Indexes = worstFirst(rows)
}

func sameDefinition(a, b analyze.Index) bool {
	a.Basis, a.Definition = b.Basis, b.Definition
	return reflect.DeepEqual(a, b)
}
