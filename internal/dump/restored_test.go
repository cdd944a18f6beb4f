package dump

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/extjson"
)

// encoded turns documents in Extended JSON, with single quotes, into the content of a .bson file.
func encoded(t testing.TB, documents ...string) (data []byte) {
	t.Helper()
	for _, text := range documents {
		var doc bson.Raw
		must(t, bson.UnmarshalExtJSON([]byte(strings.ReplaceAll(text, "'", `"`)), false, &doc))
		data = append(data, doc...)
	}
	return data
}

func brief(doc bsonx.Doc) string {
	return strings.NewReplacer(`"`, "", " ", "").Replace(string(extjson.AppendValue(nil, bsonx.Document(bsonx.Without(doc)))))
}

// withOplog is a dump of d.c, with an index and two documents.
func withOplog(t testing.TB, oplog []byte) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "d"), 0o700))
	write(t, filepath.Join(dir, "d", "c.metadata.json"), []byte(`{"indexes": [{"key": {"a": 1}, "name": "a"}]}`))
	write(t, filepath.Join(dir, "d", "c.bson"), encoded(t, `{'_id': 1}`, `{'_id': 2}`))
	write(t, filepath.Join(dir, "oplog.bson"), oplog)
	return dir
}

// restored describes each collection as its name, options, indexes and documents, and then each refusal.
func restored(path string) (string, error) {
	d, err := Open(context.Background(), path, nil)
	if err != nil {
		return "", err
	}
	r, err := d.Restore(context.Background())
	if err != nil {
		return "", err
	}
	defer r.Close()
	documents := map[*Collection][]string{}
	err = r.Documents(context.Background(), func(c *Collection, doc bsonx.Doc) error {
		documents[c] = append(documents[c], brief(doc))
		return bsonx.Validate(doc)
	})
	var parts []string
	for _, c := range r.Collections {
		var indexes []string
		for _, spec := range c.Indexes {
			indexes = append(indexes, brief(spec))
		}
		parts = append(parts, fmt.Sprintf("%s %s %v %v", c.Namespace(), brief(c.Options), indexes, documents[c]))
	}
	for refusal := range r.Refusals {
		parts = append(parts, "refused "+refusal.Name)
	}
	return strings.Join(parts, "; "), err
}

func command(o string) string { return `{'op': 'c', 'ns': 'd.$cmd', 'o': {` + o + `}}` }
func insert(id string) string { return `{'op': 'i', 'ns': 'd.c', 'o': {'_id': ` + id + `}}` }

func inTransaction(session, o string) string {
	return `{'op': 'c', 'ns': 'admin.$cmd', 'lsid': {'id': ` + session + `}, 'txnNumber': 1, 'o': {` + o + `}}`
}

const (
	dumped    = "d.c {} [{key:{a:1},name:a}] "
	untouched = dumped + "[{_id:1} {_id:2}]"
	deleteOne = `{'op': 'd', 'ns': 'd.c', 'o': {'_id': 1.0}}`
)

var oplogs = map[string]struct {
	entries []string
	want    string
}{
	"writes": {
		[]string{insert("9"), insert("3"), deleteOne, insert("2, 'a': 1"), `{'op': 'u', 'ns': 'd.c', 'o2': {'_id': 3}, 'o': {'$v': 2, 'diff': {'i': {'b': 1}}}}`},
		dumped + "[{_id:2,a:1} {_id:9} {_id:3,b:1}]",
	},
	"an update of what was deleted before it was dumped": {
		[]string{`{'op': 'u', 'ns': 'd.c', 'o2': {'_id': 3}, 'o': {'$set': {'b': 1}}}`, `{'op': 'd', 'ns': 'd.c', 'o': {'_id': 3}}`}, untouched,
	},
	"ignored": {[]string{`{'op': 'n', 'ns': '', 'o': {}}`, `{'op': 'i', 'ns': 'config.x', 'o': {'_id': 1}}`, command(`'create': 'c', 'capped': true`), command(`'drop': 'x'`)}, untouched},
	"transactions": {
		[]string{
			inTransaction("1", `'applyOps': [`+insert("3")+`], 'partialTxn': true`), inTransaction("2", `'applyOps': [`+insert("4")+`], 'prepare': true`),
			inTransaction("3", `'applyOps': [`+insert("5")+`], 'prepare': true`), inTransaction("4", `'applyOps': [`+insert("6")+`], 'partialTxn': true`),
			inTransaction("2", `'commitTransaction': 1`), inTransaction("3", `'abortTransaction': 1`), inTransaction("1", `'applyOps': [`+deleteOne+`]`),
		},
		dumped + "[{_id:2} {_id:4} {_id:3}]",
	},
	"dropped and created again": {[]string{insert("3"), command(`'drop': 'c'`), command(`'create': 'c', 'validator': {'a': 1}, 'idIndex': {}`), insert("4")}, "d.c {validator:{a:1}} [] [{_id:4}]"},
	"database dropped":          {[]string{insert("3"), command(`'dropDatabase': 1`)}, ""},
	"renamed":                   {[]string{deleteOne, command(`'renameCollection': 'd.c', 'to': 'e.x'`)}, "e.x {} [{key:{a:1},name:a}] [{_id:2}]"},
	"indexes": {
		[]string{
			command(`'startIndexBuild': 'c', 'indexes': [{'key': {'z': 1}, 'name': 'z'}]`), command(`'commitIndexBuild': 'c', 'indexes': [{'key': {'b': 1}, 'name': 'b'}]`),
			command(`'dropIndexes': 'c', 'index': 'a'`), command(`'collMod': 'c', 'index': {'keyPattern': {'b': 1}, 'expireAfterSeconds': 5}, 'cappedMax': 9`),
		},
		"d.c {max:9} [{key:{b:1},name:b,expireAfterSeconds:5}] [{_id:1} {_id:2}]",
	},
	"time series": {
		[]string{
			command(`'create': 'system.buckets.s', 'validator': {}, 'clusteredIndex': true, 'timeseries': {'timeField': 't', 'metaField': 'm'}`),
			command(`'createIndexes': 'system.buckets.s', 'key': {'meta.x': 1, 'control.max.t': -1, 'control.min.t': -1}, 'name': 'i'`),
			`{'op': 'i', 'ns': 'd.system.buckets.s', 'o': {'_id': 1}}`,
		},
		untouched + "; d.s {timeseries:{timeField:t,metaField:m}} [{key:{m.x:1,t:-1},name:i}] [{_id:1}]",
	},
	"view":          {[]string{command(`'create': 'system.views'`), `{'op': 'i', 'ns': 'd.system.views', 'o': {'_id': 'd.v', 'viewOn': 'c'}}`}, untouched + "; d.v {viewOn:c} [] []"},
	"no collection": {[]string{`{'op': 'i', 'ns': 'd.x', 'o': {'_id': 1}}`}, untouched + "; refused x"},
	"no index":      {[]string{command(`'collMod': 'c', 'index': {'name': 'x', 'hidden': true}`)}, untouched + "; refused c"},
}

func TestOplog(t *testing.T) {
	for name, c := range oplogs {
		for _, data := range [][]byte{encoded(t, c.entries...), zipped(encoded(t, c.entries...))} {
			if got, err := restored(withOplog(t, data)); got != c.want || err != nil {
				t.Errorf("%s: %v\n got %s\nwant %s", name, err, got, c.want)
			}
		}
	}
}

func TestDamagedOplog(t *testing.T) {
	whole := encoded(t, insert("3"))
	for want, data := range map[string][]byte{
		"cut short":         whole[:len(whole)-1],
		"cannot be applied": encoded(t, command(`'unheardOf': 'c'`)),
		"unknown kind":      encoded(t, `{'op': 'x', 'ns': 'd.c'}`),
		"names no document": encoded(t, `{'op': 'u', 'ns': 'd.c', 'o': {}}`),
	} {
		_, err := restored(withOplog(t, data))
		wantError(t, err, "oplog.bson", want)
	}
}

func TestOplogEnd(t *testing.T) {
	endOf := func(path string) (bson.Timestamp, bool, error) {
		d, err := Open(t.Context(), path, nil)
		must(t, err)
		return d.OplogEnd()
	}
	at := func(i string) string { return `{'op': 'n', 'ts': {'$timestamp': {'t': 7, 'i': ` + i + `}}}` }
	for path, want := range map[string]bson.Timestamp{
		withOplog(t, encoded(t, at("1"), at("2"))): {T: 7, I: 2},
		withOplog(t, nil):                          {},
		filepath.Join(withOplog(t, nil), "d"):      {},
	} {
		if got, found, err := endOf(path); got != want || found == want.IsZero() || err != nil {
			t.Errorf("got %v, %v, %v; want %v", got, found, err, want)
		}
	}
	_, _, err := endOf(withOplog(t, encoded(t, insert("3"))))
	wantError(t, err, "oplog.bson", "no timestamp")
}

func TestLongOplogWaitsOnDisk(t *testing.T) {
	var entries, want []string
	for id := range 3000 {
		entries = append(entries, insert(fmt.Sprintf("%d, 'pad': '%01000d'", id, 0)), insert(fmt.Sprint(id)))
		want = append(want, fmt.Sprintf("{_id:%d}", id))
	}
	dump, temporary := withOplog(t, encoded(t, entries...)), t.TempDir()
	t.Setenv("TMPDIR", temporary)
	got, err := restored(dump)
	must(t, err)
	if diff := cmp.Diff(dumped+fmt.Sprint(slices.Concat(want[1:3], want[:1], want[3:])), got); diff != "" {
		t.Error(diff)
	}
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestAccountsOfOneDatabase(t *testing.T) {
	dump := withOplog(t, nil)
	write(t, filepath.Join(dump, "d", "$admin.system.users.bson"), encoded(t, `{'_id': 'd.app'}`))
	write(t, filepath.Join(dump, "d", "$admin.system.version.bson"), encoded(t, `{'_id': 'authSchema'}`))
	for _, path := range []string{dump, filepath.Join(dump, "d")} {
		if got, err := restored(path); got != "admin.system.users {} [] [{_id:d.app}]; "+untouched || err != nil {
			t.Errorf("%s: %s, %v", path, got, err)
		}
	}
}

// updates have the results that mongod 8.0 gives to applyOps.
var updates = [][3]string{
	{`{'_id': 1, 'a': 1}`, `{'_id': 1, 'b': 2}`, `{_id:1,b:2}`},
	{`{'_id': 1, 'a': 1, 'l': [1, 2]}`, `{'$v': 1, '$set': {'b.c': 1, 'l.3': 4}, '$unset': {'a': true, 'l.0': true, 'x.y': true}}`, `{_id:1,l:[null,2,null,4],b:{c:1}}`},
	{`{'a': 1, 'b': 2, 'c': 3}`, `{'$v': 2, 'diff': {'d': {'c': false, 'z': false}, 'u': {'n': 1, 'b': 5}, 'i': {'a': 9}}}`, `{b:5,n:1,a:9}`},
	{`{'c': 3, 'e': [1], 'f': {}}`, `{'$v': 2, 'diff': {'sc': {'u': {'x': 1}}, 'se': {'u': {'x': 1}}, 'sf': {'a': true, 'u0': 1}, 'sq': {'i': {'a': 1}}}}`, `{c:null,e:null,f:null}`},
	{`{'g': [1, 2, 3], 'h': [1]}`, `{'$v': 2, 'diff': {'sg': {'a': true, 'l': 2, 'u1': 7}, 'sh': {'a': true, 'l': 3}}}`, `{g:[1,7],h:[1,null,null]}`},
	{`{'h': [1, [1]]}`, `{'$v': 2, 'diff': {'sh': {'a': true, 's0': {'i': {'a': 1}}, 's1': {'a': true, 'u2': 1}, 'u3': 1}}}`, `{h:[null,[1,null,1],null,1]}`},
}

func TestUpdates(t *testing.T) {
	for _, c := range updates {
		if got, err := updated(encoded(t, c[0]), encoded(t, c[1])); err != nil || brief(got) != c[2] {
			t.Errorf("%s gives %s, %v", c[1], brief(got), err)
		}
	}
	for _, update := range []string{`{'$inc': {'a': 1}}`, `{'$v': 2}`, `{'$v': 2, 'diff': {'x': {}}}`, `{'$v': 2, 'diff': {'sa': {'a': true, 'u2000000000': 1}}}`} {
		if _, err := updated(encoded(t, `{'a': []}`), encoded(t, update)); err == nil {
			t.Errorf("%s is taken", update)
		}
	}
}

func FuzzUpdate(f *testing.F) {
	for _, c := range updates {
		f.Add(encoded(f, c[0]), encoded(f, c[1]))
	}
	f.Fuzz(func(t *testing.T, doc, update []byte) {
		if bsonx.Validate(doc) != nil || bsonx.Validate(update) != nil {
			return
		}
		if result, err := updated(doc, update); err == nil {
			must(t, bsonx.Validate(result))
		}
	})
}

func FuzzOplog(f *testing.F) {
	for _, c := range oplogs {
		f.Add(encoded(f, c.entries...))
	}
	f.Fuzz(func(t *testing.T, oplog []byte) { _, _ = restored(withOplog(t, oplog)) })
}
