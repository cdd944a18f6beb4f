package send

import (
	"context"
	"fmt"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/deployment"
	"github.com/mongosleuth/mongosleuth/internal/dump"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Bounds on one insert of a dump's documents.
const (
	loadBatchSize  = 4 << 20
	loadBatchCount = 10_000
)

// loader restores a dump on a deployment.
type loader struct {
	conn   *deployment.Conn
	mapped func(db string) string
	// name is the deployment in a message.
	name string
	// batch holds documents of into that are yet to be inserted.
	batch bsonx.Builder
	into  *dump.Collection
}

// Load restores a dump on each target, unless one of them has any of its collections. mapped gives the targets' name for a database.
func Load(ctx context.Context, targets []*deployment.Topology, d *dump.Dump, mapped func(db string) string) error {
	collections := slices.DeleteFunc(slices.Clone(d.Collections), func(c *dump.Collection) bool { return !Loadable(c) })
	var loaders []*loader
	for _, target := range targets {
		conn, err := target.Dial(ctx, 0)
		if err != nil {
			return err
		}
		defer conn.Close()
		l := &loader{conn: conn, mapped: mapped, name: "the target" + words.When(len(targets) > 1, " %s", target.Name())}
		for _, c := range collections {
			if err := l.refuseExisting(c); err != nil {
				return err
			}
		}
		loaders = append(loaders, l)
	}
	for _, l := range loaders {
		if err := l.restore(ctx, d, collections); err != nil {
			return fmt.Errorf("loading the dump failed, and %s holds a part of it: %w", l.name, err)
		}
	}
	return nil
}

// Loadable reports false for users, sessions and the like, which belong to the server that was dumped.
func Loadable(c *dump.Collection) bool {
	return !mongo.Namespace{DB: c.DB, Collection: c.Name}.ServerState() && c.Name != "system.views"
}

func (l *loader) do(c *dump.Collection, command *bsonx.Builder) (bsonx.Doc, error) {
	db := l.mapped(c.DB)
	reply, err := l.conn.Do(db, command)
	if err != nil {
		return nil, fmt.Errorf("%s.%s: %w", db, c.Name, err)
	}
	return reply, nil
}

func (l *loader) refuseExisting(c *dump.Collection) error {
	list := new(bsonx.Builder).Add("listCollections", bsonx.Int32(1)).Add("nameOnly", bsonx.Bool(true))
	reply, err := l.do(c, list.Add("filter", bsonx.Object("name", bsonx.String(c.Name))))
	if bsonx.Len(mongo.BatchOf(reply).Documents) > 0 {
		return fmt.Errorf("%s already has %s.%s, so the dump was not loaded: drop it, load elsewhere with --map-db, or leave out --dump",
			l.name, l.mapped(c.DB), c.Name)
	}
	return err
}

func (l *loader) restore(ctx context.Context, d *dump.Dump, collections []*dump.Collection) error {
	for _, c := range collections {
		create := new(bsonx.Builder).Add("create", bsonx.String(c.Name))
		if _, err := l.do(c, create.AddAll(mongo.CreateOptions(c.Options))); err != nil {
			return err
		}
	}
	err := d.Documents(ctx, func(c *dump.Collection, doc bsonx.Doc) (err error) {
		if c != l.into || l.batch.Size()+len(doc) > loadBatchSize || l.batch.Len() == loadBatchCount {
			err = l.flush()
		}
		l.into = c
		if Loadable(c) {
			l.batch.Push(bsonx.Document(doc))
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := l.flush(); err != nil {
		return err
	}
	for _, c := range collections {
		if err := l.index(c); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) flush() error {
	if l.batch.Len() == 0 {
		return nil
	}
	name := l.into.Name
	if l.into.Type == dump.TimeSeries {
		name = mongo.BucketsPrefix + name
	}
	insert := new(bsonx.Builder).Add("insert", bsonx.String(name)).Add("documents", l.batch.Array())
	l.batch = bsonx.Builder{}
	validated := bsonx.Has(l.into.Options, "validator")
	_, err := l.do(l.into, insert.Add("bypassDocumentValidation", bsonx.Bool(validated)))
	return err
}

func (l *loader) index(c *dump.Collection) error {
	var specs bsonx.Builder
	for _, spec := range c.Indexes {
		if bsonx.Text(bsonx.Get(spec, "name")) != mongo.IDIndex && !bsonx.Truthy(bsonx.Get(spec, "clustered")) {
			specs.Push(bsonx.Document(mongo.WithOwnCollation(bsonx.Without(spec, "ns", "v"))))
		}
	}
	if specs.Len() == 0 {
		return nil
	}
	_, err := l.do(c, new(bsonx.Builder).Add("createIndexes", bsonx.String(c.Name)).Add("indexes", specs.Array()))
	return err
}
