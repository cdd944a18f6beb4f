package destructivewrite

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/shape"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

const (
	// maxKept bounds the bytes of a filter or a shape that a deed keeps.
	maxKept = 4 << 10
	// maxChanged bounds the fields by which an overwrite is known.
	maxChanged = 16
)

func mayDestroy(call *history.Call) bool {
	switch call.Command().Name {
	case "update", "delete", "bulkWrite":
		for _, st := range call.Statements() {
			if kindOf(&st) != 0 {
				return true
			}
		}
	case "drop", "dropDatabase", "dropIndexes", "renameCollection":
		return true
	case "collMod":
		return bsonx.Truthy(bsonx.Path(call.Request().Body, "index.hidden"))
	case "aggregate":
		return mongo.HasStage(call.Request().Body, "$out") && mongo.Writes(call.Command(), call.Request().Body)
	}
	return false
}

// kindOf is 0 for a statement on one document, and for an update that only adds to what is there.
func kindOf(st *mongo.Statement) kind {
	switch {
	case !st.Multi || st.ID.Type != bsonx.TypeMissing:
		return 0
	case st.Action == mongo.Delete:
		return deletes
	}
	for _, operator := range st.Changes() {
		if operator != "$inc" && operator != "$push" && operator != "$addToSet" && operator != "$currentDate" {
			return overwrites
		}
	}
	return 0
}

// deedsOf describes a command that [mayDestroy]. The result is never nil.
func (c *checker) deedsOf(call *history.Call) []*deed {
	body, ns := call.Request().Body, call.Namespace()
	var deeds []*deed
	switch call.Command().Name {
	case "drop", "dropDatabase":
		deeds = []*deed{{kind: drops, ns: ns}}
	case "dropIndexes":
		deeds = []*deed{c.indexDeed(dropsIndex, call, bsonx.Get(body, "index"))}
	case "collMod":
		which := bsonx.Path(body, "index.name")
		if which.Type == bsonx.TypeMissing {
			which = bsonx.Path(body, "index.keyPattern")
		}
		deeds = []*deed{c.indexDeed(hidesIndex, call, which)}
	case "renameCollection":
		from, to := bounded.Clip(bsonx.Text(bsonx.Get(body, "renameCollection"))), bounded.Clip(bsonx.Text(bsonx.Get(body, "to")))
		deeds = []*deed{{kind: renames, ns: mongo.ParseNamespace(from), object: to}}
		if bsonx.Truthy(bsonx.Get(body, "dropTarget")) {
			deeds = append(deeds, &deed{kind: replaces, ns: mongo.ParseNamespace(to), object: "by renaming " + from + " over it"})
		}
	case "aggregate":
		for target, written := range mongo.Uses("aggregate", ns, body) {
			if written {
				deeds = append(deeds, &deed{kind: replaces, ns: mongo.ParseNamespace(bounded.Clip(target.String())), object: "by $out from " + ns.String()})
			}
		}
	default:
		deeds = statementDeeds(call)
	}
	deeds = slices.DeleteFunc(deeds, func(d *deed) bool { return d.ns.ServerState() })
	for _, d := range deeds {
		d.at, d.command = call.Asked(), call.Command().Name
		if known := c.catalog.In(call.Conn().Server(), d.ns); known != nil && (d.kind == drops || d.kind == replaces) {
			size, _, counted := known.Size(c.Now())
			if counted {
				d.documents = size
			}
		}
	}
	return append([]*deed{}, deeds...)
}

// statementDeeds takes the first delete and the first overwrite, since a reply counts a batch as a whole.
func statementDeeds(call *history.Call) (deeds []*deed) {
	for _, st := range call.Statements() {
		k := kindOf(&st)
		if k == 0 || slices.ContainsFunc(deeds, func(d *deed) bool { return d.kind == k }) {
			continue
		}
		d := &deed{kind: k, ns: st.Namespace, object: shapeOf(&st), expiry: k == deletes && expires(st.Filter, call.Request().At.Time)}
		if len(st.Filter) <= maxKept {
			d.filter = slices.Clone(st.Filter)
		}
		for field := range st.Changes() {
			if field == "" || len(d.changed) == maxChanged {
				d.changed = nil
				break
			}
			d.changed = append(d.changed, bounded.Clip(field))
		}
		deeds = append(deeds, d)
	}
	return deeds
}

// expires reports whether a filter asks for dates before one that has passed.
func expires(filter bsonx.Doc, now time.Time) bool {
	for _, condition := range bsonx.Fields(filter) {
		operator, operand := bsonx.First(bsonx.Nested(condition))
		if cutoff, ok := operand.TimeOK(); ok && (operator == "$lt" || operator == "$lte") && cutoff.Before(now.Add(time.Minute)) {
			return true
		}
	}
	return false
}

// shapeOf gives a statement the shape of a command that holds it alone.
func shapeOf(st *mongo.Statement) string {
	var alone bsonx.Builder
	alone.Add("q", bsonx.Get(st.Source, "q")).Add("q", bsonx.Get(st.Source, "filter"))
	alone.Add("u", bsonx.Get(st.Source, "u")).Add("u", bsonx.Get(st.Source, "updateMods"))
	command := "update"
	if st.Action == mongo.Delete {
		command = "delete"
	}
	body := bsonx.Object(mongo.LayoutOf(command).Statements, bsonx.Array(alone.Document()))
	return words.Cut(string(shape.Append(nil, command, body.Data)), maxKept)
}

// indexDeed takes an index's name or key pattern, a list of names, or "*".
func (c *checker) indexDeed(k kind, call *history.Call, which bsonx.Value) *deed {
	d := &deed{kind: k, ns: call.Namespace(), object: "all indexes"}
	switch {
	case which.Type == bsonx.TypeDocument:
		d.key = slices.Clone(which.Data)
		d.object = "the index " + words.Key(d.key)
	case bsonx.Text(which) != "*":
		var names []string
		for _, each := range bsonx.OneOrMany(which) {
			name := bounded.Clip(bsonx.Text(each))
			d.key = c.keyOf(call, name)
			// Redaction knows the field in an index's name by its spelling in the key.
			names = append(names, words.Join(" ", name, words.When(d.key != nil, "%s", words.Key(d.key))))
		}
		d.object = words.Verb(int64(len(names)), "the index ", "the indexes ") + words.Listed(names)
		if len(names) > 1 {
			d.key = nil
		}
	}
	return d
}

// keyOf looks an index up, or else reads its key from a name such as uid_1_at_-1. It returns nil if neither tells.
func (c *checker) keyOf(call *history.Call, name string) bsonx.Doc {
	if known := c.catalog.In(call.Conn().Server(), call.Namespace()); known != nil {
		for ix := range known.Indexes() {
			if ix.Spec().Name == name {
				return ix.Spec().Key
			}
		}
	}
	var key bsonx.Builder
	var path []string
	for part := range strings.SplitSeq(name, "_") {
		value := bsonx.String(part)
		if direction, _ := strconv.Atoi(part); direction == 1 || direction == -1 {
			value = bsonx.Int32(int32(direction))
		}
		if len(path) == 0 || !bsonx.IsNumber(value) && mongo.KindOf(value) == "" {
			path = append(path, part)
			continue
		}
		key.Add(strings.Join(path, "_"), value)
		path = nil
	}
	if len(path) > 0 {
		return nil
	}
	return key.Doc()
}
