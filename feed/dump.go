package feed

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/dump"
)

// start is the dump that a job starts from.
type start struct {
	*dump.Dump
	path string
}

// WithDump opens the dump at a path for a job that reads files, and returns what closes it. It does nothing
// if the path is empty or the input has its dump, since a pipe can be read only once and unpacking takes time.
func WithDump(ctx context.Context, in Input, path string, files ...string) (_ Input, release func(), err error) {
	if path == "" || in.start.Dump != nil {
		return in, func() {}, nil
	}
	if path == "-" && slices.Contains(files, "-") {
		return in, nil, errors.New("standard input cannot be both the dump and the traffic: save one as a file")
	}
	in.start.path = path
	in.start.Dump, err = dump.Open(ctx, path, in.Stdin)
	return in, in.start.Close, err
}

// DumpOf returns what [WithDump] has opened, or nil.
func DumpOf(in Input) *dump.Dump { return in.start.Dump }

// check refuses a redacted capture beside a dump of real data.
func (s *start) check(events []wire.Event) error {
	if s.Dump == nil || !slices.ContainsFunc(events, func(e wire.Event) bool { return e.Conn != nil && e.Conn.Redacted != wire.NotRedacted }) {
		return nil
	}
	if !s.Learned() {
		return fmt.Errorf("the capture is redacted, so its documents are not those of the dump %s: leave out --dump, or make one with replay --save-start", s.path)
	}
	s.Dump = nil
	return nil
}
