package listing

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/output"
	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/feed"
	"github.com/mongosleuth/mongosleuth/internal/fieldname"
	"github.com/mongosleuth/mongosleuth/internal/prefetch"
	"github.com/mongosleuth/mongosleuth/internal/spill"
	"github.com/mongosleuth/mongosleuth/replay/settings"
)

// Job is one run of the decode command.
type Job struct {
	feed.Input
	Files  []string
	Filter Filter
	// Replay, if set, is how to replay the input, to find the writes that reach a document of the filter's IDs without naming it.
	Replay *settings.Settings
}

// List writes the operations that the filter picks.
func (j Job) List(ctx context.Context, to *output.Result, options Options) error {
	if to.ToStdout() && output.IsTerminal(to.Stdout) {
		j.Progress = nil // A progress bar would be drawn between the rows.
	}
	if err := j.trace(ctx); err != nil {
		return err
	}
	options.Format, options.Redactor, options.Live = to.Format, to.Redactor, slices.Contains(j.Files, "-")
	if options.Redactor != nil && options.hasBodies() {
		if !decode.Rereadable(j.Files...) {
			return j.listPipe(ctx, to, options)
		}
		if err := errors.Join(j.survey(ctx, &options.maps), ctx.Err()); err != nil {
			return err
		}
	}
	return j.list(ctx, to, options)
}

// survey reads the input once before it is listed, since only the whole of it shows which field names are data.
func (j Job) survey(ctx context.Context, maps *fieldname.Maps) error {
	_, err := feed.Read(ctx, j.Input, j.Files, decode.Options{}, func(events []wire.Event, _ func() decode.Summary) error {
		for _, event := range events {
			switch x := event.Exchange; event.Kind {
			case wire.Requested:
				maps.Learn(fieldname.Message(x.Request.Namespace()), x.Request.Body)
			case wire.Ended:
				maps.Learn(fieldname.Message(x.Request.Namespace()), x.Reply.Body)
			}
		}
		return nil
	})
	return err
}

// listPipe surveys and lists an input with a pipe in it, whose bytes it keeps in a temporary file.
func (j Job) listPipe(ctx context.Context, to *output.Result, options Options) error {
	at := slices.IndexFunc(j.Files, func(file string) bool { return !decode.Rereadable(file) })
	if !decode.Rereadable(j.Files[at+1:]...) {
		return errors.New("--redact reads its input twice, and can keep only one pipe for that: save the others as files")
	}
	if j.Files[at] != "-" {
		named, err := os.Open(j.Files[at])
		if err != nil {
			return err
		}
		defer named.Close()
		j.Stdin, j.Files = named, slices.Replace(slices.Clone(j.Files), at, at+1, "-")
	}
	kept, remove, err := spill.Create()
	if err != nil {
		return err
	}
	defer remove()
	j.Stdin = io.TeeReader(j.Stdin, kept)
	err = j.survey(ctx, &options.maps)
	size, seekErr := kept.Seek(0, io.SeekCurrent)
	if err := errors.Join(err, seekErr); err != nil {
		return err
	}
	j.Stdin = io.NewSectionReader(kept, 0, size)
	// Ctrl-C is how a live pipe ends, and what came until then is listed.
	return j.list(context.WithoutCancel(ctx), to, options)
}

// fetchAhead asks for the memory of the rows that follow the first, which other cores have written.
func fetchAhead(batch []Picked) {
	const near, far = 6, 12
	if len(batch) > far && batch[far].Kind == wire.Requested {
		prefetch.Value(batch[far].Op)
		prefetch.Value(batch[far].Exchange)
	}
	if len(batch) > near && batch[near].Kind == wire.Requested {
		prefetch.Value(batch[near].Op.Call)
		prefetch.Slice(batch[near].Exchange.Request.Body)
		prefetch.Slice(batch[near].Exchange.Reply.Body)
	}
}

func (j Job) list(ctx context.Context, to *output.Result, options Options) error {
	return to.Write(func(out *bufio.Writer) error {
		rows := NewWriter(out, &j.Filter, options)
		read, err := j.pick(ctx, nil, func(batch []Picked) error {
			for i, picked := range batch {
				fetchAhead(batch[i:])
				rows.Write(picked)
			}
			return out.Flush()
		})
		if err != nil {
			return err
		}
		j.noteIfEmpty(rows.rows, read)
		return rows.Close()
	})
}

// pick gives write the events that the filter picks, in batches. For a cut it first fills in carried, and gives those too.
// Writing is the slowest part of a listing, so write runs on a goroutine of its own. Its first error ends the job.
func (j Job) pick(ctx context.Context, carried *carry, write func([]Picked) error) (decode.Summary, error) {
	// A frame's number names it wherever it lies.
	mode := decode.Options{KeepRaw: carried != nil, NoWindow: len(j.Filter.Frames) > 0}
	owners, err := feed.Owners(ctx, j.Input, j.Files, mode)
	if carried != nil && err == nil {
		err = j.plan(ctx, mode, owners, carried)
	}
	if err != nil {
		return decode.Summary{}, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	rows := newQueue(write, stop)
	picker := NewPicker(&j.Filter, rows.add)
	picker.carry = carried
	picker.history.Know(owners)
	read, err := feed.Read(ctx, j.Input, j.Files, mode, func(events []wire.Event, read func() decode.Summary) error {
		if carried != nil && !carried.begun {
			picker.beginCut(read().Start)
		}
		picker.Feed(events)
		rows.send()
		return nil
	})
	if err := cmp.Or(rows.close(), err); err != nil {
		return read, err
	}
	feed.Warn(j.Input, read.Warnings)
	return read, nil
}

func (j Job) noteIfEmpty(picked int64, read decode.Summary) {
	if picked == 0 && read.Messages > 0 && !j.Filter.All() {
		j.Warn("no operation meets the filters")
	}
}
