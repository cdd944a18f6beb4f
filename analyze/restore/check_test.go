package restore

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
)

func raw(t *testing.T, text string) []byte {
	t.Helper()
	var doc bson.Raw
	if err := bson.UnmarshalExtJSON([]byte(text), false, &doc); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return doc
}

// held is what a dump holds of the collection shop.c, in Extended JSON.
type held struct {
	options, indexes string
	documents        []string
}

func (h held) dump(t *testing.T) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "shop")
	var data []byte
	for _, doc := range h.documents {
		data = append(data, raw(t, doc)...)
	}
	metadata := fmt.Sprintf(`{"options": {%s}, "indexes": [%s]}`, h.options, h.indexes)
	for _, err := range []error{
		os.Mkdir(dir, 0o700),
		os.WriteFile(filepath.Join(dir, "c.bson"), data, 0o600),
		os.WriteFile(filepath.Join(dir, "c.metadata.json"), []byte(metadata), 0o600),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Dir(dir)
}

func check(t *testing.T, want, got held, options Options) *Result {
	t.Helper()
	result, err := Check(t.Context(), want.dump(t), got.dump(t), options)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func kinds(r *Result) string {
	var all []string
	for _, f := range r.Findings {
		all = append(all, fmt.Sprint(f.Severity, " ", f.Kind))
	}
	return strings.Join(all, ", ")
}

func dated(id int, age time.Duration, more string) string {
	return fmt.Sprintf(`{"_id": %d, "at": {"$date": %q}%s}`, id, time.Now().Add(-age).Format(time.RFC3339), more)
}

const ttlIndex = `{"name": "t", "key": {"at": 1}, "expireAfterSeconds": 600}`

func TestDefinitions(t *testing.T) {
	const plain = `{"name": "i", "key": {"a": 1, "b": -1}}`
	for name, c := range map[string]struct {
		want, got held
		findings  string
	}{
		"incidental":  {held{indexes: plain}, held{indexes: `{"v": 2, "name": "i", "key": {"a": 1.0, "b": -1}, "unique": false, "background": true}`}, ""},
		"missing":     {held{indexes: plain}, held{}, "error index-missing"},
		"extra":       {held{}, held{indexes: plain}, "info index-extra"},
		"renamed":     {held{indexes: plain}, held{indexes: `{"name": "j", "key": {"a": 1, "b": -1}}`}, "info index-changed"},
		"key order":   {held{indexes: plain}, held{indexes: `{"name": "i", "key": {"b": -1, "a": 1}}`}, "error index-changed"},
		"unique":      {held{indexes: `{"name": "i", "key": {"a": 1, "b": -1}, "unique": true}`}, held{indexes: plain}, "error index-changed"},
		"no TTL":      {held{indexes: ttlIndex}, held{indexes: `{"name": "t", "key": {"at": 1}}`}, "error index-changed"},
		"TTL as long": {held{indexes: ttlIndex}, held{indexes: `{"name": "t", "key": {"at": 1}, "expireAfterSeconds": {"$numberLong": "600"}}`}, "error ttl-option-type"},
		"TTL as int":  {held{indexes: `{"name": "t", "key": {"at": 1}, "expireAfterSeconds": 600.0}`}, held{indexes: ttlIndex}, "info ttl-option-type"},
		"validator":   {held{options: `"validator": {"a": 1}`}, held{}, "error option-changed"},
		"defaults":    {held{options: `"validator": {"a": 1}`}, held{options: `"validator": {"a": 1}, "validationLevel": "strict"`}, ""},
	} {
		if got := kinds(check(t, c.want, c.got, Options{})); got != c.findings {
			t.Errorf("%s: found %q, want %q", name, got, c.findings)
		}
	}
}

func TestLossOfEveryCollectionIsJudged(t *testing.T) {
	if result := run(t, held{}.dump(t), cases+"wildcard-dump", Options{}); kinds(result) != "error collection-missing" || result.Unfinished != "" {
		t.Errorf("found %v, and unfinished is %q", result.Findings, result.Unfinished)
	}
}

func TestAuditAlone(t *testing.T) {
	for seconds, want := range map[string]string{`600`: "", `600.0`: "warning ttl-option-type", `"600"`: "error unrestorable, error ttl-option-type"} {
		result, err := Check(t.Context(), "", held{indexes: `{"name": "t", "key": {"at": 1}, "expireAfterSeconds": ` + seconds + `}`}.dump(t), Options{})
		if err != nil || kinds(result) != want {
			t.Errorf("%s: found %q, %v", seconds, kinds(result), err)
		}
	}
}

func TestExpiredDocumentsAreNoLoss(t *testing.T) {
	documents := []string{dated(1, 0, ""), dated(2, time.Hour, `, "done": true`), dated(3, time.Hour, "")}
	partial := strings.Replace(ttlIndex, "600", `600, "partialFilterExpression": {"done": true}`, 1)
	for _, hash := range []bool{false, true} {
		for indexes, want := range map[string]string{ttlIndex: "", partial: "error documents-missing", "": "error documents-missing"} {
			result := check(t, held{indexes: indexes, documents: documents}, held{indexes: indexes, documents: documents[:1]}, Options{Hash: hash})
			if kinds(result) != want {
				t.Errorf("hash %v, indexes %s: found %q, want %q", hash, indexes, kinds(result), want)
			}
		}
	}
}

func TestExpiryExcusesOnlyTheExpired(t *testing.T) {
	const clustered = `"clusteredIndex": {"key": {"_id": 1}, "unique": true}, "expireAfterSeconds": 60`
	documents := []string{dated(1, 0, ""), dated(2, time.Hour, ""), dated(3, time.Hour, "")}
	byID := []string{`{"_id": {"$date": "2999-01-01T00:00:00Z"}}`, `{"_id": {"$date": "2001-01-01T00:00:00Z"}}`}
	for name, c := range map[string]struct {
		want, got held
		findings  string
	}{
		"the overdue stand in for the lost": {held{"", ttlIndex, documents}, held{"", ttlIndex, documents[1:]}, "error documents-missing"},
		"some overdue are still there":      {held{"", ttlIndex, documents}, held{"", ttlIndex, documents[:2]}, ""},
		"a stray TTL index deleted them":    {held{"", "", documents}, held{"", ttlIndex, documents[:1]}, "error documents-missing, warning index-extra"},
		"clustered, expired":                {held{clustered, "", byID}, held{clustered, "", byID[:1]}, ""},
		"clustered, lost":                   {held{clustered, "", byID}, held{clustered, "", byID[1:]}, "error documents-missing"},
	} {
		for _, hash := range []bool{false, true} {
			if got := kinds(check(t, c.want, c.got, Options{Hash: hash})); got != c.findings {
				t.Errorf("%s, hash %v: found %q, want %q", name, hash, got, c.findings)
			}
		}
	}
}

func TestDatabasesOutOfScopeAreLeftAlone(t *testing.T) {
	for _, s := range []scope{scopeOf([]string{"shop"}), scopeOf([]string{"shop.ord*"}), {databases: map[string]bool{"shop": true}}} {
		if !s.database("shop") || !s.collection("shop", "orders") || s.database("shop2") || s.database("admin") {
			t.Errorf("%+v does not select shop alone", s)
		}
	}
}

func TestMemberErrorIsAValue(t *testing.T) {
	c := &checker{found: map[findingKey]int{}, result: new(Result)}
	c.auditMember(&state{fault: "could not be asked.", refusal: "marker"})
	redacted := captured.Redact(captured.NewRedactor(), c.result)
	if !strings.Contains(fmt.Sprint(c.result.Findings), "marker") || strings.Contains(fmt.Sprint(redacted.Findings), "marker") {
		t.Errorf("findings are %v, and redacted %v", c.result.Findings, redacted.Findings)
	}
}

func TestOverdueUnderALostTTL(t *testing.T) {
	documents := []string{dated(1, 0, ""), dated(2, time.Hour, ""), dated(3, 2*time.Hour, ""), `{"_id": 4, "at": "no date"}`}
	result := check(t, held{indexes: ttlIndex, documents: documents}, held{documents: documents}, Options{})
	ttl := result.Collections[0].TTLs[0]
	if *ttl.Present || *ttl.Overdue != 2 || ttl.OldestSeconds/600 != 11 {
		t.Errorf("TTL is %+v", ttl)
	}
	if caution := result.Findings[0].Caution; !strings.Contains(caution, "(2 now)") {
		t.Errorf("caution is %q", caution)
	}
}

func TestHashTellsFieldOrderFromDivergence(t *testing.T) {
	want := held{documents: []string{
		`{"_id": 1, "a": 1}`, `{"_id": 2, "a": {"x": 1, "y": 2}, "b": 1}`, `{"_id": 3, "a": [1, 2]}`,
		`{"_id": 4, "a": 1, "b": 2}`, `{"_id": 5, "a": 1}`, `{"_id": 6}`,
	}}
	got := held{documents: []string{
		`{"_id": 7}`, `{"_id": 5, "a": 1.0}`, `{"_id": 4, "a": 2, "b": 1}`, `{"_id": 3, "a": [2, 1]}`,
		`{"b": 1, "a": {"y": 2, "x": 1}, "_id": 2}`, `{"_id": 1, "a": 1}`,
	}}
	result := check(t, want, got, Options{Hash: true})
	if diff := cmp.Diff(&Content{Same: 1, Reordered: 1, Changed: 3, Missing: 1, Extra: 1}, result.Collections[0].Content); diff != "" {
		t.Error(diff)
	}
	if ids := fmt.Sprint(result.Findings[1].Values); ids != "[{_id 3} {_id 4} {_id 5}]" {
		t.Errorf("changed ids are %s", ids)
	}
}

func TestHashSpillsToDiskAndFindsOneDocument(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	var want held
	for id := range 9000 {
		want.documents = append(want.documents, fmt.Sprintf(`{"_id": "%01000d"}`, id))
	}
	got := held{documents: slices.Clone(want.documents[1:])}
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(got.documents), func(i, j int) { got.documents[i], got.documents[j] = got.documents[j], got.documents[i] })
	result := check(t, want, got, Options{Hash: true})
	if diff := cmp.Diff(&Content{Same: 8999, Missing: 1}, result.Collections[0].Content); diff != "" {
		t.Error(diff)
	}
	if left, _ := filepath.Glob(filepath.Join(temporary, "mongosleuth-*")); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestSuggestedLineQuotesNames(t *testing.T) {
	c := &collection{db: "a\"b", name: "c\n\u202e", options: raw(t, `{"collation": {"locale": "de"}}`)}
	ix := readIndex(raw(t, `{"v": 2, "key": {"x": 1}, "name": "\");drop()//", "expireAfterSeconds": {"$numberLong": "5"},
		"partialFilterExpression": {"at": {"$gt": {"$date": "1970-01-01T00:00:01Z"}}}}`))
	want := `db.getSiblingDB("a\"b").getCollection("c\u000a\u202e").createIndex({"x": 1}, ` +
		`{"name": "\");drop()//", "expireAfterSeconds": 5, ` +
		`"partialFilterExpression": {"at": {"$gt": EJSON.parse("{\"$date\":{\"$numberLong\":\"1000\"}}", {relaxed: false})}}, ` +
		`"collation": {"locale": "simple"}})`
	ix, _ = ix.mended()
	if diff := cmp.Diff(want, createIndexLine(c, ix)); diff != "" {
		t.Error(diff)
	}
}

func TestRedactedLineHoldsNoValue(t *testing.T) {
	want := held{indexes: `{"name": "p", "key": {"a": 1}, "partialFilterExpression": {"a": "marker"}}`}
	if f := check(t, want, held{}, Options{Redacted: true}).Findings[0]; strings.Contains(fmt.Sprint(f), "marker") {
		t.Errorf("finding is %v", f)
	}
}

func TestWhatMongoDBIgnoresIsNoDifference(t *testing.T) {
	on := func(spec string) held { return held{indexes: `{"name": "i", ` + spec + `}`} }
	for name, c := range map[string]struct {
		want, got held
		findings  string
	}{
		"stray option":     {on(`"key": {"a": 1}, "w": 1, "bits": 5`), on(`"key": {"a": 1}`), ""},
		"simple collation": {on(`"key": {"a": 1}, "collation": {"locale": "simple"}`), on(`"key": {"a": 1}`), ""},
		"other collation":  {on(`"key": {"a": 1}, "collation": {"locale": "de"}`), on(`"key": {"a": 1}, "collation": {"locale": "de", "strength": 1}`), "error index-changed"},
		"projection":       {on(`"key": {"$**": 1}, "wildcardProjection": {"a": 1, "b.c": 1}`), on(`"key": {"$**": 1}, "wildcardProjection": {"b": {"c": true}, "a": true, "_id": false}`), ""},
		"other projection": {on(`"key": {"$**": 1}, "wildcardProjection": {"a": 1}`), on(`"key": {"$**": 1}, "wildcardProjection": {"a": 0}`), "error index-changed"},
		"other weights":    {on(`"key": {"a": "text"}`), on(`"key": {"a": "text"}, "weights": {"a": 2}`), "error index-changed"},
		"legacy twins":     {held{indexes: `{"name": "i", "key": {"a": 1}}, {"name": "j", "key": {"a": ""}}`}, on(`"key": {"a": 1}`), ""},
		"rounded cap":      {held{options: `"capped": true, "size": 1000, "max": 0`}, held{options: `"capped": true, "size": 1024`}, ""},
		"other cap":        {held{options: `"capped": true, "size": 1000`}, held{options: `"capped": true, "size": 2000`}, "error option-changed"},
		"order of a sort":  {held{options: `"viewOn": "x", "pipeline": [{"$sort": {"a": 1, "b": 1}}]`}, held{options: `"viewOn": "x", "pipeline": [{"$sort": {"b": 1, "a": 1}}]`}, "error option-changed"},
	} {
		if got := kinds(check(t, c.want, c.got, Options{})); got != c.findings {
			t.Errorf("%s: found %q, want %q", name, got, c.findings)
		}
	}
}

func TestOnlyAWorkingTTLExcusesALoss(t *testing.T) {
	old := dated(1, time.Hour, `, "place": [1, 1]`)
	for spec, want := range map[string]string{
		`"key": {"at": 1}, "expireAfterSeconds": 60`:         "passes",
		`"key": {"at": 1}, "expireAfterSeconds": 3630`:       "fails",
		`"key": {"at": 1}, "expireAfterSeconds": -1`:         "fails",
		`"key": {"at": "hashed"}, "expireAfterSeconds": 60`:  "fails",
		`"key": {"at": 1, "b": 1}, "expireAfterSeconds": 60`: "fails",
		`"key": {"at": 1}, "expireAfterSeconds": 60, "partialFilterExpression": {"place": {"$geoWithin": {"$center": [[1, 1], 1]}}}`: "passes",
		`"key": {"at": 1}, "expireAfterSeconds": 60, "partialFilterExpression": {"place": {"$geoWithin": {"$center": [[5, 5], 1]}}}`: "fails",
		`"key": {"at": 1}, "expireAfterSeconds": 60, "partialFilterExpression": {"place": {"$_internalExprEq": 1}}`:                  "unjudged",
	} {
		indexes := `{"name": "t", ` + spec + `}`
		for _, hash := range []bool{false, true} {
			if got := outcome(check(t, held{"", indexes, []string{old}}, held{indexes: indexes}, Options{Hash: hash})); got != want {
				t.Errorf("%s, hash %v: it %s", spec, hash, got)
			}
		}
	}
}

func TestOverdueDocumentsHideNoLossAtEqualCounts(t *testing.T) {
	want, got := held{"", ttlIndex, []string{dated(1, 0, "")}}, held{"", ttlIndex, []string{dated(2, time.Hour, "")}}
	if found := kinds(check(t, want, got, Options{})); found != "error documents-missing" {
		t.Errorf("found %q", found)
	}
}

func TestUsersAreComparedAndTheirCredentialsNotShown(t *testing.T) {
	with := func(user string) string {
		dump := held{}.dump(t)
		must(t, os.WriteFile(filepath.Join(dump, "shop", "$admin.system.users.bson"), raw(t, user), 0o600))
		return dump
	}
	want := with(`{"_id": "shop.app", "userId": 1, "roles": ["a", "b"], "credentials": {"storedKey": "marker"}}`)
	for user, findings := range map[string]string{
		`{"_id": "shop.app", "userId": 2, "roles": ["b", "a"], "credentials": {"storedKey": "marker"}}`: "",
		`{"_id": "shop.app", "roles": ["a", "b"], "credentials": {"storedKey": "marker2"}}`:             "error user-changed",
		`{"_id": "shop.other"}`: "error user-missing",
	} {
		if result := run(t, want, with(user), Options{Hash: true}); kinds(result) != findings || strings.Contains(fmt.Sprint(result), "marker") {
			t.Errorf("%s: %v", user, result)
		}
		if result := run(t, want, with(user), Options{Namespaces: []string{"shop"}}); kinds(result) != "" {
			t.Errorf("%s, with --ns: %v", user, result.Findings)
		}
	}
}
