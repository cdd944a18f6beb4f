package dump

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// Restored is what a dump gives to mongorestore with --oplogReplay and
// --restoreDbUsersAndRoles. Users and roles are in admin.system.users and
// admin.system.roles, whichever way they were dumped.
type Restored struct {
	// Collections are in order of database and name.
	Collections []*Collection
	// Notes are those of the dump that still hold.
	Notes []string
	// Applied counts the writes and commands of the oplog.
	Applied int
	// Refusals are the reasons for which mongorestore would stop. The other entries are applied all the same.
	Refusals map[Refusal]bool

	dump *Dump
	// tables has one for each collection of the dump, and each that the oplog created.
	tables  []*table
	byEntry map[*Collection]*table
	catalog catalog
	writes  writes
}

// Restore reads the dump's oplog, if it has one. Its writes wait in a temporary
// file, and take 16 bytes of memory each, until the result is closed.
func (d *Dump) Restore(ctx context.Context) (*Restored, error) {
	r := &Restored{Refusals: map[Refusal]bool{}, dump: d, byEntry: map[*Collection]*table{}, catalog: catalog{}}
	r.Notes = slices.DeleteFunc(slices.Clone(d.Notes), func(note string) bool { return note == accountsNote })
	for _, c := range d.Collections {
		r.byEntry[c] = r.add(*c)
	}
	for _, c := range d.aside {
		if name := strings.TrimPrefix(c.Name, accountsPrefix); name == "system.users" || name == "system.roles" {
			if r.byEntry[c] = r.catalog["admin"][name]; r.byEntry[c] == nil {
				r.byEntry[c] = r.add(Collection{DB: "admin", Name: name, Type: Ordinary, Described: true, File: c.File})
			}
		}
	}
	if err := r.readOplog(ctx); err != nil {
		r.Close()
		return nil, err
	}
	for _, db := range slices.Sorted(maps.Keys(r.catalog)) {
		for _, name := range slices.Sorted(maps.Keys(r.catalog[db])) {
			r.Collections = append(r.Collections, &r.catalog[db][name].Collection)
		}
	}
	return r, nil
}

// Applied returns the dump as it stands at the end of its oplog, which is the one moment that all its
// collections show. Call release once its documents have been read.
func (d *Dump) Applied(ctx context.Context) (applied *Dump, release func(), err error) {
	if len(d.oplog) == 0 {
		return d, func() {}, nil
	}
	r, err := (&Dump{Collections: d.Collections, streams: d.streams, oplog: d.oplog}).Restore(ctx)
	if err != nil {
		return nil, nil, err
	}
	documents := func(visit Visitor) error { return r.Documents(ctx, visit) }
	return &Dump{Format: d.Format, Collections: r.Collections, Notes: d.Notes, streams: []stream{documents}}, r.Close, nil
}

// Close removes the temporary file.
func (r *Restored) Close() { r.writes.file.Close() }

// Documents is like [Dump.Documents]. Those that the oplog adds come last, in its order.
func (r *Restored) Documents(ctx context.Context, visit Visitor) error {
	pass := r.writes.begin()
	emit := func(t *table, doc bsonx.Doc) error {
		if doc == nil || !r.catalog.holds(t) {
			return ctx.Err()
		}
		return visit(&t.Collection, doc)
	}
	err := readAll(ctx, slices.Concat(r.dump.streams, r.dump.accounts), func(c *Collection, doc bsonx.Doc) (err error) {
		t := r.byEntry[c]
		if t == nil {
			return nil
		}
		if t.written {
			if doc, err = pass.apply(t.number, doc); err != nil {
				return err
			}
		}
		return emit(t, doc)
	})
	if err != nil {
		return err
	}
	return pass.rest(func(number uint32, doc bsonx.Doc) error { return emit(r.tables[number], doc) })
}
