package dump

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// table is one life of a collection, from the dump or its create to its drop.
type table struct {
	Collection
	number uint32
	// written is set when the oplog has writes to it.
	written bool
}

// catalog holds the collections that exist, by database and name.
type catalog map[string]map[string]*table

func (c catalog) holds(t *table) bool { return c[t.DB][t.Name] == t }

func (c catalog) put(t *table) {
	if c[t.DB] == nil {
		c[t.DB] = map[string]*table{}
	}
	c[t.DB][t.Name] = t
}

func (r *Restored) add(c Collection) *table {
	t := &table{Collection: c, number: uint32(len(r.tables))}
	t.Indexes, r.tables = slices.Clone(c.Indexes), append(r.tables, t)
	r.catalog.put(t)
	return t
}

// create leaves a collection as it is if the dump, which may be later than the entry, has it.
func (p *replay) create(db, name string, options bsonx.Doc) *table {
	if t := p.catalog[db][name]; t != nil {
		return t
	}
	c := Collection{DB: db, Name: name, Type: Ordinary, Options: options, Described: true, File: p.file}
	if bsonx.Has(options, "timeseries") {
		// These are options of the buckets.
		c.Type, c.Options = TimeSeries, bsonx.Without(options, "validator", "clusteredIndex")
	}
	return p.add(c)
}

func (p *replay) command(db string, o bsonx.Doc) error {
	command, target := bsonx.First(o)
	name, arguments := owner(bsonx.Text(target)), bsonx.Without(o, command)
	t := p.catalog[db][name]
	switch command {
	case "applyOps":
		for _, entry := range bsonx.Fields(bsonx.Nested(target)) {
			if err := p.apply(bsonx.Nested(entry)); err != nil {
				return err
			}
		}
		return nil
	case "commitTransaction", "startIndexBuild", "abortIndexBuild", "dbCheck", "setMultikeyMetadata":
		return nil
	case "create":
		if name == "system.views" {
			p.hasViews[db] = true
		} else {
			p.create(db, name, bsonx.Without(arguments, "idIndex", "temp"))
		}
	case "drop":
		delete(p.catalog[db], name)
		if name == "system.views" {
			maps.DeleteFunc(p.catalog[db], func(_ string, t *table) bool { return t.Type == View })
		}
	case "dropDatabase":
		delete(p.catalog, db)
	case "renameCollection":
		p.rename(bsonx.Text(target), bsonx.Text(bsonx.Get(o, "to")))
	case "createIndexes":
		p.create(db, name, nil).addIndex(arguments)
	case "commitIndexBuild":
		for _, spec := range bsonx.Fields(bsonx.Nested(bsonx.Get(o, "indexes"))) {
			p.create(db, name, nil).addIndex(bsonx.Nested(spec))
		}
	case "dropIndexes", "dropIndex", "deleteIndexes", "deleteIndex":
		if t != nil {
			t.Indexes = slices.DeleteFunc(t.Indexes, names(bsonx.Get(o, "index")))
		}
	case "collMod":
		if t != nil {
			p.modify(t, arguments)
		}
	default:
		return fmt.Errorf("the oplog has the command %.40q, which cannot be applied", command)
	}
	p.Applied++
	return nil
}

func (p *replay) rename(from, to string) {
	db, name, _ := strings.Cut(from, ".")
	if t := p.catalog[db][owner(name)]; t != nil {
		delete(p.catalog[db], t.Name)
		t.DB, name, _ = strings.Cut(to, ".")
		t.Name = owner(name)
		p.catalog.put(t)
	}
}

// writeView follows a write to system.views, where the view of a time series is no collection of its own.
func (p *replay) writeView(op byte, db, name string, o bsonx.Doc) {
	if op != 'd' && !p.hasViews[db] {
		p.refuse(db, name, "the oplog defines this view in a database that has no system.views")
	}
	if t := p.catalog[db][name]; t != nil && t.Type == View {
		delete(p.catalog[db], name)
	}
	if on := bsonx.Text(bsonx.Get(o, "viewOn")); op != 'd' && on != mongo.BucketsPrefix+name && p.catalog[db][name] == nil {
		p.create(db, name, bsonx.Without(o, "_id")).Type = View
	}
}

// names matches the indexes that a command means by a name, a key pattern or "*".
func names(which bsonx.Value) func(bsonx.Doc) bool {
	return func(spec bsonx.Doc) bool {
		name := bsonx.Get(spec, "name")
		return bsonx.Equal(which, name, nil) || bsonx.Equal(which, bsonx.Get(spec, "key"), nil) || bsonx.Text(which) == "*" && bsonx.Text(name) != mongo.IDIndex
	}
}

func (t *table) addIndex(spec bsonx.Doc) {
	if original := bsonx.Nested(bsonx.Get(spec, "originalSpec")); original != nil {
		spec = original
	} else if t.Type == TimeSeries {
		spec = bsonx.With(spec, "key", measurementKey(bsonx.Nested(bsonx.Get(spec, "key")), bsonx.Text(bsonx.Path(t.Options, "timeseries.metaField"))))
	}
	t.Indexes = append(slices.DeleteFunc(t.Indexes, names(bsonx.Get(spec, "name"))), spec)
}

// measurementKey turns the key pattern of an index on buckets into the one that listIndexes shows.
func measurementKey(key bsonx.Doc, metaField string) bsonx.Value {
	var shown bsonx.Doc
	for path, direction := range bsonx.Fields(key) {
		if path == "meta" || strings.HasPrefix(path, "meta.") {
			path = metaField + path[len("meta"):]
		} else if parts := strings.SplitN(path, ".", 3); len(parts) == 3 && parts[0] == "control" {
			path = parts[2]
		}
		shown = bsonx.With(shown, path, direction)
	}
	return bsonx.Document(bsonx.Without(shown))
}

func (p *replay) modify(t *table, changes bsonx.Doc) {
	for name, v := range bsonx.Fields(changes) {
		switch {
		case name == "index":
			p.modifyIndex(t, bsonx.Nested(v))
			continue
		case name == "noPadding" || name == "usePowerOf2Sizes" || strings.HasPrefix(name, "timeseriesBucket"):
			continue
		case name == "cappedSize" || name == "cappedMax":
			name = strings.ToLower(strings.TrimPrefix(name, "capped"))
		case name == "expireAfterSeconds" && bsonx.Text(v) == "off":
			v = bsonx.Value{}
		case name == "timeseries":
			kept := bsonx.Without(bsonx.Nested(bsonx.Get(t.Options, name)), "granularity", "bucketMaxSpanSeconds", "bucketRoundingSeconds")
			v = new(bsonx.Builder).AddAll(kept).AddAll(bsonx.Without(bsonx.Nested(v))).Document()
		}
		t.Options = bsonx.With(t.Options, name, v)
	}
}

func (p *replay) modifyIndex(t *table, change bsonx.Doc) {
	which := bsonx.Get(change, "name")
	if which.Type == bsonx.TypeMissing {
		which = bsonx.Get(change, "keyPattern")
	}
	i := slices.IndexFunc(t.Indexes, names(which))
	if i < 0 {
		p.refuse(t.DB, t.Name, "the oplog changes an index that the dump does not hold")
		return
	}
	for name, v := range bsonx.Fields(bsonx.Without(change, "name", "keyPattern")) {
		if seconds, ok := bsonx.Int(v); ok && name == "expireAfterSeconds" {
			v = bsonx.Integer(seconds)
		}
		if name == "unique" || name == "prepareUnique" {
			p.refuse(t.DB, t.Name, "the oplog makes one of its indexes unique")
			t.Indexes[i] = bsonx.Without(t.Indexes[i], "prepareUnique")
		}
		t.Indexes[i] = bsonx.With(t.Indexes[i], name, v)
	}
}
