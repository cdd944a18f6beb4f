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
func list(paths []string, keyLog string) ([]*source, error) {
	var found []*source
	for _, path := range paths {
		files, err := expand(path, keyLog)
		if err != nil {
			return nil, (&source{path: path}).describe(err)
		}
		found = append(found, files...)
	}
	slices.SortStableFunc(found, func(a, b *source) int { return compareNames(a.path, b.path) })
	return slices.CompactFunc(found, func(a, b *source) bool { return a.path == b.path }), nil
}

// expand returns the inputs at a path. Of a directory it leaves out hidden files, subdirectories and the key log.
func expand(path, keyLog string) ([]*source, error) {
	if path == "-" {
		return []*source{{path: path, pipe: true}}, nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []*source{{path: path, info: info, pipe: !info.Mode().IsRegular()}}, nil
	}
	entries, err := os.ReadDir(path)
	keys, _ := os.Stat(keyLog)
	var found []*source
	for _, entry := range entries {
		file := filepath.Join(path, entry.Name())
		info, err := os.Stat(file)
		if err == nil && info.Mode().IsRegular() && !strings.HasPrefix(entry.Name(), ".") && !os.SameFile(info, keys) {
			found = append(found, &source{path: file, info: info, listed: true})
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
