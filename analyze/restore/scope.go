package restore

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/selection"
)

// functions is the collection of a database's stored functions.
const functions = "system.js"

// scope is what to check.
type scope struct {
	// namespaces, if not empty, are those that the user chose.
	namespaces []string
	// expected, if not nil, is the side that the other is held against, and databases are its databases.
	expected  *state
	databases map[string]bool
}

// named returns the databases to look at, or false if that is all there are.
func (s scope) named() (databases []string, ok bool) {
	for db := range s.databases {
		databases = append(databases, db)
	}
	for _, pattern := range s.namespaces {
		databases = append(databases, mongo.ParseNamespace(pattern).DB)
	}
	slices.Sort(databases)
	return slices.Compact(databases), s.databases != nil || len(s.namespaces) > 0
}

// database reports whether any collection of a database can be in scope.
func (s scope) database(db string) bool {
	named := len(s.namespaces) == 0 || slices.ContainsFunc(s.namespaces, func(pattern string) bool {
		return mongo.ParseNamespace(pattern).DB == db
	})
	return named && !mongo.ServerDatabase(db) && (s.databases == nil || s.databases[db])
}

func (s scope) collection(db, name string) bool {
	return s.database(db) && (name == functions || !mongo.Namespace{DB: db, Collection: name}.System()) && s.chosen(db, name)
}

// accounts reports whether a collection holds users or roles that are to be compared.
func (s scope) accounts(db, name string) bool {
	return db == "admin" && (name == users || name == roles) && s.chosen(db, name) && (s.expected == nil || s.expected.accounts[name] != nil)
}

func (s scope) chosen(db, name string) bool {
	return (&selection.Selection{Namespaces: s.namespaces}).Namespace(db, name)
}
