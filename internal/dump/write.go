package dump

import (
	"bufio"
	"context"
	"crypto/sha1"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/dump/journal"
)

// Source is a collection to be saved.
type Source struct {
	Collection
	// Documents is not used for a view.
	Documents iter.Seq[bsonx.Doc]
	// Unchanged says that it is as the last save has it, so that its files may stay.
	Unchanged bool
}

// IsSaved reports whether a data directory keeps a collection. Like mongodump, it leaves
// out the database "local", and saves each view as itself.
func IsSaved(db, name string) bool { return db != scratchName && name != "system.views" }

// Definition is the journal's record of a collection's options and indexes.
func (c *Collection) Definition() (journal.Record, error) {
	text, err := c.metadataText()
	doc := new(bsonx.Builder).Add("metadata", bsonx.String(string(text))).Doc()
	return journal.Record{Kind: journal.Define, DB: c.DB, Name: c.Name, Doc: doc}, err
}

// writers is how many collections are written at once. Most of the time goes
// into waiting for the disk, which confirms many files in one step.
const writers = 32

// stage writes the files that root lacks to its staging folder, and returns the
// path of the draft manifest.
func stage(root string, collections []Source, mark Mark) (draft string, err error) {
	earlier, err := readManifest(disk, root)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, stagingName)
	m, folders := &manifest{Version: manifestVersion, Files: map[string]digest{}, Mark: mark}, map[string]bool{dir: true}
	spellings := map[string]int{}
	for _, c := range collections {
		spellings[strings.ToLower(c.Namespace())]++
	}
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(writers)
	for _, c := range collections {
		if !IsSaved(c.DB, c.Name) || failed.Err() != nil {
			continue
		}
		stem := c.DB + "/" + fileName(c.Name, spellings[strings.ToLower(c.Namespace())] > 1)
		if c.Unchanged && m.adopt(earlier, root, stem+metadataSuffix) && (c.Type == View || m.adopt(earlier, root, stem+dataSuffix)) {
			continue
		}
		folders[filepath.Join(dir, c.DB)] = true
		group.Go(func() error {
			if err := m.write(dir, stem, c); err != nil {
				return fmt.Errorf("saving %s: %w", c.Namespace(), err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return "", err
	}
	text, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return "", err
	}
	draft = filepath.Join(dir, manifestName+".draft")
	if _, err := writeFile(draft, slices.Values([]bsonx.Doc{append(text, '\n')})); err != nil {
		return "", err
	}
	return draft, syncFolders(slices.Collect(maps.Keys(folders))...)
}

// adopt lists a file of the earlier save in m, unless it has gone or been visibly changed.
func (m *manifest) adopt(earlier *manifest, root, name string) bool {
	if earlier == nil {
		return false
	}
	sum, listed := earlier.Files[name]
	info, err := os.Lstat(filepath.Join(root, name))
	if !listed || err != nil || info.Size() != sum.Size {
		return false
	}
	m.list(name, sum)
	return true
}

// write writes the files of one collection and lists them in m.
func (m *manifest) write(dir, stem string, c Source) error {
	if strings.ContainsAny(c.DB, `/\.`) || !filepath.IsLocal(stem) {
		return errors.New("the name cannot be that of a file")
	}
	text, err := c.metadataText()
	if err != nil {
		return err
	}
	sum, err := writeFile(filepath.Join(dir, stem+metadataSuffix), slices.Values([]bsonx.Doc{text}))
	if m.list(stem+metadataSuffix, sum); err != nil || c.Type == View {
		return err
	}
	sum, err = writeFile(filepath.Join(dir, stem+dataSuffix), c.Documents)
	m.list(stem+dataSuffix, sum)
	return err
}

var writeBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, bufferSize) }}

// writeFile writes a new file durably. Only its owner may read it, as it may hold users' keys.
func writeFile(path string, parts iter.Seq[bsonx.Doc]) (sum digest, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return sum, err
	}
	handle, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return sum, err
	}
	w := writeBuffers.Get().(*bufio.Writer)
	defer writeBuffers.Put(w)
	w.Reset(io.MultiWriter(handle, &sum))
	for part := range parts {
		// Flush repeats the error.
		if _, err := w.Write(part); err != nil {
			break
		}
	}
	err = errors.Join(w.Flush(), handle.Sync(), handle.Close())
	return sum, err
}

// fileName escapes a collection's name as mongodump does. With capitals set it
// escapes those too, to part names that a file system may take for the same.
func fileName(name string, capitals bool) string {
	// mongorestore knows a shortened name by its length.
	const longest = 238
	var escaped strings.Builder
	for _, b := range []byte(name) {
		if capitals && 'A' <= b && b <= 'Z' {
			fmt.Fprintf(&escaped, "%%%02X", b)
		} else {
			escaped.WriteString(url.QueryEscape(string([]byte{b})))
		}
	}
	if escaped.Len() <= longest {
		return escaped.String()
	}
	sum := sha1.Sum([]byte(name))
	ending := hashMark + base64.RawURLEncoding.EncodeToString(sum[:])
	return escaped.String()[:longest-len(ending)] + ending
}
