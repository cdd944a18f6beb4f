package decode

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/mongosleuth/mongosleuth/decode/internal/clock"
)

const (
	// pollInterval is how often followed files and directories are looked at.
	pollInterval = 100 * time.Millisecond
	tickInterval = time.Second
	// tickLag keeps ticks behind the clock, since packets reach a file a little after their time.
	tickLag = 2 * time.Second
	// maxHold is how long live packets wait for one that is missing before them.
	maxHold = 300 * time.Millisecond
	// pollRecords is how many records of a busy input pass between looks at the others.
	pollRecords = 4096
	// maxIdleFiles is how many files are kept open at their end, in case they grow.
	maxIdleFiles = 32
	// maxPastFiles is how many closed files are remembered, to know them under a new name.
	maxPastFiles = 256
	// minLongText is the size from which a file is not looked at again for each line that it gains.
	minLongText = 1 << 20
)

// follower is what a merger needs to go on as its inputs grow and rotate. A nil
// follower stands for not following.
type follower struct {
	paths []string
	// stored is set if a path is a file or a directory, which never ends as a pipe does.
	stored bool
	// open has the files that are queued or being read, and seen the state in
	// which the others were last looked at.
	open map[string]*source
	seen map[string]os.FileInfo
	past []*source
	// unread has the files that were not readable when they were last looked at, each with its failure.
	unread map[string]*source

	steps              int
	lastScan, lastTick time.Time
	// latest is the time of the last record, and heard is when that was noticed.
	latest, heard time.Time
	// held is the time of the packet that the assembler holds back, and heldSince when that was noticed.
	held, heldSince time.Time
}

func newFollower(paths []string) *follower {
	return &follower{
		paths: paths, open: map[string]*source{}, seen: map[string]os.FileInfo{}, unread: map[string]*source{},
		stored: slices.ContainsFunc(paths, func(path string) bool { return Rereadable(path) }),
	}
}

func (f *follower) watching() bool { return f != nil && f.stored }

// due reports whether it is time to look at the other inputs.
func (f *follower) due() bool {
	if f == nil {
		return false
	}
	f.steps++
	return f.steps%pollRecords == 0
}

// retire notes that a file is closed, so that what next appears at its path is looked at.
func (f *follower) retire(s *source) {
	if f == nil || s.pipe {
		return
	}
	delete(f.open, s.path)
	delete(f.seen, s.path)
	f.past = append(f.past[max(0, len(f.past)+1-maxPastFiles):], s)
}

// known returns the files that are remembered, closed or not.
func (f *follower) known() []*source {
	return slices.AppendSeq(slices.Clone(f.past), maps.Values(f.open))
}

// knows reports whether a file has been read already, perhaps before rotation
// renamed or compressed it: it begins at the same moment under a related name.
func (f *follower) knows(s *source) bool {
	return slices.ContainsFunc(f.known(), func(old *source) bool { return old.first.Equal(s.first) && stem(old.path) == stem(s.path) })
}

// predecessor returns the file of traffic that a new one most likely goes on from: the latest with the most similar name.
func (f *follower) predecessor(s *source) *source {
	common := func(old *source) (n int) {
		for n < min(len(old.path), len(s.path)) && old.path[n] == s.path[n] && !unicode.IsDigit(rune(s.path[n])) {
			n++
		}
		return n
	}
	known := slices.DeleteFunc(f.known(), func(old *source) bool { return old.log })
	if len(known) == 0 || s.log {
		return nil
	}
	// A file that is still queued has rank 0, and is the latest.
	return slices.MaxFunc(known, func(a, b *source) int {
		return cmp.Or(common(a)-common(b), cmp.Compare(uint(a.rank-1), uint(b.rank-1)), compareNames(a.path, b.path))
	})
}

// takeOver gives a new file the clocks of the one before it, if that has been read to its end.
func (s *source) takeOver(waiting []*source) {
	if before := s.follows; before != nil && before.inquiry == nil && slices.Contains(waiting, before) {
		s.clock, before.clock = before.clock, clock.Tracker{Shift: before.clock.Shift}
	} else if before != nil {
		s.clock.Shift = before.clock.Shift
	}
	s.follows = nil
}

func stem(path string) string {
	name, _, _ := strings.Cut(filepath.Base(path), ".")
	return filepath.Join(filepath.Dir(path), name)
}

// follow looks for new records and new files, and sleeps if there are none.
func (m *merger) follow() error {
	f, now := m.follower, time.Now()
	// List before polling: a file is complete by the time its successor exists.
	var found []*source
	scan := f.stored && now.Sub(f.lastScan) >= pollInterval && !m.inputs.Stopped()
	if scan {
		found, f.lastScan = m.relist(), now
	}
	progress, err := m.poll()
	if scan {
		m.adopt(found)
	}
	if err != nil || progress || len(m.ready)+len(m.queued) > 0 {
		if now.Sub(f.lastTick) >= tickInterval && len(m.d.events) > 0 {
			f.lastTick = now
			m.d.flush()
		}
		return err
	}
	m.idle(now)
	return nil
}

func (m *merger) relist() []*source {
	var found []*source
	for _, path := range m.follower.paths {
		files, _ := list([]string{path}, m.d.options.KeyLog) // a path is absent for a moment during rotation
		found = append(found, files...)
	}
	return slices.DeleteFunc(found, func(s *source) bool { return s.pipe || s.failure != nil })
}

// adopt queues the files that are new or were started afresh, once they hold a record.
func (m *merger) adopt(found []*source) {
	f := m.follower
	seen := make(map[string]os.FileInfo, len(found))
	for _, s := range found {
		old := f.seen[s.path]
		seen[s.path] = s.info
		if f.open[s.path] != nil || old != nil && old.Size() == s.info.Size() && old.ModTime().Equal(s.info.ModTime()) {
			continue
		}
		// A long text without entries is read through each time, so it must have grown by an eighth.
		if old != nil && old.Size() > minLongText && s.info.Size() > old.Size() && s.info.Size()-old.Size() < old.Size()/8 && os.SameFile(old, s.info) {
			seen[s.path] = old
			continue
		}
		if m.readable(s) && !s.first.IsZero() && !f.knows(s) {
			if before := f.predecessor(s); before != nil {
				s.follows, s.view, s.clock.Shift = before, before.view, before.clock.Shift
			}
			m.queued, f.open[s.path] = append(m.queued, s), s
		}
	}
	f.seen = seen
	maps.DeleteFunc(f.unread, func(path string, _ *source) bool { return seen[path] == nil })
	m.sortQueue()
	m.expectOverlap(m.opened+len(m.queued) > 1)
}

var errLateArchive = errors.New("an archive that came while following, and is not read: analyze it on its own")

// readable probes a file that has changed. It may be half written, so a failure counts only if it lasts to the end.
func (m *merger) readable(s *source) bool {
	found, err := s.probe(context.Background(), m.d.options)
	if err == nil && found == archiveForm {
		err = errLateArchive
	}
	if delete(m.follower.unread, s.path); errors.Is(err, errKeyLog) {
		_ = m.takeKeys(s) // Secrets that are missing show as TLS that cannot be read.
	} else if err != nil && !errors.Is(err, errEmpty) && seemsEvidence(s.path, err, m.d.options.Logs) {
		m.follower.unread[s.path] = &source{path: s.path, failure: err}
	}
	return err == nil
}

func (m *merger) skipUnread() {
	if m.follower == nil {
		return
	}
	for _, path := range slices.Sorted(maps.Keys(m.follower.unread)) {
		m.skip(m.follower.unread[path], m.follower.unread[path].failure)
	}
}

// closeIdle closes the files whose last records are oldest. Rotation has left them behind.
func (m *merger) closeIdle() {
	for len(m.waiting) > maxIdleFiles {
		oldest := slices.MinFunc(m.waiting, func(a, b *source) int { return a.at.Time.Compare(b.at.Time) })
		if oldest.pipe {
			return
		}
		m.waiting = slices.DeleteFunc(m.waiting, func(s *source) bool { return s == oldest })
		m.retire(oldest, io.EOF)
		m.follower.seen[oldest.path], _ = os.Stat(oldest.path)
	}
}

// idle hands over what there is, moves the capture's clock on by the time that
// has really passed, and waits a moment.
func (m *merger) idle(now time.Time) {
	f := m.follower
	if !f.latest.Equal(m.d.latest) {
		f.latest, f.heard = m.d.latest, now
	}
	if held, waiting := m.d.assembler.Waiting(); !waiting || !held.Equal(f.held) {
		f.held, f.heldSince = held, now
	} else if now.Sub(f.heldSince) >= maxHold {
		m.d.assembler.Flush()
		m.d.releaseDeferred()
	}
	if now.Sub(f.lastTick) >= tickInterval && !f.latest.IsZero() {
		f.lastTick = now
		m.d.tick(f.latest.Add(max(0, now.Sub(f.heard)-tickLag)))
	}
	if len(m.d.events) > 0 {
		m.d.flush()
	}
	select {
	case <-m.inputs.Wake:
	case <-time.After(pollInterval):
	}
}
