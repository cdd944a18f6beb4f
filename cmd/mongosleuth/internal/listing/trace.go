package listing

import (
	"cmp"
	"context"
	"errors"

	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/feed"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/replay"
	replayed "github.com/mongosleuth/mongosleuth/replay/outcome"
)

// hits has the word for each write that reached a document without naming it.
type hits map[requestKey]string

var hitWords = map[replayed.Hit]string{replayed.CertainHit: "hit", replayed.PossibleHit: "may-hit"}

// requestKey is the same for a request in each reading of an input.
type requestKey struct {
	conn  uint64
	frame int64
	id    int32
}

func keyOf(op *history.Op) requestKey {
	return requestKey{op.Conn().ID(), op.Request().At.Frame, op.Request().ID}
}

// trace replays the input before it is listed, and gives the filter the writes that hit the documents of its IDs.
func (j *Job) trace(ctx context.Context) error {
	switch {
	case j.Replay == nil:
		return nil
	case !decode.Rereadable(j.Files...) && j.Replay.Dump != "":
		return errors.New("--dump reads the input twice, which a pipe does not allow: save it as a file")
	case !decode.Rereadable(j.Files...):
		j.Warn("a pipe cannot be replayed before it is listed, so --id leaves out writes by filter")
		return nil
	}
	in, release, err := feed.WithDump(ctx, j.Input, j.Replay.Dump)
	if err != nil {
		return err
	}
	defer release()
	runner, err := replay.NewBundled(replay.Options{Settings: *j.Replay, Start: feed.DumpOf(in), Trace: j.Filter.IDs})
	if err != nil {
		return err
	}
	j.Filter.hits = hits{}
	note := func(outcomes []replayed.Outcome) {
		for _, o := range outcomes {
			if o.Hit != replayed.NoHit {
				j.Filter.hits[keyOf(o.Op)] = hitWords[o.Hit]
			}
		}
	}
	past := history.New(runner.Observe)
	_, err = feed.Read(ctx, in, j.Files, decode.Options{}, func(events []wire.Event, _ func() decode.Summary) error {
		past.Feed(events)
		note(runner.Outcomes())
		return nil
	})
	note(runner.Flush())
	feed.Warn(j.Input, runner.Warnings())
	return cmp.Or(err, ctx.Err())
}
