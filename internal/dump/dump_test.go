package dump

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/testutil/archivetest"
)

const (
	corpus = "../../testdata/corpus/"
	// kinds is mongodump's archive of a view, a time series, a capped collection and awkward names.
	kinds = "testdata/kinds.archive"
)

// content is what a dump holds of one collection, as canonical Extended JSON.
type content struct {
	Type               Type
	Options            string
	Indexes, Documents []string
}

func load(path string) (map[string]*content, error) {
	d, err := Open(context.Background(), path, nil)
	if err != nil {
		return nil, err
	}
	all := map[string]*content{}
	for _, c := range d.Collections {
		got := &content{Type: c.Type, Options: bson.Raw(c.Options).String()}
		for _, index := range c.Indexes {
			got.Indexes = append(got.Indexes, bson.Raw(index).String())
		}
		all[c.Namespace()] = got
	}
	return all, d.Documents(context.Background(), func(c *Collection, doc bsonx.Doc) error {
		got := all[c.Namespace()]
		got.Documents = append(got.Documents, bson.Raw(doc).String())
		return nil
	})
}

func mustLoad(t *testing.T, path string) map[string]*content {
	t.Helper()
	all, err := load(path)
	must(t, err)
	return all
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func write(t testing.TB, path string, data []byte) string {
	t.Helper()
	must(t, os.WriteFile(path, data, 0o600))
	return path
}

func zipped(data []byte) []byte { return []byte(archivetest.Gzip(string(data))) }

func copyOfDump(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(corpus+"restore-dump")))
	return dir
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("error %v, want one with %q", err, part)
		}
	}
}

func TestFormsHoldTheSame(t *testing.T) {
	want := mustLoad(t, corpus+"restore-dump")
	const ttl = `{"v": {"$numberInt":"2"},"key": {"ts": {"$numberInt":"1"}},"name": "ts_1","expireAfterSeconds": {"$numberInt":"3600"}}`
	if msg := want["bus.msg"]; len(want) != 3 || msg.Indexes[1] != ttl || len(msg.Documents) == 0 {
		t.Fatalf("read %d collections and %+v", len(want), msg)
	}
	compressed, littered := copyOfDump(t), copyOfDump(t)
	names, _ := filepath.Glob(filepath.Join(compressed, "bus", "*"))
	for _, name := range names {
		write(t, name+".gz", zipped(read(t, name)))
		must(t, os.Remove(name))
	}
	for _, name := range []string{"bus/._msg.bson", "oplog.bson", "bus/$admin.system.users.bson", "README"} {
		write(t, filepath.Join(littered, name), []byte("other"))
	}
	for _, path := range []string{corpus + "restore-dump/bus", corpus + "restore-dump.archive.gz", compressed, littered} {
		if diff := cmp.Diff(want, mustLoad(t, path)); diff != "" {
			t.Errorf("%s:\n%s", path, diff)
		}
	}
}

func TestKindsOfCollection(t *testing.T) {
	all := mustLoad(t, kinds)
	for name, want := range map[string]string{
		"shop.v": "view 0", "shop.ts": "timeseries 2", "shop.empty": "collection 0", "shop.a b+c/%é": "collection 1",
	} {
		if got := fmt.Sprint(all[name].Type, " ", len(all[name].Documents)); got != want {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
	if got := all["shop.cap"].Options; !strings.Contains(got, `"capped": true`) {
		t.Errorf("options are %s", got)
	}
}

func TestPoppyDB(t *testing.T) {
	d, err := Open(t.Context(), corpus+"poppydb-dump", nil)
	must(t, err)
	if d.Format != PoppyDB || len(d.Notes) != 1 || d.Collections[0].Described || d.Collections[0].DB != "portal" {
		t.Errorf("opened %+v", d)
	}
	path := write(t, filepath.Join(t.TempDir(), "x.morphium.gz"), zipped([]byte(poppySample)))
	want := []string{`{"_id": {"$oid":"6b2e973c06d2f6403fc333fc"},"at": {"$date":{"$numberLong":"5"}},` +
		`"b": {"$binary":{"base64":"AQI=","subType":"00"}},"l": [{"$numberLong":"1"},{"$numberDouble":"1.5"},null,true],` +
		`"class_name": "java.util.Date","value": {"$numberLong":"7"}}`}
	if diff := cmp.Diff(want, mustLoad(t, path)["shop.c"].Documents); diff != "" {
		t.Error(diff)
	}
}

const poppySample = `{"data": {"c": [{"_id": {"value": "6b2e973c06d2f6403fc333fc", "class_name": "org.bson.types.ObjectId"},
	"at": {"class_name": "java.util.Date", "value": 5}, "b": {"class_name": "[B", "value": "AQI="},
	"l": [1, 1.5, null, true], "class_name": "java.util.Date", "value": 7}]}, "_id": 1, "db": "shop"}`

func TestDamageNamesItsFile(t *testing.T) {
	documents := read(t, corpus+"restore-dump/bus/msg.bson")
	for _, c := range []struct {
		file string
		data []byte
		want string
	}{
		{"msg.bson", documents[:len(documents)-9], "cut short"},
		{"msg.bson", []byte("not BSON at all"), "the limit is 16 MiB"},
		{"msg.bson", nil, "missing"},
		{"msg.bson.gz", zipped(documents), "is there too"},
		{"new.bson.gz", zipped(documents)[:300], "cut short"},
		{"msg.metadata.json", []byte(`{"indexes":[]} x`), "not a JSON object"},
		{"msg.metadata.json", []byte{}, "not a JSON object"},
		{"msg.metadata.json", []byte(`{"indexes":[{"name":"a"}]}`), "index 1 has no key"},
	} {
		dir := copyOfDump(t)
		path := write(t, filepath.Join(dir, "bus", c.file), c.data)
		if c.data == nil {
			must(t, os.Remove(path))
		}
		_, err := load(dir)
		wantError(t, err, path, c.want)
	}
	_, err := load(t.TempDir())
	wantError(t, err, "not a dump")
}

func TestDamagedArchive(t *testing.T) {
	whole := read(t, kinds)
	path := filepath.Join(t.TempDir(), "damaged")
	_, err := load(write(t, path, bytes.Replace(whole, []byte("authSchema"), []byte("authSchemb"), 1)))
	wantError(t, err, path, "admin.system.version", "checksum")

	// Cuts between blocks are the ones that could pass unseen.
	for size := range whole {
		if size%97 == 0 || bytes.HasSuffix(whole[:size], terminator) {
			got, err := load(write(t, path, whole[:size]))
			if err == nil && !cmp.Equal(got, mustLoad(t, kinds)) {
				t.Fatalf("the first %d bytes passed for the whole", size)
			}
		}
	}
}

func validOnly(t *testing.T) Visitor {
	return func(_ *Collection, doc bsonx.Doc) error {
		must(t, bsonx.Validate(doc))
		return nil
	}
}

func FuzzArchive(f *testing.F) {
	f.Add(read(f, kinds))
	f.Fuzz(func(t *testing.T, data []byte) {
		d := new(Dump)
		if readPrelude(bufio.NewReader(bytes.NewReader(data)), func(e bsonx.Doc) error { return d.addEntry("f", e) }) == nil {
			_ = d.readArchive(bufio.NewReader(bytes.NewReader(data)), validOnly(t))
		}
	})
}

func FuzzMetadata(f *testing.F) {
	f.Add(read(f, corpus+"restore-dump/bus/msg.metadata.json"))
	f.Add([]byte(`{"options":{"viewOn":"c","pipeline":[{"$match":{"a":{"$date":"2020-01-01T00:00:00Z"}}}]}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		c := new(Collection)
		if _, err := c.describe(text); err == nil {
			for _, index := range c.Indexes {
				must(t, bsonx.Validate(index))
			}
		}
	})
}

func FuzzPoppyDB(f *testing.F) {
	f.Add([]byte(poppySample))
	f.Fuzz(func(t *testing.T, text []byte) {
		_ = streamPoppy(bytes.NewReader(text), map[string]*Collection{"c": {}}, validOnly(t))
	})
}
