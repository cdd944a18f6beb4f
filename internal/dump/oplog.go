package dump

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// OplogEnd returns the timestamp of the last entry in the dump's oplog, and false
// if it has none. An archive with an oplog is read to its end.
func (d *Dump) OplogEnd() (end bson.Timestamp, found bool, err error) {
	err = d.entries(context.Background(), func(_ *Collection, entry bsonx.Doc) error {
		if end.T, end.I, found = bsonx.Get(entry, "ts").TimestampOK(); !found {
			return errors.New("an entry of the oplog has no timestamp")
		}
		return nil
	})
	return end, found && err == nil, err
}

// entries streams the oplog.
func (d *Dump) entries(ctx context.Context, visit Visitor) error {
	return readAll(ctx, d.oplog, func(c *Collection, entry bsonx.Doc) error {
		if !isOplog(c.DB, c.Name) {
			return nil
		}
		return visit(c, entry)
	})
}

// replay reads an oplog as mongorestore does: commands change the catalogue at
// once, and writes are set aside until their documents are read.
type replay struct {
	*Restored
	file string
	// open has the offsets of the entries of each transaction that is yet to commit.
	open map[string][]int64
	// hasViews is set for each database in which system.views exists.
	hasViews map[string]bool
}

func (r *Restored) readOplog(ctx context.Context) error {
	p := &replay{Restored: r, open: map[string][]int64{}, hasViews: map[string]bool{}}
	for _, c := range r.dump.Collections {
		p.hasViews[c.DB] = p.hasViews[c.DB] || c.Type != Ordinary
	}
	err := r.dump.entries(ctx, func(c *Collection, entry bsonx.Doc) error {
		p.file = c.File
		return p.entry(entry)
	})
	r.writes.sort()
	return err
}

func (p *replay) entry(entry bsonx.Doc) error {
	o := bsonx.Nested(bsonx.Get(entry, "o"))
	number, _ := bsonx.Int(bsonx.Get(entry, "txnNumber"))
	session := bsonx.Nested(bsonx.Get(entry, "lsid"))
	if session == nil || bsonx.Text(bsonx.Get(entry, "op")) != "c" {
		return p.apply(entry)
	}
	id := fmt.Sprint(number, string(session))
	if bsonx.Truthy(bsonx.Get(o, "partialTxn")) || bsonx.Truthy(bsonx.Get(o, "prepare")) {
		offset, err := p.writes.file.Add(entry)
		p.open[id] = append(p.open[id], offset)
		return err
	}
	earlier := p.open[id]
	delete(p.open, id)
	if name, _ := bsonx.First(o); name == "abortTransaction" {
		return nil
	}
	for _, offset := range earlier {
		part, err := p.writes.file.Read(offset)
		if err == nil {
			err = p.apply(part)
		}
		if err != nil {
			return err
		}
	}
	return p.apply(entry)
}

func (p *replay) apply(entry bsonx.Doc) error {
	ns := mongo.ParseNamespace(bsonx.Text(bsonx.Get(entry, "ns")))
	o := bsonx.Nested(bsonx.Get(entry, "o"))
	if mongo.ServerDatabase(ns.DB) {
		return nil
	}
	switch op := bsonx.Text(bsonx.Get(entry, "op")); op {
	// Besides the no-op, these are the storage engine's own records.
	case "n", "ci", "cu", "cd", "km":
		return nil
	case "c":
		return p.command(ns.DB, o)
	case "i", "d":
		return p.write(op[0], ns.DB, ns.Collection, bsonx.Get(o, "_id"), o)
	case "u":
		return p.write(op[0], ns.DB, ns.Collection, bsonx.Path(entry, "o2._id"), o)
	default:
		return fmt.Errorf("the oplog has an entry of the unknown kind %.20q", op)
	}
}

func (p *replay) write(op byte, db, name string, id bsonx.Value, o bsonx.Doc) error {
	if id.Type == bsonx.TypeMissing || o == nil {
		return errors.New("a write in the oplog names no document")
	}
	p.Applied++
	t := p.catalog[db][owner(name)]
	switch {
	case name == "system.views":
		p.writeView(op, db, strings.TrimPrefix(bsonx.Text(id), db+"."), o)
	case t != nil:
		t.written = true
		return p.writes.add(operation{op, t.number, id, o})
	case op != 'd' && !(mongo.Namespace{DB: db, Collection: owner(name)}).System():
		p.refuse(db, owner(name), "the oplog writes to it, but the dump does not hold it")
	}
	return nil
}

// Refusal is a reason for which mongorestore --oplogReplay stops.
type Refusal struct{ DB, Name, Reason string }

func (p *replay) refuse(db, name, reason string) {
	p.Refusals[Refusal{db, name, reason}] = true
}
