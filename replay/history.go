package replay

import (
	"slices"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// origin is what is known of the documents that a collection held before the capture.
type origin uint8

const (
	originUnknown origin = iota
	// originKnown means that it began in the capture, or that the dump holds it.
	originKnown
	// originOlder means that a reply has shown what the capture does not account for.
	originOlder
)

// trust is how far the target's copy of a collection can be trusted to be as the recorded one.
type trust struct {
	origin origin
	// since is the number of the last gap before the collection began.
	since int
	// doubt is a reason to doubt any of its documents, and indexDoubt its indexes and options.
	doubt, indexDoubt outcome.Reason
	// taints lists the documents that are in doubt: by field, then by the key of its value.
	taints   map[string]map[string]outcome.Reason
	expiries []expiry
	// dated is the field by which a clustered collection or a time series can expire documents without an index.
	dated expiry
	// computed is set once a pipeline has written to it, and so may have generated ids.
	computed bool
	// leeway is nil until a write has had several of its documents to choose from.
	leeway *leeway
	// oddIndex is set if it has a hashed, text, geospatial or wildcard index.
	oddIndex bool
}

// expiry is a TTL.
type expiry struct {
	field string
	after time.Duration
	// bucketed is set for a time series, whose overdue measurements stay as long as their bucket.
	bucketed bool
}

// database is a recorded database.
type database struct {
	name string
	// untracked is set if it came past the bound, so that no table holds it.
	untracked bool

	// The sequencer keeps this.
	collections map[string]*collection

	// The ledger keeps the rest: the collections that it has met, and the history that a new one inherits.
	met map[string]*collection
	trust
	// namesDoubt is a reason to doubt which collections it has.
	namesDoubt outcome.Reason
}

// collection is a recorded collection or view.
type collection struct {
	db   *database
	name string
	// untracked is set on the one that stands for all past the bound.
	untracked bool

	// The sequencer keeps these, in the order of the capture.
	running []*op
	writes  uint64
	sources []*collection

	// The ledger keeps these, in the order of replay.
	met bool
	trust
}

// meet gives a collection its history, when the replay first comes to it.
func (c *collection) meet() {
	switch {
	case c.untracked:
		c.doubt = outcome.OlderData
	case !c.met:
		c.met, c.trust, c.db.met[c.name] = true, c.db.trust, c
	}
}

// named returns a collection that the ledger has met, or else a stand-in for a new one.
func (db *database) named(name string) *collection {
	if c := db.met[name]; c != nil {
		return c
	}
	return &collection{db: db, name: name, trust: db.trust}
}

func (db *database) reset(h trust) {
	db.trust, db.namesDoubt = h, h.doubt
	for _, c := range db.met {
		c.trust = h
	}
}

// maxExpiries is MongoDB's limit on the indexes of one collection.
const maxExpiries = 64

// noteIndex remembers an index if it is of an odd kind, or expires documents.
func (h *trust) noteIndex(spec bsonx.Doc) {
	for field, kind := range bsonx.Fields(bsonx.Nested(bsonx.Get(spec, "key"))) {
		h.oddIndex = h.oddIndex || kind.Type == bsonx.TypeString || strings.HasSuffix(field, "$**")
	}
	key := bsonx.Get(spec, "key")
	if key.Type == bsonx.TypeMissing {
		key = bsonx.Get(spec, "keyPattern")
	}
	field, _ := bsonx.First(bsonx.Nested(key))
	h.noteExpiry(expiry{field: field}, spec)
}

// noteOptions remembers the collection's own TTL, from its options or a collMod.
func (h *trust) noteOptions(options bsonx.Doc) {
	if field := bsonx.Text(bsonx.Path(options, "timeseries.timeField")); field != "" {
		h.dated = expiry{field: strings.Clone(field), bucketed: true}
	} else if bsonx.Truthy(bsonx.Get(options, "clusteredIndex")) {
		h.dated = expiry{field: "_id"}
	}
	h.noteExpiry(h.dated, options)
}

func (h *trust) noteExpiry(e expiry, options bsonx.Doc) {
	seconds, ok := bsonx.Int(bsonx.Get(options, "expireAfterSeconds"))
	if e.after = time.Duration(min(seconds, 1<<31)) * time.Second; ok && len(h.expiries) < maxExpiries && !slices.Contains(h.expiries, e) {
		e.field = strings.Clone(e.field)
		h.expiries = append(h.expiries, e)
	}
}

// mayExpire reports whether a document's time was up between from and to, or might have been.
func (h *trust) mayExpire(doc bsonx.Doc, from, to time.Time) bool {
	for _, e := range h.expiries {
		value := bsonx.Path(doc, e.field)
		if value.Type == bsonx.TypeMissing || value.Type == bsonx.TypeArray {
			return true
		}
		if at, ok := value.TimeOK(); ok && (e.bucketed || !at.Add(e.after).Before(from)) && !at.Add(e.after).After(to) {
			return true
		}
	}
	return false
}

// taintOf returns the reason to doubt a document, if there is one.
func (h *trust) taintOf(doc bsonx.Doc) (reason outcome.Reason) {
	for field, keys := range h.taints {
		if value := bsonx.Get(doc, field); value.Type == bsonx.TypeMissing || value.Type == bsonx.TypeArray {
			reason = outcome.First(reason, keys[anyKey])
		} else {
			reason = outcome.First(reason, keys[string(bsonx.AppendKey(nil, value, nil))])
		}
	}
	return reason
}

// taintIn returns the reason to doubt some document in a footprint, if there is one.
func (h *trust) taintIn(f *footprint) (reason outcome.Reason) {
	for field, keys := range h.taints {
		if field != f.field {
			reason = outcome.First(reason, keys[anyKey])
			continue
		}
		for _, value := range f.values {
			reason = outcome.First(reason, keys[string(bsonx.AppendKey(nil, value, nil))])
		}
	}
	return reason
}

// anyKey holds a field's latest reason, for when its value is not known. No value has this key.
const anyKey = ""

// Bounds on the documents that are in doubt. Past them, a whole collection is.
const (
	maxTaintFields = 8
	maxTaintSize   = 16 << 20
)

// taint puts the documents in a footprint in doubt. size counts the bytes that all taints hold.
func (h *trust) taint(f *footprint, reason outcome.Reason, size *int) {
	keys := h.taints[f.field]
	if h.doubt != outcome.None {
		return
	}
	if f.field == "" || *size > maxTaintSize || keys == nil && len(h.taints) == maxTaintFields {
		h.doubt, h.taints = reason, nil
		return
	}
	if keys == nil {
		if h.taints == nil {
			h.taints = map[string]map[string]outcome.Reason{}
		}
		keys = map[string]outcome.Reason{}
		h.taints[strings.Clone(f.field)] = keys
	}
	keys[anyKey] = reason
	for _, value := range f.values {
		key := string(bsonx.AppendKey(nil, value, nil))
		if _, known := keys[key]; !known {
			const overhead = 64
			*size += len(key) + overhead
		}
		keys[key] = reason
	}
}
