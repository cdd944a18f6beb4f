package dump

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/testutil/archivetest"
)

// inventory lists the collections and documents of the dump at a path, or in stdin.
func inventory(t *testing.T, path, stdin string) (lines []string, err error) {
	t.Helper()
	d, err := Open(t.Context(), path, strings.NewReader(stdin))
	if err != nil {
		return nil, err
	}
	defer d.Close()
	for _, c := range d.Collections {
		lines = append(lines, fmt.Sprint(d.Format, c.Namespace(), c.Options, c.Indexes, len(d.oplog)))
	}
	return lines, d.Documents(t.Context(), func(c *Collection, doc bsonx.Doc) error {
		lines = append(lines, c.Namespace()+string(doc))
		return nil
	})
}

func TestAPackedDirectoryIsThePlainOne(t *testing.T) {
	others := []string{"case/notes.txt", "hello", "case/rollback/1/removed.bson", "\x05\x00\x00\x00\x00", "__MACOSX/x/y/a.metadata.json", "\x00"}
	for _, dir := range []string{corpus + "restore-dump", corpus + "poppydb-dump", "../../testdata/cases/restore/oplog-dump", "../../server/testdata/data-v1"} {
		want, err := inventory(t, dir, "")
		if err != nil || len(want) == 0 {
			t.Fatal(err)
		}
		for name, stored := range map[string]string{
			"at the top":  archivetest.Tar(archivetest.Folder(t, dir, "")...),
			"in a bundle": archivetest.Zip(slices.Concat(others, archivetest.Folder(t, dir, "case/backup"))...),
			"nested":      archivetest.Zip("backup.tgz", archivetest.Gzip(archivetest.Tar(archivetest.Folder(t, dir, "dump")...))),
		} {
			if got, err := inventory(t, "-", stored); err != nil || !cmp.Equal(want, got) {
				t.Errorf("%s %s: %d lines, want %d: %v", dir, name, len(got), len(want), err)
			}
		}
	}
}

func TestPackedDumpsThatAreRefused(t *testing.T) {
	dump := archivetest.Folder(t, corpus+"restore-dump", "monday")
	whole := archivetest.Tar(dump...)
	for says, stored := range map[string]string{
		"it holds 2 dumps":     archivetest.Tar(slices.Concat(dump, archivetest.Folder(t, corpus+"restore-dump", "tuesday"))...),
		"without their folder": archivetest.Tar(archivetest.Folder(t, corpus+"restore-dump/bus", "")...),
		"is cut short":         whole[:len(whole)/2+1],
		"this is not a dump":   archivetest.Zip("notes.txt", "hello"),
	} {
		if _, err := inventory(t, "-", stored); !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("%v lacks %q", err, says)
		}
	}
}
