package compare

import (
	"regexp"
	"strconv"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/shape"
)

// namespaces gives a collection one name in both runs, although a test suite may make up a new one each time.
type namespaces struct {
	databases map[string]string
	// collections is by the common name of the database.
	collections map[string]map[string]string
}

func namespacesOf(before, after []*analyze.Report) *namespaces {
	runs := [2]map[mongo.Namespace]set{fieldsByNamespace(before), fieldsByNamespace(after)}
	databases := roster{}
	for run, used := range runs {
		for ns, fields := range used {
			if !mongo.ReservedDatabase(ns.DB) {
				databases.note(ns.DB, run).add(fields)
			}
			if !ns.Reserved() && ns.Collection != "" {
				databases.note(ns.DB, run)["."+withoutNumbers(ns.Collection)] = true
			}
		}
	}
	n := &namespaces{databases: databases.matchDatabases(), collections: map[string]map[string]string{}}
	collections := map[string]roster{}
	for run, used := range runs {
		for ns, fields := range used {
			db := renamed(n.databases, ns.DB)
			if collections[db] == nil {
				collections[db] = roster{}
			}
			if ns.Collection == "" {
				continue
			}
			traits := collections[db].note(ns.Collection, run)
			traits.add(fields)
			if len(fields) == 0 {
				// Nothing else is known of it, and random names tend to be equally long.
				traits[strconv.Itoa(len(ns.Collection))] = true
			}
		}
	}
	for db, names := range collections {
		n.collections[db] = names.matchCollections()
	}
	return n
}

// common is the name under which a namespace of either run is compared and shown.
func (n *namespaces) common(namespace string) string {
	ns := mongo.ParseNamespace(namespace)
	db := renamed(n.databases, ns.DB)
	return mongo.Namespace{DB: db, Collection: renamed(n.collections[db], ns.Collection)}.String()
}

// inShape gives their common names to the collections that a shape of a namespace joins or writes.
func (n *namespaces) inShape(namespace, text string) string {
	collections := n.collections[renamed(n.databases, mongo.ParseNamespace(namespace).DB)]
	return shape.Rename(text, func(collection string) string { return renamed(collections, collection) })
}

func renamed(names map[string]string, name string) string {
	if common, ok := names[name]; ok {
		return common
	}
	return name
}

// fieldInShape finds the field names of a shape, but for operators and _id.
var fieldInShape = regexp.MustCompile(`[{ ](\pL[^ ,:{}]*): `)

// fieldsByNamespace has every namespace of a run, with the fields that its queries name.
func fieldsByNamespace(reports []*analyze.Report) map[mongo.Namespace]set {
	used := map[mongo.Namespace]set{}
	note := func(ns mongo.Namespace) set {
		if used[ns] == nil {
			used[ns] = set{}
		}
		return used[ns]
	}
	for _, r := range reports {
		for _, s := range r.Shapes {
			ns := mongo.ParseNamespace(s.Namespace)
			fields := note(ns)
			for _, match := range fieldInShape.FindAllStringSubmatch(s.Shape, -1) {
				fields[match[1]] = true
			}
			shape.Rename(s.Shape, func(joined string) string {
				note(mongo.Namespace{DB: ns.DB, Collection: joined})
				return joined
			})
		}
		for _, c := range r.Collections {
			note(mongo.ParseNamespace(c.Namespace))
		}
		for _, e := range r.Errors {
			note(mongo.ParseNamespace(e.Namespace))
		}
		for _, f := range r.Findings {
			note(mongo.ParseNamespace(f.Namespace))
		}
	}
	delete(used, mongo.Namespace{})
	return used
}
