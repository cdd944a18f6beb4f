package command

import (
	"sync"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

// usersNamespace holds the users, as in MongoDB, so that dumps carry them.
var usersNamespace = mongo.Namespace{DB: "admin", Collection: "system.users"}

// user is one version of a document of [usersNamespace].
type user struct {
	// id is "db.name".
	id  string
	doc bsonx.Doc
}

func newUser(doc bsonx.Doc) *user { return &user{id: bsonx.Text(bsonx.Get(doc, "_id")), doc: doc} }

func (u *user) field(name string) bsonx.Value { return bsonx.Get(u.doc, name) }

func (u *user) credentials() bsonx.Doc { return bsonx.Nested(u.field("credentials")) }

func (u *user) mechanisms() bsonx.Value {
	var names bsonx.Builder
	for name := range bsonx.Fields(u.credentials()) {
		names.Push(bsonx.String(name))
	}
	return names.Array()
}

// users mirrors [usersNamespace], for use without the engine's lock.
type users struct {
	mu   sync.RWMutex
	byID map[string]*user
}

// follow keeps the mirror true after a commit.
func (all *users) follow(catalog *store.Catalog, set store.ChangeSet) {
	for i := range set.Changes {
		switch change := &set.Changes[i]; {
		case change.Meta.NS != usersNamespace && (change.Kind != store.Rename || change.DDL.New.NS != usersNamespace):
		case change.DDL != nil:
			all.reload(catalog.Collection(usersNamespace))
		default:
			all.replace(change.Before, change.After)
		}
	}
}

func (all *users) reload(coll *store.Collection) {
	byID := map[string]*user{}
	if coll != nil {
		for _, doc := range coll.Documents() {
			u := newUser(doc)
			byID[u.id] = u
		}
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	all.byID = byID
}

func (all *users) replace(before, after bsonx.Doc) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if before != nil {
		delete(all.byID, newUser(before).id)
	}
	if after != nil {
		u := newUser(after)
		all.byID[u.id] = u
	}
}

func (all *users) get(id string) (u *user, exist bool) {
	all.mu.RLock()
	defer all.mu.RUnlock()
	return all.byID[id], len(all.byID) > 0
}

func (all *users) find(db, name string) *user {
	u, _ := all.get(db + "." + name)
	return u
}

func (all *users) exist() bool {
	_, exist := all.get("")
	return exist
}

// current returns the latest version of u, and nil if it has been dropped.
// A new user of the same name is another user.
func (all *users) current(u *user) *user {
	if u == nil {
		return nil
	}
	latest, _ := all.get(u.id)
	if latest == u || latest != nil && bsonx.Identical(latest.field("userId"), u.field("userId")) {
		return latest
	}
	return nil
}

// admit reports whether a connection may run commands that need a login.
func (all *users) admit(conn *Conn) bool {
	conn.user = all.current(conn.user)
	return conn.user != nil || !conn.LoginRequired && !all.exist()
}

// HasUsers reports whether any user exists.
func (e *Engine) HasUsers() bool { return e.users.exist() }
