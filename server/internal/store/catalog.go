package store

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/btree"
)

// Catalog is one version of all collections.
type Catalog struct {
	collections btree.Tree[named]
	databases   btree.Tree[database]
	// visits has one for each collection with a TTL index, the soonest first.
	visits btree.Tree[visit]
	// writer's epoch marks what no other catalogue shares, and can therefore be changed in place.
	writer btree.Writer
	// clock is the latest epoch of all versions.
	clock *btree.Epoch
	// version counts changes, so that a scan can tell when to find its place again.
	version uint64
	bytes   int64
}

type named struct {
	ns   mongo.Namespace
	coll *Collection
}

// findNamed is written out because every command looks its collection up, some of them several times.
func findNamed(list []named, wanted named) (int, bool) {
	low, high := 0, len(list)
	for low < high {
		switch middle := (low + high) / 2; {
		case list[middle].ns == wanted.ns:
			return middle, true
		case list[middle].ns.Compare(wanted.ns) < 0:
			low = middle + 1
		default:
			high = middle
		}
	}
	return low, false
}

type database struct {
	// key is the name in lower case.
	key, name   string
	collections int
}

func newCatalog() *Catalog {
	c := &Catalog{
		collections: btree.New(findNamed),
		databases:   btree.New(btree.By(func(a, b database) int { return strings.Compare(a.key, b.key) })),
		visits:      btree.New(btree.By(visit.compare)),
		clock:       new(btree.Epoch),
	}
	c.renew()
	return c
}

// renew starts an epoch, so that all that exists is copied before it is changed.
func (c *Catalog) renew() {
	*c.clock++
	c.writer.Epoch = *c.clock
}

// Snapshot returns a copy that is independent of c, in constant time. One that
// is kept after the store's lock is given up needs a [Pin] to be accounted for.
func (c *Catalog) Snapshot() *Catalog {
	snapshot := *c
	snapshot.writer = btree.Writer{}
	snapshot.renew()
	c.renew()
	return &snapshot
}

// Collection returns a collection or a view, and nil if there is none. Unless
// c is a snapshot, the result is good only until the next write.
func (c *Catalog) Collection(ns mongo.Namespace) *Collection {
	found, _ := c.collections.Get(named{ns: ns})
	return found.coll
}

// All iterates over every collection and view, by database and name.
func (c *Catalog) All() iter.Seq[*Collection] {
	return func(yield func(*Collection) bool) {
		c.collections.All()(func(n named) bool { return yield(n.coll) })
	}
}

// In iterates over the collections and views of one database, by name.
func (c *Catalog) In(db string) iter.Seq[*Collection] {
	return func(yield func(*Collection) bool) {
		c.collections.From(named{ns: mongo.Namespace{DB: db}})(func(n named) bool { return n.ns.DB == db && yield(n.coll) })
	}
}

// DatabaseLike returns the name of a database that differs from db at most in case, or "".
func (c *Catalog) DatabaseLike(db string) string {
	found, _ := c.databases.Get(database{key: strings.ToLower(db)})
	return found.name
}

// Bytes is the memory that all documents and indexes take.
func (c *Catalog) Bytes() int64 { return c.bytes }

// replaced accounts for something outside the trees that takes the place of another. Either may have no bytes.
func (c *Catalog) replaced(born btree.Epoch, old, fresh int64) {
	if c.writer.Made += fresh; c.writer.Retire != nil {
		c.writer.Retire(born, old)
	}
}

// writable returns a collection that can be changed in place.
func (c *Catalog) writable(coll *Collection) *Collection {
	if coll.born != c.writer.Epoch {
		c.replaced(coll.born, coll.headerBytes(), coll.headerBytes())
		coll = coll.clone(c.writer.Epoch)
		c.collections.Set(&c.writer, named{coll.NS, coll})
	}
	return coll
}

// swap takes one collection out and puts another in. Either may be nil. Both
// stay as they are from then on, as the record of a change.
func (c *Catalog) swap(out, in *Collection) {
	if out != nil {
		c.remove(out.NS, in)
	}
	if in != nil {
		c.remove(in.NS, in)
		c.collections.Set(&c.writer, named{in.NS, in})
		c.bytes += in.footprint()
		c.replaced(0, 0, in.definitionBytes())
		c.count(in.NS.DB, 1)
		if in.expires() {
			c.visits.Set(&c.writer, visit{in.due, in.NS})
		}
	}
	c.renew()
	c.version++
}

// remove takes a collection out, if it is there. Its trees may live on in its successor.
func (c *Catalog) remove(ns mongo.Namespace, successor *Collection) {
	old, found := c.collections.Delete(&c.writer, named{ns: ns})
	if !found {
		return
	}
	c.bytes -= old.coll.footprint()
	c.visits.Delete(&c.writer, visit{old.coll.due, ns})
	c.count(ns.DB, -1)
	if retire := c.writer.Retire; retire != nil {
		old.coll.retire(cmp.Or(successor, &Collection{}), retire)
	}
}

// retire reports all of a collection that its successor does not share.
func (c *Collection) retire(successor *Collection, retire func(btree.Epoch, int64)) {
	retire(c.defined, c.definitionBytes())
	if !c.records.Same(&successor.records) {
		retireAll(&c.records, retire)
	}
	for _, index := range c.indexes {
		if !slices.ContainsFunc(successor.indexes, func(x *Index) bool { return x.tree.Same(&index.tree) }) {
			retireAll(&index.tree, retire)
		}
	}
}

// item is what a collection's trees hold.
type item interface {
	// held returns the memory that the item points to, and when that was made.
	held() (born btree.Epoch, bytes int64)
}

func retireAll[T item](tree *btree.Tree[T], retire func(btree.Epoch, int64)) {
	tree.Nodes(func(born btree.Epoch, bytes int64, items []T) {
		retire(born, bytes)
		for _, item := range items {
			retire(item.held())
		}
	})
}

// count notes that a database has gained or lost a collection.
func (c *Catalog) count(db string, change int) {
	like := database{key: strings.ToLower(db)}
	if found, _ := c.databases.Get(like); found.collections+change > 0 {
		c.databases.Set(&c.writer, database{like.key, db, found.collections + change})
	} else {
		c.databases.Delete(&c.writer, like)
	}
}
