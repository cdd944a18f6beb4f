package shape

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/fieldname"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Generalize returns a shape with one wildcard for the field names that are
// data, and cut at [MaxLength]. It takes the text of [Append], its own result,
// or a shape from a saved report. What it cannot read is left out.
func Generalize(shape, namespace string, maps *fieldname.Maps) string {
	g := generalizer{maps: maps, top: fieldname.Top(namespace)}
	return g.shape(shape)
}

// Learn adds to maps the documents in which a shape has a wildcard, and counts its other keys.
func Learn(shape, namespace string, maps *fieldname.Maps) {
	g := generalizer{maps: maps, top: fieldname.Top(namespace), learns: true}
	g.shape(shape)
}

// hasFields reports whether the shape of a command holds more than its name.
func hasFields(command string) bool {
	return slices.Contains([]string{"find", "count", "distinct", "delete", "update", "findAndModify", "aggregate"}, command)
}

type generalizer struct {
	maps   *fieldname.Maps
	top    fieldname.Parent
	learns bool
	// rename, if set, gives the name to show for a collection.
	rename func(string) string
	// rest is the text that is still to be read, and broken is set once it makes no sense.
	rest   string
	broken bool
	depth  int
}

// asFields turns the marks of a generalized path back into what a real one may hold.
var asFields = strings.NewReplacer("#", "0", fieldname.Wildcard, "x")

// maxDepth is deeper than any shape, since BSON has a limit of its own.
const maxDepth = 500

func (g *generalizer) shape(text string) string {
	command, _, _ := strings.Cut(text, " ")
	if !hasFields(command) || text == command+CutShort {
		return text
	}
	parts := []string{command}
	g.rest = text[len(command):]
	for g.skip(" ") {
		switch last := parts[len(parts)-1]; {
		case command == "distinct" && len(parts) == 1:
			key := g.word()
			if !g.broken {
				key, _ = g.path(g.top, key)
				parts = append(parts, key)
			}
		case last == "sort":
			parts = append(parts, g.value(g.top, "", "$sort"))
		default:
			parts = append(parts, g.value(g.top, "", ""))
		}
	}
	text = strings.Join(parts, " ")
	if len(text) > MaxLength {
		return strings.ToValidUTF8(text[:MaxLength], "") + cut
	}
	if g.rest != "" || g.broken {
		return text + cut
	}
	return text
}

func (g *generalizer) skip(prefix string) (found bool) {
	if !g.broken {
		g.rest, found = strings.CutPrefix(g.rest, prefix)
	}
	return found
}

// close reads the bracket that ends a document or a list. It returns nothing if the text was cut before it.
func (g *generalizer) close(bracket string) string {
	g.broken = !g.skip(bracket)
	if g.broken {
		return ""
	}
	return bracket
}

// value reads the value of the field name, in the value of the field outer.
func (g *generalizer) value(in fieldname.Parent, outer, name string) string {
	g.depth++
	defer func() { g.depth-- }()
	g.broken = g.broken || g.depth > maxDepth
	switch {
	case g.skip("{"):
		return g.document(in, name)
	case g.skip("["):
		return g.list(in)
	}
	switch word := g.word(); {
	case g.broken:
		return ""
	case slices.Contains([]string{"?", "/?/", "1", "-1"}, word),
		g.depth == 1 && slices.Contains([]string{"sort", "replace", "upsert", "multi", "remove"}, word):
		return word
	case mongo.IsJoin(name), mongo.IsJoin(outer) && mongo.JoinOption(name) == mongo.PartCollection:
		if g.rename != nil {
			word = g.rename(word)
		}
		return quoted(word)
	case mongo.IsJoin(outer):
		path, _ := g.path(g.top, word)
		return path
	case fieldname.IsReference(asFields.Replace(word)):
		// What is left of a variable's name reads as an operator, and so is kept.
		path, _ := g.path(g.top, word[1:])
		return "$" + path
	}
	return "?"
}

func (g *generalizer) document(in fieldname.Parent, outer string) string {
	type entry struct{ name, value string }
	var entries []entry
	for more := !strings.HasPrefix(g.rest, "}"); more; more = g.skip(", ") {
		name := g.name()
		if g.broken {
			break
		}
		shown, child := g.path(in, name)
		if mongo.IsJoin(outer) && fieldname.IsIdentifier(name) {
			shown, child = name, g.top
		}
		entries = append(entries, entry{shown, g.value(child, outer, name)})
	}
	if outer != "$sort" && !g.broken {
		slices.SortFunc(entries, func(a, b entry) int {
			return cmp.Or(strings.Compare(a.name, b.name), strings.Compare(a.value, b.value))
		})
	}
	var fields []string
	for _, e := range slices.Compact(entries) {
		fields = append(fields, e.name+": "+e.value)
	}
	return "{" + strings.Join(fields, ", ") + g.close("}")
}

func (g *generalizer) list(in fieldname.Parent) string {
	var elements []string
	for more := !strings.HasPrefix(g.rest, "]"); more; more = g.skip(", ") {
		elements = append(elements, g.value(in, "", ""))
	}
	return "[" + strings.Join(slices.Compact(elements), ", ") + g.close("]")
}

// name reads a field name and its colon.
func (g *generalizer) name() string {
	if name, ok := g.unquote(); ok {
		g.broken = !g.skip(": ")
		return name
	}
	name, rest, found := strings.Cut(g.rest, ": ")
	g.rest, g.broken = rest, !found
	return name
}

func (g *generalizer) word() string {
	if word, ok := g.unquote(); ok {
		return word
	}
	end := strings.IndexAny(g.rest, wordEnds)
	if end < 0 {
		end = len(g.rest)
		g.broken = g.broken || strings.HasSuffix(g.rest, cut)
	}
	word := g.rest[:end]
	g.rest = g.rest[end:]
	return word
}

func (g *generalizer) unquote() (string, bool) {
	if !strings.HasPrefix(g.rest, `"`) {
		return "", false
	}
	text, err := strconv.QuotedPrefix(g.rest)
	g.rest, g.broken = g.rest[len(text):], g.broken || err != nil
	text, _ = strconv.Unquote(text)
	return text, true
}

// path generalizes a field name, and returns the parent of the names in its value.
func (g *generalizer) path(in fieldname.Parent, name string) (string, fieldname.Parent) {
	name = replaceParts(name, func(part string) bool { return part == "#" }, "0")
	if g.learns {
		g.maps.LearnPath(in, name)
	}
	name, child := g.maps.Rewrite(in, name, func(string) string { return fieldname.Wildcard })
	return replaceParts(name, fieldname.IsNumber, "#"), child
}

func replaceParts(path string, chosen func(part string) bool, with string) string {
	parts := strings.Split(path, ".")
	for i, part := range parts {
		if chosen(part) {
			parts[i] = with
		}
	}
	return strings.Join(parts, ".")
}
