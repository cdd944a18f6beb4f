package restore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	driver "go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// codeOf returns the code with which the server answered, or 0 for any other error.
func codeOf(err error) mongo.Code {
	failure, _ := errors.AsType[driver.CommandError](err)
	return mongo.Code(failure.Code)
}

func refused(err error) bool      { return codeOf(err) != 0 }
func unauthorized(err error) bool { return codeOf(err) == mongo.Unauthorized }

// run runs a command on this member, or through mongos on the primaries.
func (n *node) run(ctx context.Context, db string, command any) (bsonx.Doc, error) {
	reply, err := n.client.Database(db).RunCommand(ctx, command).Raw()
	if err == nil {
		err = bsonx.Validate(reply)
	}
	if err != nil {
		return nil, err
	}
	return bsonx.Doc(reply), nil
}

func (n *node) each(ctx context.Context, db string, command any, visit func(bsonx.Doc) error) error {
	cursor, err := n.client.Database(db).RunCommandCursor(ctx, command)
	if err != nil {
		return err
	}
	defer cursor.Close(context.WithoutCancel(ctx))
	for cursor.Next(ctx) {
		if err := bsonx.Validate(cursor.Current); err != nil {
			return err
		}
		if err := visit(bsonx.Doc(cursor.Current)); err != nil {
			return err
		}
	}
	return cursor.Err()
}

func (n *node) all(ctx context.Context, db string, command any) (docs []bsonx.Doc, err error) {
	err = n.each(ctx, db, command, func(doc bsonx.Doc) error {
		docs = append(docs, slices.Clone(doc))
		return nil
	})
	return docs, err
}

func aggregate(c *collection, stages ...bson.M) bson.D {
	return bson.D{{Key: "aggregate", Value: c.stored()}, {Key: "pipeline", Value: stages}, {Key: "cursor", Value: bson.M{}}}
}

// read runs a command on a collection's documents, in the time that the member
// has left. Running out of it, or lacking the privilege, is a [gap].
func (n *node) read(ctx context.Context, c *collection, command bson.D, visit func(bsonx.Doc) error) error {
	left, began := n.limit-n.spent, time.Now()
	late := gap{fmt.Sprintf("the documents of %%s were not judged, as reading them was stopped after %v: raise --timeout, or narrow the check with --ns", n.limit), c.namespace()}
	if left < time.Millisecond {
		return late
	}
	// The driver would turn a deadline into a second maxTimeMS, so the context gets none.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(left, func() { cancel(late) }).Stop()
	err := n.each(ctx, c.db, append(command, bson.E{Key: "maxTimeMS", Value: min(left.Milliseconds(), 1<<31-1)}), visit)
	n.spent += time.Since(began)
	switch {
	case err == nil:
		return nil
	case errors.Is(context.Cause(ctx), late) || driver.IsTimeout(err):
		return late
	case unauthorized(err):
		return mayNotRead(c, err)
	}
	return fmt.Errorf("reading %s on %s: %w", c.namespace(), n.address, err)
}

// count counts by an index where it can. The estimate will not do: an unclean
// shutdown leaves it wrong either way, and through mongos it includes orphans.
func (n *node) count(ctx context.Context, c *collection, e expiry, cutoff time.Time) (total int64, err error) {
	command := aggregate(c, bson.M{"$match": e.liveFilter(cutoff)}, bson.M{"$count": "n"})
	if collations := e.collations(); len(collations) > 0 {
		command = append(command, bson.E{Key: "collation", Value: bson.Raw(collations[0])})
	}
	if len(e.ttls) == 0 && !c.timeSeries() && !present(c.option("clusteredIndex")) && !bsonx.Identical(c.option("autoIndexId"), bsonx.Bool(false)) && !n.router() && !n.hello.PoppyDB {
		command = append(command, bson.E{Key: "hint", Value: bson.M{"_id": 1}})
	}
	err = n.read(ctx, c, command, func(doc bsonx.Doc) error {
		total, _ = bsonx.Int(bsonx.Get(doc, "n"))
		return nil
	})
	return total, err
}

// scan reads one collection at a time, through one cursor.
func (n *node) scan(ctx context.Context, s *survey) error {
	for _, namespace := range slices.Sorted(maps.Keys(s.tallies)) {
		t := s.tallies[namespace]
		visit := s.visit
		if t.bare {
			visit = s.visitBucket
		}
		err := n.read(ctx, t.collection, append(bson.D{{Key: "find", Value: t.stored()}}, t.projection()...), func(doc bsonx.Doc) error { return visit(t, doc) })
		if g, ok := errors.AsType[gap](err); ok {
			s.gaps = append(s.gaps, g)
		} else if err != nil {
			return err
		}
		t.done = err == nil
	}
	return nil
}

// projection asks for no more than it takes to tell when a document expires, and which shard owns it.
func (t *tally) projection() bson.D {
	fields, ttls := bson.M{"_id": 1}, slices.Concat(t.expiry.ttls, t.ttls)
	need := func(path string) {
		top, _, _ := strings.Cut(path, ".")
		fields[top] = 1
	}
	if t.hashed || t.bare || slices.ContainsFunc(ttls, func(t *ttl) bool { return t.filter() != nil }) {
		return nil
	}
	for _, ttl := range ttls {
		need(ttl.field)
	}
	for path := range bsonx.Fields(t.share.key) {
		need(path)
	}
	return bson.D{{Key: "projection", Value: fields}}
}
