package replay

import (
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

type namespace struct{ db, name string }

func parseNamespace(text string) namespace {
	db, name, _ := strings.Cut(text, ".")
	return namespace{db, name}
}

// eachNamespace visits the collections that a request reads, and those that
// it writes if it is a write. Its own collection comes first.
func eachNamespace(r *wire.Request, visit func(ns namespace, written bool)) {
	text := func(path string) string { return bsonx.Text(bsonx.Path(r.Body, path)) }
	if r.Collection != "" {
		visit(namespace{r.DB, r.Collection}, r.Command != "aggregate" && r.Command != "mapReduce")
	}
	switch r.Command {
	case "aggregate":
		eachInPipeline(r.DB, bsonx.Nested(bsonx.Get(r.Body, "pipeline")), visit)
	case "mapReduce":
		if ns := outputOf(r.DB, bsonx.Get(r.Body, "out")); ns.name != "" {
			visit(ns, true)
		}
	case "renameCollection":
		visit(parseNamespace(text("renameCollection")), true)
		visit(parseNamespace(text("to")), true)
	case "bulkWrite":
		for _, info := range bsonx.Fields(bsonx.Nested(bsonx.Get(r.Body, "nsInfo"))) {
			visit(parseNamespace(bsonx.Text(bsonx.Get(bsonx.Nested(info), "ns"))), true)
		}
	case "listCollections":
		if name := text("filter.name"); name != "" {
			visit(namespace{r.DB, name}, false)
		}
	}
}

func eachInPipeline(db string, stages bsonx.Doc, visit func(ns namespace, written bool)) {
	for _, stage := range bsonx.Fields(stages) {
		name, argument := bsonx.First(bsonx.Nested(stage))
		spec := bsonx.Nested(argument)
		switch name {
		case "$out":
			visit(outputOf(db, argument), true)
		case "$merge":
			if spec != nil {
				argument = bsonx.Get(spec, "into")
			}
			visit(outputOf(db, argument), true)
		case "$lookup", "$graphLookup", "$unionWith":
			if from := bsonx.Get(spec, "from"); from.Type != bsonx.TypeMissing {
				argument = from
			}
			if ns := outputOf(db, argument); ns.name != "" {
				visit(ns, false)
			}
			eachInPipeline(db, bsonx.Nested(bsonx.Get(spec, "pipeline")), visit)
		case "$facet":
			for _, branch := range bsonx.Fields(spec) {
				eachInPipeline(db, bsonx.Nested(branch), visit)
			}
		}
	}
}

// outputOf reads a collection that is given by name, or as a document that may name its database.
func outputOf(db string, v bsonx.Value) namespace {
	ns := namespace{db, bsonx.Text(v)}
	for name, value := range bsonx.Fields(bsonx.Nested(v)) {
		switch name {
		case "db":
			ns.db = bsonx.Text(value)
		case "coll", "replace", "merge", "reduce":
			ns.name = bsonx.Text(value)
		}
	}
	return ns
}

// touch lists the collections that an op reads and writes.
func (s *sequencer) touch(o *op) {
	switch o.kind {
	case kindGetMore, kindKillCursors, kindUnknown:
		return
	case kindEndTransaction:
		if o.txn != nil && o.request.Command == "commitTransaction" {
			o.touched, o.written = o.txn.written, o.txn.written
		}
		return
	}
	if o.request.Command == "listCollections" || o.request.Command == "dropDatabase" {
		o.db = s.database(o.site, o.request.DB)
	}
	writes := o.writes()
	o.touched, o.written = o.own[:0:1], o.own[1:1]
	eachNamespace(o.request, func(ns namespace, written bool) {
		c := s.collection(o.site, ns)
		o.touched = c.appendWithSources(o.touched)
		if written && writes {
			o.written = append(o.written, c)
			if ownData(ns) {
				o.skip = outcome.ServerState
			}
		}
	})
	if o.kind == kindDefine && len(o.written) > 0 {
		s.defineView(o.site, o.written[0], o.request.Body)
	}
	if o.txn != nil {
		o.txn.wrote(o.written)
	}
}

// defineView notes what a view reads, if options define one.
func (s *sequencer) defineView(site *site, view *collection, options bsonx.Doc) {
	on := bsonx.Text(bsonx.Get(options, "viewOn"))
	if on == "" {
		return
	}
	view.sources = []*collection{s.collection(site, namespace{view.db.name, on})}
	eachInPipeline(view.db.name, bsonx.Nested(bsonx.Get(options, "pipeline")), func(ns namespace, _ bool) {
		view.sources = append(view.sources, s.collection(site, ns))
	})
}

func (c *collection) appendWithSources(list []*collection) []*collection {
	// A list this long is no longer checked for repeats, which cost only time.
	const longest = 64
	if len(list) >= longest {
		return append(list, c)
	}
	if slices.Contains(list, c) {
		return list
	}
	list = append(list, c)
	for _, source := range c.sources {
		list = source.appendWithSources(list)
	}
	return list
}
