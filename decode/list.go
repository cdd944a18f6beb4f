package decode

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// minHeader is the size below which a growing file may not show yet what it is.
const minHeader = 128

var errNoInputs = errors.New("no input was given")

// listing is a file or pipe that the paths lead to.
type listing struct {
	*source
	info os.FileInfo // nil for standard input
}

// Rereadable reports whether the paths can be read twice: none is a pipe or a device.
func Rereadable(paths ...string) bool {
	return !slices.ContainsFunc(paths, func(path string) bool {
		info, err := os.Stat(path)
		return path == "-" || err == nil && !info.IsDir() && !info.Mode().IsRegular()
	})
}

// list expands directories, and lists each path once.
func list(paths []string, keyLog string) ([]listing, error) {
	var found []listing
	for _, path := range paths {
		s := &source{path: path, pipe: true}
		if path == "-" {
			found = append(found, listing{source: s})
			continue
		}
		info, err := os.Stat(path)
		if err != nil {
			return nil, s.describe(err)
		}
		if !info.IsDir() {
			s.pipe = !info.Mode().IsRegular()
			found = append(found, listing{s, info})
			continue
		}
		files, err := listDirectory(path, keyLog)
		if err != nil {
			return nil, s.describe(err)
		}
		found = append(found, files...)
	}
	slices.SortStableFunc(found, func(a, b listing) int { return compareNames(a.path, b.path) })
	return slices.CompactFunc(found, func(a, b listing) bool { return a.path == b.path }), nil
}

// listDirectory leaves out hidden files, subdirectories and the key log.
func listDirectory(dir, keyLog string) ([]listing, error) {
	entries, err := os.ReadDir(dir)
	keys, _ := os.Stat(keyLog)
	var found []listing
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		info, err := os.Stat(path)
		if err == nil && info.Mode().IsRegular() && !strings.HasPrefix(entry.Name(), ".") && !os.SameFile(info, keys) {
			found = append(found, listing{&source{path: path, listed: true}, info})
		}
	}
	return found, err
}

// compareNames puts mongo.pcap9 before mongo.pcap10.
func compareNames(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }

// enlist queues the inputs in the order of their first records, and opens none.
func (m *merger) enlist(paths []string) error {
	if len(paths) == 0 {
		return errNoInputs
	}
	found, err := list(paths, m.d.options.KeyLog)
	if err != nil {
		return err
	}
	var refusal error
	for _, l := range found {
		if !l.pipe {
			err = l.probe(m.d.options)
		}
		switch {
		case !l.pipe && m.follower != nil && l.first.IsZero() && (err == nil || l.info.Size() < minHeader):
			// It is taken up once it holds a record.
		case l.pipe || err == nil:
			m.add(l)
		case errors.Is(err, errEmpty): // rotation leaves such files
			refusal = cmp.Or(refusal, l.describe(err))
		case l.listed, errors.Is(err, errLogUnwanted):
			refusal = cmp.Or(refusal, l.describe(err))
			m.d.tally.note(skippedFile, incident{detail: l.describe(err).Error()})
		default:
			return l.describe(err)
		}
	}
	if len(m.queued) == 0 && m.follower == nil {
		return cmp.Or(refusal, errors.New(paths[0]+": the directory holds no files"))
	}
	if traffic := m.queuedTraffic(); len(traffic) > 1 {
		for _, s := range traffic {
			m.size += s.size // the survey reads it too
		}
	}
	if m.follower != nil || slices.ContainsFunc(m.queued, func(s *source) bool { return s.pipe }) {
		m.size = 0
	}
	m.sortQueue()
	m.expectOverlap(len(m.queued) > 1)
	return nil
}

func (m *merger) add(l listing) {
	m.queued = append(m.queued, l.source)
	if l.pipe {
		return
	}
	l.size = l.info.Size()
	m.size += l.size
	if m.follower != nil {
		m.follower.open[l.path] = l.source
	}
}

// expectOverlap prepares for logs and traffic of the same connections, if the queue may have brought both.
func (m *merger) expectOverlap(several bool) {
	for _, s := range m.queued {
		m.logs, m.traffic = m.logs || s.log || s.pipe, m.traffic || !s.log
	}
	if several && m.logs && m.traffic && m.d.options.Logs && m.d.overlap == nil {
		m.d.overlap = newOverlap(&m.d.tally, m.d.add)
	}
}

func (m *merger) sortQueue() {
	slices.SortStableFunc(m.queued, func(a, b *source) int { return a.start().Compare(b.start()) })
}
