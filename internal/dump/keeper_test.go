package dump

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// sources reads a dump into memory, to be saved again.
func sources(t *testing.T, path string) []Source {
	t.Helper()
	d, err := Open(t.Context(), path, nil)
	must(t, err)
	docs := map[*Collection][]bsonx.Doc{}
	must(t, d.Documents(t.Context(), func(c *Collection, doc bsonx.Doc) error {
		docs[c] = append(docs[c], doc)
		return nil
	}))
	var all []Source
	for _, c := range d.Collections {
		all = append(all, Source{Collection: *c, Documents: slices.Values(docs[c])})
	}
	return all
}

func keep(t *testing.T, dir string) *Keeper {
	t.Helper()
	k, err := Keep(dir)
	must(t, err)
	t.Cleanup(func() { _ = k.Close() })
	return k
}

func TestSaveStoppedAtAnyStepLeavesAWholeDump(t *testing.T) {
	const earlier, later = kinds, corpus + "restore-dump"
	stopped := errors.New("stopped")
	for steps, done := 0, false; !done; steps++ {
		dir := t.TempDir()
		k := keep(t, dir)
		must(t, k.Save(sources(t, earlier), Mark{}))
		left := steps
		k.rename = func(from, to string) error {
			if left--; left < 0 {
				return stopped
			}
			return os.Rename(from, to)
		}
		err := k.Save(sources(t, later), Mark{})
		if done = err == nil; !done && !errors.Is(err, stopped) {
			t.Fatal(err)
		}
		must(t, k.Close())

		want := mustLoad(t, later)
		if steps == 0 {
			want = mustLoad(t, earlier)
		}
		if diff := cmp.Diff(want, mustLoad(t, dir)); diff != "" {
			t.Fatalf("after %d steps:\n%s", steps, diff)
		}
		// Once kept again, the files alone must be right: mongorestore reads no manifest.
		must(t, keep(t, dir).Close())
		must(t, os.Remove(filepath.Join(dir, manifestName)))
		if diff := cmp.Diff(want, mustLoad(t, dir)); diff != "" {
			t.Fatalf("recovered after %d steps:\n%s", steps, diff)
		}
	}
}

func TestKeepRefuses(t *testing.T) {
	backup := copyOfDump(t)
	if _, err := Keep(backup); !errors.Is(err, ErrForeign) || exists(disk, filepath.Join(backup, lockName)) {
		t.Errorf("keeping a backup gave %v", err)
	}
	dir := t.TempDir()
	keep(t, dir)
	_, err := Keep(dir)
	wantError(t, err, dir, "another server")
}

func TestSavedDirectoryShowsAnyChange(t *testing.T) {
	for name, change := range map[string]func(path string){
		"msg.bson":            func(path string) { must(t, os.Truncate(path, 0)) },
		"msg.metadata.json":   func(path string) { must(t, os.Remove(path)) },
		"locks.metadata.json": func(path string) { write(t, path, []byte(`{"indexes":[]}`)) },
		"stranger.bson":       func(path string) { write(t, path, nil) },
	} {
		dir := t.TempDir()
		must(t, keep(t, dir).Save(sources(t, corpus+"restore-dump"), Mark{}))
		path := filepath.Join(dir, "bus", name)
		change(path)
		_, err := load(dir)
		wantError(t, err, path)
	}
}

func TestNamesThatDifferInCaseGetTheirOwnFiles(t *testing.T) {
	dir, none := t.TempDir(), slices.Values([]bsonx.Doc(nil))
	must(t, keep(t, dir).Save([]Source{
		{Collection: Collection{DB: "d", Name: "Item", Type: Ordinary}, Documents: none},
		{Collection: Collection{DB: "d", Name: "item", Type: Ordinary}, Documents: none},
	}, Mark{}))
	names, _ := filepath.Glob(filepath.Join(dir, "d", "*.bson"))
	if all := mustLoad(t, dir); all["d.Item"] == nil || all["d.item"] == nil || strings.EqualFold(names[0], names[1]) {
		t.Errorf("saved %v as %v", all, names)
	}
}
