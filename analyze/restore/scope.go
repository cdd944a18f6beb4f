package restore

import (
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/selection"
)

// functions is the collection of a database's stored functions.
const functions = "system.js"

// scope is what to check.
type scope struct {
	// namespaces, if not empty, are those that the user chose.
	namespaces []string
	// databases, if not nil, are the only ones: those of the expected side, or else of the namespaces.
	databases map[string]bool
	// expected, if not nil, is the side that the other is held against.
	expected *state
}

func scopeOf(namespaces []string) scope {
	if len(namespaces) == 0 {
		return scope{}
	}
	s := scope{namespaces: namespaces, databases: map[string]bool{}}
	for _, pattern := range namespaces {
		s.databases[mongo.ParseNamespace(pattern).DB] = true
	}
	return s
}

// database reports whether any collection of a database can be in scope.
func (s scope) database(db string) bool {
	return !mongo.ServerDatabase(db) && (s.databases == nil || s.databases[db])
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
