package command

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

// The longest names, in bytes.
const (
	maxDatabaseName = 63
	maxNamespace    = 255
)

func checkDatabaseName(db string) error {
	if db == "" || len(db) > maxDatabaseName {
		return errs.New(mongo.InvalidNamespace, "Invalid database name: '%s'", db)
	}
	for _, char := range []byte(db) {
		if char == '.' || char == '/' || char == '\\' || char == ' ' || char == '"' || char == 0 || char == '$' && db != "$external" {
			return errs.New(mongo.InvalidNamespace, "%q is an invalid character in a db name: %s", char, db)
		}
	}
	return nil
}

// namespace is the collection that the command's first field names. It shares the request's memory.
func (c *call) namespace() (mongo.Namespace, error) {
	ns := mongo.Namespace{DB: c.db, Collection: bsonx.Text(c.arg)}
	switch {
	case c.arg.Type == bsonx.TypeBinary:
		return ns, errs.Unsupported("naming a collection by its UUID")
	case c.arg.Type != bsonx.TypeString:
		return ns, errs.New(mongo.TypeMismatch, "collection name has invalid type %s", bsonx.TypeName(c.arg.Type))
	}
	return ns, c.checkNamespace(ns)
}

// fullNamespace reads "db.collection".
func (c *call) fullNamespace(name string) (mongo.Namespace, error) {
	ns := mongo.ParseNamespace(name)
	if err := checkDatabaseName(ns.DB); err != nil {
		return mongo.Namespace{}, err
	}
	return ns, c.checkNamespace(ns)
}

func (c *call) checkNamespace(ns mongo.Namespace) error {
	switch {
	case ns.Collection == "" || ns.Collection[0] == '.' || strings.IndexByte(ns.Collection, 0) >= 0:
		return errs.New(mongo.InvalidNamespace, "Invalid namespace specified: %q", ns.DB+"."+ns.Collection)
	case strings.IndexByte(ns.Collection, '$') >= 0 && c.name != "killCursors": // a cursor's name may have $cmd
		return errs.New(mongo.InvalidNamespace, "Invalid collection name: %s", ns.Collection)
	case ns.DB == store.LocalDatabase && ns.Collection == "oplog.rs":
		return errs.Unsupported("the oplog")
	case strings.HasPrefix(ns.Collection, mongo.BucketsPrefix):
		return errs.Unsupported("the buckets of a time-series collection")
	case c.inTransaction() && mongo.ServerDatabase(ns.DB):
		return errs.New(mongo.OperationNotSupportedInTransaction, "Cannot run command against the '%s' database in a transaction.", ns.DB)
	}
	return nil
}

// checkWritable says why a client may not create or write to a namespace.
func checkWritable(ns mongo.Namespace) error {
	name, system := strings.CutPrefix(ns.Collection, "system.")
	switch {
	case len(ns.DB)+1+len(ns.Collection) > maxNamespace:
		return errs.New(mongo.InvalidNamespace, "Fully qualified namespace is too long. Namespace: %s Max: %d", ns, maxNamespace)
	case !system || name == "js" || name == "users" || ns.DB == "admin" && (name == "version" || name == "roles"):
		return nil
	}
	return errs.New(mongo.InvalidNamespace, "Invalid system namespace: %s", ns)
}

// collection returns a collection or a view as the command sees it, or nil.
func (c *call) collection(ns mongo.Namespace) *store.Collection {
	if c.inTransaction() {
		c.txn.Use(ns)
	}
	return c.catalog().Collection(ns)
}

// existing returns the collection that the command names, which must exist and be no view.
func (c *call) existing() (*store.Collection, error) {
	ns, err := c.namespace()
	if err != nil {
		return nil, err
	}
	switch coll := c.collection(ns); {
	case coll == nil:
		return nil, errs.New(mongo.NamespaceNotFound, "ns does not exist: %s", ns)
	case coll.IsView():
		return nil, errIsView(ns)
	default:
		return coll, nil
	}
}

func errIsView(ns mongo.Namespace) error {
	return errs.New(mongo.CommandNotSupportedOnView, "Namespace %s is a view, not a collection", ns)
}
