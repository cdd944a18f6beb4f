package send

import (
	"cmp"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// DatabaseMap gives recorded databases their names on the target.
type DatabaseMap map[string]string

// Database is the target's name for a recorded database.
func (m DatabaseMap) Database(recorded string) string { return cmp.Or(m[recorded], recorded) }

// name renames a database, or the database of a namespace.
func (m DatabaseMap) name(v bsonx.Value) bsonx.Value {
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
func (m DatabaseMap) within(v bsonx.Value, path string) bsonx.Value {
	if old := bsonx.Path(bsonx.Nested(v), path); old.Type == bsonx.TypeString {
		v.Data = bsonx.WithPath(v.Data, path, m.name(old))
	}
	return v
}

// command renames the databases wherever a command names one.
func (m DatabaseMap) command(body bsonx.Doc) bsonx.Doc {
	return bsonx.Rewrite(body, func(name string, value bsonx.Value) bsonx.Value {
		switch name {
		case "$db", "renameCollection", "to":
			return m.name(value)
		case "explain":
			if value.Type == bsonx.TypeDocument {
				value.Data = m.command(value.Data)
			}
		case "out":
			return m.within(value, "db")
		case "nsInfo":
			return bsonx.RewriteEach(value, func(_ int, info bsonx.Doc) bsonx.Doc { return m.within(bsonx.Document(info), "ns").Data })
		case "filter":
			if command, _ := bsonx.First(body); command == "listDatabases" {
				return m.within(value, "name")
			}
		case "pipeline":
			return m.pipeline(value)
		}
		return value
	})
}

func (m DatabaseMap) pipeline(stages bsonx.Value) bsonx.Value {
	return bsonx.RewriteEach(stages, func(_ int, stage bsonx.Doc) bsonx.Doc {
		return bsonx.Rewrite(stage, func(name string, spec bsonx.Value) bsonx.Value {
			if spec.Type != bsonx.TypeDocument {
				return spec
			}
			switch name {
			case "$out":
				return m.within(spec, "db")
			case "$merge":
				return m.within(spec, "into.db")
			case "$lookup", "$graphLookup", "$unionWith":
				spec = m.within(m.within(spec, "from.db"), "db")
				spec.Data = bsonx.WithPath(spec.Data, "pipeline", m.pipeline(bsonx.Get(spec.Data, "pipeline")))
			case "$facet":
				spec.Data = bsonx.Rewrite(spec.Data, func(_ string, branch bsonx.Value) bsonx.Value { return m.pipeline(branch) })
			case "$match":
				if bsonx.Path(stages.Data, "0.$changeStream").Type != bsonx.TypeMissing {
					return m.eventFilter(spec, false)
				}
			}
			return spec
		})
	})
}

// eventFilter renames the databases that a filter on change events compares with.
func (m DatabaseMap) eventFilter(v bsonx.Value, isDatabase bool) bsonx.Value {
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
