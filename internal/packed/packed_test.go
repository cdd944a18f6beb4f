package packed

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"

	"github.com/mongosleuth/mongosleuth/internal/testutil/archivetest"
)

// These are "hello" as the bzip2 and xz programs write it.
var (
	helloBzip2, _ = hex.DecodeString("425a68393141592653591931653d00000081000244a000219a68334d07338bb9229c28480c98b29e80")
	helloXz, _    = hex.DecodeString("fd377a585a000004e6d6b4460200210116000000742fe5a301000468656c6c6f00000000b137b9dbe5da1e9b00011d05b82d80af1fb6f37d010000000004595a")
)

func zstdOf(content string) string {
	encoder, _ := zstd.NewWriter(nil)
	defer encoder.Close()
	return string(encoder.EncodeAll([]byte(content), nil))
}

func TestCompressions(t *testing.T) {
	for name, stored := range map[string]string{
		"none": "hellohello", "gzip": archivetest.Gzip("hello") + archivetest.Gzip("hello"), "zstd": zstdOf("hello") + zstdOf("hello"),
		"bzip2": strings.Repeat(string(helloBzip2), 2), "xz": strings.Repeat(string(helloXz), 2), "twice": archivetest.Gzip(zstdOf("hellohello")),
	} {
		r, err := NewReader(strings.NewReader(stored))
		if err != nil {
			t.Fatal(name, err)
		}
		if got, err := io.ReadAll(r); string(got) != "hellohello" || err != nil {
			t.Errorf("%s: %q, %v", name, got, err)
		}
		r.Close()
	}
}

// unpacked gives the content of each file by its path, or else "!" and its error.
func unpacked(ctx context.Context, stored string, free int64) (map[string]string, error) {
	r, err := NewReader(strings.NewReader(stored))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	a, err := r.unpackWithin(ctx, "a", free)
	if err != nil {
		return nil, err
	}
	defer a.Close()
	files := map[string]string{}
	for _, f := range a.Files {
		content, err := fs.ReadFile(a, f.Path)
		if f.Err != nil {
			content, err = []byte("!"+f.Err.Error()), nil
		}
		if err != nil {
			return nil, err
		}
		files[filepath.ToSlash(f.Path)] += string(content)
	}
	return files, nil
}

func rawZip(header zip.FileHeader, stored []byte) string {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	header.CompressedSize64 = uint64(len(stored))
	content, _ := w.CreateRaw(&header)
	_, _ = content.Write(stored)
	_ = w.Close()
	return out.String()
}

// mustard has the mark of a tar archive in its place.
var mustard = strings.Repeat("\x00", 256) + "mustard" + strings.Repeat("\x00", 256)

var archives = map[string]struct {
	stored string
	want   map[string]string
}{
	"nested": {
		archivetest.Gzip(archivetest.Tar("./d/x", "1", "d/in.zip", archivetest.Zip(`w\y`, "2", "z.tgz", archivetest.Gzip(archivetest.Tar("z", "3"))))),
		map[string]string{"a/d/x": "1", "a/d/in.zip/w/y": "2", "a/d/in.zip/z.tgz/z": "3"},
	},
	"names that lead out": {archivetest.Tar("../../x", "1", "/etc/y", "2"), map[string]string{"a/x": "1", "a/etc/y": "2"}},
	"one name twice":      {archivetest.Tar("x", "1", "x", "2"), map[string]string{"a/x.~1~": "1", "a/x": "2"}},
	"joined":              {archivetest.Tar("x", "1") + archivetest.Tar("y", "2"), map[string]string{"a/x": "1", "a/y": "2"}},
	"links": {
		archivetest.Tar("d/in", "-> ../x", "x", "1", "out", "-> /etc/passwd"),
		map[string]string{"a/x": "1", "a/d/in": "1", "a/out": "!" + ErrDangling.Error()},
	},
	"a cut tar":               {archivetest.Tar("x", "1", "y", "2345")[:3*512+2], map[string]string{"a/x": "1", "a/y": "23", "a": "!" + errCutShort.Error()}},
	"a tar cut between files": {archivetest.Tar("x", "1", "y", "2")[:2*512], map[string]string{"a/x": "1", "a": "!" + errCutShort.Error()}},
	"a chain of links":        {archivetest.Tar("x", "-> y", "y", "-> z", "z", "1"), map[string]string{"a/x": "1", "a/y": "1", "a/z": "1"}},
	"mustard":                 {archivetest.Tar("x", mustard), map[string]string{"a/x": mustard}},
	"a cut zip":               {archivetest.Zip("x", "1")[:50], map[string]string{"a": "!" + errNoIndex.Error()}},
	"a locked zip":            {rawZip(zip.FileHeader{Name: "x", Flags: zipEncrypted}, []byte("?")), map[string]string{"a/x": "!" + errEncrypted.Error()}},
	"Deflate64":               {rawZip(zip.FileHeader{Name: "x", Method: 9}, []byte("?")), map[string]string{"a/x": "!" + errMethod.Error()}},
	"bzip2 in zip":            {rawZip(zip.FileHeader{Name: "x", Method: zipBzip2, UncompressedSize64: 5}, helloBzip2), map[string]string{"a/x": "hello"}},
}

func TestArchives(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	for name, c := range archives {
		got, err := unpacked(t.Context(), c.stored, freeSize)
		if diff := cmp.Diff(c.want, got); diff != "" || err != nil {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("%v is left behind", left)
	}
}

func TestAWrongChecksumIsDamage(t *testing.T) {
	stored := []byte(archivetest.Gzip(archivetest.Tar("x", "1")))
	stored[len(stored)-6]++
	if got, _ := unpacked(t.Context(), string(stored), freeSize); got["a/x"] != "1" || !strings.Contains(got["a"], "damaged") {
		t.Error(got)
	}
}

func TestLimits(t *testing.T) {
	layered, nested := "x", "x"
	for range maxLayers + 1 {
		layered, nested = archivetest.Gzip(layered), archivetest.Tar("x", nested)
	}
	var many []string
	for range MaxFiles + 1 {
		many = append(many, "d/", "")
	}
	for _, c := range []struct {
		stored string
		want   error
	}{
		{layered, errTooDeep}, {nested, errTooDeep}, {archivetest.Zip(many...), errTooMany},
		{archivetest.Zip(strings.Repeat("x", maxName+1), ""), errLongName},
		{zstdOf(archivetest.Tar("x", strings.Repeat("x", 8<<20))), errTooLarge},
		{zstdOf(archivetest.Tar("x", "") + strings.Repeat("\x00", 8<<20)), errTooLarge},
	} {
		if _, err := unpacked(t.Context(), c.stored, 1<<20); !errors.Is(err, c.want) {
			t.Errorf("got %v, want %v", err, c.want)
		}
	}
}

func TestKeepEndsWithItsContext(t *testing.T) {
	silent, writer := io.Pipe()
	defer writer.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := Keep(ctx, "-", silent); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func FuzzUnpack(f *testing.F) {
	for _, c := range archives {
		f.Add(c.stored)
	}
	f.Add(string(helloXz))
	f.Fuzz(func(t *testing.T, stored string) {
		files, _ := unpacked(t.Context(), stored, 1<<20)
		for path := range files {
			if !strings.HasPrefix(path, "a") || strings.Contains(path+"/", "/../") {
				t.Fatalf("%q is outside the archive", path)
			}
		}
	})
}
