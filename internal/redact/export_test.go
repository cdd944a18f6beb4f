package redact

import (
	"maps"
	"slices"
)

// Commands lists the commands of which more than the generic fields are known.
func Commands() []string {
	return slices.Compact(slices.Sorted(func(yield func(string) bool) {
		for _, table := range []map[string]*place{requests, replies, subjects.fields} {
			maps.Keys(table)(yield)
		}
	}))
}

// Positions lists the paths to the known fields of a command, and of its reply. It enters each part of the query language once.
func Positions(command string, entered map[any]bool) (inRequest, inReply [][]string) {
	language := map[*place]*place{
		filter: clauses.and(object().with(conditions, "field")), update: modifiers, expression: operators, variables: object().with(expression, "field"),
	}
	var below func(p *place, path []string) [][]string
	below = func(p *place, path []string) (paths [][]string) {
		if p == nil || entered[p] {
			return nil
		}
		entered[p] = true
		if language[p] != nil {
			p = language[p]
		}
		for _, name := range slices.Sorted(maps.Keys(p.fields)) {
			inner := append(slices.Clone(path), name)
			paths = append(append(paths, inner), below(p.fields[name], inner)...)
		}
		return paths
	}
	return below(requests[command], nil), below(replies[command], nil)
}
