package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/dump"
	"github.com/mongosleuth/mongosleuth/internal/dump/bucket"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/command"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// Documents are inserted in batches of about this size, or this many.
const (
	loadBatchBytes = 4 << 20
	loadBatchCount = 10_000
)

// ErrMaxMemory is in the error of a [Server.Load] whose dump does not fit into [Options.MaxMemory].
var ErrMaxMemory = errors.New("the data does not fit into the memory limit")

// Load adds the collections, indexes and users of a mongodump directory or
// archive, or of a PoppyDB dump, which it only reads. The notes say in sentences
// what was left out. After an error, which names the file at fault, the server
// holds a part of the dump.
func (s *Server) Load(ctx context.Context, path string) (notes []string, err error) {
	d, err := dump.Open(ctx, path, nil)
	if err != nil {
		return nil, err
	}
	defer d.Close()
	return s.LoadDump(ctx, d)
}

// LoadDump is [Server.Load] for a dump that is open.
func (s *Server) LoadDump(ctx context.Context, d *dump.Dump) (notes []string, err error) {
	d, release, err := d.Applied(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	if notes, err = load(ctx, &loader{engine: s.engine(), skips: internal}, d); err != nil {
		return nil, err
	}
	return slices.Concat(d.Notes, notes), nil
}

// load returns notes on what the server leaves out, beside those that the dump has.
func load(ctx context.Context, l *loader, d *dump.Dump) (notes []string, err error) {
	l.loaded = map[*dump.Collection]bool{}
	// To a change stream, the dump is what was there before.
	defer l.engine.ForgetChanges()
	for _, c := range d.Collections {
		if err := l.create(c); err != nil {
			return nil, fmt.Errorf("%s: creating %s: %w", c.File, c.Namespace(), err)
		}
	}
	if err = d.Documents(ctx, l.add); err == nil {
		err = l.flush()
	}
	if err := cmp.Or(l.refusal, err); err != nil {
		return nil, err
	}
	// Indexes come last, so that nothing expires from a half-loaded collection.
	for _, c := range d.Collections {
		if err := l.index(c); err != nil {
			return nil, fmt.Errorf("%s: indexing %s: %w", c.File, c.Namespace(), err)
		}
	}
	return l.notes, nil
}

// loader restores a dump by the commands that mongorestore would send.
type loader struct {
	engine *command.Engine
	skips  func(*dump.Collection) bool
	// own is set for the data of the member itself, whose collections keep their UUIDs.
	own bool
	// loaded holds the collections that were created.
	loaded map[*dump.Collection]bool
	notes  []string

	// batch holds documents of target that are yet to be inserted.
	batch  bsonx.Builder
	target *dump.Collection
	// refusal is the failure of a batch. It names the batch's file, since another may be being read by then.
	refusal error
}

func (l *loader) do(db string, body *bsonx.Builder) error {
	_, err := l.engine.Do(db, body)
	return l.explain(err)
}

func (l *loader) explain(err error) error {
	if failure, ok := errors.AsType[*errs.Error](err); ok && failure.OutOfMemory {
		return fmt.Errorf("%w of %s: raise --max-memory", ErrMaxMemory, humanize.Bytes(uint64(l.engine.MaxMemory())))
	}
	return err
}

func (l *loader) note(format string, args ...any) {
	l.notes = append(l.notes, fmt.Sprintf(format, args...))
}

// lacking reports whether err is for want of a feature, and notes what is left out for that.
func (l *loader) lacking(err error, what string) bool {
	failure, ok := errors.AsType[*errs.Error](err)
	if ok = ok && failure.Unsupported != ""; ok {
		l.note("%s is not loaded: %v.", what, err)
	}
	return ok
}

func (l *loader) create(c *dump.Collection) error {
	if l.skips(c) {
		l.note("%s is not loaded: it is MongoDB's own.", c.Namespace())
		return nil
	}
	create := new(bsonx.Builder).Add("create", bsonx.String(c.Name))
	var uuid []byte
	if l.own {
		uuid = c.UUID
	}
	// Only older servers had these options.
	_, err := l.engine.Create(c.DB, create.AddAll(mongo.CreateOptions(c.Options)), uuid)
	if err = l.explain(err); c.Type == dump.View && l.lacking(err, "The view "+c.Namespace()) {
		return nil
	}
	l.loaded[c] = true
	return err
}

// internal reports whether a collection means something only to the deployment that was dumped.
func internal(c *dump.Collection) bool {
	ns := mongo.Namespace{DB: c.DB, Collection: c.Name}
	if name := ns.String(); name == "admin.system.users" || name == "admin.system.version" || c.Name == "system.js" {
		return false
	}
	return ns.System() || c.DB == "local"
}

func (l *loader) add(c *dump.Collection, doc bsonx.Doc) error {
	if !l.loaded[c] {
		return nil
	}
	if c.Type != dump.TimeSeries {
		return l.insert(c, doc)
	}
	measurements, err := bucket.Measurements(doc, bsonx.Nested(bsonx.Get(c.Options, "timeseries")))
	for i := 0; i < len(measurements) && err == nil; i++ {
		err = l.insert(c, measurements[i])
	}
	return err
}

func (l *loader) insert(c *dump.Collection, doc bsonx.Doc) error {
	if c != l.target || l.batch.Size()+len(doc) > loadBatchBytes || l.batch.Len() == loadBatchCount {
		if err := l.flush(); err != nil {
			return err
		}
	}
	l.target = c
	l.batch.Push(bsonx.Document(doc))
	return nil
}

func (l *loader) flush() error {
	if l.batch.Len() == 0 {
		return nil
	}
	insert := new(bsonx.Builder).Add("insert", bsonx.String(l.target.Name)).Add("documents", l.batch.Array()).
		Add("bypassDocumentValidation", bsonx.Bool(true)).Add("bypassEmptyTsReplacement", bsonx.Bool(true))
	l.batch = bsonx.Builder{}
	if err := l.do(l.target.DB, insert); err != nil {
		l.refusal = fmt.Errorf("%s: loading the documents of %s: %w", l.target.File, l.target.Namespace(), err)
	}
	return l.refusal
}

func (l *loader) index(c *dump.Collection) error {
	if !l.loaded[c] {
		return nil
	}
	for _, definition := range c.Indexes {
		said := mongo.ReadIndexSpec(definition)
		if said.IsID() {
			continue
		}
		spec := mongo.WithOwnCollation(bsonx.Without(definition, "ns"))
		err := l.do(c.DB, new(bsonx.Builder).Add("createIndexes", bsonx.String(c.Name)).
			Add("indexes", bsonx.Array(bsonx.Document(spec))).Add("ignoreUnknownIndexOptions", bsonx.Bool(true)))
		if err != nil && !l.lacking(err, "The index "+said.Name+" of "+c.Namespace()) {
			return err
		}
	}
	return nil
}
