package restore

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
)

const cases = "../../testdata/cases/restore/"

// outcome is what the exit status says of a result.
func outcome(r *Result) string {
	switch {
	case r.AtLeast(finding.Error) > 0:
		return "fails"
	case r.Unfinished != "":
		return "unjudged"
	}
	return "passes"
}

func run(t *testing.T, expected, actual string, options Options) *Result {
	t.Helper()
	result, err := Check(t.Context(), expected, actual, options)
	must(t, err)
	return result
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// definition is a line of testdata/definitions.txt.
type definition struct {
	line, db       string
	refused        bool
	audit          string
	options, specs string
}

func definitions(t *testing.T) (all []definition) {
	t.Helper()
	text, err := os.ReadFile("testdata/definitions.txt")
	must(t, err)
	for line := range strings.Lines(string(text)) {
		if words := append(strings.Fields(line), ""); words[0] != "#" {
			d := definition{line, fmt.Sprint("d", len(all)), words[0] == "refuses", words[1], words[2], words[3]}
			if first, _, _ := strings.Cut(d.specs, `},{"key"`); first != "" && !strings.Contains(first, `"name"`) {
				d.specs = `{"name":"i",` + d.specs[1:]
			}
			all = append(all, d)
		}
	}
	return all
}

// write adds the definition to a dump, as an empty collection in a database of its own.
func (d definition) write(t *testing.T, dump string) string {
	t.Helper()
	dir, data, kind := filepath.Join(dump, d.db), "c.bson", "collection"
	if strings.Contains(d.options, "timeseries") {
		data, kind = "system.buckets.c.bson", "timeseries"
	}
	must(t, os.Mkdir(dir, 0o700))
	must(t, os.WriteFile(filepath.Join(dir, "c.metadata.json"), fmt.Appendf(nil, `{"type": %q, "options": %s, "indexes": [%s]}`, kind, d.options, d.specs), 0o600))
	if !strings.Contains(d.options, "viewOn") {
		must(t, os.WriteFile(filepath.Join(dir, data), nil, 0o600))
	}
	return dump
}

func TestAuditOfDefinitions(t *testing.T) {
	for _, d := range definitions(t) {
		if result := run(t, "", d.write(t, t.TempDir()), Options{}); outcome(result) != d.audit {
			t.Errorf("%sthe audit %s: %v %s", d.line, outcome(result), result.Findings, result.Unfinished)
		}
	}
}

func TestUnrestorableDumps(t *testing.T) {
	for name, want := range map[string]string{
		"compound-ttl":    `createIndex({"done": 1, "at": -1}, {"name": "done_1_at_-1"})`,
		"geohaystack":     `createIndex({"loc": "2d", "done": 1}, {"name": "loc_geoHaystack_done_1"})`,
		"legacy-key":      `createIndex({"sku": 1}, {"name": "sku_"})`,
		"legacy-key0":     `createIndex({"sku": 1}, {"name": "sku_0"})`,
		"unique-violated": "unique index: 4.",
		"validator":       "validator refuses: 5.",
	} {
		for _, hash := range []bool{false, true} {
			result := run(t, "", cases+"unrestorable/"+name, Options{Hash: hash})
			if kinds(result) != "error unrestorable" || !strings.Contains(fmt.Sprint(result.Findings), want) {
				t.Errorf("%s: %v", name, result.Findings)
			}
		}
	}
	for _, name := range []string{"legacy-option", "oplog-dump", "simple-collation", "wildcard-dump"} {
		if result := run(t, "", cases+name, Options{}); kinds(result)+result.Unfinished != "" {
			t.Errorf("%s: %v %s", name, result.Findings, result.Unfinished)
		}
	}
}

// dumpedDocuments each give a pair of documents to a definition, and say whether mongorestore loses or refuses any.
var dumpedDocuments = map[string]struct {
	options, index, first, second, audit string
}{
	"equal numbers":        {``, `"key": {"a": 1}, "unique": true`, `"a": 1`, `"a": 1.0`, "fails"},
	"both missing":         {``, `"key": {"a": 1}, "unique": true`, `"b": 1`, `"a": null`, "fails"},
	"sparse":               {``, `"key": {"a": 1}, "unique": true, "sparse": true`, `"b": 1`, `"b": 1`, "passes"},
	"shared element":       {``, `"key": {"a.b": 1}, "unique": true`, `"a": [{"b": 1}, {"b": 2}]`, `"a": {"b": 2}`, "fails"},
	"repeat in one array":  {``, `"key": {"a": 1}, "unique": true`, `"a": [1, 1]`, `"a": 2`, "passes"},
	"compound":             {``, `"key": {"a": 1, "b": 1}, "unique": true`, `"a": 1, "b": 1`, `"a": 1, "b": 2`, "passes"},
	"outside the filter":   {``, `"key": {"a": 1}, "unique": true, "partialFilterExpression": {"b": 1}`, `"a": 1, "b": 1`, `"a": 1`, "passes"},
	"inside the filter":    {``, `"key": {"a": 1}, "unique": true, "partialFilterExpression": {"b": 1}`, `"a": 1, "b": 1`, `"a": 1, "b": 1`, "fails"},
	"collation":            {``, `"key": {"a": 1}, "unique": true, "collation": {"locale": "en", "strength": 2}`, `"a": "x"`, `"a": "X"`, "fails"},
	"simple index":         {`"collation": {"locale": "en", "strength": 2}`, `"key": {"a": 1}, "unique": true`, `"a": "x"`, `"a": "X"`, "passes"},
	"parallel arrays":      {``, `"key": {"a": 1, "b": 1}`, `"a": [1], "b": [2]`, `"a": 1`, "fails"},
	"hashed array":         {``, `"key": {"a.b": "hashed"}`, `"a": [{"b": 1}]`, `"a": 1`, "fails"},
	"moderate":             {`"validator": {"a": 1}, "validationLevel": "moderate"`, `"key": {"a": 1}`, `"a": 1`, `"a": 2`, "fails"},
	"validation off":       {`"validator": {"a": 1}, "validationLevel": "off"`, `"key": {"a": 1}`, `"a": 1`, `"a": 2`, "passes"},
	"validation warns":     {`"validator": {"a": 1}, "validationAction": "warn"`, `"key": {"a": 1}`, `"a": 1`, `"a": 2`, "passes"},
	"schema":               {`"validator": {"$jsonSchema": {"required": ["a"]}}`, `"key": {"a": 1}`, `"a": 1`, `"b": 2`, "fails"},
	"validator, collation": {`"validator": {"a": "x"}, "collation": {"locale": "en", "strength": 2}`, `"key": {"a": 1}`, `"a": "x"`, `"a": "X"`, "passes"},
	"validator with $$NOW": {`"validator": {"$expr": {"$lt": ["$a", "$$NOW"]}}`, `"key": {"a": 1}`, `"a": {"$date": "2020-01-01T00:00:00Z"}`, `"a": 1`, "passes"},
	"validator that fails": {`"validator": {"$expr": {"$divide": [1, "$a"]}}`, `"key": {"a": 1}`, `"a": 1`, `"a": 0`, "fails"},
}

func dumpOfDocuments(t *testing.T, name string) string {
	t.Helper()
	c := dumpedDocuments[name]
	return held{c.options, `{"name": "i", ` + c.index + `}`, []string{`{"_id": 1, ` + c.first + `}`, `{"_id": 2, ` + c.second + `}`}}.dump(t)
}

func TestAuditOfDocuments(t *testing.T) {
	for name, c := range dumpedDocuments {
		if result := run(t, "", dumpOfDocuments(t, name), Options{}); outcome(result) != c.audit {
			t.Errorf("%s: the audit %s: %v %s", name, outcome(result), result.Findings, result.Unfinished)
		}
	}
	twice := held{documents: []string{`{"_id": 1}`, `{"_id": 2}`, `{"_id": 1.0}`}}
	if result := run(t, "", twice.dump(t), Options{}); kinds(result) != "error unrestorable" || result.Findings[0].Index != "_id_" {
		t.Errorf("an _id that is there twice: %v", result.Findings)
	}
}

func TestNoLineForAUniqueIndexThatCannotBeBuilt(t *testing.T) {
	want := held{indexes: `{"name": "u", "key": {"a": 1}, "unique": true}`, documents: []string{`{"_id": 1, "a": 1}`, `{"_id": 2, "a": 1}`}}
	if f := check(t, want, held{documents: want.documents}, Options{}).Findings[0]; f.Kind != indexMissing || f.Fix != "" {
		t.Errorf("finding is %+v", f)
	}
}
