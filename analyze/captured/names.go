package captured

import (
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/extjson"
	"github.com/mongosleuth/mongosleuth/internal/fieldname"
)

// Path is a place in a reply, such as "3.items.0.price". Its first part is the
// reply's own, and the rest is a field path, which may hold data.
type Path string

// keyPattern finds the field paths in text such as {"customer": 1, "created": -1}.
var keyPattern = regexp.MustCompile(`[{,] ?("(?:[^"\\]|\\.)*"): `)

// keyInName finds the field paths in the name that an index takes from its keys, also where a plan gives it.
var keyInName = regexp.MustCompile(`(?s)(?:^IXSCAN )?(.+?)_(?:-?1|text|hashed|2d|2dsphere)(?:_|$)`)

// names hides the field names of one result that are data.
type names struct {
	*Redactor
	maps fieldname.Maps
	// quoted holds the field paths of the result's key patterns, as they are spelled there.
	quoted map[quotedPath]bool
	// hidden gives the stand-in for each spelling of a path that holds data, and lengths their lengths, the longest first.
	hidden  map[string]string
	lengths []int
}

type quotedPath struct{ namespace, json string }

// Name returns the pseudonym of a field name, which is that of the equal string.
func (r *Redactor) Name(name string) string {
	if r.stable && pseudonyms.MatchString(name) {
		return name
	}
	return r.digest(Text(name))
}

// collect notes what one part of the result says of maps and paths.
func (n *names) collect(v reflect.Value, namespace string) {
	if v.Kind() == reflect.Struct {
		for i := range v.NumField() {
			if v.Type().Field(i).Tag.Get("captured") == "index" {
				n.collectIndex(v.Field(i).String(), namespace)
			}
		}
	}
	switch v.Type() {
	case reflect.TypeFor[Maps]():
		AddMaps(&n.maps, v.Interface().(Maps))
	case reflect.TypeFor[string]():
		if !strings.Contains(v.String(), `": `) {
			return
		}
		for _, match := range keyPattern.FindAllStringSubmatch(v.String(), -1) {
			n.quoted[quotedPath{namespace, match[1]}] = true
		}
	}
}

// collectIndex notes the paths in an index's name. The result may not have its keys: it may have
// been dropped, and a server lists those of a text index as _fts.
func (n *names) collectIndex(name, namespace string) {
	matches := keyInName.FindAllStringSubmatch(name, -1)
	if len(matches) == 0 || !strings.HasSuffix(name, matches[len(matches)-1][0]) {
		return
	}
	for _, match := range matches {
		n.quoted[quotedPath{namespace, string(extjson.AppendString(nil, match[1]))}] = true
	}
}

// settle decides which of the collected paths hold data.
func (n *names) settle() {
	paths := map[quotedPath]string{}
	for q := range n.quoted {
		var path string
		if json.Unmarshal([]byte(q.json), &path) != nil {
			path = q.json[1 : len(q.json)-1]
		}
		paths[q] = path
		n.maps.LearnPath(fieldname.Top(q.namespace), path)
	}
	lengths := map[int]bool{}
	for q, path := range paths {
		if shown, _ := n.maps.Rewrite(fieldname.Top(q.namespace), path, n.Name); shown != path && path != "" {
			for _, spelling := range []string{path, q.json[1 : len(q.json)-1]} {
				n.hidden[spelling], lengths[len(spelling)] = shown, true
			}
		}
	}
	n.lengths = slices.Sorted(maps.Keys(lengths))
	slices.Reverse(n.lengths)
}

// inText hides each path that holds data wherever it stands by itself: in a
// key pattern, in a sentence, and in the name that an index takes from its keys.
func (n *names) inText(text string) string {
	if len(n.hidden) == 0 {
		return text
	}
	var out strings.Builder
	for i := 0; i < len(text); {
		shown, length := n.pathAt(text, i)
		if length == 0 {
			shown, length = text[i:i+1], 1
		}
		out.WriteString(shown)
		i += length
	}
	return out.String()
}

func (n *names) pathAt(text string, start int) (shown string, length int) {
	if start > 0 && isAlphanumeric(text[start-1]) {
		return "", 0
	}
	for _, length := range n.lengths {
		end := start + length
		if end > len(text) || end < len(text) && isAlphanumeric(text[end]) {
			continue
		}
		if shown, ok := n.hidden[text[start:end]]; ok {
			return shown, length
		}
	}
	return "", 0
}

func isAlphanumeric(c byte) bool {
	return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

func (n *names) inPath(path Path, namespace string) Path {
	own, fields, nested := strings.Cut(string(path), ".")
	if !fieldname.IsNumber(own) {
		own, _ = n.maps.Rewrite(fieldname.Message(namespace), own, n.Name)
	}
	if !nested {
		return Path(own)
	}
	fields, _ = n.maps.Rewrite(fieldname.Top(namespace), fields, n.Name)
	return Path(own + "." + fields)
}
