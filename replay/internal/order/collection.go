package order

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// MaxCollections bounds the collections that a replay tells apart.
const MaxCollections = 200_000

// maxViewDepth is MongoDB's limit on views that are defined on views.
const maxViewDepth = 20

// Untracked stands in steps for every collection and database past [MaxCollections]. No database can have its name.
var Untracked = mongo.Namespace{DB: ".", Collection: "."}

// Collection is a recorded collection or view. Only its Name may be read outside the sequencer.
type Collection struct {
	Name mongo.Namespace
	// number counts from 1, and is 0 for [Untracked].
	number int
	// The rest changes with every request, and so must not share a line of the cache with what another core reads.
	_ [64]byte
	// sources are the collections that a view reads.
	sources []*Collection
	// pipeline is set while it is a view, which is defined on the first of its sources.
	pipeline bsonx.Doc
	// compares is set in a redacted capture once an option or an index of it needs more of values than their equality.
	compares bool
	// running holds the requests in flight on it. writes counts the writes begun, and sent those that go to the target.
	running      []*draft
	writes, sent uint64
	// lastWrite and lastDrop number its latest write and drop, among the writes that have ended in all deployments.
	lastWrite, lastDrop uint64
}

func (s *Sequencer) collection(in *deployment, name mongo.Namespace) *Collection {
	if in.latest != nil && in.latest.Name == name {
		return in.latest
	}
	if c := in.collections[name]; c != nil {
		in.latest = c
		return c
	}
	s.collections++
	if s.collections > MaxCollections {
		return s.untracked
	}
	c := &Collection{Name: name.Clone(), number: s.collections}
	in.collections[c.Name] = c
	return c
}

// Preload declares a collection of the dump, which belongs to the first deployment.
func (s *Sequencer) Preload(name mongo.Namespace, options bsonx.Doc) {
	first := s.deployments[0]
	first.hasData = true
	s.defineView(first, s.collection(first, name), options)
}

// touch lists the collections that a request reads and writes.
func (s *Sequencer) touch(d *draft) {
	switch d.Class {
	case mongo.ClassCursor, mongo.ClassUnknown:
		return
	case mongo.ClassTransaction:
		if d.txn != nil && d.Command == "commitTransaction" {
			d.Touched, d.Written = d.txn.written, d.txn.written
		}
		return
	}
	own := d.call.Namespace()
	if d.Command == "listCollections" || d.Command == "dropDatabase" {
		d.Database = s.collection(d.deployment, mongo.Namespace{DB: own.DB}).Name.DB
	}
	touched, written := d.room[:0:1], d.room[1:1]
	for name, writes := range mongo.Uses(d.Command, own, d.Body) {
		c := s.collection(d.deployment, name)
		touched = c.appendWithSources(touched)
		if c.pipeline != nil && name == own {
			d.Views = c.views()
		}
		if d.Command == "drop" && d.Sent() {
			c.pipeline = nil
		}
		if writes && d.Writes() {
			written = append(written, c)
			if name.ServerState() {
				d.Skip = outcome.ServerState
			}
		}
	}
	d.Touched, d.Written = touched, written
	if d.Class == mongo.ClassDefine && len(written) > 0 {
		s.defineView(d.deployment, written[0], d.Body)
	}
	if d.txn != nil {
		d.txn.wrote(written)
	}
}

// defineView notes what a view reads, if options define one.
func (s *Sequencer) defineView(in *deployment, view *Collection, options bsonx.Doc) {
	db, on := view.Name.DB, bsonx.Text(bsonx.Get(options, "viewOn"))
	if on == "" {
		return
	}
	view.sources = []*Collection{s.collection(in, mongo.Namespace{DB: db, Collection: on})}
	view.pipeline = bsonx.Empty
	if pipeline := bsonx.Nested(bsonx.Get(options, "pipeline")); pipeline != nil {
		view.pipeline = slices.Clone(pipeline)
	}
	for name := range mongo.PipelineUses(db, view.pipeline) {
		view.sources = append(view.sources, s.collection(in, name))
	}
}

// views is as in a step. A view may be defined before the one that it reads, and may outlast it.
func (c *Collection) views() (pipelines []bsonx.Doc) {
	for ; c.pipeline != nil && len(pipelines) < maxViewDepth; c = c.sources[0] {
		pipelines = append(pipelines, c.pipeline)
	}
	slices.Reverse(pipelines)
	return pipelines
}

func (c *Collection) appendWithSources(list []*Collection) []*Collection {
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
