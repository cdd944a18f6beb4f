// Package archivetest makes archives for tests. Each function takes names and contents in turn.
package archivetest

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

// Tar returns a tar archive. A content such as "-> name" makes a symbolic link.
func Tar(files ...string) string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for file := range slices.Chunk(files, 2) {
		if target, link := strings.CutPrefix(file[1], "-> "); link {
			_ = w.WriteHeader(&tar.Header{Name: file[0], Typeflag: tar.TypeSymlink, Linkname: target})
			continue
		}
		_ = w.WriteHeader(&tar.Header{Name: file[0], Size: int64(len(file[1])), Mode: 0o600})
		_, _ = w.Write([]byte(file[1]))
	}
	_ = w.Close()
	return out.String()
}

// Zip returns a zip archive.
func Zip(files ...string) string {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for file := range slices.Chunk(files, 2) {
		content, _ := w.Create(file[0])
		_, _ = content.Write([]byte(file[1]))
	}
	_ = w.Close()
	return out.String()
}

// Gzip compresses one content.
func Gzip(content string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(content))
	_ = w.Close()
	return out.String()
}

// Folder returns the names and contents of the files below a directory, as if that were called name.
func Folder(t testing.TB, dir, name string) (files []string) {
	t.Helper()
	err := fs.WalkDir(os.DirFS(dir), ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(os.DirFS(dir), file)
		files = append(files, path.Join(name, file), string(content))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}
