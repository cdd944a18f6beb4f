package compare_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/testutil/dumptest"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
	"github.com/mongosleuth/mongosleuth/server"
)

const (
	lost       = "shop.users lost its unique index {email: 1}."
	notCreated = "shop.users lost its unique index {email: 1}: the later run does not create it."
)

func TestIndexesByWhatTheyDo(t *testing.T) {
	const the = "shop.users: the index "
	for name, c := range map[string]struct{ before, after, want string }{
		"the same":         {`key: {a: 1}`, `key: {a: 1.0}, background: true`, ""},
		"renamed":          {`key: {a: 1}`, `key: {a: 1}, name: "other"`, "changed"},
		"longer":           {`key: {a: 1, b: -1}`, `key: {a: -1, b: 1, c: 1}`, "changed"},
		"stricter":         {`key: {a: 1}, sparse: true`, `key: {a: 1}, unique: true`, "changed"},
		"sparse to filter": {`key: {a: 1}, sparse: true`, `key: {a: 1}, partialFilterExpression: {a: {$exists: true}}`, "changed"},
		"wider filter":     {`key: {a: 1}, partialFilterExpression: {b: 1, c: 2}`, `key: {a: 1}, partialFilterExpression: {c: {$eq: 2}}`, "changed"},
		"shorter TTL":      {`key: {a: 1}, expireAfterSeconds: 90`, `key: {a: 1}, expireAfterSeconds: 60`, "changed"},
		"more words":       {`key: {b: "text"}`, `key: {b: "text", a: "text"}`, "changed"},
		"jobs divided":     {`key: {a: 1, b: 1}, unique: true`, `key: {a: 1, b: 1, c: 1}}, {name: "u", key: {b: 1}, unique: true`, "changed appeared"},
		"not unique":       {`key: {a: 1}, unique: true`, `key: {a: 1}`, the + "{a: 1} was unique, and no longer is."},
		"longer, unique": {`key: {a: 1}, unique: true`, `key: {a: 1, b: 1}, unique: true, name: "ab"`,
			the + "{a: 1} became {a: 1, b: 1}; it was unique by itself, and is now only together with more fields."},
		"partial": {`key: {a: 1}`, `key: {a: 1}, partialFilterExpression: {b: 1}`, the + "{a: 1} held every document, and is now partial."},
		"sparse":  {`key: {a: 1, b: 1}`, `key: {a: 1, b: 1}, sparse: true`, the + "{a: 1, b: 1} held every document, and is now sparse."},
		"other filter": {`key: {a: 1}, partialFilterExpression: {b: 1}`, `key: {a: 1}, partialFilterExpression: {b: 2}`,
			the + "{a: 1} has another filter, which may leave out documents that it held."},
		"collation": {`key: {a: 1}, collation: {locale: "en", strength: 2}`, `key: {a: 1}`, the + "{a: 1} has another collation or wildcard projection."},
		"projection": {`key: {"$**": 1}, wildcardProjection: {a: {b: 1}}`, `key: {"$**": 1}, wildcardProjection: {a: {c: 1}}`,
			the + "{$**: 1} has another collation or wildcard projection."},
		"respelled": {`key: {"$**": 1}, wildcardProjection: {a: {b: 1}}`, `key: {"$**": 1}, wildcardProjection: {"a.b": 1, _id: 0}`, ""},
		"hidden":    {`key: {a: 1}`, `key: {a: 1}, hidden: true`, the + "{a: 1} was visible to queries, and is now hidden."},
		"shortened": {`key: {a: 1, b: 1}`, `key: {a: 1}, name: "a"`, the + "{a: 1, b: 1} became {a: 1}."},
		"reordered": {`key: {a: 1, b: 1}`, `key: {b: 1, a: 1}, name: "ba"`, the + "{a: 1, b: 1} became {b: 1, a: 1}."},
		"direction": {`key: {a: 1, b: 1}`, `key: {a: 1, b: -1}`, the + "{a: 1, b: 1} became {a: 1, b: -1}."},
		"replaced":  {`key: {a: 1}`, `key: {b: 1}, name: "b"`, "shop.users lost its index {a: 1}. appeared"},
		"no TTL":    {`key: {a: 1}, expireAfterSeconds: 3600`, `key: {a: 1}`, the + "{a: 1} expired documents after 1 h, and no longer does."},
		"longer TTL": {`key: {a: 1}, expireAfterSeconds: 86400`, `key: {a: 1}, expireAfterSeconds: 86401`,
			the + "{a: 1} expired documents after 1 day, and now does after 86401 s."},
	} {
		t.Run(name, func(t *testing.T) {
			steps := func(spec string) []string {
				if first, _, _ := strings.Cut(spec, "}}, {"); !strings.Contains(first, "name:") {
					spec = `name: "i", ` + spec
				}
				return []string{indexing("{" + spec + "}"), work, dropAll}
			}
			expectChanges(t, steps(c.before), steps(c.after), c.want)
		})
	}
}

func TestWhatARunShowsOfItsIndexes(t *testing.T) {
	type steps = []string
	const (
		create    = `{create: "users"}`
		dropEmail = `{dropIndexes: "users", index: "email_1"}`
		dropEvery = `{dropIndexes: "users", index: "*"}`
		hide      = `{collMod: "users", index: {keyPattern: {email: 1}, hidden: true}}`
		hidden    = "shop.users: the index {email: 1} was visible to queries, and is now hidden."
	)
	age, old := indexing(`{name: "age_1", key: {age: 1}}`), strings.Join(steps{email, sku, work}, "; ")
	for name, c := range map[string]struct {
		before, after steps
		want          string
	}{
		"only create is left":       {steps{create, email, sku, work, dropAll}, steps{create, sku, work, dropAll}, notCreated},
		"the only index":            {steps{email, work}, steps{work}, notCreated},
		"built after the data":      {steps{work, email, read}, steps{work, read}, notCreated},
		"one of two":                {steps{email, age, work}, steps{age, work}, lost},
		"dropped at the start":      {steps{old, recording, dropAll, email, work}, steps{old, recording, dropAll, work}, lost},
		"leftovers are listed":      {steps{email, work}, steps{old, recording, list, read, drop, work}, lost},
		"dropped between tests":     {steps{email, work, drop, email, work, drop}, steps{work, drop, work, drop}, lost},
		"not built for every test":  {steps{email, work, drop, work}, steps{work, drop, email, work}, ""},
		"cleaned up":                {steps{email, work}, steps{email, work, dropEvery, `{delete: "users", deletes: [{q: {}, limit: 0}]}`}, ""},
		"cleaned up before":         {steps{email, work, dropEvery}, steps{work, dropEvery}, notCreated},
		"a migration drops it":      {steps{email, work}, steps{email, work, dropEmail, read}, lost},
		"a migration hides it":      {steps{email, work}, steps{email, hide, work}, hidden},
		"built aside and renamed":   {steps{email, work}, steps{strings.ReplaceAll(email, "users", "next"), `{renameCollection: "shop.next", to: "shop.users", $db: "admin"}`, work}, ""},
		"collection not used":       {steps{email, sku, work}, steps{drop, sku}, "vanished"},
		"declared at each start":    {steps{old, recording, email, sku, work}, steps{old, recording, sku, work}, notCreated},
		"its only declaration":      {steps{old, recording, email, work}, steps{old, recording, work}, notCreated},
		"first on a new server":     {steps{email, sku, work}, steps{old, recording, sku, work}, notCreated},
		"declared again":            {steps{email, sku, work}, steps{old, recording, email, sku, work}, ""},
		"listed instead":            {steps{email, work}, steps{old, recording, list, work}, ""},
		"migrated once":             {steps{email, work}, steps{old, recording, read}, "?"},
		"a single build":            {steps{work, sku, recording, sku, read, email}, steps{old, recording, sku, read}, "?"},
		"mid-life":                  {steps{email, work}, steps{old, midStream, work}, "?"},
		"mid-life, nothing to lose": {steps{work}, steps{old, midStream, work}, ""},
		"mid-life, listed":          {steps{old, midStream, list, read}, steps{work, midStream, list, read}, lost},
		"mid-life, dropped":         {steps{email, work}, steps{old, midStream, dropEmail, read}, lost},
		"mid-life, hidden":          {steps{email, work}, steps{old, midStream, hide, read}, hidden},
		"mid-life, changed twice":   {steps{email, work}, steps{old, midStream, hide, `{collMod: "users", index: {keyPattern: {email: 1}, expireAfterSeconds: 60}}`, read}, hidden},
		"made capped":               {steps{email, work}, steps{email, work, granted, `{convertToCapped: "users", size: 4096}`, read}, lost},
		"an older spelling":         {steps{email, work}, steps{email, work, `{deleteIndexes: "users", index: "email_1"}`, read}, lost},
		"a lost request":            {steps{email, work}, steps{dropAll, gap, unseen, email, work}, "?"},
		"made by another":           {steps{email, age, work}, steps{dropAll, unseen, email, age, work}, "?"},
		"a log":                     {steps{logged, email, work}, steps{logged, work}, "?"},
		"a log of a weaker one":     {steps{logged, email, work}, steps{logged, strings.Replace(email, "true", "false", 1), work}, "shop.users: the index {email: 1} was unique, and no longer is."},
		"served":                    {steps{old, serving, read}, steps{work, serving, read}, lost},
		"a time series": {
			steps{`{create: "users", timeseries: {timeField: "at"}, expireAfterSeconds: 60}`, read}, steps{`{create: "users", timeseries: {timeField: "at"}}`, read},
			"shop.users lost its index {at: 1} with a TTL of 1 min: the later run does not create it.",
		},
	} {
		t.Run(name, func(t *testing.T) { expectChanges(t, c.before, c.after, c.want) })
	}
}

func TestAnIndexThatIsNoLongerUnique(t *testing.T) {
	users := suite(t, email, granted, `{collMod: "users", index: {name: "email_1", forceNonUnique: true}}`, work).Collections[0]
	if users.Schema.Indexes[0].Unique || users.Expected.Indexes[0].Unique {
		t.Errorf("%s", asJSON(t, users))
	}
}

func TestADatabaseForEachTest(t *testing.T) {
	in := func(db string, steps ...string) string {
		return strings.ReplaceAll(strings.Join(steps, "; ")+"; ", "}; ", `, $db: "`+db+`"}; `) + `{ping: 1}`
	}
	before := []string{in("t_9f3a01bc", email, work, dropAll), in("t_0c1d2e3f", work, dropAll)}
	expectChanges(t, before, []string{in("t_77ab01cd", work), in("t_11aa22bb", email, work), in("t_5e5e5e5e", work)}, "")
	expectChanges(t, before, []string{in("t_77ab01cd", work, dropAll)}, strings.Replace(notCreated, "shop", "t_*", 1))
}

func TestBuilt(t *testing.T) {
	old := email + "; " + work
	for name, c := range map[string]struct {
		steps []string
		want  bool
	}{
		"declared":                 {[]string{email, work}, true},
		"beside a declared one":    {[]string{sku, work}, true},
		"dropped at the end":       {[]string{work, dropAll}, true},
		"dropped at the start":     {[]string{old, recording, drop, work}, true},
		"declared again":           {[]string{old, recording, email, work}, true},
		"served":                   {[]string{old, serving, work}, true},
		"nothing shows":            {[]string{work}, false},
		"queried before declaring": {[]string{old, recording, read, email}, false},
		"only listed":              {[]string{email, recording, list, work, dropAll}, false},
		"older documents":          {[]string{old, recording, sku, read, dropAll}, false},
		"older indexes elsewhere":  {[]string{email, sku, recording, sku, work, dropAll}, false},
		"one more is counted":      {[]string{dropAll, unseen, email, indexing(`{name: "a", key: {a: 1}}`), work, dropAll}, false},
		"mid-life":                 {[]string{midStream, sku, work, dropAll}, false},
	} {
		r := suite(t, c.steps...)
		if users := r.Collections[len(r.Collections)-1]; users.Namespace != "shop.users" || users.Schema.Built != c.want {
			t.Errorf("%s: want %t: %s", name, c.want, asJSON(t, users))
		}
	}
}

func TestSchemaOfADump(t *testing.T) {
	dumped := func(metadata string) *analyze.Report {
		dir := t.TempDir()
		if err := os.Mkdir(filepath.Join(dir, "shop"), 0o700); err != nil {
			t.Fatal(err)
		}
		for name, text := range map[string]string{"users.bson": "", "users.metadata.json": metadata} {
			if err := os.WriteFile(filepath.Join(dir, "shop", name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		return analyzed(t, analyze.Options{Dump: dumptest.Open(t, dir)}, midStream, work)
	}
	before := dumped(`{"options": {"validator": {"a": 1}}, "indexes": [{"v": 2, "name": "email_1", "key": {"email": 1}, "unique": true}]}`)
	got := schemaChanges(compared(t, before, dumped(`{"options": {}, "indexes": []}`)))
	if got != lost+" shop.users lost its validator, which had 1 constraint." || !before.Collections[0].Schema.Built {
		t.Errorf("%s of %s", got, asJSON(t, before.Collections))
	}
}

func TestSchemaOfAReplay(t *testing.T) {
	replay := func(steps ...string) *analyze.Report {
		var reporter analyze.ReplayReporter
		events := staged(t, func(*server.Server) {}, steps...)
		history.New(func(e history.Event) {
			if e.Kind == history.Ended {
				reporter.Feed([]outcome.Outcome{{Op: e.Op, Verdict: outcome.Matched, Reply: e.Op.Answer()}})
			}
		}).Feed(events)
		return reporter.Report(analyze.Capture{Messages: 1}, nil, analyze.ReplayRun{Shard: 1, Shards: 1})
	}
	before := replay(email, work)
	for want, after := range map[string]*analyze.Report{"": replay(email, work), "?": replay(work), lost: replay(work, list)} {
		if got := schemaChanges(compared(t, before, after)); got != want {
			t.Errorf("%q, want %q", got, want)
		}
	}
}

func TestSchemaOfAnOldReport(t *testing.T) {
	old := func(steps ...string) *analyze.Report {
		r := suite(t, steps...)
		r.Revision = 0
		for i := range r.Collections {
			r.Collections[i].Schema = analyze.Schema{}
		}
		return r
	}
	partial := indexing(`{name: "p", key: {a: 1}, partialFilterExpression: {b: 1}}, {name: "t", key: {c: "text"}, collation: {locale: "simple"}}`)
	for want, runs := range map[string][2]*analyze.Report{
		notCreated: {old(email, work), suite(t, work, dropAll)},
		"":         {old(partial, list, work), suite(t, partial, work, dropAll)},
		"?":        {suite(t, email, work), old(email, work, dropAll)},
	} {
		if got := schemaChanges(compared(t, runs[0], runs[1])); got != want {
			t.Errorf("%q, want %q", got, want)
		}
	}
	const tooOld = "validators, hidden indexes, partial filters, the indexes of the collections that it dropped"
	if r := compared(t, old(email, work, dropAll), suite(t, work, dropAll)); schemaChanges(r) != "" || !strings.Contains(r.Unchecked[0], tooOld) {
		t.Errorf("%q, %q", schemaChanges(r), r.Unchecked)
	}
}

func TestSchemaHoldsNoData(t *testing.T) {
	const create = `{create: "users", validator: {$jsonSchema: {properties: {"bob@corp": {enum: ["secret", 70707]}, pin: {minimum: 1}}}}}`
	index := indexing(`{name: "acl.ann@corp_1", key: {"acl.ann@corp": 1}, partialFilterExpression: {plan: "secret"}}`)
	before := suite(t, create, index, work)
	if text := string(asJSON(t, before.Collections)); strings.Contains(text, "secret") || strings.Contains(text, "70707") {
		t.Error(text)
	}
	expectChanges(t, []string{create, index, work}, []string{create, index, work}, "")
	result := compared(t, before, suite(t, `{create: "users", validator: {pin: {$ne: 1}}}`, work))
	text := string(asJSON(t, captured.Redact(captured.NewRedactor(), result)))
	if said := schemaChanges(result); !strings.Contains(said, "ann@corp") || !strings.Contains(said, "bob@corp") || strings.Contains(text, "@corp") {
		t.Errorf("%s\n%s", said, text)
	}
}

func TestSchemaIsTheSameInAnyOrder(t *testing.T) {
	age := indexing(`{name: "age_1", key: {age: 1}}`)
	a := suite(t, `{create: "users", validator: {a: {$in: [1, 2]}, b: {$ne: 1}}}`, email, age, work, drop, work, dropAll)
	b := suite(t, work, drop, `{create: "users", validator: {b: {$ne: 1.0}, a: {$in: [2, 1]}}}`, age, email, work, dropAll)
	if was, is := string(asJSON(t, a.Collections[0].Schema)), string(asJSON(t, b.Collections[0].Schema)); was != is {
		t.Errorf("\n%s\n%s", was, is)
	}
}
