package decode

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/internal/clock"
	"github.com/mongosleuth/mongosleuth/decode/internal/input"
	"github.com/mongosleuth/mongosleuth/decode/internal/serverlog"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// errNotYet says that a pipe or a followed file has no whole record for now.
var errNotYet = errors.New("no record yet")

// source is one input on its way through the merger.
type source struct {
	path string
	pipe bool
	// info is the state in which it was listed. It is nil for standard input.
	info fs.FileInfo
	// listed is set on a file that was found in a directory, rather than named.
	listed bool
	// log is set once it is known to be a server log.
	log bool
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
		s.in, err = inputs.Open(s.path)
	}
	if err != nil {
		return err
	}
	if s.pipe || d.options.Follow {
		s.resume, s.cancel = iter.Pull(func(yield func(error) bool) {
			s.in.Wait = func() bool { return yield(errNotYet) }
			for more := true; more; {
				more = yield(s.read(d))
			}
		})
	}
	return nil
}

func (s *source) readOrWait(d *decoder) error {
	if s.resume == nil {
		return s.read(d)
	}
	err, _ := s.resume()
	return err
}

func (s *source) read(d *decoder) (err error) {
	if s.records == nil {
		s.records, err = openRecords(d, s.in, s.path)
		if err != nil {
			return err
		}
		s.log = isLog(s.records)
	}
	at, err := s.records.next()
	if err == nil {
		s.fetched.at = at
	}
	return err
}

func (s *source) close() {
	if s.cancel != nil {
		s.cancel()
	}
	if s.in != nil {
		s.in.Close()
	}
	s.in, s.records, s.resume, s.cancel = nil, nil, nil, nil
	s.current, s.fetched, s.peeker, s.clock = nil, readRecord{}, capture.Peeker{}, clock.Tracker{Shift: s.clock.Shift}
}

// probe learns what a file is and when it begins, and leaves it closed.
func (s *source) probe(options Options) error {
	scratch, trial := newDecoder(Options{Logs: options.Logs}, nil), source{path: s.path}
	defer trial.close()
	err := trial.open(scratch, &input.Group{})
	if err == nil {
		err = trial.read(scratch)
	}
	s.first, s.log = trial.fetched.at.Time, trial.log
	if trial.records == nil || errors.Is(err, serverlog.ErrOldFormat) {
		return err
	}
	return nil // damage is reported when the file's turn comes
}

// describe puts the name of the input before an error, once.
func (s *source) describe(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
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
	return fmt.Errorf("%s: %w", s.path, err)
}
