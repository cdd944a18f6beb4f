package decode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/internal/clock"
	"github.com/mongosleuth/mongosleuth/decode/internal/input"
	"github.com/mongosleuth/mongosleuth/decode/internal/logtext"
	"github.com/mongosleuth/mongosleuth/decode/internal/serverlog"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/packed"
	"github.com/mongosleuth/mongosleuth/internal/plain"
	"github.com/mongosleuth/mongosleuth/internal/spill"
)

// errNotYet says that a pipe or a followed file has no whole record for now.
var errNotYet = errors.New("no record yet")

// source is one input on its way through the merger.
type source struct {
	path string
	pipe bool
	// from has the file: the disk, or an archive.
	from fs.FS
	// info is the state in which it was listed. It is nil for standard input.
	info fs.FileInfo
	// listed is set on a file that was found in a directory or an archive, rather than named.
	listed bool
	// log is set once it is known to be a server log.
	log bool
	// outline is that of a log that is a file.
	outline *serverlog.Outline
	// rank breaks ties in time, so that the order of arguments does not matter.
	rank int
	// size is that of a file, or of what has been read ahead in a pipe.
	size int64
	// first is the time that the input gives its first record.
	first time.Time
	// current is the record in hand, and at has its time on the common clock.
	current records
	at      wire.Position
	view    int32
	// follows is the followed file after which this one appeared, until it is opened.
	follows *source

	in      *input.Input
	records records
	// resume and cancel are set on a source that may have to wait.
	resume func() (error, bool)
	cancel func()
	// fetched is the record that was read last, ahead has those that wait, and failure follows them.
	fetched readRecord
	ahead   []readRecord
	failure error
	// sampled is set once fetched has its sample.
	sampled bool
	// idleSince is when it last began to wait, and stalled how long the survey has waited for it.
	idleSince time.Time
	stalled   time.Duration

	peeker capture.Peeker
	clock  clock.Tracker
	// inquiry is into the time of the first record ahead. It has heard some of them since it was asked.
	inquiry *clock.Inquiry
	heard   int
	asked   time.Time
}

// start is the time of the first record on the common clock.
func (s *source) start() time.Time { return s.first.Add(s.clock.Shift) }

func (s *source) isOpen() bool { return s.in != nil || s.records != nil }

// open starts to read. A source that may have to wait reads in a coroutine,
// which yields errNotYet from deep inside the parsers and later goes on there.
func (s *source) open(d *decoder, inputs *input.Group) (err error) {
	if s.isOpen() {
		return nil
	}
	if s.pipe {
		s.in = inputs.OpenPipe(s.path)
	} else {
		s.in, err = inputs.Open(s.from, s.path)
	}
	if err != nil {
		return err
	}
	if s.pipe || s.grows(d) {
		s.resume, s.cancel = iter.Pull(func(yield func(error) bool) {
			s.in.Wait = func() bool { return yield(errNotYet) }
			for more := true; more; {
				more = yield(s.read(d))
			}
		})
	}
	return nil
}

// grows reports whether more may come after the end. No server appends to an archive or to a log that is newest first.
func (s *source) grows(d *decoder) bool {
	_, archived := s.from.(*packed.Archive)
	return d.options.Follow && !archived && (s.outline == nil || !s.outline.Rearranged())
}

func (s *source) readOrWait(d *decoder) error {
	if s.resume == nil {
		return s.read(d)
	}
	err, _ := s.resume()
	return err
}

func (s *source) read(d *decoder) error {
	if s.records == nil {
		return s.begin(d)
	}
	at, err := s.records.next()
	if err == nil {
		s.fetched.at = at
	}
	return err
}

// unpacked is the error of a pipe that has turned out to hold an archive.
type unpacked struct{ *packed.Archive }

func (unpacked) Error() string { return "an archive has taken the place of this file" }

func archiveIn(err error) *packed.Archive {
	found, _ := errors.AsType[unpacked](err)
	return found.Archive
}

// begin learns what the input is, and reads its first record. It leaves records nil if the input is refused.
func (s *source) begin(d *decoder) error {
	content, found, head, err := s.recognize()
	switch {
	case err != nil:
		return err
	case found == archiveForm && !s.pipe:
		return unpacked{}
	case found == archiveForm:
		archive, err := content.Unpack(context.Background(), s.path)
		if err != nil {
			return err
		}
		return unpacked{archive}
	case found == textForm:
		return describeText(head, s.beginLog(d, content))
	}
	s.records = found.open(d, content.Reader, s.path)
	return s.read(d)
}

func (s *source) recognize() (content *packed.Reader, found form, head []byte, err error) {
	if content, err = s.in.Unpack(); err == nil {
		found, head, err = recognize(content.Reader)
	}
	return content, found, head, err
}

func (s *source) beginLog(d *decoder, text io.Reader) error {
	if !d.options.Logs {
		return cmp.Or(logtext.NewScanner(text).Next(new(logtext.Entry)), errLogUnwanted)
	}
	s.log = true
	file := d.logs.Open(text, s.path, s.outline, s.grows(d))
	at, err := file.Next()
	if err != nil {
		file.Close()
		return err
	}
	s.records, s.fetched.at = logFile{file}, at
	return nil
}

func (s *source) close() {
	if s.cancel != nil {
		s.cancel()
	}
	if log, ok := s.records.(logFile); ok {
		log.Close()
	}
	if s.in != nil {
		s.in.Close()
	}
	s.in, s.records, s.resume, s.cancel = nil, nil, nil, nil
	s.current, s.fetched, s.peeker, s.clock = nil, readRecord{}, capture.Peeker{}, clock.Tracker{Shift: s.clock.Shift}
}

// probe learns what a file is and when it begins, and leaves it closed. It returns archiveForm for one to unpack.
func (s *source) probe(ctx context.Context, options Options) (form, error) {
	inputs, trial := new(input.Group), source{path: s.path, from: s.from}
	defer context.AfterFunc(ctx, inputs.Stop)()
	scratch := newDecoder(Options{}, nil)
	defer trial.close()
	if err := trial.open(scratch, inputs); err != nil {
		return 0, err
	}
	content, found, head, err := trial.recognize()
	switch {
	case err != nil || found == archiveForm:
	case found != textForm:
		// Damage is reported when the file's turn comes.
		if at, err := found.open(scratch, content.Reader, s.path).next(); err == nil {
			s.first = at.Time
		}
	case !options.Logs:
		err = describeText(head, trial.beginLog(scratch, content))
	default:
		if s.outline, err = serverlog.Survey(content); err == nil {
			s.first, s.log = s.outline.Earliest, true
		}
		err = describeText(head, err)
	}
	return found, err
}

// describe puts the name of the input before an error, once.
func (s *source) describe(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && !errors.Is(err, spill.ErrSpace) {
		err = pathErr.Err
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the file is cut off before its first record")
	}
	if s.path == "-" {
		if errors.Is(err, errEmpty) {
			return errors.New("standard input is empty")
		}
		return fmt.Errorf("standard input: %w", err)
	}
	return fmt.Errorf("%s: %w", plain.Text(s.path), err)
}
