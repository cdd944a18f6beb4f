package redact

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/fieldname"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// expiries has, for each collection, the fields by whose dates a TTL index expires documents. A field is the [lastName] of its path.
type expiries map[mongo.Namespace]map[string]bool

// learn reads the definitions in a request or its reply.
func (e expiries) learn(request *wire.Request, body bsonx.Doc) {
	ns := namespaceOf(request)
	switch request.Command {
	case "createIndexes":
		for _, index := range bsonx.Fields(bsonx.Nested(bsonx.Get(body, "indexes"))) {
			e.define(ns, bsonx.Nested(index))
		}
	case "listIndexes":
		for _, index := range bsonx.Fields(mongo.BatchOf(body).Documents) {
			e.define(ns, bsonx.Nested(index))
		}
	case "listCollections":
		for _, listed := range bsonx.Fields(mongo.BatchOf(body).Documents) {
			ns.Collection = bsonx.Text(bsonx.Get(bsonx.Nested(listed), "name"))
			e.define(ns, bsonx.Nested(bsonx.Get(bsonx.Nested(listed), "options")))
		}
	case "create", "collMod":
		e.define(ns, body)
		e.define(ns, bsonx.Nested(bsonx.Get(body, "index")))
	case "renameCollection":
		e.share(mongo.Renamed(body))
	}
}

// define reads an index, or the options of a collection.
func (e expiries) define(ns mongo.Namespace, definition bsonx.Doc) {
	path, _, expires := mongo.OwnTTL(definition)
	if spec := mongo.ReadIndexSpec(definition); spec.Expires && bsonx.Len(spec.Key) == 1 {
		path, _ = bsonx.First(spec.Key)
		expires = true
	}
	if expires && path != "" && e.admit(ns) {
		note(e[ns], lastName(path), true)
	}
}

// share gives the two names of a renamed collection one set of fields, since its index may be made under either.
func (e expiries) share(from, to mongo.Namespace) {
	if !e.admit(from) || !e.admit(to) {
		return
	}
	for field := range e[from] {
		note(e[to], field, true)
	}
	e[from] = e[to]
}

// admit makes room for a collection, and reports whether there was any.
func (e expiries) admit(ns mongo.Namespace) bool {
	if e[ns] == nil && len(e) < maxNames && ns.Collection != "" {
		e[ns.Clone()] = map[string]bool{}
	}
	return e[ns] != nil
}

func namespaceOf(request *wire.Request) mongo.Namespace {
	return mongo.Namespace{DB: request.DB, Collection: request.Collection}
}

// lastName is the last part of a path that is no position or operator.
func lastName(path string) string {
	for {
		dot := strings.LastIndexByte(path, '.')
		if last := path[dot+1:]; dot < 0 || !fieldname.IsNumber(last) && !strings.HasPrefix(last, "$") {
			return last
		}
		path = path[:dot]
	}
}
