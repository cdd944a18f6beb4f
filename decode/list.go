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

// Rereadable reports whether the paths can be read twice: none is a pipe or a device.
func Rereadable(paths ...string) bool {
	return !slices.ContainsFunc(paths, func(path string) bool {
		info, err := os.Stat(path)
		return path == "-" || err == nil && !info.IsDir() && !info.Mode().IsRegular()
	})
}

// list expands directories, and lists each path once.
func list(paths []string, keyLog string) (found []*source, err error) {
	for _, path := range paths {
		s := &source{path: path}
		if path != "-" {
			s.info, err = os.Stat(path)
		}
		files := []*source{s}
		if err == nil && s.info != nil && s.info.IsDir() {
			files, err = listDirectory(path, keyLog)
		}
		if err != nil {
			return nil, s.describe(err)
		}
		s.pipe, found = s.info == nil || !s.info.Mode().IsRegular(), append(found, files...)
	}
	slices.SortStableFunc(found, func(a, b *source) int { return compareNames(a.path, b.path) })
	return slices.CompactFunc(found, func(a, b *source) bool { return a.path == b.path }), nil
}

// listDirectory leaves out hidden files, subdirectories and the key log.
func listDirectory(dir, keyLog string) ([]*source, error) {
	entries, err := os.ReadDir(dir)
	keys, _ := os.Stat(keyLog)
	var found []*source
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		info, err := os.Stat(path)
		if err == nil && info.Mode().IsRegular() && !strings.HasPrefix(entry.Name(), ".") && !os.SameFile(info, keys) {
			found = append(found, &source{path: path, info: info, listed: true})
		}
	}
	return found, err
}

// compareNames puts mongo.pcap9 before mongo.pcap10.
func compareNames(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }

// enlist queues the inputs in the order of their first records, and opens none.
func (m *merger) enlist(paths []string) error {
	if len(paths) == 0 {
		return errors.New("no input was given")
	}
	found, err := list(paths, m.d.options.KeyLog)
	if err != nil {
		return err
	}
	var refusal error
	for _, s := range found {
		if !s.pipe {
			err = s.probe(m.d.options)
		}
		switch {
		case !s.pipe && m.follower != nil && s.first.IsZero() && (err == nil || s.info.Size() < minHeader):
			// It is taken up once it holds a record.
		case s.pipe || err == nil:
			m.add(s)
		case errors.Is(err, errEmpty): // rotation leaves such files
			refusal = cmp.Or(refusal, s.describe(err))
		case s.listed, errors.Is(err, errLogUnwanted):
			refusal = cmp.Or(refusal, s.describe(err))
			m.d.tally.note(skippedFile, incident{detail: s.describe(err).Error()})
		default:
			return s.describe(err)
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

func (m *merger) add(s *source) {
	m.queued = append(m.queued, s)
	if s.pipe {
		return
	}
	s.size = s.info.Size()
	m.size += s.size
	if m.follower != nil {
		m.follower.open[s.path] = s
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
