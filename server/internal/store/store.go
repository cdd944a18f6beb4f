// Package store holds the bundled server's collections and indexes in memory.
//
// Documents are immutable and every tree is copy-on-write, so a snapshot costs
// nothing until the next write, and writes cost nothing extra while no
// snapshot is held. A [Pin] counts what a snapshot keeps alive. Every write
// goes through a [Txn], and becomes a [Change] that is applied to documents and indexes together.
//
// A Store needs one lock around all its uses. A snapshot may be read without it.
package store

import (
	"sync/atomic"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Store is every database of a server.
type Store struct {
	// Restoring is set while the data of an earlier process comes back, all of which must stay.
	// Nothing expires, and a capped collection may be overfull, as updates or collMod can leave it.
	// The limit is half as high again, since an index that is built in another order takes more room.
	Restoring bool
	// OnCommit is called with each change set, once it is applied. It may keep
	// documents and [Meta] values, but not the slice of changes.
	OnCommit func(ChangeSet)

	live  *Catalog
	pins  pins
	now   func() time.Time
	limit func() int64
	// time is the cluster time, which the members of a replica set share.
	time *atomic.Uint64
	// changed is the time of the last change.
	changed mongo.Stamp
	direct  Txn
	edit    edit
	// claims says which isolated transaction has an uncommitted write to what.
	claims map[claim]*Txn
	open   map[*Txn]struct{}
}

// New returns an empty store whose cluster time follows now. It refuses to
// let documents and indexes grow past the bytes that limit gives.
func New(now func() time.Time, limit func() int64) *Store {
	s := &Store{live: newCatalog(), now: now, limit: limit, time: new(atomic.Uint64), OnCommit: func(ChangeSet) {}, claims: map[claim]*Txn{}, open: map[*Txn]struct{}{}}
	s.pins.live = &s.live.writer
	s.direct = Txn{store: s, catalog: s.live}
	return s
}

// Live returns the catalogue that commits change.
func (s *Store) Live() *Catalog { return s.live }

// Snapshot returns the catalogue as it is now. Later commits leave it alone.
func (s *Store) Snapshot() *Catalog { return s.live.Snapshot() }

// Time is the cluster time: that of the last change, or of the last [Store.Advance].
// It alone needs no lock.
func (s *Store) Time() mongo.Stamp { return mongo.Stamp(s.time.Load()) }

// Changed is the cluster time of the last change.
func (s *Store) Changed() mongo.Stamp { return s.changed }

// Advance moves the cluster time forward, to the clock if that is ahead, and returns it.
func (s *Store) Advance() mongo.Stamp {
	next := max(s.Time(), mongo.NewStamp(uint32(max(s.now().Unix(), 0)), 0)) + 1
	s.time.Store(uint64(next))
	return next
}
