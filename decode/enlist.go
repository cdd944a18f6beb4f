package decode

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/mongosleuth/mongosleuth/decode/internal/input"
	"github.com/mongosleuth/mongosleuth/internal/packed"
	"github.com/mongosleuth/mongosleuth/internal/spill"
)

// enlist queues the inputs in the order of their first records, and opens none.
func (m *merger) enlist(ctx context.Context, paths []string) error {
	if len(paths) == 0 {
		return errors.New("no input was given")
	}
	found, err := list(paths, m.d.options.KeyLog)
	if err == nil {
		err = m.admitAll(ctx, found)
	}
	if err != nil {
		return err
	}
	if len(m.queued) == 0 && m.follower == nil {
		return m.refusals.explain(paths[0])
	}
	if traffic := m.queuedTraffic(); len(traffic) > 1 {
		for _, s := range traffic {
			m.size += s.size // the survey reads it too
		}
	}
	if m.follower != nil || slices.ContainsFunc(m.queued, func(s *source) bool { return s.pipe }) {
		m.size = 0
	}
	m.arrange()
	return nil
}

func (m *merger) admitAll(ctx context.Context, found []*source) error {
	for _, s := range found {
		if err := m.admit(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

// admit queues a source or the files in it, or else skips or refuses it.
func (m *merger) admit(ctx context.Context, s *source) error {
	if s.pipe {
		m.queued = append(m.queued, s)
		return nil
	}
	found, err := form(0), s.failure
	if err == nil {
		found, err = s.probe(ctx, m.d.options)
	}
	if err == nil && found == archiveForm {
		var archive *packed.Archive
		if archive, err = s.unpack(ctx); err == nil {
			return m.admitArchive(ctx, s, archive)
		}
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, spill.ErrSpace):
		return s.describe(err)
	case s.grows(m.d) && s.first.IsZero() && s.failure == nil && (err == nil || s.info.Size() < minHeader):
		// It is taken up once it holds a record.
	case err == nil:
		m.add(s)
	case errors.Is(err, errKeyLog) && s.listed:
		return m.takeKeys(s)
	case s.listed, errors.Is(err, errEmpty), errors.Is(err, errLogUnwanted):
		m.skip(s, err)
	default:
		return s.describe(err)
	}
	return nil
}

func (s *source) unpack(ctx context.Context) (*packed.Archive, error) {
	in, err := new(input.Group).Open(s.from, s.path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	content, err := in.Unpack()
	if err != nil {
		return nil, err
	}
	return content.Unpack(ctx, s.path)
}

// admitArchive fails for an archive that was named and holds nothing to read, as it would for such a file.
func (m *merger) admitArchive(ctx context.Context, s *source, archive *packed.Archive) error {
	if m.archives = append(m.archives, archive); m.follower != nil {
		m.follower.seen[s.path] = s.info
	}
	kept := len(m.archives) - 1
	queued, outer := len(m.queued), m.refusals
	m.refusals = refusals{}
	if err := m.admitAll(ctx, listArchive(archive, s.path)); err != nil {
		return err
	}
	if len(m.queued) == queued {
		archive.Close()
		m.archives = m.archives[:kept]
	}
	if len(m.queued) == queued && !s.listed && !m.refusals.logs {
		return m.refusals.explain(s.path)
	}
	m.refusals.add(outer)
	return nil
}

// admitPiped puts the files of an archive in the place of the pipe that it came through.
func (m *merger) admitPiped(s *source, archive *packed.Archive) error {
	s.close()
	if m.inputs.Stopped() {
		archive.Close()
		m.d.tally.note(interrupted, incident{})
		return nil
	}
	if err := m.admitArchive(context.Background(), s, archive); err != nil {
		return err
	}
	if len(m.queued)+m.opened == 0 {
		return m.refusals.explain(s.path)
	}
	m.logs, m.traffic = m.opened > 0 && m.logs, m.opened > 0 && m.traffic // The pipe could have been either.
	m.arrange()
	return nil
}

func (m *merger) arrange() {
	m.d.options.NoWindow = m.d.options.NoWindow || len(m.queued) != 1
	m.sortQueue()
	m.expectOverlap(len(m.queued) > 1)
}

func (m *merger) add(s *source) {
	m.queued = append(m.queued, s)
	s.size = s.info.Size()
	if m.follower != nil {
		m.follower.open[s.path] = s
	} else if !m.running {
		m.size += s.size
	}
}

// takeKeys reads a key log that lies among the inputs, where --keylog cannot always name it.
func (m *merger) takeKeys(s *source) error {
	in, err := new(input.Group).Open(s.from, s.path)
	if err != nil {
		return s.describe(err)
	}
	defer in.Close()
	content, err := in.Unpack()
	if err != nil {
		return s.describe(err)
	}
	text, _ := io.ReadAll(io.LimitReader(content, maxKeyLogSize)) // Secrets that are missing show as TLS that cannot be read.
	m.d.keys.Add(text)
	return nil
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
