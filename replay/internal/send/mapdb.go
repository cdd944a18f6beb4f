package send

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// databaseMap gives recorded databases their names on the target.
type databaseMap map[string]string

// name renames a database, or the database of a namespace.
func (m databaseMap) name(v bsonx.Value) bsonx.Value {
	db, collection, qualified := strings.Cut(bsonx.Text(v), ".")
	to, ok := m[db]
	if !ok {
		return v
	}
	if qualified {
		to += "." + collection
	}
	return bsonx.String(to)
}

// within renames the database in one field of a document.
func (m databaseMap) within(v bsonx.Value, path string) bsonx.Value {
	if old := bsonx.Path(bsonx.Nested(v), path); old.Type == bsonx.TypeString {
		v.Data = bsonx.WithPath(v.Data, path, m.name(old))
	}
	return v
}

// command renames the databases wherever a command names one.
func (m databaseMap) command(body bsonx.Doc) bsonx.Doc {
	body = mongo.Visit(body, func(part mongo.Part, v bsonx.Value) bsonx.Value {
		if part == mongo.PartDatabase || part == mongo.PartNamespace {
			return m.name(v)
		}
		return v
	})
	if name, _ := bsonx.First(body); mongo.ChangeStreamOptions(name, body) == nil {
		return body
	}
	return bsonx.With(body, "pipeline", bsonx.RewriteEach(bsonx.Get(body, "pipeline"), func(_ int, stage bsonx.Doc) bsonx.Doc {
		return bsonx.With(stage, "$match", m.eventFilter(bsonx.Get(stage, "$match"), false))
	}))
}

// eventFilter renames the databases that a filter on change events compares with.
func (m databaseMap) eventFilter(v bsonx.Value, isDatabase bool) bsonx.Value {
	if bsonx.Nested(v) == nil {
		if isDatabase {
			return m.name(v)
		}
		return v
	}
	v.Data = bsonx.Rewrite(v.Data, func(name string, value bsonx.Value) bsonx.Value {
		if name == "ns" || name == "to" {
			return m.within(value, "db")
		}
		return m.eventFilter(value, isDatabase || name == "ns.db" || name == "to.db")
	})
	return v
}
