package decode

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/mongosleuth/mongosleuth/decode/internal/input"
	"github.com/mongosleuth/mongosleuth/decode/wire"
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
	if err != nil && errors.Is(err, ctx.Err()) {
		m.inputs.Stop()
		m.d.tally.note(interrupted, incident{})
		return nil
	}
	if err != nil {
		return err
	}
	if len(m.queued) == 0 && m.follower == nil {
		return m.refusals.explain(paths[0])
	}
	m.size = m.bytesToRead()
	m.arrange()
	return nil
}

// bytesToRead is 0 if that cannot be known.
func (m *merger) bytesToRead() (size int64) {
	if m.follower != nil || slices.ContainsFunc(m.queued, func(s *source) bool { return s.pipe }) {
		return 0
	}
	surveyed := len(m.queuedTraffic()) > 1
	for _, s := range m.queued {
		size += s.size
		if surveyed && !s.log {
			size += s.size // the survey reads it too
		}
	}
	return size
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
	found, err := form(0), cmp.Or(ctx.Err(), s.failure)
	if err == nil {
		found, err = s.probe(ctx, m.d.options)
	}
	if err == nil && found == archiveForm {
		var archive *packed.Archive
		err = s.readAside(func(content *packed.Reader) (err error) {
			archive, err = content.Unpack(ctx, s.path)
			return err
		})
		if err == nil {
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

// readAside gives use the content of a file, which does not count as progress.
func (s *source) readAside(use func(*packed.Reader) error) error {
	in, err := new(input.Group).Open(s.from, s.path)
	if err != nil {
		return err
	}
	defer in.Close()
	content, err := in.Unpack()
	if err != nil {
		return err
	}
	return use(content)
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
		if !s.listed && !m.refusals.logs {
			return m.refusals.explain(s.path)
		}
	}
	m.refusals.add(outer)
	return nil
}

// unpackPipes waits until each pipe that is not followed has shown what it is, since it may be an archive.
func (m *merger) unpackPipes() error {
	pipes := slices.DeleteFunc(slices.Clone(m.queued), func(s *source) bool { return !s.pipe || m.follower != nil })
	for _, s := range pipes {
		_ = s.open(m.d, m.inputs) // a pipe fails only when it is read
	}
	for unknown := slices.Clone(pipes); ; <-m.inputs.Wake {
		if unknown = slices.DeleteFunc(unknown, func(s *source) bool { return !errors.Is(s.fetchAhead(m.d), errNotYet) || s.log }); len(unknown) == 0 {
			break
		}
	}
	for _, s := range pipes {
		if archive := archiveIn(s.failure); archive != nil {
			m.queued = slices.DeleteFunc(m.queued, func(other *source) bool { return other == s })
			if err := m.admitPiped(s, archive); err != nil {
				return err
			}
		}
	}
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
	}
}

// takeKeys reads a key log that lies among the inputs, where --keylog cannot always name it.
func (m *merger) takeKeys(s *source) error {
	err := s.readAside(func(content *packed.Reader) error {
		text, _ := io.ReadAll(io.LimitReader(content, maxKeyLogSize)) // Secrets that are missing show as TLS that cannot be read.
		m.d.keys.Add(text)
		return nil
	})
	if err != nil {
		return s.describe(err)
	}
	return nil
}

// expectOverlap prepares for logs and traffic of the same connections, if the queue may have brought both.
func (m *merger) expectOverlap(several bool) {
	for _, s := range m.queued {
		m.logs, m.traffic = m.logs || s.log || s.pipe, m.traffic || !s.log
	}
	if several && m.logs && m.traffic && m.d.options.Logs && m.d.overlap == nil {
		m.d.overlap = newOverlap(&m.d.tally, func(e wire.Event) { m.d.add(&e) })
	}
}

func (m *merger) sortQueue() {
	slices.SortStableFunc(m.queued, func(a, b *source) int { return a.start().Compare(b.start()) })
}
